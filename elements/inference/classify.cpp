#include "elements/base/video_inference.hpp"

namespace sluice::gst {

extern const ElementType kClassify{
    .name = "sluiceclassify",
    .type_name = "GstSluiceClassify",
    .title = "Sluice classifier",
    .classification = "Filter/Analyzer/Video",
    .description = "Attaches labels, text, landmarks or embeddings to each frame or to its objects",
    .caps = raw_video_caps,
    .properties = VideoInference::properties<kClassifyElement>,
    .create = VideoInference::create<Task::classify>,
};

}  // namespace sluice::gst
