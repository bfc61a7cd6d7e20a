#include "elements/base/video_inference.hpp"

namespace sluice::gst {
namespace {

class Infer final : public VideoInference {
 public:
  using VideoInference::VideoInference;

 private:
  void configure(Reading& reading, Subjects& /*subjects*/) const override { reading.task = Task::infer; }
};

}  // namespace

extern const ElementType kInfer{
    .name = "sluiceinfer",
    .type_name = "GstSluiceInfer",
    .title = "Sluice raw inference",
    .classification = "Filter/Analyzer/Video",
    .description = "Runs any model on each frame or its objects, and attaches its outputs as they are",
    .caps = raw_video_caps,
    .properties = Infer::properties,
    .create = create<Infer>,
};

}  // namespace sluice::gst
