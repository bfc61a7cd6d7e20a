#include "pipelines/process/plot.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "elements/base/handles.hpp"

namespace sluice::process {
namespace {

constexpr double kLeft = 56;
constexpr double kWidth = 700;
constexpr double kHeight = 170;
constexpr double kPitch = 240;  ///< from one panel to the next
constexpr double kTop = 70;
/// Okabe and Ito's, which the colour-blind tell apart. A panel shows as many series.
constexpr std::array kColours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                              "#e69f00", "#56b4e9", "#000000", "#999999"};

std::string label(double x, double y, const std::string& text, std::string_view style) {
  std::string valid = gst::take_string(g_utf8_make_valid(text.c_str(), -1));
  std::ranges::replace_if(
      valid, [](char c) { return g_ascii_iscntrl(c); }, ' ');
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" {}>{}</text>{})", x, y, style,
                     gst::take_string(g_markup_escape_text(valid.c_str(), -1)), "\n");
}

/// The least of 1, 2 and 5 times a power of ten that cuts `range` into at most six.
double round_step(double range) {
  for (double power = 1;; power *= 10) {
    for (const double factor : {1, 2, 5}) {
      if (range <= 6 * factor * power) return factor * power;
    }
  }
}

double time_step(double seconds) {
  for (const double step : {1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800}) {
    if (seconds <= 8 * step) return step;
  }
  return 3600 * round_step(seconds / 3600);
}

std::string axes(double top, double seconds, double highest) {
  std::string svg;
  const double rise = round_step(highest);
  for (int tick = 0; tick * rise <= highest; ++tick) {
    const double y = top + kHeight * (1 - tick * rise / highest);
    svg += fmt::format(R"(<path d="M{} {:.1f}h{}" stroke="#ddd"/>)", kLeft, y, kWidth);
    svg += label(kLeft - 8, y + 4, fmt::format("{:.0f}", tick * rise), R"(text-anchor="end")");
  }
  const auto step = static_cast<int64_t>(time_step(seconds));
  for (int64_t time = 0; static_cast<double>(time) <= seconds; time += step) {
    const std::string clock = seconds < 3600
                                  ? fmt::format("{}:{:02}", time / 60, time % 60)
                                  : fmt::format("{}:{:02}:{:02}", time / 3600, time / 60 % 60, time % 60);
    svg += label(kLeft + kWidth * static_cast<double>(time) / seconds, top + kHeight + 18, clock,
                 R"(text-anchor="middle")");
  }
  return svg;
}

std::string draw(const Panel& panel, double top) {
  using Series = std::pair<const std::string, std::vector<uint64_t>>;
  std::vector<const Series*> shown;
  for (const Series& series : panel.timeline->series()) shown.push_back(&series);
  std::ranges::stable_sort(shown, std::greater(), [](const Series* series) {
    return std::reduce(series->second.begin(), series->second.end());
  });
  const size_t left_out = shown.size() - std::min(shown.size(), kColours.size());
  shown.resize(shown.size() - left_out);
  double highest = 1;
  for (const Series* series : shown)
    highest = std::max(highest, static_cast<double>(std::ranges::max(series->second)));
  highest = std::ceil(highest / round_step(highest)) * round_step(highest);

  const double step = panel.timeline->step();
  const double seconds = std::max(panel.seconds, step);
  std::string svg =
      label(kLeft, top - 12, panel.title, R"(font-weight="bold")") + axes(top, seconds, highest);
  for (size_t index = shown.size(); index-- > 0;) {
    const auto& [name, values] = *shown[index];
    std::string path = fmt::format("M{} {}", kLeft, top + kHeight);
    uint64_t value = 0;
    for (size_t at = 0; static_cast<double>(at) * step <= seconds; ++at) {
      value = std::max(panel.accumulates ? value : 0, at < values.size() ? values[at] : 0);
      path += fmt::format("V{:.1f}H{:.1f}", top + kHeight * (1 - static_cast<double>(value) / highest),
                          kLeft + kWidth * std::min(static_cast<double>(at + 1) * step / seconds, 1.0));
    }
    svg += fmt::format(R"(<path d="{}" fill="none" stroke="{}" stroke-width="2"/>{})", path, kColours[index],
                       "\n");
    svg += label(kLeft + kWidth + 14, top + 8 + 19 * static_cast<double>(index), name,
                 fmt::format(R"(fill="{}")", kColours[index]));
  }
  if (left_out > 0)
    svg += label(kLeft + kWidth + 14, top + kHeight, fmt::format("and {} more", left_out), "");
  return svg;
}

}  // namespace

void Timeline::add(const std::string& series, double seconds, uint64_t value) {
  constexpr double kMostSteps = 400;
  for (; seconds >= kMostSteps * step_; step_ *= 2) {
    for (auto& [name, values] : series_) {
      values.resize(values.size() + values.size() % 2);
      for (size_t at = 0; 2 * at < values.size(); ++at)
        values[at] = std::max(values[2 * at], values[2 * at + 1]);
      values.resize(values.size() / 2);
    }
  }
  const auto at = static_cast<size_t>(std::max(seconds, 0.0) / step_);
  std::vector<uint64_t>& values = series_[series];
  values.resize(std::max(values.size(), at + 1));
  values[at] = std::max(values[at], value);
}

std::string plot(const std::string& title, const std::vector<Panel>& panels) {
  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="940" height="{0}" viewBox="0 0 940 {0}" font-family="sans-serif" font-size="13">)"
      R"(<rect width="100%" height="100%" fill="white"/>{1})",
      kTop - 30 + kPitch * static_cast<double>(panels.size()), "\n");
  svg += label(kLeft, 28, title, R"(font-size="17")");
  for (double top = kTop; const Panel& panel : panels) svg += draw(panel, std::exchange(top, top + kPitch));
  return svg + "</svg>\n";
}

}  // namespace sluice::process
