#include "core/media/video/model_sizes.hpp"

#include <list>

#include "core/base/shared_instances.hpp"
#include "core/frame/sample.hpp"
#include "core/media/video/model_probe.hpp"
#include "core/media/video/recipe/fitter.hpp"

namespace sluice {
namespace {

/// Multiples of 32, which fit the usual sizes of video closely. Larger sides go by steps of kLargeStep.
constexpr std::array kRungs{64,  96,  128, 192, 256,  320,  384,  480,  576, 640,
                            736, 768, 864, 960, 1088, 1280, 1440, 1600, 1920};
constexpr int kLargeStep = 320;
/// Smaller pictures are enlarged to this.
constexpr int kLeastLongSide = 320;

constexpr size_t kMostPrograms = 24;
/// Of one runner. An arena for two million pixels takes hundreds of megabytes.
constexpr int64_t kMostPixelsKept = 2'500'000;

}  // namespace

class ModelSizes::Instance final : public ProgramInstance {
 public:
  explicit Instance(std::shared_ptr<const ModelSizes> sizes) : sizes_(std::move(sizes)) {}

  Tensors run(Tensors inputs, std::span<const Sampling> frames, const RunOptions& options) override {
    const Rect& target = frames.front().target;
    const Size size{sizes_->rung_for(target.width), sizes_->rung_for(target.height)};
    auto found = std::ranges::find(requests_, size, &Kept::first);
    if (found == requests_.end()) {
      int64_t pixels = int64_t{size.first} * size.second;
      size_t count = 0;
      requests_.remove_if([&](const Kept& kept) {
        return (pixels += int64_t{kept.first.first} * kept.first.second) > kMostPixelsKept ||
               ++count >= kMostPrograms;
      });
      found = requests_.emplace(requests_.end(), size, sizes_->compile(size)->create_request());
    }
    requests_.splice(requests_.begin(), requests_, found);
    return found->second->run(inputs, frames, options);
  }

 private:
  using Kept = std::pair<Size, std::unique_ptr<Request>>;

  std::shared_ptr<const ModelSizes> sizes_;
  std::list<Kept> requests_;  ///< the last used comes first
};

std::shared_ptr<const ModelSizes> ModelSizes::of(const std::shared_ptr<const Executable>& described,
                                                 const Model& model, const Recipe& recipe,
                                                 const CompileOptions& options) {
  static SharedInstances<std::pair<const Executable*, int>, ModelSizes> all;
  return all.get({described.get(), recipe.input.largest_side},
                 [&] { return std::make_shared<ModelSizes>(described, model, recipe, options); });
}

ModelSizes::ModelSizes(std::shared_ptr<const Executable> described, const Model& model, const Recipe& recipe,
                       CompileOptions options)
    : described_(std::move(described)),
      model_(model),
      settings_(recipe.settings),
      options_(std::move(options)),
      largest_side_(recipe.input.largest_side) {}

int ModelSizes::rung_for(int side) const {
  if (largest_side_ == 0) return side;
  const auto* rung = std::ranges::lower_bound(kRungs, side);
  return rung != kRungs.end() ? *rung : (side + kLargeStep - 1) / kLargeStep * kLargeStep;
}

Sampling ModelSizes::fit(const Frame& frame, Rect region) const {
  const Rect source = clipped(region, frame);
  const int side = std::min(rung_for(std::max({source.width, source.height, kLeastLongSide})), largest_side_);
  return fit_region(frame, region, Resize::letterbox_top_left, side, side);
}

std::pair<PictureInput, Types> ModelSizes::prepare(Size size) const {
  Description settings = settings_;
  impose_input_size(settings, fmt::format("{}x{}", size.first, size.second));
  ModelProbe probe(model_, described_->device(), options_);
  const ModelOutline outline = probe.outline();
  Attempt attempt = Fitter(outline).prepare(std::move(settings));
  require(attempt.input.batch() == 1, "the model takes {} pictures a run", attempt.input.batch());
  return {std::move(attempt.input), std::move(attempt.output_types)};
}

std::optional<Types> ModelSizes::outputs_at(int width, int height) const {
  try {
    return prepare({width, height}).second;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::shared_ptr<const Executable> ModelSizes::compile(Size size) const {
  const std::scoped_lock lock(mutex_);
  const auto known = std::ranges::find(recent_, size, &decltype(recent_)::value_type::first);
  if (known != recent_.end()) return known->second;
  const auto [input, outputs] = prepare(size);
  const auto executable = model_.compile(input.specialisation(1), described_->device(), options_);
  // The heads read the outputs unchecked.
  require(are_as_described(executable->output_types(), outputs), Cause::bad_model,
          "{}: at {}x{}, the compiled model's outputs are not of the types that were described",
          model_.path(), size.first, size.second);
  if (recent_.size() == kMostPrograms) recent_.pop_front();
  return recent_.emplace_back(size, executable).second;
}

std::unique_ptr<ProgramInstance> ModelSizes::instantiate() const {
  return std::make_unique<Instance>(shared_from_this());
}

}  // namespace sluice
