#include "elements/base/video_inference.hpp"

namespace sluice::gst {

extern const ElementType kDetect{
    .name = "sluicedetect",
    .type_name = "GstSluiceDetect",
    .title = "Sluice object detector",
    .classification = "Filter/Analyzer/Video",
    .description = "Finds objects with a neural network and attaches them to each frame as metadata",
    .caps = raw_video_caps,
    .properties = VideoInference::properties<kDetectElement>,
    .create = VideoInference::create<Task::detect>,
};

}  // namespace sluice::gst
