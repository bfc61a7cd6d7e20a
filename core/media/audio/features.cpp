#include "core/media/audio/features.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <kissfft/kissfft.hh>
#include <numbers>
#include <numeric>

#include "core/media/descriptions/description.hpp"

namespace sluice {
namespace {

using Complex = std::complex<double>;
using Doubles = std::vector<double>;
using Kind = Features::Kind;

constexpr int kMaxFrame = 16384;
constexpr int kMaxBands = 1024;
constexpr int64_t kMaxFramedSamples = int64_t{1} << 26;
constexpr double kHuge = 1e9;

enum class WindowShape : uint8_t { hann, sqrt_hann, hamming, povey, rectangular };
enum class MelScale : uint8_t { htk, slaney, kaldi };

std::vector<std::string_view> keys_of(Kind kind) {
  std::vector<std::string_view> keys{"kind", "scale", "frame", "step", "layout"};
  if (kind == Kind::raw) keys.emplace_back("shift");
  if (kind >= Kind::stft) keys.insert(keys.end(), {"fft", "taper", "symmetry", "centre", "frames"});
  if (kind >= Kind::log_mel) {
    keys.insert(keys.end(), {"remove", "emphasis", "bands", "low", "high", "mel", "mel-norm", "power", "log",
                             "offset", "floor", "range", "mean", "std"});
  }
  if (kind == Kind::mfcc) keys.insert(keys.end(), {"coefficients", "lifter"});
  return keys;
}

Doubles window_function(WindowShape shape, int64_t size, bool symmetric) {
  Doubles weights(size, 1);
  for (int64_t i = 0; i < size && shape != WindowShape::rectangular; ++i) {
    const double wave = std::cos(2 * std::numbers::pi * static_cast<double>(i) /
                                 static_cast<double>(symmetric ? size - 1 : size));
    const double power = shape == WindowShape::sqrt_hann ? 0.5 : shape == WindowShape::povey ? 0.85 : 1;
    weights[i] = shape == WindowShape::hamming ? 0.54 - 0.46 * wave : std::pow(0.5 - 0.5 * wave, power);
  }
  return weights;
}

// Slaney's scale is linear up to 1 kHz, which is 15 mel, and then takes 27 mel to each factor of 6.4.
double to_mel(double hertz, MelScale scale) {
  if (scale != MelScale::slaney) return std::log1p(hertz / 700);
  return hertz < 1000 ? hertz * 0.015 : 15 + 27 * std::log(hertz / 1000) / std::log(6.4);
}

double to_hertz(double mel, MelScale scale) {
  if (scale != MelScale::slaney) return 700 * std::expm1(mel);
  return mel < 15 ? mel / 0.015 : 1000 * std::pow(6.4, (mel - 15) / 27);
}

/// The weights of consecutive bins of a spectrum.
struct MelFilter {
  size_t first = 0;
  Doubles weights;
};

std::vector<MelFilter> read_mel_filters(Description& description, int rate, int64_t fft) {
  const int count = description.integer("features.bands", 80, 1, kMaxBands);
  const double low = description.number("features.low", 0, 0, rate / 2.0 - 1);
  const double high = description.number("features.high", rate / 2.0, low + 1, rate / 2.0);
  const MelScale scale = description.choice("features.mel", {"htk", "slaney", "kaldi"}, MelScale::htk);
  const bool equal_areas = description.flag("features.mel-norm", "none", "area");
  // Kaldi's triangles are straight on the mel scale; the others' are in hertz.
  const bool in_mel = scale == MelScale::kaldi;
  const auto corner = [&](int number) {
    return to_hertz(std::lerp(to_mel(low, scale), to_mel(high, scale), number / (count + 1.0)), scale);
  };
  const auto place = [&](double hertz) { return in_mel ? to_mel(hertz, scale) : hertz; };
  const double bin_hertz = rate / static_cast<double>(fft);

  std::vector<MelFilter> bands;
  for (int number = 0; number < count; ++number) {
    const std::array hertz{corner(number), corner(number + 1), corner(number + 2)};
    const std::array at{place(hertz[0]), place(hertz[1]), place(hertz[2])};
    MelFilter& band = bands.emplace_back(MelFilter{static_cast<size_t>(std::ceil(hertz[0] / bin_hertz))});
    for (auto bin = static_cast<int64_t>(band.first); bin <= fft / 2; ++bin) {
      const double x = place(static_cast<double>(bin) * bin_hertz);
      if (x >= at[2]) break;
      const double height = std::min((x - at[0]) / (at[1] - at[0]), (at[2] - x) / (at[2] - at[1]));
      band.weights.push_back(std::max(height, 0.0) * (equal_areas ? 2 / (hertz[2] - hertz[0]) : 1));
    }
  }
  return bands;
}

/// The rows of an orthonormal DCT-II, weighted by the lifter.
std::vector<Doubles> read_dct(Description& description, int bands) {
  const int count = description.integer("features.coefficients", std::min(13, bands), 1, bands);
  const double lifter = description.number("features.lifter", 0, 0, 1000);
  std::vector<Doubles> rows(count, Doubles(bands));
  for (int k = 0; k < count; ++k) {
    const double weight = std::sqrt((k == 0 ? 1.0 : 2.0) / bands) *
                          (lifter < 1 ? 1 : 1 + lifter / 2 * std::sin(std::numbers::pi * k / lifter));
    for (int band = 0; band < bands; ++band)
      rows[k][band] = weight * std::cos(std::numbers::pi * k * (band + 0.5) / bands);
  }
  return rows;
}

Doubles read_per_feature(Description& description, std::string_view key, double fallback, double least,
                         int64_t width) {
  Doubles values = description.numbers(key, {fallback});
  if (values.size() == 1) values.resize(width, values[0]);
  if (std::ssize(values) != width)
    description.refuse(key, fmt::format("has {} numbers for {} features", values.size(), width));
  if (std::ranges::min(values) < least || std::ranges::max(values) > kHuge)
    description.refuse(key, fmt::format("must be from {:g} to {:g}", least, kHuge));
  return values;
}

}  // namespace

struct Features::Plan {
  Kind kind{};
  double scale = 1;
  double shift = 0;
  int64_t frame = 0;  ///< 0 for samples that are not framed
  int64_t step = 0;
  int64_t padding = 0;  ///< on each side
  bool reflects = false;
  int64_t most_frames = INT64_MAX;
  int64_t width = 0;  ///< the features of a frame; a bin of a spectrum is one, of two numbers
  bool time_last = false;

  int64_t size = 0;  ///< of the transform
  kissfft<double> transform{1, false};
  Doubles window;
  Doubles coverage;  ///< for each place in a step, the sum of the squared windows that overlap there

  bool removes_mean = false;
  double pre_emphasis = 0;
  std::vector<MelFilter> bands;
  bool uses_power = true;
  double offset = 0;
  double floor = 0;
  double log_unit = 1;
  double range = 0;
  std::vector<Doubles> dct;
  Doubles mean;
  Doubles deviation;

  [[nodiscard]] int64_t frames(int64_t samples) const {
    return std::min((samples + 2 * padding - frame) / step + 1, most_frames);
  }
  [[nodiscard]] size_t place(int64_t time, int64_t feature, int64_t count) const {
    return time_last ? feature * count + time : time * width + feature;
  }

  void read_spectrum(Description& description, int64_t span) {
    size = description.integer("features.fft", static_cast<int>(frame), static_cast<int>(frame), kMaxFrame);
    const WindowShape shape = description.choice(
        "features.taper", {"hann", "sqrt-hann", "hamming", "povey", "rectangular"}, WindowShape::hann);
    window = window_function(shape, frame, description.flag("features.symmetry", "periodic", "symmetric"));
    const size_t centring = description.choice("features.centre", {"no", "zeros", "reflect"}, size_t{0});
    padding = centring == 0 ? 0 : frame / 2;
    reflects = centring == 2;
    if (description.has("features.frames"))
      most_frames = description.integer("features.frames", 1, 1, static_cast<int>(frames(span)));
    transform = {static_cast<size_t>(size), false};
    width = size / 2 + 1;
    coverage.resize(step);
    for (int64_t i = 0; i < frame; ++i) coverage[i % step] += window[i] * window[i];
  }

  void read_mel(Description& description, int rate) {
    removes_mean = description.flag("features.remove", "nothing", "mean");
    pre_emphasis = description.number("features.emphasis", 0, 0, 1);
    bands = read_mel_filters(description, rate, size);
    uses_power = description.integer("features.power", 2, 1, 2) == 2;
    constexpr std::array kUnits{1.0, std::numbers::log10e, 10 * std::numbers::log10e};
    log_unit = kUnits.at(description.choice("features.log", {"natural", "log10", "decibel"}, size_t{0}));
    offset = description.number("features.offset", 0, 0, kHuge);
    floor = description.number("features.floor", 1e-10, 1e-30, kHuge);
    range = description.number("features.range", 0, 0, kHuge);
    if (kind == Kind::mfcc) dct = read_dct(description, static_cast<int>(bands.size()));
    width = kind == Kind::mfcc ? std::ssize(dct) : std::ssize(bands);
    mean = read_per_feature(description, "features.mean", 0, -kHuge, width);
    deviation = read_per_feature(description, "features.std", 1, 1 / kHuge, width);
  }

  void cut_frame(std::span<const float> samples, int64_t time, Doubles& cut) const {
    const int64_t last = std::ssize(samples) - 1;
    for (int64_t i = 0; i < frame; ++i) {
      int64_t position = time * step + i - padding;
      if (reflects) position = last - std::abs(last - std::abs(position));
      cut[i] = position >= 0 && position <= last ? samples[position] * scale + shift : 0;
    }
    if (removes_mean) {
      const double level = std::accumulate(cut.begin(), cut.end(), 0.0) / static_cast<double>(frame);
      for (double& sample : cut) sample -= level;
    }
    for (int64_t i = frame - 1; i >= 0 && pre_emphasis != 0; --i)
      cut[i] -= pre_emphasis * cut[std::max<int64_t>(i - 1, 0)];
  }

  void append_log_mel(const std::vector<Complex>& spectrum, Doubles& logs) const {
    for (const MelFilter& band : bands) {
      double sum = offset;
      for (size_t i = 0; i < band.weights.size(); ++i) {
        const double power = std::norm(spectrum[band.first + i]);
        sum += band.weights[i] * (uses_power ? power : std::sqrt(power));
      }
      logs.push_back(log_unit * std::log(std::max(sum, floor)));
    }
  }

  void store_logs(Doubles& logs, int64_t count, std::span<float> values) const {
    if (range > 0) {
      const double least = std::ranges::max(logs) - range;
      for (double& value : logs) value = std::max(value, least);
    }
    for (int64_t time = 0; time < count; ++time) {
      const double* row = &logs[time * bands.size()];
      for (int64_t k = 0; k < width; ++k) {
        const double value =
            dct.empty() ? row[k] : std::inner_product(dct[k].begin(), dct[k].end(), row, 0.0);
        values[place(time, k, count)] = static_cast<float>((value - mean[k]) / deviation[k]);
      }
    }
  }
};

Features::Features(Description& description, int rate, int64_t span, const Shape& input) {
  const auto plan = std::make_shared<Plan>();
  plan_ = plan;
  plan->kind = description.choice("features.kind", {"raw", "stft", "log-mel", "mfcc"}, Kind::raw);
  description.allow_only("features", keys_of(plan->kind));
  plan->scale = description.number("features.scale", 1, 1 / kHuge, kHuge);
  if (description.has("features.shift")) plan->shift = description.number("features.shift", 0, -kHuge, kHuge);
  if (!description.has("features.frame")) {
    if (plan->kind == Kind::raw && !description.has("features.step")) return;
    description.refuse(description.has("features.step") ? "features.step" : "features.kind",
                       "needs features.frame, the length of a frame in samples");
  }
  const int frame = description.integer("features.frame", 0, plan->kind == Kind::raw ? 1 : 2,
                                        static_cast<int>(std::min<int64_t>(span, kMaxFrame)));
  plan->frame = plan->width = plan->size = frame;
  plan->step = description.integer("features.step", frame, 1, frame);
  if (plan->kind != Kind::raw) plan->read_spectrum(description, span);
  if (plan->kind >= Kind::log_mel) plan->read_mel(description, rate);
  if (plan->frames(span) * std::max(plan->size, plan->width) > kMaxFramedSamples) {
    description.refuse("features.frame",
                       fmt::format("gives {} frames a window, which is too many", plan->frames(span)));
  }

  // The features come first if an axis of their size is followed by one that can only be time.
  const auto axis = std::find(input.rbegin(), input.rend(), plan->width);
  const auto is_time = [&](int64_t size) { return size == kDynamic || size == plan->frames(span); };
  const bool looks_time_last = axis != input.rend() && axis != input.rbegin() && is_time(*(axis - 1));
  plan->time_last = description.flag("features.layout", "time-first", "time-last", looks_time_last);
}

bool Features::is_framed() const { return plan_->frame != 0; }

int64_t Features::steps(int64_t samples) const { return is_framed() ? plan_->frames(samples) : samples; }

Shape Features::shape(int64_t samples) const {
  if (plan_->frame == 0) return {samples};
  Shape sizes{plan_->frames(samples), plan_->width};
  if (plan_->time_last) std::swap(sizes[0], sizes[1]);
  if (plan_->kind == Kind::stft) sizes.push_back(2);
  return sizes;
}

void Features::compute(std::span<const float> samples, std::span<float> values) const {
  const Plan& plan = *plan_;
  if (plan.frame == 0) {
    std::ranges::transform(samples, values.begin(),
                           [scale = static_cast<float>(plan.scale),
                            shift = static_cast<float>(plan.shift)](float x) { return x * scale + shift; });
    return;
  }
  const kissfft<double> transform = plan.transform;  // it has scratch memory, so threads cannot share one
  const int64_t count = plan.frames(std::ssize(samples));
  Doubles cut(plan.frame);
  Doubles logs;
  std::vector<Complex> windowed(plan.size);
  std::vector<Complex> spectrum(plan.size);
  for (int64_t time = 0; time < count; ++time) {
    plan.cut_frame(samples, time, cut);
    if (plan.kind == Kind::raw) {
      for (int64_t i = 0; i < plan.frame; ++i)
        values[plan.place(time, i, count)] = static_cast<float>(cut[i]);
      continue;
    }
    for (int64_t i = 0; i < plan.frame; ++i)
      windowed[(plan.size - plan.frame) / 2 + i] = cut[i] * plan.window[i];
    // Most of a short utterance's window is padding.
    if (std::ranges::all_of(cut, [](double sample) { return sample == 0; })) {
      std::ranges::fill(spectrum, 0);
    } else {
      transform.transform(windowed.data(), spectrum.data());
    }
    plan.append_log_mel(spectrum, logs);
    for (int64_t bin = 0; bin < plan.width && plan.kind == Kind::stft; ++bin) {
      values[2 * plan.place(time, bin, count)] = static_cast<float>(spectrum[bin].real());
      values[2 * plan.place(time, bin, count) + 1] = static_cast<float>(spectrum[bin].imag());
    }
  }
  if (!logs.empty()) plan.store_logs(logs, count, values);
}

void Features::check_invertible(const Description& description, int64_t hop, int64_t context) const {
  const Plan& plan = *plan_;
  if (plan.kind > Kind::stft) description.refuse("features.kind", "must be raw or stft for a filter");
  if (plan.shift != 0) description.refuse("features.shift", "must be 0 for a filter");
  if (plan.frame == 0) return;
  if (plan.padding != 0 || plan.most_frames != INT64_MAX || hop % plan.step != 0 ||
      context != plan.frame - plan.step) {
    description.refuse("features.frame",
                       fmt::format("in a filter needs audio.context = {}, a window that is a multiple of {}, "
                                   "and neither centre nor frames, so that the model sees each frame once",
                                   plan.frame - plan.step, plan.step));
  }
  if (plan.kind == Kind::raw && plan.step != plan.frame)
    description.refuse("features.step", "must equal frame for a filter of raw samples");
  if (plan.kind == Kind::stft && std::ranges::min(plan.coverage) < 1e-6)
    description.refuse("features.step", "leaves samples that no frame's taper covers: make it smaller");
}

void Features::add_inverse(std::span<const float> values, std::span<float> samples) const {
  const Plan& plan = *plan_;
  if (plan.frame == 0) {
    // The model may give the context too, which earlier runs have already covered.
    for (size_t i = 0; i < samples.size(); ++i)
      samples[i] += static_cast<float>(values.last(samples.size())[i] / plan.scale);
    return;
  }
  const kissfft<double> transform = plan.transform;
  const int64_t count = plan.frames(std::ssize(samples));
  std::vector<Complex> spectrum(plan.size);
  std::vector<Complex> cut(plan.size);
  for (int64_t time = 0; time < count; ++time) {
    const std::span<float> frame = samples.subspan(time * plan.step, plan.frame);
    if (plan.kind == Kind::raw) {
      for (int64_t i = 0; i < plan.frame; ++i)
        frame[i] += static_cast<float>(values[plan.place(time, i, count)] / plan.scale);
      continue;
    }
    // For a real signal, the forward transform of the conjugate spectrum is the inverse.
    for (int64_t bin = 0; bin < plan.width; ++bin) {
      const size_t at = 2 * plan.place(time, bin, count);
      spectrum[(plan.size - bin) % plan.size] = {values[at], values[at + 1]};
      spectrum[bin] = {values[at], -values[at + 1]};
    }
    transform.transform(spectrum.data(), cut.data());
    const double gain = static_cast<double>(plan.size) * plan.scale;
    for (int64_t i = 0; i < plan.frame; ++i) {
      frame[i] += static_cast<float>(cut[(plan.size - plan.frame) / 2 + i].real() * plan.window[i] /
                                     (plan.coverage[i % plan.step] * gain));
    }
  }
}

}  // namespace sluice
