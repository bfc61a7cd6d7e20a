#include "core/media/video/recipe/quantised_input.hpp"

#include <algorithm>
#include <cmath>

// A description gives real values, as for a float model, and the graph quantises them. But most 8-bit models
// are made to be given the picture's own bytes: their integers run from black to white, whatever real values
// those stand for. Descriptions that were written for the float model may then be of no use.

namespace sluice {
namespace {

constexpr double kWhite = 255;

/// The real values of black and white, or of the least and the greatest integer.
struct Span {
  double low = 0;
  double high = 0;

  [[nodiscard]] double length() const { return high - low; }
  [[nodiscard]] bool is_near(const Span& other, double tolerance) const {
    return std::abs(low - other.low) <= tolerance && std::abs(high - other.high) <= tolerance;
  }
};

Span held_by(const Declared& input) {
  const double count = std::ldexp(1, 8 * static_cast<int>(size_of(input.type.element)));
  const bool is_signed = input.type.element == Element::i8 || input.type.element == Element::i16;
  const double least = (is_signed ? -count / 2 : 0) - input.quantisation->zero_point;
  return {least * input.quantisation->scale, (least + count - 1) * input.quantisation->scale};
}

std::vector<Span> given_by(const ops::Sample& sample) {
  std::vector<Span> spans;
  for (int64_t c = 0; c < sample.channels(); ++c)
    spans.push_back({-sample.mean[c] * sample.scale[c], (kWhite - sample.mean[c]) * sample.scale[c]});
  return spans;
}

/// A model is calibrated on pictures that may lack black or white, so a little may be cut off. A symmetric
/// input leaves half its integers unused.
bool suits(const Span& given, const Span& held) {
  const double quarter = held.length() / 4;
  return given.low >= held.low - quarter && given.high <= held.high + quarter && given.length() >= quarter;
}

void feed_bytes(Description& description, const Span& held, ops::Sample& sample) {
  const double step = held.length() / kWhite;
  sample.mean.fill(static_cast<float>(-held.low / step));
  sample.scale.fill(static_cast<float>(step));
  description.settle("input.range", Description::Numbers{0, kWhite});
  description.settle("input.mean", Description::Numbers{0});
  description.settle("input.std", Description::Numbers{1});
}

}  // namespace

void fit_to_quantised_input(Description& description, const Declared& input, ops::Sample& sample) {
  if (!input.quantisation) return;
  const Span held = held_by(input);
  const std::vector<Span> given = given_by(sample);
  const auto all_near = [&](const Span& other, double tolerance) {
    return std::ranges::all_of(given, [&](const Span& span) { return span.is_near(other, tolerance); });
  };
  const bool takes_bytes = size_of(input.type.element) == 1;
  // Such as -1 to 1 for integers that end at 0.992. Rounding would move half the levels by one.
  if (takes_bytes && all_near(held, 2 * input.quantisation->scale))
    return feed_bytes(description, held, sample);
  if (std::ranges::all_of(given, [&](const Span& span) { return suits(span, held); })) return;

  const bool is_stated = description.states("input.range") || description.states("input.mean") ||
                         description.states("input.std");
  const bool names_bytes = all_near({0, kWhite}, 1) || all_near({-128, 127}, 1);
  if (takes_bytes && (names_bytes || !is_stated)) return feed_bytes(description, held, sample);
  throw Misfit(
      fmt::format("range, mean and std under [input] give values from {:.4g} to {:.4g}, but the quantised "
                  "input \"{}\" holds "
                  "{:.4g} to {:.4g}{}",
                  given[0].low, given[0].high, input.name, held.low, held.high,
                  takes_bytes ? "; without those keys it is given the picture's bytes" : ""));
}

}  // namespace sluice
