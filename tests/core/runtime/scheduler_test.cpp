#include "core/runtime/scheduler.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <deque>
#include <future>
#include <numeric>
#include <random>
#include <thread>

#include "core/base/cancel.hpp"
#include "tests/core/runtime/fake_device.hpp"

namespace sluice {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::Optional;
using Stream = Scheduler::Stream;

void submit(Stream& stream, const std::vector<int>& stamps) {
  stream.submit(std::make_unique<StampJob>(stamps));
}

void submit_in_order(Stream& stream, int stamp, bool uses_state = true) {
  auto job = std::make_unique<StampJob>(std::vector{stamp});
  job->in_order = true;
  job->uses_state = uses_state;
  stream.submit(std::move(job));
}

std::vector<float> next_answers(Stream& stream) {
  const JobResult result = stream.next().value();
  EXPECT_EQ(result.error, std::nullopt);
  return static_cast<StampJob&>(*result.job).answers;
}

TEST(Scheduler, ResultsKeepTheirOrderWhenALaterJobEndsFirst) {
  FakeDevice device;
  device.hold(0);
  Stream stream(std::make_shared<Scheduler>(2), device.workload());
  for (const int stamp : {0, 1, 2}) submit(stream, {stamp});
  device.await_runs(3);
  device.release();
  for (const int stamp : {0, 1, 2}) EXPECT_THAT(next_answers(stream), ElementsAre(stamp));
  EXPECT_FALSE(stream.next());
}

TEST(Scheduler, AStatefulStreamRunsOneJobAtATimeButForThoseApart) {
  FakeDevice device;
  device.hold(FakeDevice::kAll);
  const auto scheduler = std::make_shared<Scheduler>(4);
  Stream stream(scheduler, device.workload());
  submit_in_order(stream, 7, false);
  for (const int stamp : {1, 2}) submit_in_order(stream, stamp);
  device.await_runs(2);
  // It comes later in turn, so it overtakes job 2 only if that has to wait.
  Stream other(scheduler, device.workload());
  submit(other, {3});
  device.await_runs(3);
  EXPECT_THAT(device.runs(), testing::UnorderedElementsAre(ElementsAre(7), ElementsAre(1), ElementsAre(3)));
  device.release();
}

/// Feeds each answer back, as a loop over tokens does, until one is 1.
struct LoopJob final : Job {
  explicit LoopJob(int start) : path{start} { in_order = true; }

  std::vector<ModelRun> next_runs(const Engine& engine, StreamState& state) override {
    if (on_call) on_call();
    if (path.back() == 1) return {};
    return {{.engine = engine, .picture = Sampling{.source = {.x = path.back()}}, .state = &state}};
  }
  void decode(const ModelRun& /*run*/, Tensors outputs, int row) override {
    if (on_call) on_call();
    path.push_back(static_cast<int>(outputs[0].as<float>()[row]));
  }

  std::vector<int> path;
  std::function<void()> on_call;
};

float collatz(int number) { return static_cast<float>(number % 2 == 0 ? number / 2 : 3 * number + 1); }

TEST(Scheduler, AJobDecidesEachRunFromTheLastAndIsNeverCalledUnderTheLock) {
  FakeDevice device;
  device.answer = collatz;
  Stream stream(std::make_shared<Scheduler>(3), device.workload());
  for (const int start : {6, 1, 4}) {
    auto job = std::make_unique<LoopJob>(start);
    job->on_call = [&] { EXPECT_GE(stream.load().unfinished, 1U); };  // which takes the lock
    stream.submit(std::move(job));
  }
  const JobResult first = stream.next().value();
  EXPECT_THAT(static_cast<LoopJob&>(*first.job).path, ElementsAre(6, 3, 10, 5, 16, 8, 4, 2, 1));
  EXPECT_EQ(first.runs, 8U);
  EXPECT_EQ(stream.next().value().runs, 0U);
  EXPECT_EQ(stream.next().value().runs, 2U);
  EXPECT_EQ(device.runs(), (FakeDevice::Runs{{6}, {3}, {10}, {5}, {16}, {8}, {4}, {2}, {4}, {2}}));
}

TEST(Scheduler, AnEndlessJobSharesItsRunnerAndEndsAtAFlush) {
  FakeDevice device;
  const auto scheduler = std::make_shared<Scheduler>(1);
  Stream endless(scheduler, device.workload());
  Stream other(scheduler, device.workload());
  for (int round = 0; round < 50; ++round) {
    endless.submit(std::make_unique<LoopJob>(2));
    submit(other, {5});
    EXPECT_THAT(next_answers(other), ElementsAre(5));
    endless.flush();
  }
  submit_in_order(endless, 9);
  EXPECT_THAT(next_answers(endless), ElementsAre(9));
}

TEST(Scheduler, StateStartsAfreshAfterAFlushOrAFailureWhoseCauseIsKept) {
  FakeDevice device;
  device.answer = [](int stamp) {
    if (stamp == 2) fail(Cause::device_lost, "it is gone");
    return 0.0F;
  };
  Stream stream(std::make_shared<Scheduler>(2), device.workload());
  for (const int stamp : {1, 2, 3, 4}) submit_in_order(stream, stamp);
  EXPECT_FALSE(stream.next().value().job->afresh);
  EXPECT_EQ(stream.next().value().cause, Cause::device_lost);
  EXPECT_TRUE(stream.next().value().job->afresh);
  EXPECT_FALSE(stream.next().value().job->afresh);
  stream.flush();
  submit_in_order(stream, 5);
  EXPECT_TRUE(stream.next().value().job->afresh);
}

TEST(Scheduler, AFlushCancelsAnEndlessLoop) {
  FakeDevice device;
  device.answer = [](int stamp) {
    while (stamp == 0) Cancellable::check();  // NOLINT(bugprone-infinite-loop): it ends by throwing
    return static_cast<float>(stamp);
  };
  Stream stream(std::make_shared<Scheduler>(1), device.workload());
  submit(stream, {0});
  device.await_runs(1);
  stream.flush();
  submit(stream, {1});
  EXPECT_THAT(next_answers(stream), ElementsAre(1));
}

TEST(Scheduler, ServesStreamsInTurn) {
  FakeDevice device;
  device.hold(10);
  const auto scheduler = std::make_shared<Scheduler>(1);
  Stream greedy(scheduler, device.workload());
  Stream modest(scheduler, device.workload());
  submit(greedy, {10, 11, 12, 13});
  device.await_runs(1);
  submit(modest, {20});
  submit(modest, {21});
  device.release();
  next_answers(greedy);
  EXPECT_EQ(device.runs(), (FakeDevice::Runs{{10}, {20}, {11}, {21}, {12}, {13}}));
}

TEST(Scheduler, BatchesAcrossStreams) {
  FakeDevice device;
  const auto scheduler = std::make_shared<Scheduler>(2);
  Stream first(scheduler, device.workload(4, 1h));
  Stream second(scheduler, device.workload(4, 1h));
  submit(first, {1, 2, 3});
  submit(second, {4});
  EXPECT_THAT(next_answers(first), ElementsAre(1, 2, 3));
  EXPECT_THAT(next_answers(second), ElementsAre(4));
  EXPECT_EQ(device.runs(), (FakeDevice::Runs{{1, 4, 2, 3}}));
}

TEST(Scheduler, APartialBatchRunsOneByOneAtItsDeadline) {
  FakeDevice device;
  Stream stream(std::make_shared<Scheduler>(1), device.workload(8, 20ms));
  submit(stream, {1, 2});
  EXPECT_GE(stream.next().value().took, 20ms);
  EXPECT_EQ(device.runs(), (FakeDevice::Runs{{1}, {2}}));
}

TEST(Scheduler, HurryEndsTheWaitForABatch) {
  FakeDevice device;
  Stream stream(std::make_shared<Scheduler>(1), device.workload(8, 1h));
  submit(stream, {1});
  EXPECT_EQ(stream.load().unfinished, 1U);
  EXPECT_EQ(stream.load().overdue, 0ns);
  stream.hurry();
  EXPECT_THAT(next_answers(stream), ElementsAre(1));
}

TEST(Scheduler, AFlushDropsWaitingAndRunningJobsOfOneStream) {
  FakeDevice device;
  device.hold(1);
  const auto scheduler = std::make_shared<Scheduler>(1);
  Stream stream(scheduler, device.workload());
  Stream other(scheduler, device.workload());
  auto running = std::make_unique<StampJob>(std::vector{1});
  running->on_decode = [] { ADD_FAILURE() << "a flushed job was decoded"; };
  stream.submit(std::move(running));
  device.await_runs(1);
  submit(stream, {2});
  submit(other, {3});
  auto waiter = std::async(std::launch::async, [&] { return stream.next().has_value(); });
  stream.flush();
  EXPECT_FALSE(waiter.get());
  submit(stream, {4});
  device.release();
  EXPECT_THAT(next_answers(stream), ElementsAre(4));
  EXPECT_THAT(next_answers(other), ElementsAre(3));
  EXPECT_EQ(device.runs().size(), 3U);
}

TEST(Scheduler, AStreamOutlastsTheRunsThatReadItsFrames) {
  FakeDevice device;
  device.hold(1);
  auto stream = std::make_unique<Stream>(std::make_shared<Scheduler>(1), device.workload());
  submit(*stream, {1});
  device.await_runs(1);
  auto closing = std::async(std::launch::async, [&] { stream.reset(); });
  EXPECT_EQ(closing.wait_for(30ms), std::future_status::timeout);
  device.release();
}

TEST(Scheduler, FailuresAreResultsAndTheStreamGoesOn) {
  FakeDevice device;
  device.answer = [](int stamp) {
    require(stamp != 1, "the device fell over");
    return stamp == 3 ? NAN : static_cast<float>(stamp);
  };
  Stream stream(std::make_shared<Scheduler>(1), device.workload());
  submit(stream, {0, 1});
  auto undecodable = std::make_unique<StampJob>(std::vector{2});
  undecodable->on_decode = [] { throw std::out_of_range("no such row"); };
  stream.submit(std::move(undecodable));
  submit(stream, {3});
  submit(stream, {4});
  EXPECT_THAT(stream.next().value().error, Optional(std::string("the device fell over")));
  EXPECT_THAT(stream.next().value().error, Optional(std::string("no such row")));
  EXPECT_THAT(next_answers(stream), ElementsAre(::testing::IsNan()));
  EXPECT_THAT(next_answers(stream), ElementsAre(4));
  EXPECT_EQ(device.requests_made(), 2) << "only the request that failed is replaced";
}

TEST(Scheduler, RequestsAreReusedAndGoWithTheLastStream) {
  FakeDevice device;
  const auto scheduler = std::make_shared<Scheduler>(3);
  auto first = std::make_unique<Stream>(scheduler, device.workload());
  auto second = std::make_unique<Stream>(scheduler, device.workload());
  for (Stream* stream : {first.get(), second.get()}) submit(*stream, std::vector<int>(200, 7));
  for (Stream* stream : {first.get(), second.get()}) next_answers(*stream);
  EXPECT_LE(device.requests_made(), 3);
  first.reset();
  EXPECT_EQ(device.requests_alive(), device.requests_made());
  second.reset();
  EXPECT_EQ(device.requests_alive(), 0);
}

/// Submits, takes and flushes at random, and leaves with work in flight.
void use_at_random(const std::shared_ptr<Scheduler>& scheduler, const Workload& workload, unsigned seed) {
  std::mt19937 random(seed);
  Stream stream(scheduler, workload);
  std::deque<std::vector<int>> expected;
  for (int step = 0; step < 40; ++step) {
    const unsigned choice = random() % 10;
    if (choice < 5) {
      std::vector<int>& stamps = expected.emplace_back(std::array{0, 1, 1, 50}[random() % 4]);
      std::iota(stamps.begin(), stamps.end(), random() % 100000);
      submit(stream, stamps);
    } else if (choice == 9) {
      stream.flush();
      expected.clear();
    } else if (!expected.empty()) {
      EXPECT_THAT(next_answers(stream), ::testing::ElementsAreArray(expected.front())) << "seed " << seed;
      expected.pop_front();
    }
  }
}

TEST(Scheduler, EveryStreamGetsItsOwnResultsWhileOthersComeFlushAndGo) {
  for (const int batch : {1, 2, 8}) {
    FakeDevice device;
    const auto scheduler = std::make_shared<Scheduler>(3);
    std::vector<std::thread> users;
    for (unsigned user = 0; user < 8; ++user) {
      users.emplace_back([&, user] {
        for (unsigned life = 0; life < 5; ++life) {
          use_at_random(scheduler, device.workload(batch, 1ms), user * 100 + life);
        }
      });
    }
    for (std::thread& user : users) user.join();
    for (const auto& run : device.runs()) EXPECT_THAT(run.size(), ::testing::AnyOf(1, batch));
    EXPECT_EQ(device.requests_alive(), 0);
  }
}

}  // namespace
}  // namespace sluice
