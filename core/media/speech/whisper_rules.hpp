#pragma once

#include <map>
#include <optional>
#include <random>
#include <span>
#include <string>

#include "core/graph/type.hpp"
#include "core/import/json_config.hpp"

// What Whisper's tokens mean, and which may follow which. A sequence of them is the part after the prompt.

namespace sluice {

struct WhisperTokens {
  /// From a generation_config.json, for a model with that many tokens.
  WhisperTokens(const JsonConfig& generation, int64_t vocabulary);

  int64_t end;  ///< those before it are text
  int64_t start;
  int64_t no_timestamps;  ///< those after it are times, in steps of one position of the audio
  int64_t latest_first_time;
  std::map<std::string, int64_t> languages;  ///< empty for a model of English alone
  int64_t transcribe = 0;
  int64_t translate = 0;
  Ints suppressed;
  Ints suppressed_first;

  [[nodiscard]] int64_t no_speech() const { return no_timestamps - 1; }
  [[nodiscard]] bool is_time(int64_t token) const { return token > no_timestamps; }
  [[nodiscard]] int64_t time_of(int64_t token) const { return token - no_timestamps - 1; }
};

/// log(sum(exp(logits))); minus infinity for none.
float log_sum_exp(std::span<const float> logits);

struct TokenChoice {
  int64_t token = 0;
  float log_probability = 0;
};

/// The token to follow `sequence`: the likeliest that may, or at a temperature over 0 a random one. It
/// overwrites the logits, and fails if they hold NaN.
TokenChoice choose_token(const WhisperTokens& tokens, std::span<const int64_t> sequence, bool has_timestamps,
                         std::span<float> logits, float temperature, std::mt19937& random);

/// If the text of the sequence ends in a loop: the length of the sequence up to where the repeats begin.
std::optional<size_t> find_loop(const WhisperTokens& tokens, std::span<const int64_t> sequence);

/// A segment of a sequence. Its times are in positions of the audio.
struct TokenRun {
  size_t first = 0;
  size_t count = 0;
  int64_t start = 0;
  std::optional<int64_t> end;  ///< empty if the window ended first
};

/// Cuts a sequence after each time that closes some text.
std::vector<TokenRun> split_at_times(const WhisperTokens& tokens, std::span<const int64_t> sequence);

}  // namespace sluice
