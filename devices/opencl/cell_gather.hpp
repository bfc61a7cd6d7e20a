#pragma once

#include "devices/opencl/compilation.hpp"
#include "devices/opencl/pinned_buffer.hpp"

namespace sluice::opencl {

/// A program's ScoreGate as places in its arena.
struct GatherPlan {
  /// cells.cl mirrors this.
  struct Block {
    int32_t is_score, first_cell, cells, anchors, values, cell_step, anchor_step, value_step;
    int64_t start, picture_step;
  };

  /// Nothing unless the gate covers whole outputs of f32, with all its scores among them. `offsets` say where
  /// the outputs lie in the arena.
  static std::optional<GatherPlan> of(const Program& program, const std::vector<uint64_t>& offsets,
                                      int64_t pictures);

  /// Where a block's output starts in the arena, in floats.
  struct Origin {
    size_t output = 0;
    int64_t start = 0;
  };

  Launch launch;
  std::vector<Block> blocks;
  std::vector<Origin> origins;  ///< for each block
  std::vector<bool> covers;     ///< for each output: whether it need not be downloaded
  int32_t pictures = 0;
  int32_t cells = 0;       ///< of a picture
  int32_t entry_size = 0;  ///< in words
};

/// Downloads only those cells of one request's outputs that pass the gate, and puts them in their places in
/// the host's outputs. The other cells' scores there are kept below the threshold.
class CellGather {
 public:
  /// `outputs` are the host's.
  CellGather(const GatherPlan& plan, const Context& context, const cl::Program& program,
             const cl::CommandQueue& queue, const cl::Buffer& arena, std::vector<Tensor> outputs);

  /// After the network's kernels, with a least score for each picture. False if the outputs must be
  /// downloaded whole this time.
  [[nodiscard]] bool enqueue(const std::vector<float>& least_scores, const cl::CommandQueue& queue,
                             Events& events);
  /// Once the queue has finished, if that gave true.
  void scatter(const cl::CommandQueue& queue);

 private:
  template <class Visit>
  void each_value(uint32_t number, bool scores_only, const Visit& visit) const;
  void lower_scores(uint32_t number) const;
  [[nodiscard]] size_t bytes_up_to(size_t entries) const;
  [[nodiscard]] uint32_t* words() const { return reinterpret_cast<uint32_t*>(staging_->data()); }

  const GatherPlan& plan_;
  const Context& context_;
  std::vector<Tensor> outputs_;
  size_t head_;
  cl::Buffer blocks_;
  cl::Buffer list_;
  cl::Kernel kernel_;
  Launcher launcher_;
  PinnedBuffer request_;  ///< the list's head, on its way to the device
  std::unique_ptr<PinnedBuffer> staging_;
  size_t room_ = 0;               ///< in entries, of the staging memory
  size_t expected_ = 0;           ///< the entries that are fetched along with their count
  std::vector<uint32_t> placed_;  ///< the cells that hold a result of the last run
  bool is_lowered_ = false;       ///< all other cells hold the lowest score
};

}  // namespace sluice::opencl
