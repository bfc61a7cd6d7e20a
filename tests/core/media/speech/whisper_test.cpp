#include <gmock/gmock.h>

#include <cmath>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/graph/interpret.hpp"
#include "core/import/safetensors/speech.hpp"
#include "core/media/speech/vocabulary.hpp"
#include "core/media/speech/whisper_rules.hpp"

namespace sluice {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// Tokens 0 to 9 are text, and times begin at 20.
constexpr int64_t kEnd = 10;
constexpr int64_t kVocabulary = 40;

WhisperTokens small_tokens() {
  return {JsonConfig(R"({"eos_token_id": 10, "decoder_start_token_id": 11, "no_timestamps_token_id": 19,
                         "max_initial_timestamp_index": 2, "suppress_tokens": [0, 11, 12, 13, 14, 15, 16, 17, 18]})",
                     "generation_config.json"),
          kVocabulary};
}

Tensor noise(const Shape& shape, std::mt19937& random) {
  Tensor tensor({Element::f32, shape});
  for (float& value : tensor.as<float>()) value = std::uniform_real_distribution<float>(-1, 1)(random);
  return tensor;
}

TEST(WhisperRules, AnyLogitsGiveSegmentsInOrder) {
  const WhisperTokens tokens = small_tokens();
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    Ints sequence;
    while (sequence.size() < 40) {
      std::vector<float> logits = noise({kVocabulary}, random).to_floats();
      for (float& logit : logits) logit *= 5;
      const TokenChoice choice =
          choose_token(tokens, sequence, true, logits, seed % 2 == 0 ? 0 : 0.8F, random);
      ASSERT_LE(choice.log_probability, 0);
      if (choice.token == kEnd) break;
      sequence.push_back(choice.token);
    }
    ASSERT_THAT(sequence.at(0), testing::AnyOf(20, 21, 22));
    ASSERT_THAT(sequence, testing::Each(testing::Ne(0)));
    for (int64_t last = 0; const TokenRun& run : split_at_times(tokens, sequence)) {
      EXPECT_TRUE(tokens.is_time(sequence[run.first]) && run.start >= last) << "seed " << seed;
      last = run.end.value_or(INT64_MAX);
      EXPECT_GT(last, run.start) << "seed " << seed;
    }
  }
}

TEST(WhisperRules, NaNIsAnErrorAndNotText) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<float> logits(kVocabulary);
  logits[5] = NAN;
  EXPECT_THAT([&] { choose_token(small_tokens(), {}, false, logits, 0, random); },
              ThrowsMessage<Error>(HasSubstr("NaN")));
}

TEST(WhisperRules, ALoopIsFoundAcrossTimesAndCutAfterItsFirstTurn) {
  const WhisperTokens tokens = small_tokens();
  Ints sequence{20, 9, 21};
  for (int64_t turn = 0; turn < 5; ++turn) {
    EXPECT_EQ(find_loop(tokens, sequence), std::nullopt);
    sequence.insert(sequence.end(), {21 + turn, 1, 2, 3, 4, 5, 6, 22 + turn});
  }
  ASSERT_EQ(find_loop(tokens, sequence), 12);
  EXPECT_THAT(split_at_times(tokens, std::span(sequence).first(12)),
              ElementsAre(FieldsAre(0, 3, 0, 1), FieldsAre(3, 8, 1, 2), FieldsAre(11, 1, 2, std::nullopt)));
}

TEST(SpeechText, AnyBytesGiveOneValidLine) {
  EXPECT_EQ(as_line_of_text(bytes_of_token("\u0120\u00E6\u0139\u00A5\u010A\u010Aa\u00E6\u0139")),
            "\u65E5 a\uFFFD");
  EXPECT_EQ(as_line_of_text("a\u2028b\u0085\U0001F600 \xED\xA0\x80\xC0\x8A"),
            "a b \U0001F600 \uFFFD\uFFFD\uFFFD\uFFFD\uFFFD");  // as Python decodes it
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    std::string bytes(seed % 20, ' ');
    for (char& byte : bytes) byte = static_cast<char>(random());
    const std::string line = as_line_of_text(bytes);
    EXPECT_TRUE(is_utf8(line) && line.find_first_of("\r\n") == std::string::npos) << "seed " << seed;
    EXPECT_EQ(as_line_of_text(line), line);
  }
}

safetensors::Checkpoint small_decoder(std::mt19937& random) {
  safetensors::Checkpoint checkpoint{
      {},
      JsonConfig(R"({"num_mel_bins": 4, "d_model": 8, "decoder_layers": 1, "decoder_attention_heads": 2,
                     "max_source_positions": 5, "max_target_positions": 6, "vocab_size": 7})",
                 "config.json")};
  const auto add = [&](const std::string& name, const Shape& shape) {
    checkpoint.tensors["model.decoder." + name + ".weight"] = noise(shape, random);
  };
  add("embed_tokens", {7, 8});
  add("embed_positions", {6, 8});
  add("layer_norm", {8});
  for (const std::string name : {"self_attn", "encoder_attn", "final"})
    add("layers.0." + name + "_layer_norm", {8});
  for (const std::string name :
       {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.out_proj",
        "encoder_attn.q_proj", "encoder_attn.out_proj", "fc1", "fc2"})
    add("layers.0." + name, {8, 8});
  return checkpoint;
}

TEST(WhisperDecoder, EachSequenceOfABatchGetsWhatItWouldAlone) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed)
  const safetensors::Checkpoint checkpoint = small_decoder(random);
  std::vector<Tensor> inputs;
  for (int64_t row = 0; row < 3; ++row) {
    inputs.insert(inputs.end(),
                  {Tensor::ints({6 - row}).cast(Element::i32), Tensor::ints({2 * row}).cast(Element::i32),
                   noise({1, 2, 6, 8}, random), noise({1, 2, 5, 8}, random)});
  }
  for (const bool in_int8 : {false, true}) {
    const auto together =
        interpret(safetensors::whisper_decoder(checkpoint, 3, Element::f32, in_int8), inputs);
    const Graph single = safetensors::whisper_decoder(checkpoint, 1, Element::f32, in_int8);
    for (int64_t row = 0; row < 3; ++row) {
      const auto alone = interpret(single, std::span(inputs).subspan(4 * row, 4));
      for (const size_t output : {0, 1})
        EXPECT_EQ(together[output].row(row).to_floats(), alone[output].to_floats());
    }
  }
}

}  // namespace
}  // namespace sluice
