#include "core/media/records/omissions.hpp"

#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/base/parse.hpp"

namespace sluice {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kKeys =
    "active, attributes, captured, children, closed, confidence, counts, detections, duration, events, "
    "frame, "
    "h, height, inferred, keypoints, label, label_id, maps, mask, masks, objects, predicted, pts, rotated, "
    "scores, stage, stages, tensors, track, utc, w, width, x, y";

/// `entry` is a record or an object.
void remove(Json& entry, const std::string& key) {
  const size_t dot = key.find('.');
  if (dot == std::string::npos) {
    entry.erase(key);
  } else if (const auto table = entry.find(key.substr(0, dot)); table != entry.end() && table->is_object()) {
    table->erase(key.substr(dot + 1));
  }
  for (const char* list : {"objects", "children"}) {
    if (!entry.contains(list)) continue;
    for (Json& object : entry[list]) remove(object, key);
  }
}

}  // namespace

Omissions::Omissions(const std::string& list) : keys_(split(list, ",")) {
  const std::vector<std::string> known = split(kKeys, ",");
  for (const std::string& key : keys_) {
    require(
        std::ranges::count(known, key.substr(0, key.find('.'))) > 0, Cause::bad_setting,
        "omit: '{}' is no key that can be left out; those are {}, and entries such as attributes.embedding",
        key, kKeys);
  }
}

std::string Omissions::apply(std::string_view line) const {
  Json record = Json::parse(line);
  for (const std::string& key : keys_) remove(record, key);
  return record.dump() + "\n";
}

}  // namespace sluice
