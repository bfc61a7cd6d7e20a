#include "elements/base/video_inference.hpp"

namespace sluice::gst {

extern const ElementType kInfer{
    .name = "sluiceinfer",
    .type_name = "GstSluiceInfer",
    .title = "Sluice raw inference",
    .classification = "Filter/Analyzer/Video",
    .description = "Runs any model on each frame or its objects, and attaches its outputs as they are",
    .caps = raw_video_caps,
    .properties = VideoInference::properties<kInferElement>,
    .create = VideoInference::create<Task::infer>,
};

}  // namespace sluice::gst
