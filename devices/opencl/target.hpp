#pragma once

#include "core/program/target.hpp"
#include "devices/opencl/traits.hpp"

namespace sluice::opencl {

/// The same for all devices with one row of traits: what differs between them is decided when a program is
/// loaded.
class OpenClTarget final : public Target {
 public:
  OpenClTarget(const Traits& traits, const Target& fallback) : traits_(traits), fallback_(fallback) {}

  [[nodiscard]] std::string id() const override;
  void check_precision(Precision precision) const override;
  [[nodiscard]] KernelChoice choose(const Site& site) const override;
  [[nodiscard]] Tensor pack(const Site& site, size_t operand) const override;
  [[nodiscard]] std::string refusal(const Site& site) const override;
  [[nodiscard]] const Target* fallback_target() const override { return &fallback_; }
  void narrow(Program& program, Precision precision) const override;
  [[nodiscard]] bool reads_halved() const override { return true; }
  [[nodiscard]] bool counts_launches() const override { return true; }
  [[nodiscard]] int64_t channel_block(const Site& site) const override;

 private:
  Traits traits_;
  const Target& fallback_;
};

}  // namespace sluice::opencl
