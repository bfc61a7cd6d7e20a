#pragma once

#include "devices/cpu/kernels/kernels.hpp"

namespace sluice::cpu {

/// An epilogue, run on each block of a result while that is still in the first-level cache.
class BoundEpilogue {
 public:
  static constexpr size_t kMaxSteps = 8;
  using Extras = std::array<simd::In, kMaxSteps>;

  /// An extra operand that a kernel adds by itself.
  struct Addend {
    size_t operand = 0;
    Ints strides;  ///< broadcast to the result
  };

  static bool supports(const ops::Epilogue& epilogue);

  /// The command's operands from `first_extra` on are the epilogue's.
  BoundEpilogue(const ops::Epilogue& epilogue, const Command& command, size_t first_extra);

  // These take leading steps out, for a kernel that applies them in registers.

  /// A sum with an operand that is dense along `column_axis`; with `only_columns`, along no other.
  std::optional<Addend> take_addend(size_t column_axis, bool only_columns = false);
  simd::Clamp take_clamp();

  [[nodiscard]] bool empty() const { return steps_.empty(); }
  /// Of each extra operand, broadcast to the result.
  [[nodiscard]] const std::vector<Ints>& extra_strides() const { return extra_strides_; }
  [[nodiscard]] const float* extra(const Call& call, size_t index) const {
    return call.input(first_extra_ + index);
  }

  void apply(simd::Out block, const Extras& extras, simd::Extent extent) const;

 private:
  std::span<const ops::EpilogueStep> steps_;
  size_t first_extra_;
  std::vector<Ints> extra_strides_;
};

/// Adds a port for each of a site's extra operands, which start after the ports already there. One that
/// varies along `column_axis` of the result must be dense along it.
void add_extra_ports(const Site& site, int64_t column_axis, Ports& ports);

}  // namespace sluice::cpu
