#pragma once

#include "core/program/target.hpp"

namespace sluice::opencl {

/// The same for all OpenCL devices: what differs between them is decided when a program is loaded.
class OpenClTarget final : public Target {
 public:
  explicit OpenClTarget(const Target& helper) : helper_(helper) {}

  [[nodiscard]] std::string id() const override { return "opencl+" + helper_.id(); }
  void check_precision(Precision precision) const override;
  [[nodiscard]] KernelChoice choose(const Site& site) const override;
  [[nodiscard]] Tensor pack(const Site& site, size_t operand) const override;
  [[nodiscard]] std::string refusal(const Site& site) const override;
  [[nodiscard]] const Target* helper_target() const override { return &helper_; }
  void narrow(Program& program, Precision precision) const override;
  [[nodiscard]] bool reads_halved() const override { return true; }

 private:
  const Target& helper_;
};

}  // namespace sluice::opencl
