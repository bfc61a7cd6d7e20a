#include "pipelines/process/plot.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "elements/base/handles.hpp"
#include "pipelines/process/values.hpp"

namespace sluice::process {
namespace {

constexpr double kLeft = 170;
constexpr double kWidth = 690;
constexpr double kHeight = 36;  ///< of a series, which has a strip and a scale of its own
constexpr double kGap = 14;
constexpr size_t kMostSeries = 24;  ///< of a panel

std::string label(double x, double y, const std::string& text, std::string_view style) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" {}>{}</text>{})", x, y, style,
                     gst::take_string(g_markup_escape_text(on_one_line(text).c_str(), -1)), "\n");
}

/// A round time that cuts `seconds` into at most eight.
int64_t time_step(double seconds) {
  int64_t step = 0;
  for (const int64_t round : {1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600}) {
    step = round;
    if (seconds <= 8 * static_cast<double>(step)) break;
  }
  while (seconds > 8 * static_cast<double>(step)) step *= 2;
  return step;
}

std::string time_axis(double top, double bottom, double seconds) {
  std::string svg;
  const int64_t step = time_step(seconds);
  for (int64_t time = 0; static_cast<double>(time) <= seconds; time += step) {
    const double x = kLeft + kWidth * static_cast<double>(time) / seconds;
    svg += fmt::format(R"(<path d="M{:.1f} {}V{}" stroke="#ddd"/>)", x, top, bottom);
    svg += label(x, bottom + 14, clock_text(time), R"(text-anchor="middle")");
  }
  return svg;
}

using Series = std::pair<const std::string, std::vector<uint64_t>>;

std::string strip(const Panel& panel, const Series& series, double top, double seconds) {
  const auto& [name, values] = series;
  const uint64_t highest = std::ranges::max(values);
  const double rise = kHeight / std::max(static_cast<double>(highest), 1.0);
  const double step = panel.timeline->step();
  const double bottom = top + kHeight;
  std::string path = fmt::format("M{} {}", kLeft, bottom);
  uint64_t value = 0;
  for (size_t at = 0; static_cast<double>(at) * step <= seconds; ++at) {
    value = std::max(panel.accumulates ? value : 0, at < values.size() ? values[at] : 0);
    path += fmt::format("V{:.1f}H{:.1f}", bottom - rise * static_cast<double>(value),
                        kLeft + kWidth * std::min(static_cast<double>(at + 1) * step / seconds, 1.0));
  }
  return fmt::format(R"(<path d="{}V{}z" fill="#0072b2"/><path d="M{} {}h{}" stroke="#888"/>)", path, bottom,
                     kLeft, bottom, kWidth) +
         label(kLeft - 10, bottom - 4, name, R"(text-anchor="end")") +
         label(kLeft + kWidth + 8, highest > 0 ? top + 5 : bottom, std::to_string(highest), "");
}

/// Moves `top` past it.
std::string draw(const Panel& panel, double& top) {
  std::vector<const Series*> shown;
  for (const Series& series : panel.timeline->series()) shown.push_back(&series);
  if (!panel.accumulates)
    std::ranges::stable_sort(shown, std::greater(), [](const Series* series) {
      return std::reduce(series->second.begin(), series->second.end());
    });
  const std::string note = shown.empty()                ? ": nothing"
                           : shown.size() > kMostSeries ? fmt::format(": {} of {}", kMostSeries, shown.size())
                                                        : "";
  shown.resize(std::min(shown.size(), kMostSeries));

  const double seconds = std::max(panel.seconds, panel.timeline->step());
  std::string svg = label(kLeft, top, panel.title + note, R"(font-weight="bold")");
  svg += time_axis(top + kGap, top + static_cast<double>(shown.size()) * (kGap + kHeight) + 4, seconds);
  for (const Series* series : shown) {
    svg += strip(panel, *series, top + kGap, seconds);
    top += kGap + kHeight;
  }
  top += 54;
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

std::string clock_text(int64_t seconds) {
  return seconds < 3600 ? fmt::format("{}:{:02}", seconds / 60, seconds % 60)
                        : fmt::format("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

std::string plot(const std::string& title, const std::vector<Panel>& panels) {
  std::string body = label(kLeft, 28, title, R"(font-size="17")");
  double top = 60;
  for (const Panel& panel : panels) body += draw(panel, top);
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="940" height="{0}" viewBox="0 0 940 {0}" font-family="sans-serif" font-size="13">)"
      R"(<rect width="100%" height="100%" fill="white"/>{1}</svg>{2})",
      top - 20, body, "\n");
}

}  // namespace sluice::process
