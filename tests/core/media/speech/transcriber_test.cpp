// At 100 samples a second. A word is a run of one whole number other than 0, and its text is that number.

#include "core/media/speech/transcriber.hpp"

#include <gmock/gmock.h>

#include <random>

#include "core/base/error.hpp"

namespace sluice {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Samples = std::vector<float>;
using Texts = std::vector<std::string>;

class Words final : public Recogniser {
 public:
  Words() {
    rate = 100;
    longest = 1000;
  }

  void check(const SpeechSettings& /*settings*/) const override {}
  [[nodiscard]] bool finds_own_end(const SpeechSettings& settings) const override {
    return settings.has_timestamps;
  }

  [[nodiscard]] std::unique_ptr<Recognition> recognise(SpeechWindow window,
                                                       const SpeechSettings& settings) const override {
    ++windows;
    auto job = std::make_unique<Done>();
    const int64_t length = job->consumed = std::ssize(window.samples);
    EXPECT_TRUE(length > 0 && length <= longest);
    for (int64_t start = 0, end = 0; start < length; start = end) {
      while (end < length && window.samples[end] == window.samples[start]) ++end;
      if (window.samples[start] == 0) continue;
      if (end == longest && start > 0 && settings.has_timestamps) {
        job->consumed = start;
      } else {
        job->segments.push_back({start, end, std::to_string(std::lround(window.samples[start]))});
      }
    }
    if (invents) job->segments.insert(job->segments.begin() + 1, {400, 450, "thank you"});
    return job;
  }

  mutable int windows = 0;
  bool invents = false;

 private:
  struct Done final : Recognition {
    std::vector<ModelRun> next_runs(const Engine& /*engine*/, StreamState& /*state*/) override { return {}; }
    void decode(const ModelRun& /*run*/, Tensors /*outputs*/, int /*row*/) override {}
  };
};

class AnySound final : public VoiceDetector {
 public:
  void push(std::span<const float> samples, const Listener& listener) override {
    for (const float sample : samples) {
      ++heard_;
      listener({heard_ - 1, heard_}, sample != 0);
    }
  }

 private:
  int64_t heard_ = 0;
};

class Transcribing : public testing::Test {
 protected:
  void begin(const Pacing& pacing, bool has_timestamps = true) {
    transcriber_.reset();
    transcriber_ = std::make_unique<Transcriber>(model_, stream_, std::make_unique<AnySound>(),
                                                 SpeechSettings{.has_timestamps = has_timestamps}, pacing);
  }

  /// Gives the final texts.
  Texts push(const Samples& samples, bool ends = false) {
    last_ = transcriber_->push(samples, ends);
    Texts texts;
    for (const Segment& segment : last_.finals) texts.push_back(segment.text);
    return texts;
  }

  Words model_;
  Scheduler::Stream stream_{std::make_shared<Scheduler>(1), {}};
  std::unique_ptr<Transcriber> transcriber_;
  Transcriber::Text last_;
};

TEST_F(Transcribing, SilenceCostsNothingAndIsNotKept) {
  begin({});
  EXPECT_THAT(push(Samples(5000)), IsEmpty());
  EXPECT_THAT(push(Samples(5, 1)), IsEmpty());  // a click
  EXPECT_THAT(push(Samples(5000)), IsEmpty());
  EXPECT_GT(transcriber_->settled(), 9900);
  EXPECT_THAT(push({}, true), IsEmpty());
  EXPECT_EQ(model_.windows, 0);
}

TEST_F(Transcribing, EveryWordComesOnceWithItsTimesWhateverThePausesAndBuffers) {
  for (unsigned seed = 0; seed < 24; ++seed) {
    std::mt19937 random(seed);
    Samples audio;
    std::vector<Segment> spoken;
    while (audio.size() < 4000) {
      audio.resize(audio.size() +
                   (random() % 6 == 0 && seed % 3 != 0 ? random() % 1500 : 15 + random() % 20));
      const int64_t start = std::ssize(audio);
      audio.resize(audio.size() + 20 + random() % 100, static_cast<float>(spoken.size() + 1));
      spoken.push_back({start, std::ssize(audio), std::to_string(spoken.size() + 1)});
    }
    begin({.is_live = seed % 2 == 0, .partial_interval = 1}, seed % 4 < 2);
    std::vector<Segment> found;
    for (std::span<const float> rest = audio; !rest.empty();) {
      const std::span<const float> piece = rest.first(std::min<size_t>(rest.size(), random() % 700));
      rest = rest.subspan(piece.size());
      const int64_t settled = transcriber_->settled();
      push({piece.begin(), piece.end()}, rest.empty());
      for (const Segment& segment : last_.finals) EXPECT_GE(found.emplace_back(segment).start, settled);
    }
    const auto same = [](const Segment& a, const Segment& b) {
      return a.text == b.text && a.start == b.start && a.end == b.end;
    };
    EXPECT_TRUE(std::ranges::equal(found, spoken, same)) << "seed " << seed;
  }
}

TEST_F(Transcribing, ALiveUtteranceHasPartialTextAndIsFinalAfterAPause) {
  begin({.is_live = true, .pause = 0.5, .partial_interval = 1});
  push(Samples(60, 1));
  EXPECT_EQ(model_.windows, 0);
  EXPECT_THAT(push(Samples(60, 2)), IsEmpty());
  EXPECT_EQ(last_.partial.value_or(Segment{}).text, "1 2");
  EXPECT_THAT(push(Samples(45)), IsEmpty());
  EXPECT_THAT(push(Samples(15)), ElementsAre("1", "2"));
  EXPECT_FALSE(last_.partial);
}

TEST_F(Transcribing, TextWhereNobodySpokeIsDropped) {
  model_.invents = true;
  begin({});
  push(Samples(100, 1));
  push(Samples(700));
  EXPECT_THAT(push(Samples(100, 2), true), ElementsAre("1", "2"));
}

}  // namespace
}  // namespace sluice
