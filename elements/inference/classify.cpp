#include "elements/base/video_inference.hpp"

namespace sluice::gst {
namespace {

class Classify final : public VideoInference {
 public:
  using VideoInference::VideoInference;

  static Properties properties() {
    Properties all = VideoInference::properties();
    all.push_back(share_property(
        "threshold",
        "The least confidence of a label or text to keep; -1 takes it from the model's description"));
    all.push_back(
        count_property("top", "How many of the best labels to keep; 0 takes it from the model's description",
                       0, G_MAXINT, 0));
    return all;
  }

 private:
  void configure(Reading& reading, Subjects& /*subjects*/) const override {
    reading.task = Task::classify;
    reading.threshold = share_of("threshold");
    if (count("top") > 0) reading.top = static_cast<int>(count("top"));
  }
};

}  // namespace

extern const ElementType kClassify{
    .name = "sluiceclassify",
    .type_name = "GstSluiceClassify",
    .title = "Sluice classifier",
    .classification = "Filter/Analyzer/Video",
    .description = "Attaches labels, text, landmarks or embeddings to each frame or to its objects",
    .caps = raw_video_caps,
    .properties = Classify::properties,
    .create = create<Classify>,
};

}  // namespace sluice::gst
