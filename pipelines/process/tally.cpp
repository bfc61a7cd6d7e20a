#include "pipelines/process/tally.hpp"

#include "core/media/gallery/identities.hpp"
#include "pipelines/process/values.hpp"

namespace sluice::process {
namespace {

constexpr double kUsualRate = 25;  ///< of frames that have no times

}  // namespace

void each_object(const std::vector<Object>& objects, const std::function<void(const Object&)>& visit) {
  for (const Object& object : objects) {
    visit(object);
    each_object(object.children, visit);
  }
}

void Tally::add(const Record& record, const FrameResults& results) {
  ++frames_;
  const double now = record.pts.value_or(static_cast<double>(record.frame) / kUsualRate);
  seconds_ = std::max(seconds_, now);
  std::map<std::string, uint64_t> present;
  each_object(results.objects, [&](const Object& object) {
    std::vector labels{object.label};
    if (const Attribute* identity = find_named(object.attributes, kIdentity))
      labels.push_back(fmt::format("{} ({})", object.label, identity->text));
    for (const std::string& label : labels) {
      ++present[label];
      seen_[label].detections += object.predicted ? 0 : 1;
    }
    if (object.track != 0) tracks_[object.track] = std::move(labels);
  });
  const auto of_the_frame = [&](const std::string& label) {
    ++present[label];
    ++seen_[label].detections;
  };
  for (const Attribute& attribute : results.attributes) {
    if (attribute.kind == Attribute::Kind::label) of_the_frame(attribute.text);
    if (attribute.kind == Attribute::Kind::text && !attribute.text.empty()) of_the_frame(attribute.name);
  }
  for (const ClassMask& mask : results.class_masks) {
    for (const MaskClass& found : mask.present()) {
      if (found.label_id != mask.background) of_the_frame(found.label);
    }
  }
  for (const auto& [label, count] : present) {
    Seen& seen = seen_[label];
    ++seen.frames;
    seen.most = std::max(seen.most, count);
    in_view_.add(label, now, count);
  }
  counts_ = results.counts;
  for (const ZoneCount& count : counts_) {
    counted_.add(count.name + " in", now, count.in);
    counted_.add(count.name + " out", now, count.out);
  }
}

void Tally::add(const AudioWindow& window) {
  seconds_ = std::max(seconds_, window.end);
  for (const AudioEvent& event : window.events) {
    Heard& heard = heard_[event.type];
    heard.seconds += event.end - event.start;
    sounding_.add(event.type, event.end, ++heard.events);
  }
}

Json Tally::summary() const {
  std::map<std::string, uint64_t> tracks;
  for (const auto& [track, labels] : tracks_) {
    for (const std::string& label : labels) ++tracks[label];
  }
  Json summary{{"frames", frames_}, {"seconds", rounded_to(seconds_, 1000)}, {"labels", Json::object()}};
  for (const auto& [label, seen] : seen_)
    summary["labels"][label] = {{"detections", seen.detections},
                                {"frames", seen.frames},
                                {"most", seen.most},
                                {"tracks", tracks[label]}};
  for (const ZoneCount& count : counts_)
    summary["counts"][count.name] = {{"in", count.in}, {"out", count.out}};
  for (const auto& [label, heard] : heard_)
    summary["sounds"][label] = {{"events", heard.events}, {"seconds", rounded_to(heard.seconds, 1000)}};
  return summary;
}

std::vector<Panel> Tally::panels() const {
  std::vector<Panel> all;
  if (frames_ > 1) all.push_back({"Most in view at once", seconds_, &in_view_, false});
  if (!counts_.empty()) all.push_back({"Counted so far", seconds_, &counted_, true});
  if (!heard_.empty()) all.push_back({"Sounds so far", seconds_, &sounding_, true});
  return all;
}

}  // namespace sluice::process
