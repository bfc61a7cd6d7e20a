#include "core/runtime/batch_ladder.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <numeric>

#include "core/base/cancel.hpp"
#include "tests/core/runtime/fake_device.hpp"

namespace sluice {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using Stream = Scheduler::Stream;

/// Doubles the number in each of its inputs.
struct Doubling final : LoadedProgram {
  struct Instance final : ProgramInstance {
    Tensors run(Tensors inputs, std::span<const Sampling> /*frames*/,
                const RunOptions& /*options*/) override {
      Ints doubled;
      for (const Tensor& input : inputs) doubled.push_back(2 * input.to_ints()[0]);
      result = Tensor::ints(doubled);
      return {&result, 1};
    }
    Tensor result;
  };
  [[nodiscard]] std::unique_ptr<ProgramInstance> instantiate() const override {
    return std::make_unique<Instance>();
  }
};

struct NumbersJob final : Job {
  std::vector<ModelRun> next_runs(const Engine& engine, StreamState& /*state*/) override {
    std::vector<ModelRun> runs;
    for (size_t i = 0; i < numbers.size() && results.empty(); ++i)
      runs.push_back({.engine = engine, .inputs = {&numbers[i], 1}});
    return runs;
  }
  void decode(const ModelRun& /*run*/, Tensors outputs, int row) override {
    batch = outputs[0].to_ints();
    results.push_back(batch.at(row));
  }
  std::vector<Tensor> numbers{Tensor::ints({1}), Tensor::ints({2}), Tensor::ints({3})};
  Ints batch;
  Ints results;
};

class Ladder : public testing::Test {
 protected:
  /// Sizes up to `largest` can be had.
  Workload workload(int largest = 16) {
    const Engine single = device_.workload().single;
    return {.single = single,
            .ladder = std::make_shared<BatchLadder>(single, std::vector{4, 16}, [=, this](int size) {
              asked_ += size;
              require(size <= largest, "too large");
              return device_.engine(size);
            })};
  }

  static void await_size(BatchLadder& ladder, size_t waiting, int size) {
    while (ladder.engine_for(waiting).capacity != size) std::this_thread::sleep_for(1ms);
  }

  static void submit(Stream& stream, int first, int count) {
    std::vector<int> stamps(count);
    std::iota(stamps.begin(), stamps.end(), first);
    stream.submit(std::make_unique<StampJob>(stamps));
  }

  std::vector<size_t> sizes_run() {
    std::vector<size_t> sizes;
    for (const std::vector<int>& run : device_.runs()) sizes.push_back(run.size());
    return sizes;
  }

  FakeDevice device_;
  std::atomic<int> asked_ = 0;  ///< the sum of the sizes
};

TEST_F(Ladder, RunsOfTensorsShareABatchWhoseEmptyPlacesRepeatTheLast) {
  const Engine single{std::make_shared<Doubling>()};
  const auto ladder = std::make_shared<BatchLadder>(single, std::vector{4}, [](int size) {
    return Engine{std::make_shared<Doubling>(), size};
  });
  await_size(*ladder, 3, 4);
  Stream stream(std::make_shared<Scheduler>(1), {.single = single, .ladder = ladder});
  stream.submit(std::make_unique<NumbersJob>());
  const std::unique_ptr<Job> done = stream.next().value().job;
  EXPECT_THAT(static_cast<NumbersJob&>(*done).results, ElementsAre(2, 4, 6));
  EXPECT_THAT(static_cast<NumbersJob&>(*done).batch, ElementsAre(2, 4, 6, 6));
}

TEST_F(Ladder, ALightLoadCompilesNothingAndAHeavyOneTheLargestSizeFirst) {
  const Workload work = workload();
  for (const size_t waiting : {1, 2}) EXPECT_EQ(work.ladder->engine_for(waiting).capacity, 1);
  await_size(*work.ladder, 9, 16);
  EXPECT_EQ(asked_, 16);
  await_size(*work.ladder, 8, 4);
  EXPECT_EQ(work.ladder->engine_for(2).capacity, 1);
}

TEST_F(Ladder, ASizeThatFailsIsTriedOnce) {
  const Workload work = workload(4);
  await_size(*work.ladder, 100, 4);
  EXPECT_EQ(work.ladder->largest_ready(), 4U);
  EXPECT_EQ(asked_, 20);
}

TEST_F(Ladder, WhatGathersDuringARunGoesTogetherAndAFullBatchDoesNotWait) {
  const Workload work = workload();
  await_size(*work.ladder, 16, 16);
  await_size(*work.ladder, 4, 4);
  const auto scheduler = std::make_shared<Scheduler>(4);
  Stream first(scheduler, work);
  Stream second(scheduler, work);
  device_.hold(0);
  submit(first, 0, 1);
  device_.await_runs(1);
  submit(first, 100, 12);
  submit(second, 200, 7);
  device_.await_runs(2);
  device_.release();
  ASSERT_TRUE(first.next() && first.next());
  EXPECT_THAT(static_cast<StampJob&>(*second.next().value().job).answers,
              ElementsAre(200, 201, 202, 203, 204, 205, 206));
  EXPECT_THAT(sizes_run(), ElementsAre(1, 16, 3));
}

TEST_F(Ladder, UntilASizeIsReadyEveryRunnerWorks) {
  Stream stream(std::make_shared<Scheduler>(4), workload(1));
  device_.hold(FakeDevice::kAll);
  submit(stream, 0, 4);
  device_.await_runs(4);
  device_.release();
  EXPECT_EQ(stream.next().value().runs, 4U);
}

TEST_F(Ladder, ItsEndCancelsWhatIsBeingCompiled) {
  std::promise<void> begun;
  bool cancelled = false;
  std::optional<BatchLadder> ladder(std::in_place, device_.workload().single, std::vector{4},
                                    [&](int /*size*/) -> Engine {
                                      begun.set_value();
                                      try {
                                        while (true) Cancellable::check();
                                      } catch (const Error&) {
                                        cancelled = true;
                                        throw;
                                      }
                                    });
  ladder->engine_for(4);
  begun.get_future().wait();
  ladder.reset();
  EXPECT_TRUE(cancelled);
}

}  // namespace
}  // namespace sluice
