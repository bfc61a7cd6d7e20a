#include "core/media/video/line_widths.hpp"

#include <mutex>

#include "core/base/shared_instances.hpp"

namespace sluice {
namespace {

constexpr size_t kMostWidths = 6;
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

}  // namespace

std::shared_ptr<LineWidths> LineWidths::of(const std::shared_ptr<const Executable>& narrowest,
                                           const Model& model, const PictureInput& input,
                                           const CompileOptions& options) {
  static SharedInstances<const Executable*, LineWidths> all;
  return all.get(narrowest.get(),
                 [&] { return std::make_shared<LineWidths>(narrowest, model, input, options); });
}

LineWidths::LineWidths(const std::shared_ptr<const Executable>& narrowest, const Model& model,
                       const PictureInput& input, const CompileOptions& options)
    : narrowest_(input.width()), engines_{Engine::of(narrowest)} {
  PictureInput wider = input;
  while (engines_.size() < kMostWidths && 2 * widest() <= kWidest) {
    wider.frames.sample.width *= 2;
    engines_.push_back({std::make_shared<LazyProgram>([model, wider, options, device = narrowest->device()] {
      return model.compile(wider.specialisation(wider.batch()), device, options);
    })});
  }
}

int LineWidths::widest() const { return narrowest_ << (engines_.size() - 1); }

const Engine& LineWidths::engine_for(const Sampling& line) const {
  size_t doublings = 0;
  while (narrowest_ << doublings < line.target.width) ++doublings;
  return engines_.at(doublings);
}

}  // namespace sluice
