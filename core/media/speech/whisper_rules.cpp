#include "core/media/speech/whisper_rules.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/error.hpp"

namespace sluice {
namespace {

constexpr float kNever = -INFINITY;

Ints tokens_in(const JsonConfig& config, std::string_view key, int64_t vocabulary) {
  Ints tokens;
  for (const double number : config.numbers(key)) {
    if (number < 0 || number >= static_cast<double>(vocabulary))
      config.refuse(key, fmt::format("must be among the model's {} tokens", vocabulary));
    tokens.push_back(static_cast<int64_t>(number));
  }
  return tokens;
}

int64_t token_in(const JsonConfig& config, std::string_view key, int64_t vocabulary) {
  const Ints tokens = tokens_in(config, key, vocabulary);
  if (tokens.empty())
    config.refuse(key, "is missing: take the file from the model that this one was trained from");
  return tokens[0];
}

/// In several running maxima, which the compiler makes one vector.
float highest(std::span<const float> logits) {
  std::array<float, 16> peaks{};
  peaks.fill(kNever);
  for (; logits.size() >= peaks.size(); logits = logits.subspan(peaks.size())) {
    for (size_t i = 0; i < peaks.size(); ++i) peaks[i] = logits[i] > peaks[i] ? logits[i] : peaks[i];
  }
  for (const float logit : logits) peaks[0] = std::max(peaks[0], logit);
  return std::ranges::max(peaks);
}

/// Times come in pairs, an end and the next start, but for the first and the last. They never go back.
void follow_times(const WhisperTokens& tokens, std::span<const int64_t> sequence, std::span<float> logits) {
  const int64_t first_time = tokens.no_timestamps + 1;
  const auto forbid = [&](int64_t begin, int64_t end) {
    end = std::min(end, std::ssize(logits));
    if (begin < end) std::ranges::fill(logits.subspan(begin, end - begin), kNever);
  };
  if (sequence.empty()) {
    forbid(0, first_time);
    return forbid(first_time + tokens.latest_first_time + 1, INT64_MAX);
  }
  const bool after_time = tokens.is_time(sequence.back());
  const bool after_end = after_time && sequence.size() > 1 && !tokens.is_time(sequence.end()[-2]);
  if (after_time) after_end ? forbid(0, tokens.end) : forbid(first_time, INT64_MAX);
  forbid(first_time, std::ranges::max(sequence) + (after_end ? 0 : 1));
  // A time is spread over many tokens, which count together.
  if (log_sum_exp(logits.subspan(first_time)) > highest(logits.first(first_time))) forbid(0, first_time);
}

int64_t draw(std::span<const float> logits, float peak, float temperature, std::mt19937& random) {
  std::vector<double> sums;
  sums.reserve(logits.size());
  double total = 0;
  for (const float logit : logits) sums.push_back(total += std::exp((logit - peak) / temperature));
  const double share = static_cast<double>(random()) / (static_cast<double>(std::mt19937::max()) + 1);
  return std::ranges::upper_bound(sums, share * total) - sums.begin();
}

}  // namespace

WhisperTokens::WhisperTokens(const JsonConfig& generation, int64_t vocabulary)
    : end(token_in(generation, "eos_token_id", vocabulary)),
      start(token_in(generation, "decoder_start_token_id", vocabulary)),
      no_timestamps(token_in(generation, "no_timestamps_token_id", vocabulary)),
      latest_first_time(generation.count("max_initial_timestamp_index", 50)),
      suppressed(tokens_in(generation, "suppress_tokens", vocabulary)),
      suppressed_first(tokens_in(generation, "begin_suppress_tokens", vocabulary)) {
  if (no_speech() <= end || no_timestamps + 1 >= vocabulary)
    generation.refuse("no_timestamps_token_id", "must lie between the end of text and the times");
  if (!generation.flag("is_multilingual", generation.has("lang_to_id"))) return;
  const JsonConfig numbers = generation.object("lang_to_id");
  for (const std::string& name : numbers.keys()) {
    if (name.size() > 4)
      languages[name.substr(2, name.size() - 4)] = token_in(numbers, name, vocabulary);  // "<|en|>"
  }
  if (languages.empty()) generation.refuse("lang_to_id", "is missing");
  transcribe = token_in(generation.object("task_to_id"), "transcribe", vocabulary);
  translate = token_in(generation.object("task_to_id"), "translate", vocabulary);
}

float log_sum_exp(std::span<const float> logits) {
  constexpr float kNegligible = 18;
  const float peak = highest(logits);
  if (peak == kNever) return peak;
  float sum = 0;
  for (const float logit : logits) {
    if (!(logit < peak - kNegligible)) sum += std::exp(logit - peak);
  }
  return peak + std::log(sum);
}

TokenChoice choose_token(const WhisperTokens& tokens, std::span<const int64_t> sequence, bool has_timestamps,
                         std::span<float> logits, float temperature, std::mt19937& random) {
  for (const int64_t token : tokens.suppressed) logits[token] = kNever;
  if (sequence.empty()) {
    for (const int64_t token : tokens.suppressed_first) logits[token] = kNever;
  }
  logits[tokens.no_timestamps] = kNever;
  if (has_timestamps) {
    follow_times(tokens, sequence, logits);
  } else {
    logits = logits.first(tokens.no_timestamps);
  }
  const float total = log_sum_exp(logits);
  require(std::isfinite(total), Cause::bad_model, "the model gave NaN or infinity");
  const float peak = highest(logits);
  const int64_t token = temperature > 0 ? draw(logits, peak, temperature, random)
                                        : std::ranges::find(logits, peak) - logits.begin();
  return {token, logits[token] - total};
}

std::optional<size_t> find_loop(const WhisperTokens& tokens, std::span<const int64_t> sequence) {
  // People repeat themselves too, but seldom three times over and at such length.
  constexpr size_t kLeastRepeated = 24;
  std::vector<size_t> text;
  for (size_t i = 0; i < sequence.size(); ++i) {
    if (sequence[i] < tokens.end) text.push_back(i);
  }
  for (size_t period = 1; 3 * period <= text.size(); ++period) {
    size_t first = text.size();
    while (first > period && sequence[text[first - 1]] == sequence[text[first - 1 - period]]) --first;
    if (text.size() - first >= std::max(2 * period, kLeastRepeated)) return text[first];
  }
  return std::nullopt;
}

std::vector<TokenRun> split_at_times(const WhisperTokens& tokens, std::span<const int64_t> sequence) {
  std::vector<TokenRun> runs;
  for (size_t i = 0; i < sequence.size(); ++i) {
    const bool is_time = tokens.is_time(sequence[i]);
    if (runs.empty() || runs.back().end) {
      runs.push_back({.first = i, .start = is_time ? tokens.time_of(sequence[i]) : 0});
    } else if (is_time) {
      runs.back().end = tokens.time_of(sequence[i]);
    }
    ++runs.back().count;
  }
  return runs;
}

}  // namespace sluice
