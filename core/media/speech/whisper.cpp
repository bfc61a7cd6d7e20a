// Whisper: one run of the encoder for a window, and then one step of the decoder for each token.

#include <algorithm>
#include <cmath>
#include <mutex>
#include <numeric>

#include "core/base/hash.hpp"
#include "core/base/text.hpp"
#include "core/import/safetensors/speech.hpp"
#include "core/media/audio/features.hpp"
#include "core/media/descriptions/description.hpp"
#include "core/media/speech/recogniser.hpp"
#include "core/media/speech/vocabulary.hpp"
#include "core/media/speech/whisper_rules.hpp"
#include "core/runtime/batch_ladder.hpp"
#include "core/runtime/key_value_cache.hpp"

namespace sluice {
namespace {

using safetensors::Checkpoint;

constexpr const char* kGeneration = "generation_config.json";
constexpr const char* kPreprocessor = "preprocessor_config.json";

// The thresholds of the paper's section on long audio. A higher temperature is tried only to get out of a
// loop: for text that is merely unlikely, it takes several times as long and gives no better guess.
constexpr std::array kTemperatures{0.0F, 0.2F, 0.4F, 0.6F, 0.8F};
constexpr float kLeastLogProbability = -1;
constexpr float kMostNoSpeech = 0.6F;
/// A short utterance says little about its language, so a stream changes its own only on this probability.
constexpr float kOtherLanguage = 0.8F;

/// What a window needs while it is decoded.
struct Caches {
  KeyValueCache audio;
  KeyValueCache text;
};

class Whisper final : public Recogniser {
 public:
  explicit Whisper(const PartCompiler& compiler)
      : shape(compiler.folder().config()),
        tokens(compiler.folder().settings(kGeneration), shape.vocabulary),
        path_(compiler.folder().path()),
        stored_(compiler.precision() == Precision::as_file || compiler.precision() == Precision::f32
                    ? Element::f32
                    : Element::f16) {
    const PretrainedFolder& folder = compiler.folder();
    read_features(folder.settings(kPreprocessor));
    digest = folder.digest() + sluice::digest(folder.text(kGeneration) + folder.text(kPreprocessor));
    pieces_ = read_vocabulary(folder, digest);
    require(std::ssize(pieces_) >= tokens.end, "{}: the tokenizer has {} tokens of text, and the model {}",
            path_, pieces_.size(), tokens.end);
    compile(compiler);
    notes = {fmt::format(
        "it is Whisper, {} wide with {} decoder layers, for {}", shape.width, shape.layers,
        tokens.languages.empty() ? "English" : fmt::format("{} languages", tokens.languages.size()))};
  }

  void check(const SpeechSettings& settings) const override {
    if (tokens.languages.empty()) {
      require(!settings.translates && (settings.language.empty() || settings.language == "en"),
              Cause::bad_setting, "{} knows only English, and does not translate", path_);
    } else if (!settings.language.empty() && !tokens.languages.contains(settings.language)) {
      std::vector<std::string> known;
      for (const auto& entry : tokens.languages) known.push_back(entry.first);
      fail(Cause::bad_setting, "{} has no language \"{}\": it has auto, {}", path_, settings.language,
           joined(known));
    }
  }

  [[nodiscard]] bool finds_own_end(const SpeechSettings& settings) const override {
    return settings.has_timestamps;
  }
  [[nodiscard]] std::unique_ptr<Recognition> recognise(SpeechWindow window,
                                                       const SpeechSettings& settings) const override;

  [[nodiscard]] Tensor features_of(std::vector<float> samples) const {
    Tensor values({Element::f32, {1, shape.bands, 2 * shape.audio_positions}});
    samples.resize(longest);
    features_.compute(samples, values.as<float>());
    return values;
  }

  [[nodiscard]] std::string text_of(std::span<const int64_t> sequence) const {
    std::string bytes;
    for (const int64_t token : sequence) {
      if (token < tokens.end) bytes += bytes_of_token(pieces_[token]);
    }
    return as_line_of_text(bytes);
  }

  /// Streams take turns with these, so a silent one has none.
  [[nodiscard]] std::unique_ptr<Caches> borrow_caches() const {
    const std::scoped_lock lock(mutex_);
    if (spare_.empty()) {
      return std::make_unique<Caches>(
          Caches{{*cache_device_, shape.audio_cache(stored_)}, {*cache_device_, shape.text_cache()}});
    }
    std::unique_ptr<Caches> caches = std::move(spare_.back());
    spare_.pop_back();
    return caches;
  }

  void give_back(std::unique_ptr<Caches> caches) const {
    const std::scoped_lock lock(mutex_);
    spare_.push_back(std::move(caches));
  }

  const safetensors::WhisperShape shape;
  const WhisperTokens tokens;
  Engine encoder;

 private:
  void read_features(const JsonConfig& preprocessor) {
    const int64_t step = preprocessor.count("hop_length", 160);
    rate = static_cast<int>(preprocessor.count("sampling_rate", 16000));
    longest = 2 * shape.audio_positions * step;
    if (preprocessor.count("feature_size", shape.bands) != shape.bands)
      preprocessor.refuse("feature_size", fmt::format("must be the model's {}", shape.bands));
    Description description = Description::parse(
        fmt::format(R"(features = {{ kind = "log-mel", frame = {}, step = {}, bands = {}, frames = {}, )"
                    R"(centre = "reflect", mel = "slaney", mel-norm = "area", log = "log10", range = 8, )"
                    R"(mean = -4, std = 4, layout = "time-last" }})",
                    preprocessor.count("n_fft", 400), step, shape.bands, 2 * shape.audio_positions),
        fmt::format("{}/{}", path_, kPreprocessor));
    features_ = Features(description, rate, longest, {});
  }

  void compile(const PartCompiler& compiler) {
    const auto step = [compiler, stored = stored_](int batch) {
      return compiler.compile(fmt::format("decoder of {}", batch),
                              [batch, stored, in_int8 = compiler.precision() == Precision::int8](
                                  const Checkpoint& checkpoint, bool /*in_integers*/) {
                                return safetensors::whisper_decoder(checkpoint, batch, stored, in_int8);
                              });
    };
    encoder = {
        compiler.compile("encoder", [stored = stored_](const Checkpoint& checkpoint, bool in_integers) {
          return safetensors::whisper_encoder(checkpoint, stored, in_integers);
        })};
    const std::shared_ptr<const Executable> single = step(1);
    cache_device_ = &single->preferred_device();
    workload.single = {single};
    workload.ladder =
        std::make_shared<BatchLadder>(workload.single, std::vector{2, 4, 8}, [compiler, step](int batch) {
          const Engine engine{step(batch), batch};
          compiler.release();
          return engine;
        });
  }

  std::string path_;
  Element stored_;  // in the audio cache
  Features features_;
  std::vector<std::string> pieces_;
  const Device* cache_device_ = nullptr;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Caches>> spare_;
};

/// One pass of the decoder over a window.
struct Attempt {
  Ints sequence;
  std::vector<float> log_probabilities;  ///< of those tokens, and then of the end, if it came
  bool is_cut = false;                   ///< at a loop, or for want of room

  [[nodiscard]] float mean(size_t first, size_t count) const {
    const auto own = std::span(log_probabilities).subspan(first, count);
    return std::accumulate(own.begin(), own.end(), 0.0F) / static_cast<float>(std::max<size_t>(count, 1));
  }
  [[nodiscard]] float mean() const { return mean(0, log_probabilities.size()); }
};

class WhisperJob final : public Recognition {
 public:
  WhisperJob(const Whisper& model, SpeechWindow window, SpeechSettings settings)
      : model_(model), tokens_(model.tokens), window_(std::move(window)), settings_(std::move(settings)) {}
  WhisperJob(const WhisperJob&) = delete;
  WhisperJob& operator=(const WhisperJob&) = delete;
  ~WhisperJob() override {
    if (caches_) model_.give_back(std::move(caches_));
  }

  std::vector<ModelRun> next_runs(const Engine& engine, StreamState& /*state*/) override {
    if (is_done_) return {};
    if (!is_encoded_) {
      inputs_ = {features_ahead()};
      return {{.engine = model_.encoder, .inputs = inputs_}};
    }
    const int64_t position = caches_->text.length();
    const int64_t token = position < std::ssize(prompt_) ? prompt_[position] : attempt_.sequence.back();
    inputs_ = {Tensor::ints({token}).cast(Element::i32), Tensor::ints({position}).cast(Element::i32),
               caches_->text.tensor(), caches_->audio.tensor()};
    return {{.engine = engine, .inputs = inputs_}};
  }

  void decode(const ModelRun& /*run*/, Tensors outputs, int row) override {
    if (!std::exchange(is_encoded_, true)) {
      if (!caches_) caches_ = model_.borrow_caches();
      caches_->text.clear();
      caches_->audio.clear();
      return caches_->audio.append(outputs[0]);
    }
    caches_->text.append(outputs[1].row(row));
    const std::span<const float> logits = outputs[0].row(row).as<float>();
    if (caches_->text.length() == 1) no_speech_ = std::exp(logits[tokens_.no_speech()] - log_sum_exp(logits));
    if (language_.empty()) complete_prompt(logits);
    if (caches_->text.length() >= std::ssize(prompt_)) extend(logits);
  }

 private:
  /// The features from where the text has come to. transformers, too, fills them up with zeros.
  Tensor features_ahead() {
    if (consumed == 0) return features_ = model_.features_of(window_.samples);
    const int64_t frames = features_.shape().back();
    const int64_t first = consumed * frames / model_.longest;
    Tensor rest(features_.type());
    for (int64_t row = 0; row < features_.count(); row += frames)
      std::ranges::copy(features_.as<float>().subspan(row + first, frames - first),
                        rest.as<float>().begin() + row);
    return rest;
  }

  /// What follows the first token tells the language.
  void complete_prompt(std::span<const float> logits) {
    language_ = tokens_.languages.empty()    ? "en"
                : settings_.language.empty() ? detect_language(logits)
                                             : settings_.language;
    if (!tokens_.languages.empty())
      prompt_ = {tokens_.start, tokens_.languages.at(language_),
                 settings_.translates ? tokens_.translate : tokens_.transcribe};
    if (!settings_.has_timestamps) prompt_.push_back(tokens_.no_timestamps);
  }

  [[nodiscard]] std::string detect_language(std::span<const float> logits) const {
    std::vector<float> own;
    for (const auto& entry : tokens_.languages) own.push_back(logits[entry.second]);
    const auto best = std::ranges::max_element(own);
    if (!window_.last_language.empty() && std::exp(*best - log_sum_exp(own)) < kOtherLanguage)
      return window_.last_language;
    return std::next(tokens_.languages.begin(), best - own.begin())->first;
  }

  void extend(std::span<const float> logits) {
    logits_.assign(logits.begin(), logits.end());
    const TokenChoice choice = choose_token(tokens_, attempt_.sequence, settings_.has_timestamps, logits_,
                                            kTemperatures.at(attempts_), random_);
    attempt_.log_probabilities.push_back(choice.log_probability);
    if (choice.token == tokens_.end) return judge();
    attempt_.sequence.push_back(choice.token);
    const std::optional<size_t> loop = find_loop(tokens_, attempt_.sequence);
    if (!loop && caches_->text.length() < caches_->text.capacity()) return;
    attempt_.sequence.resize(loop.value_or(attempt_.sequence.size()));
    attempt_.log_probabilities.resize(attempt_.sequence.size());
    attempt_.is_cut = true;
    judge();
  }

  /// Ends the job, or tries again with more chance in it. An attempt that was cut is good if a segment came
  /// before that, since the next window then starts there. So speech that does repeat itself loses nothing.
  void judge() {
    const std::vector<TokenRun> runs = split_at_times(tokens_, attempt_.sequence);
    const bool is_likely = attempt_.mean() >= kLeastLogProbability;
    const bool gets_on = !attempt_.is_cut || (!runs.empty() && runs[0].end.value_or(0) > 0);
    if (no_speech_ > kMostNoSpeech && !(is_likely && gets_on)) return conclude({});
    if (gets_on || window_.is_partial) return conclude(attempt_);
    if (attempts_ == 0 || attempt_.mean() > best_.mean()) best_ = attempt_;
    if (++attempts_ == kTemperatures.size()) return conclude(best_);
    attempt_ = {};
    caches_->text.clear();
  }

  void conclude(const Attempt& attempt) {
    const int64_t length = std::ssize(window_.samples);
    const int64_t step = model_.longest / model_.shape.audio_positions;
    const auto sample_at = [&, first = consumed](int64_t time) {
      return std::min(first + time * step, length);
    };
    std::vector<TokenRun> runs = split_at_times(tokens_, attempt.sequence);
    consumed = length;
    // A segment that the window cuts off is heard again, whole.
    if (!window_.is_partial && !runs.empty() && runs[0].end && (attempt.is_cut || !runs.back().end)) {
      if (!runs.back().end) runs.pop_back();
      consumed = sample_at(std::max<int64_t>(runs.back().end.value_or(0), 1));
    }
    for (const auto& [first, count, start, end] : runs) {
      if (sample_at(start) == length) break;  // in the padding
      const auto own = std::span(attempt.sequence).subspan(first, count);
      segments.push_back({.start = sample_at(start),
                          .end = end ? sample_at(*end) : length,
                          .text = model_.text_of(own),
                          .language = language_,
                          .confidence = std::exp(attempt.mean(first, count)),
                          .tokens = {own.begin(), own.end()}});
    }
    is_done_ = consumed >= window_.due;
    is_encoded_ = false;
    attempts_ = 0;
    attempt_ = {};
  }

  const Whisper& model_;
  const WhisperTokens& tokens_;
  SpeechWindow window_;
  SpeechSettings settings_;
  Tensor features_;
  bool is_encoded_ = false;  // what lies past `consumed`
  bool is_done_ = false;
  std::unique_ptr<Caches> caches_;  // null until the encoder has run
  std::vector<Tensor> inputs_;
  std::vector<float> logits_;
  Ints prompt_{tokens_.start};
  std::string language_;  // empty until the first step has run
  float no_speech_ = 0;
  size_t attempts_ = 0;
  Attempt attempt_;
  Attempt best_;
  std::mt19937 random_{static_cast<unsigned>(window_.samples.size())};  // the same text on every run
};

std::unique_ptr<Recognition> Whisper::recognise(SpeechWindow window, const SpeechSettings& settings) const {
  return std::make_unique<WhisperJob>(*this, std::move(window), settings);
}

}  // namespace

std::shared_ptr<Recogniser> load_whisper(const PartCompiler& compiler) {
  return std::make_shared<Whisper>(compiler);
}

}  // namespace sluice
