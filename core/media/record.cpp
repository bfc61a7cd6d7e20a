#include "core/media/record.hpp"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <ctime>
#include <nlohmann/json.hpp>

namespace sluice {
namespace {

std::string quote(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// With at most `decimals` decimals, and at least one.
std::string number(double value, int decimals) {
  if (!std::isfinite(value)) return "null";
  std::string text = fmt::format("{:.{}f}", value, decimals);
  while (text.ends_with('0') && !text.ends_with(".0")) text.pop_back();
  return text == "-0.0" ? "0.0" : text;
}

double to_tenths(double pixels) { return std::round(pixels * 10) / 10; }

std::string timestamp(std::chrono::system_clock::time_point time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  const std::time_t whole = std::chrono::system_clock::to_time_t(seconds);
  std::tm parts{};
  gmtime_r(&whole, &parts);
  std::array<char, 32> text{};
  const size_t length = std::strftime(text.data(), text.size(), "%FT%T", &parts);
  return fmt::format("{}.{:03}Z", std::string_view(text.data(), length),
                     std::chrono::floor<std::chrono::milliseconds>(time - seconds).count());
}

void append_keypoints(std::string& line, std::span<const Keypoint> keypoints) {
  for (const Keypoint& point : keypoints) {
    if (&point != keypoints.data()) line += ',';
    line += fmt::format(R"({{"x":{},"y":{},"confidence":{}}})", number(point.x, 1), number(point.y, 1),
                        number(point.confidence, 3));
  }
}

void append_objects(std::string& line, std::span<const Object> objects) {
  for (const Object& object : objects) {
    if (&object != objects.data()) line += ',';
    // Edges are rounded, not sizes, so that a box that ends at the frame's edge still does.
    const Box& box = object.box;
    const double x = to_tenths(box.x);
    const double y = to_tenths(box.y);
    line += fmt::format(R"({{"label":{},"label_id":{},"confidence":{},"x":{},"y":{},"w":{},"h":{},)",
                        quote(object.label), object.label_id, number(object.confidence, 3), number(x, 1),
                        number(y, 1), number(to_tenths(box.x + box.w) - x, 1),
                        number(to_tenths(box.y + box.h) - y, 1));
    line += R"("attributes":{},"keypoints":[)";
    append_keypoints(line, object.keypoints);
    line += R"(],"children":[)";
    append_objects(line, object.children);
    line += "]}";
  }
}

}  // namespace

std::string to_json_line(const Record& record) {
  std::string line = fmt::format(
      R"({{"version":1,"stream":{},"frame":{},"pts":{},"utc":"{}","width":{},"height":{},"inferred":{},)",
      quote(record.stream), record.frame, record.pts ? number(*record.pts, 6) : "null", timestamp(record.utc),
      record.width, record.height, record.inferred);
  line += R"("objects":[)";
  append_objects(line, record.objects);
  return line + "],\"events\":[]}\n";
}

}  // namespace sluice
