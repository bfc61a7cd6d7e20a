#include "elements/base/video_inference.hpp"

namespace sluice::gst {
namespace {

class Detect final : public VideoInference {
 public:
  using VideoInference::VideoInference;

  static Properties properties() {
    Properties all = VideoInference::properties();
    all.push_back(share_property("threshold",
                                 "The least confidence to keep; -1 takes it from the model's description"));
    all.push_back(share_property("iou-threshold",
                                 "Of two boxes of one class that overlap more than this, keep only the "
                                 "better; -1 takes it from the model's description"));
    all.push_back(
        text_property("classes", "Labels or class numbers to keep, separated by commas. If unset, all"));
    all.push_back(
        text_property("tiles",
                      "To find small objects, also run on overlapping tiles: COLUMNSxROWS such as 3x2, "
                      "one number for both, or auto for tiles of about the model's own size"));
    all.push_back(number_property("tile-overlap", "The share of a tile that its neighbour also covers", 0.05,
                                  0.75, 0.2));
    all.push_back(text_property("class-thresholds",
                                "In place of threshold for some classes, such as person=0.5,car=0.7"));
    all.push_back(text_property("min-size",
                                "Drop narrower or lower boxes: WIDTHxHEIGHT or one number for both, in "
                                "pixels, or under 1 for a share of the picture"));
    all.push_back(
        text_property("max-size", "Drop wider or higher boxes; written as min-size is, and 0 sets no limit"));
    all.push_back(text_property("ignore",
                                "Drop objects whose centre is in one of these polygons: \"x,y x,y x,y; "
                                "...\", in pixels or from 0 to 1"));
    return all;
  }

 private:
  void configure(Reading& reading, Subjects& subjects) const override {
    reading.task = Task::detect;
    reading.threshold = share_of("threshold");
    reading.iou_threshold = share_of("iou-threshold");
    reading.classes = list("classes");
    subjects.tiling = Tiling::parse(text("tiles"), number("tile-overlap"));
  }

  [[nodiscard]] ObjectFilter::Settings filter_settings() const override {
    return {text("class-thresholds"), text("min-size"), text("max-size"), text("ignore")};
  }
};

}  // namespace

extern const ElementType kDetect{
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
