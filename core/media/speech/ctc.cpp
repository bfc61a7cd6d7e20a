// wav2vec2: one run for a window gives the likeliest token of each frame, which CTC collapses into text.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/hash.hpp"
#include "core/import/safetensors/speech.hpp"
#include "core/media/speech/recogniser.hpp"
#include "core/media/speech/vocabulary.hpp"
#include "core/media/speech/whisper_rules.hpp"

namespace sluice {
namespace {

using safetensors::Wav2Vec2Frames;

constexpr const char* kPreprocessor = "preprocessor_config.json";
constexpr const char* kTokenizer = "tokenizer_config.json";

/// A window is padded to the next of these lengths, and its padding is masked.
constexpr std::array kWindowSeconds{4, 8, 16};
// A segment ends with a word that has this pause after it, or that makes it this long.
constexpr double kPauseSeconds = 0.5;
constexpr double kSegmentSeconds = 6;

/// `count` ones, and then zeros.
Tensor mask_of(int64_t count, int64_t size) {
  Tensor mask({Element::f32, {1, size}});
  std::ranges::fill(mask.as<float>().first(count), 1.0F);
  return mask;
}

class Ctc final : public Recogniser {
 public:
  explicit Ctc(const PartCompiler& compiler)
      : config_(compiler.folder().config()), path_(compiler.folder().path()) {
    const PretrainedFolder& folder = compiler.folder();
    const JsonConfig preprocessor = folder.settings(kPreprocessor);
    rate = static_cast<int>(preprocessor.count("sampling_rate", 16000));
    longest = int64_t{kWindowSeconds.back()} * rate;
    normalises_ = preprocessor.flag("do_normalize", true);
    digest = folder.digest() + sluice::digest(folder.text(kPreprocessor));
    read_tokens(folder);
    for (const int64_t seconds : kWindowSeconds) {
      const auto executable = compiler.compile(
          fmt::format("{} samples", seconds * rate),
          [samples = seconds * rate](const safetensors::Checkpoint& checkpoint, bool in_integers) {
            return safetensors::wav2vec2(checkpoint, samples, in_integers);
          });
      pieces_.resize(executable->output_types()[0].shape.back());
      engines_[seconds * rate] = {executable};
    }
    workload.single = engines_.begin()->second;
    notes = {fmt::format("it is wav2vec2, with {} tokens", pieces_.size())};
  }

  void check(const SpeechSettings& settings) const override {
    require(!settings.translates, Cause::bad_setting, "{} does not translate", path_);
  }
  [[nodiscard]] bool finds_own_end(const SpeechSettings& /*settings*/) const override { return false; }
  [[nodiscard]] std::unique_ptr<Recognition> recognise(SpeechWindow window,
                                                       const SpeechSettings& settings) const override {
    return std::make_unique<CtcJob>(*this, window.samples, settings);
  }

 private:
  class CtcJob final : public Recognition {
   public:
    CtcJob(const Ctc& model, std::span<const float> samples, SpeechSettings settings)
        : model_(model), settings_(std::move(settings)), frames_(model.config_, std::ssize(samples)) {
      consumed = std::ssize(samples);
      const auto& [padded, engine] = *model.engines_.lower_bound(consumed);
      const Wav2Vec2Frames all(model.config_, padded);
      engine_ = engine;
      inputs_ = {Tensor({Element::f32, {1, padded}}), mask_of(frames_.first, all.first),
                 mask_of(frames_.last, all.last)};
      const auto count = static_cast<double>(samples.size());
      const double mean =
          model.normalises_ ? std::accumulate(samples.begin(), samples.end(), 0.0) / count : 0;
      double variance = 1e-7;
      for (const float sample : samples) variance += (sample - mean) * (sample - mean) / count;
      const double scale = model.normalises_ ? 1 / std::sqrt(variance) : 1;
      std::ranges::transform(samples, inputs_[0].as<float>().begin(),
                             [&](float sample) { return static_cast<float>((sample - mean) * scale); });
    }

    std::vector<ModelRun> next_runs(const Engine& /*engine*/, StreamState& /*state*/) override {
      if (frames_.last == 0 || std::exchange(has_run_, true)) return {};
      return {{.engine = engine_, .inputs = inputs_}};
    }

    void decode(const ModelRun& /*run*/, Tensors outputs, int /*row*/) override {
      const size_t width = model_.pieces_.size();
      int64_t last = -1;
      for (int64_t frame = 0; frame < frames_.last; ++frame) {
        const std::span<const float> logits = outputs[0].as<float>().subspan(frame * width, width);
        const int64_t token = std::ranges::max_element(logits) - logits.begin();
        const float log_probability = logits[token] - log_sum_exp(logits);
        require(std::isfinite(log_probability), Cause::bad_model, "the model gave NaN or infinity");
        if (token != std::exchange(last, token) && !model_.pieces_[token].empty())
          add(token, frame, log_probability);
      }
      for (Segment& segment : segments) {
        segment.text = as_line_of_text(segment.text);
        segment.confidence = std::exp(segment.confidence / static_cast<float>(segment.tokens.size()));
      }
    }

   private:
    void add(int64_t token, int64_t frame, float log_probability) {
      const std::string& piece = model_.pieces_[token];
      const int64_t start = consumed * frame / frames_.last;
      const auto is_past = [&](int64_t sample, double seconds) {
        return static_cast<double>(start - sample) >= seconds * model_.rate;
      };
      if (segments.empty() && piece == " ") return;
      if (segments.empty() ||
          (settings_.has_timestamps && piece != " " && segments.back().text.ends_with(' ') &&
           (is_past(segments.back().end, kPauseSeconds) || is_past(segments.back().start, kSegmentSeconds))))
        segments.push_back({.start = start, .language = settings_.language});
      Segment& segment = segments.back();
      if (piece != " ") segment.end = consumed * (frame + 1) / frames_.last;
      segment.text += piece;
      segment.confidence += log_probability;
      segment.tokens.push_back(token);
    }

    const Ctc& model_;
    SpeechSettings settings_;
    Wav2Vec2Frames frames_;
    Engine engine_;
    std::vector<Tensor> inputs_;
    bool has_run_ = false;
  };

  /// The blank and the other special tokens get no text.
  void read_tokens(const PretrainedFolder& folder) {
    const JsonConfig tokenizer = folder.has(kTokenizer) ? folder.settings(kTokenizer) : JsonConfig();
    const auto special = [&](std::string_view key, const std::string& usual) {
      return tokenizer.is_object(key) ? tokenizer.object(key).text("content") : tokenizer.text(key, usual);
    };
    const std::array silent{special("pad_token", "<pad>"), special("bos_token", "<s>"),
                            special("eos_token", "</s>"), special("unk_token", "<unk>")};
    const std::string space = special("word_delimiter_token", "|");
    const double blank = config_.number("pad_token_id", 0);
    pieces_ = read_vocabulary(folder, digest);
    for (double number = 0; std::string & piece : pieces_) {
      if (number++ == blank || std::ranges::count(silent, piece) != 0) piece.clear();
      if (piece == space) piece = " ";
    }
  }

  JsonConfig config_;
  std::string path_;
  bool normalises_ = true;
  std::vector<std::string> pieces_;
  std::map<int64_t, Engine> engines_;  // by their samples
};

}  // namespace

std::shared_ptr<Recogniser> load_ctc(const PartCompiler& compiler) { return std::make_shared<Ctc>(compiler); }

}  // namespace sluice
