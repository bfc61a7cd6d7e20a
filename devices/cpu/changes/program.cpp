#include "devices/cpu/changes/program.hpp"

#include <algorithm>
#include <numeric>

#include "core/base/cores.hpp"
#include "core/base/error.hpp"
#include "core/runtime/stream_state.hpp"
#include "devices/cpu/changes/picture.hpp"
#include "devices/cpu/changes/stages.hpp"
#include "devices/cpu/kernels/kernels.hpp"
#include "devices/host/host_program.hpp"
#include "devices/host/parallel.hpp"

namespace sluice::cpu::changes {
namespace {

// The cost of a run, where the dense program costs 1, is kFixedCost + kCostOfWork * the share recomputed. As
// measured, the two break even at about two thirds of the work.
constexpr double kFixedCost = 0.12;
constexpr double kCostOfWork = 1.3;
constexpr double kWinogradCost = 0.5;

bool suits_winograd(const Program& program, const Command& command) {
  std::vector<Operand> operands;
  for (const View& view : command.inputs)
    operands.push_back({view.type, program.storages[view.storage].data});
  const Kernel winograd = winograd_kernel(simd::native_instruction_set());
  return winograd.accept({command.op, operands, {&command.outputs[0].type, 1}}).has_value();
}

/// What a stream keeps for a program.
struct ActivationCache final : ProgramState {
  explicit ActivationCache(const Plan& plan)
      : memory(allocate_aligned(plan.pinned_bytes)), moments(plan.blocks.size()) {}

  std::shared_ptr<std::byte> memory;
  std::vector<simd::Moments> moments;  ///< for each block
  std::optional<Rect> target;          ///< where the last picture fell; empty if that run did not end well
};

/// Adds up, for each cell, the cycles of the pixels that lie over it.
class WorkMap {
 public:
  void clear(Size cells) {
    cells_ = cells;
    corners_.assign((cells.rows + 1) * (cells.columns + 1), 0);
  }

  void add(const Block& block, const Spans& spans) {
    const auto cycles = static_cast<float>(block.cycles);
    const int64_t down = (cells_.rows << 32) / block.size.rows;  // in fixed point
    const int64_t across = (cells_.columns << 32) / block.size.columns;
    const auto edge = [](int32_t pixel, int64_t scale) { return (pixel * scale + (int64_t{1} << 31)) >> 32; };
    for (const host::Span& span : spans) {
      float* top = &corners_[edge(span.y, down) * (cells_.columns + 1)];
      float* bottom = &corners_[edge(span.y + 1, down) * (cells_.columns + 1)];
      const int64_t left = edge(span.x, across);
      const int64_t right = edge(span.x + span.count, across);
      top[left] += cycles;
      top[right] -= cycles;
      bottom[left] -= cycles;
      bottom[right] += cycles;
    }
  }

  void shares_of(double all_cycles, std::vector<float>& map) const {
    map.resize(cells_.count());
    const auto scale = static_cast<float>(1 / all_cycles);
    for (int64_t y = 0, cell = 0; y < cells_.rows; ++y) {
      float row = 0;
      for (int64_t x = 0; x < cells_.columns; ++x, ++cell) {
        row += corners_[y * (cells_.columns + 1) + x] * scale;
        map[cell] = row + (y > 0 ? map[cell - cells_.columns] : 0);
      }
    }
  }

 private:
  Size cells_;
  std::vector<float> corners_;  // a 2-D difference array, whose prefix sums are the map
};

struct Loaded final : LoadedProgram {
  Loaded(const Program& source, Plan blocks) : program(source), plan(std::move(blocks)) {}

  [[nodiscard]] std::unique_ptr<ProgramInstance> instantiate() const override;
  [[nodiscard]] std::unique_ptr<ProgramState> create_state() const override {
    return std::make_unique<ActivationCache>(plan);
  }

  const Program& program;
  Plan plan;
  std::vector<Stage> stages;  // for the blocks after the frame
  double cycles = 1;
  double dense_cycles = 1;
};

class Instance final : public ProgramInstance {
 public:
  explicit Instance(const Loaded& loaded)
      : loaded_(loaded),
        program_(loaded.program),
        plan_(loaded.plan),
        picture_(program_.commands[0]),
        stages_(loaded.stages),
        arena_(allocate_aligned(program_.arena_bytes)),
        changed_(plan_.blocks.size()) {}

  Tensors run(Tensors /*inputs*/, std::span<const Sampling> frames, const RunOptions& options) override {
    require(options.state != nullptr && frames.size() == 1,
            "a change-aware run needs a stream and one picture");
    const host::Running running;
    const host::FlushDenormals flush;
    Changes& changes = options.state->changes;
    auto& cache = static_cast<ActivationCache&>(*options.program_state);
    const int cores = options.threads > 0 ? std::min(options.threads, available_cores()) : available_cores();
    const auto threads = [cores] { return host::Running::alone() ? cores : 1; };
    memory_ = cache.memory.get();
    const bool is_new = std::exchange(cache.target, std::nullopt) != frames[0].target;
    changes.afresh |= is_new;
    picture_.update(frames[0], address(program_.commands[0].outputs[0]), threads(), changes, changed_[0]);
    const bool afresh = std::exchange(changes.afresh, false);

    revisited_.clear();
    for (int32_t cell = 0, columns = plan_.blocks[0].size.columns; cell < std::ssize(changes.revisit);
         ++cell) {
      if (changes.revisit[cell]) append(revisited_, {cell / columns, cell % columns, 1});
    }
    changes.revisit.clear();

    work_map_.clear(plan_.blocks[0].size);
    double cycles = 0;
    for (size_t index = 1;
         index < plan_.blocks.size() && (afresh || !changed_[0].empty() || !revisited_.empty()); ++index) {
      const Block& block = plan_.blocks[index];
      find_dirty(block, afresh);
      changed_[index].clear();
      if (dirty_.empty() && is_cached(block)) continue;
      find_pointers(block);
      stages_[index - 1]({changes.tolerance, picture_.tolerance_scale(), afresh, threads(), pointers_, dirty_,
                          cache.moments[index], changed_[index]});
      const int64_t pixels = block.kind == BlockKind::whole ? 1 : pixels_in(dirty_);
      cycles += block.cycles * static_cast<double>(pixels) / static_cast<double>(block.size.count());
      work_map_.add(block, dirty_);
    }

    changes.work = static_cast<float>(cycles / loaded_.cycles);
    changes.cost = static_cast<float>(kFixedCost + kCostOfWork * cycles / loaded_.dense_cycles);
    work_map_.shares_of(loaded_.cycles, changes.work_map);
    // Sums that met a NaN never recover.
    if (std::ranges::all_of(cache.moments, [](const simd::Moments& of) { return std::isfinite(of.squares); }))
      cache.target = frames[0].target;
    outputs_.clear();
    for (const View& view : program_.outputs) outputs_.push_back(Tensor::borrow(view.type, address(view)));
    return outputs_;
  }

 private:
  void find_dirty(const Block& block, bool everywhere) {
    set_.resize(block.size);
    if (everywhere) {
      set_.add({}, {host::Span{}});
    } else {
      for (const Source& source : block.sources) set_.add(source, changed_[source.block]);
      if (block.kind == BlockKind::gated) set_.add(block.cells, revisited_);
    }
    set_.take(dirty_);
  }

  /// Whether the block's results outlast a run.
  [[nodiscard]] bool is_cached(const Block& block) const {
    return std::ranges::all_of(program_.commands[block.first + block.count - 1].outputs,
                               [&](const View& view) { return plan_.pins[view.storage] != kNotPinned; });
  }

  [[nodiscard]] std::byte* address(const View& view) const {
    const Storage& storage = program_.storages[view.storage];
    const int64_t pin = plan_.pins[view.storage];
    std::byte* start = storage.space == Space::constant ? storage.data.data()
                       : pin != kNotPinned              ? memory_ + pin
                                                        : arena_.get() + storage.position;
    return start + view.place.offset * static_cast<int64_t>(size_of(view.type.element));
  }

  void find_pointers(const Block& block) {
    pointers_.clear();
    for (const Command& command : std::span(program_.commands).subspan(block.first, block.count)) {
      for (const View& view : command.inputs) pointers_.push_back(address(view));
      for (const View& view : command.outputs) pointers_.push_back(address(view));
    }
  }

  const Loaded& loaded_;
  const Program& program_;
  const Plan& plan_;
  PictureGate picture_;
  std::vector<Stage> stages_;
  std::shared_ptr<std::byte> arena_;  // only the pages of storages that are not pinned are ever touched

  std::byte* memory_ = nullptr;  // the stream's
  std::vector<Spans> changed_;   // for each block
  Spans revisited_;
  PixelSet set_;
  Spans dirty_;
  std::vector<std::byte*> pointers_;
  WorkMap work_map_;
  std::vector<Tensor> outputs_;
};

std::unique_ptr<ProgramInstance> Loaded::instantiate() const { return std::make_unique<Instance>(*this); }

}  // namespace

std::unique_ptr<LoadedProgram> load_program(const Program& program, const Device& device,
                                            const host::BandRunner::KernelFinder& find) {
  std::optional<Plan> plan = plan_changes(program, find);
  if (!plan) return nullptr;
  auto loaded = std::make_unique<Loaded>(program, std::move(*plan));
  for (const Block& block : std::span(loaded->plan.blocks).subspan(1)) {
    loaded->stages.push_back(bind_stage(program, block, device, find));
    loaded->cycles += block.cycles;
    loaded->dense_cycles +=
        block.cycles * (suits_winograd(program, program.commands[block.first]) ? kWinogradCost : 1);
  }
  return loaded;
}

}  // namespace sluice::cpu::changes
