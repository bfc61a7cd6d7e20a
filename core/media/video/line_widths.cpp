#include "core/media/video/line_widths.hpp"

#include <algorithm>
#include <map>
#include <mutex>

namespace sluice {
namespace {

/// Each width has its own copy of the weights.
constexpr size_t kMostWidths = 6;
constexpr int kWidest = 16384;

size_t count_widths(int narrowest) {
  size_t count = 1;
  while (count < kMostWidths && narrowest << count <= kWidest) ++count;
  return count;
}

}  // namespace

struct LineWidths::Width {
  std::mutex compiling;
  std::shared_ptr<const Executable> executable;
};

/// The requests of one thread.
class LineWidths::Runner {
 public:
  Runner(std::shared_ptr<LineWidths> widths, std::shared_ptr<const Executable> usual)
      : widths_(std::move(widths)), usual_(std::move(usual)) {}

  Tensors run(std::span<const Sampling> lines) {
    if (std::ranges::all_of(lines, [&](const Sampling& line) { return doublings_for(line) == 0; }))
      return request(usual_).run({}, lines);
    outputs_.clear();
    for (const Sampling& line : lines) {
      // The next line may use the same request, and so the same memory.
      for (const Tensor& output : request(widths_->program(doublings_for(line))).run({}, {&line, 1}))
        outputs_.push_back(lines.size() == 1 ? output : Tensor::copy_of(output.type(), output.data()));
    }
    return outputs_;
  }

 private:
  [[nodiscard]] size_t doublings_for(const Sampling& line) const {
    size_t doublings = 0;
    while (widths_->input_.width() << doublings < line.target.width) ++doublings;
    return doublings;
  }

  Request& request(const std::shared_ptr<const Executable>& executable) {
    std::unique_ptr<Request>& kept = requests_[executable.get()];
    if (!kept) kept = executable->create_request();
    return *kept;
  }

  std::shared_ptr<LineWidths> widths_;
  std::shared_ptr<const Executable> usual_;
  std::map<const Executable*, std::unique_ptr<Request>> requests_;
  std::vector<Tensor> outputs_;
};

std::shared_ptr<LineWidths> LineWidths::of(const std::shared_ptr<const Executable>& narrowest,
                                           const Model& model, const PictureInput& input,
                                           const CompileOptions& options) {
  // It keeps the model's file in memory, which hundreds of cameras must not each do.
  static std::mutex mutex;
  static std::map<const Executable*, std::weak_ptr<LineWidths>> all;
  const std::scoped_lock lock(mutex);
  std::erase_if(all, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<LineWidths> widths = all[narrowest.get()].lock();
  if (!widths) all[narrowest.get()] = widths = std::make_shared<LineWidths>(narrowest, model, input, options);
  return widths;
}

LineWidths::LineWidths(std::shared_ptr<const Executable> narrowest, const Model& model, PictureInput input,
                       CompileOptions options)
    : model_(model),
      input_(std::move(input)),
      options_(std::move(options)),
      device_(narrowest->device()),
      widths_(count_widths(input_.width())) {
  widths_[0].executable = std::move(narrowest);
}

LineWidths::~LineWidths() = default;

int LineWidths::widest() const { return input_.width() << (widths_.size() - 1); }

std::shared_ptr<const Executable> LineWidths::program(size_t doublings) {
  Width& width = widths_.at(doublings);
  const std::scoped_lock lock(width.compiling);
  if (!width.executable) {
    PictureInput wider = input_;
    wider.frames.sample.width <<= doublings;
    width.executable = model_.compile(wider.specialisation(wider.batch()), device_, options_);
  }
  return width.executable;
}

Engine LineWidths::engine(const std::shared_ptr<const Executable>& executable) {
  const auto create_request = [self = shared_from_this(), executable]() -> Engine::Run {
    return [runner = std::make_shared<Runner>(self, executable)](
               Tensors /*inputs*/, std::span<const Sampling> lines, StreamState* /*state*/) {
      return runner->run(lines);
    };
  };
  // The executable's own address stands for its plain engine, which another element may be using.
  return {&executable->device(), executable->frame_capacity(), create_request};
}

}  // namespace sluice
