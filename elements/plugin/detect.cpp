#include <iterator>

#include "core/base/error.hpp"
#include "core/media/detector.hpp"
#include "devices/registry.hpp"
#include "elements/base/regions.hpp"
#include "elements/base/video_inference.hpp"
#include "elements/plugin/elements.hpp"

namespace sluice::gst {
namespace {

class DetectJob final : public FrameJob {
 public:
  explicit DetectJob(const Detector& detector) : detector_(&detector) {}

  void add_picture(const Frame& frame, Rect region) override {
    pictures.push_back(detector_->plan(frame, region));
    found_.emplace_back();
  }

  void decode(size_t picture, Tensors outputs, int row) override {
    found_[picture] = detector_->decode(outputs, row, pictures[picture]);
  }

  bool apply(size_t picture, Object* subject, FrameResults& results, GstBuffer* buffer) override {
    std::vector<Object>& found = found_[picture].objects;
    add_regions(buffer, found, subject);
    std::vector<Object>& siblings = subject != nullptr ? subject->children : results.objects;
    std::move(found.begin(), found.end(), std::back_inserter(siblings));
    return !found_[picture].non_finite;
  }

 private:
  const Detector* detector_;
  std::vector<Detections> found_;
};

class Detect final : public VideoInference {
 public:
  using VideoInference::VideoInference;

  static Properties properties() {
    Properties all = VideoInference::properties();
    all.push_back(number_property(
        "threshold", "The least confidence to keep; -1 takes it from the model's description", -1, 1, -1));
    all.push_back(number_property("iou-threshold",
                                  "Of two boxes of one class that overlap more than this, keep only the "
                                  "better; -1 takes it from the model's description",
                                  -1, 1, -1));
    all.push_back(
        text_property("classes", "Labels or class numbers to keep, separated by commas. If unset, all"));
    return all;
  }

 private:
  [[nodiscard]] std::optional<float> fraction(const char* name) const {
    const double value = number(name);
    if (value == -1) return std::nullopt;
    require(value >= 0, "{} is {}: it must be from 0 to 1, or -1 for the model's own", name, value);
    return static_cast<float>(value);
  }

  Loaded load_model() override {
    const DetectorOptions options{.model = text("model"),
                                  .description = text("description"),
                                  .labels_file = text("labels-file"),
                                  .compile = {.precision = parse_precision(text("precision"))},
                                  .batch_size = static_cast<int>(count("batch-size")),
                                  .threshold = fraction("threshold"),
                                  .iou_threshold = fraction("iou-threshold"),
                                  .classes = list("classes")};
    require(!options.model.empty(),
            "no model: set the model property to a model file or a name from `sluice models list`");
    const std::shared_ptr<Device> device = open_device(text("device"));
    detector_ = std::make_unique<Detector>(options, device);

    std::string report = fmt::format("{} runs on {}.", options.model, device->name());
    for (const std::string& assumption : detector_->assumptions()) report += "\n" + assumption;
    post_info(report);
    return {Scheduler::of(*device),
            workload_of(detector_->executable(), detector_->batched(), batch_timeout())};
  }

  void unload() override { detector_.reset(); }

  std::unique_ptr<FrameJob> create_job() override { return std::make_unique<DetectJob>(*detector_); }

  std::unique_ptr<const Detector> detector_;
};

}  // namespace

const ElementType kDetect{
    .name = "sluicedetect",
    .type_name = "GstSluiceDetect",
    .title = "Sluice object detector",
    .classification = "Filter/Analyzer/Video",
    .description = "Finds objects with a neural network and attaches them to each frame as metadata",
    .caps = raw_video_caps,
    .properties = Detect::properties,
    .create = create<Detect>,
};

}  // namespace sluice::gst
