#include "core/media/results/json.hpp"

#include <yaml-cpp/binary.h>

#include <cmath>
#include <nlohmann/json.hpp>

namespace sluice::record_json {

std::string quote(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string number(double value, int decimals) {
  if (!std::isfinite(value)) return "null";
  std::string text = fmt::format("{:.{}f}", value, decimals);
  while (text.ends_with('0') && !text.ends_with(".0")) text.pop_back();
  return text == "-0.0" ? "0.0" : text;
}

std::string base64(const std::vector<std::byte>& bytes) {
  return YAML::EncodeBase64(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

std::string box_keys(const Box& box) {
  // Edges are rounded, not sizes, so that a box that ends at the frame's edge still does.
  const auto to_tenths = [](double pixels) { return std::round(pixels * 10) / 10; };
  const double x = to_tenths(box.x);
  const double y = to_tenths(box.y);
  return fmt::format(R"("x":{},"y":{},"w":{},"h":{})", number(x, 1), number(y, 1),
                     number(to_tenths(box.x + box.w) - x, 1), number(to_tenths(box.y + box.h) - y, 1));
}

std::string label_keys(const std::string& label, int id, float confidence) {
  return fmt::format(R"("label":{},"label_id":{},"confidence":{})", quote(label), id, number(confidence, 3));
}

std::string mask_keys(const Mask& mask, int shift) {
  std::string runs;
  for (auto start = mask.cells->begin(); start != mask.cells->end();) {
    const int value = *start >> shift;
    const auto end =
        std::find_if(start, mask.cells->end(), [&](uint8_t cell) { return cell >> shift != value; });
    runs += fmt::format("{}{},{}", runs.empty() ? "" : ",", value, end - start);
    start = end;
  }
  return fmt::format(R"({},"columns":{},"rows":{},"runs":[{}])", box_keys(mask.area), mask.columns, mask.rows,
                     runs);
}

}  // namespace sluice::record_json
