#pragma once

#include <array>

#include "devices/host/parallel.hpp"

namespace sluice::host {

inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// Walks several strided tensors of one shape together, in two-dimensional blocks. Axes are sorted by the
/// first tensor's strides and merged where all allow, so that columns are as long and dense as can be.
class LoopNest {
 public:
  static constexpr size_t kMaxTensors = 10;
  using PerTensor = std::array<int64_t, kMaxTensors>;

  struct Block {
    PerTensor offsets{};
    int64_t rows = 0;
    int64_t columns = 0;
  };

  LoopNest(const Shape& shape, const std::vector<Ints>& strides, int64_t block_elements);

  [[nodiscard]] int64_t blocks() const { return blocks_; }
  [[nodiscard]] Block block(int64_t index) const;
  [[nodiscard]] int64_t row_stride(size_t tensor) const { return axes_[1].strides[tensor]; }
  [[nodiscard]] int64_t column_stride(size_t tensor) const { return axes_[0].strides[tensor]; }

  /// Calls `visit(block)` for every block, shared among the threads.
  template <class Visit>
  void each_block(int threads, const Visit& visit) const {
    parallel(threads, blocks_, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) visit(block(index));
    });
  }

 private:
  struct Axis {
    int64_t size = 1;
    int64_t step = 1;  // how much of it one block covers
    PerTensor strides{};
  };

  void collect_axes(const Shape& shape, const std::vector<Ints>& strides);

  std::vector<Axis> axes_;  // innermost first; at least two
  size_t tensors_;
  int64_t blocks_ = 1;
};

}  // namespace sluice::host
