#include "core/media/video/line_widths.hpp"

#include "core/base/shared_instances.hpp"
#include "core/media/video/model_probe.hpp"

namespace sluice {
namespace {

/// In halves of the described width.
constexpr std::array kWiderSteps{3, 4, 6, 8, 12, 16, 24, 32, 48, 64};
constexpr int kWidest = 16384;

/// Compiled by the runner that first needs it.
class LazyProgram final : public LoadedProgram {
 public:
  explicit LazyProgram(std::function<std::shared_ptr<const Executable>()> compile)
      : compile_(std::move(compile)) {}

  [[nodiscard]] std::unique_ptr<ProgramInstance> instantiate() const override {
    const std::scoped_lock lock(mutex_);
    if (!executable_) executable_ = compile_();
    return executable_->instantiate();
  }

 private:
  std::function<std::shared_ptr<const Executable>()> compile_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Executable> executable_;
};

PictureInput at_width(PictureInput input, int pixels) {
  input.frames.sample.width = pixels;
  return input;
}

std::shared_ptr<const Executable> compile_single(const Batches& like, const PictureInput& input) {
  return like.model.compile(input.specialisation(input.batch()), like.single->device(), like.options);
}

}  // namespace

std::shared_ptr<LineWidths> LineWidths::of(const Batches& narrowest, int batch_size) {
  static SharedInstances<std::pair<const Executable*, int>, LineWidths> all;
  return all.get({narrowest.single.get(), batch_size},
                 [&] { return std::make_shared<LineWidths>(narrowest, batch_size); });
}

LineWidths::LineWidths(const Batches& narrowest, int batch_size) : narrowest_(narrowest) {
  if (narrowest.input.batch() == 1 && batch_size != 1)
    batch_sizes_ = batch_size == 0 ? batch_sizes_of(narrowest.single->device()) : std::vector{batch_size};
  const int described = narrowest.input.width();
  widths_.push_back({described, Engine::of(narrowest.single)});
  for (const int halves : kWiderSteps) {
    const int pixels = described * halves / 2;
    // A model may take only multiples of its stride, of which a whole number of widths is sure to be one.
    if (pixels > kWidest || (halves % 2 != 0 && pixels % 32 != 0)) continue;
    widths_.push_back({pixels, {std::make_shared<LazyProgram>([narrowest, pixels] {
                         return compile_single(narrowest, at_width(narrowest.input, pixels));
                       })}});
  }
}

size_t LineWidths::step_for(const Sampling& line) const {
  return std::ranges::lower_bound(widths_, line.target.width, {}, &Width::pixels) - widths_.begin();
}

Engine LineWidths::engine_for(size_t step, size_t lines) {
  Width& width = widths_.at(step);
  // The scheduler itself batches the described width, over all streams.
  if (step == 0 || lines == 1 || batch_sizes_.empty()) return width.single;
  const std::scoped_lock lock(mutex_);
  if (!width.ladder) {
    width.ladder = std::make_unique<BatchLadder>(
        width.single, batch_sizes_, [narrowest = narrowest_, pixels = width.pixels](int size) {
          Batches wider = narrowest;
          wider.options.start_on_standby = false;
          wider.input = at_width(wider.input, pixels);
          wider.outputs = infer_outputs(wider.model, wider.input.specialisation(1));
          wider.single = compile_single(wider, wider.input);
          return wider.rung(size);
        });
  }
  return width.ladder->engine_for(lines);
}

}  // namespace sluice
