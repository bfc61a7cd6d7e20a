#include "elements/publish/brokers/outbox.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <random>
#include <set>

#include "core/base/error.hpp"

namespace sluice::brokers {
namespace {

using namespace std::chrono_literals;

constexpr Outbox::Timing kQuick{.save_after = 1ms, .retries = {0ms, 0ms}, .timeout = 1h};
constexpr uint64_t kRoomy = 1 << 20;

/// What the links of one test have in common. Read it once the outbox is closed.
struct World {
  std::atomic<bool> up = true;
  std::atomic<bool> silent = false;
  unsigned fail_one_in = 0;
  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed): tests repeat
  std::vector<Message> arrived;
  std::mutex mutex;
  std::vector<std::string> news;
};

/// Answers late and in any order, refuses the stream "bad", and may break with answers outstanding.
class FakeLink final : public Link {
 public:
  explicit FakeLink(World& world) : world_(world) {}

  void serve() override {
    require(world_.up, "switched off");
    if (world_.silent) return;
    std::ranges::shuffle(pending_, world_.random);
    for (size_t count = (pending_.size() + 1) / 2; count > 0; --count) {
      require(world_.fail_one_in == 0 || world_.random() % world_.fail_one_in != 0, "broken");
      add_receipt(pending_.back().number, pending_.back().stream == "bad" ? "unwelcome" : "");
      pending_.pop_back();
    }
  }

  void send(const Message& message) override {
    pending_.push_back(message);
    if (message.stream != "bad") world_.arrived.push_back(message);
  }

  [[nodiscard]] size_t window() const override { return 16; }
  [[nodiscard]] bool connected() const override { return true; }

  [[nodiscard]] pollfd awaited() const override {
    wakeup_.clear();
    if (!pending_.empty() && !world_.silent) wakeup_.notify();
    return wakeup_.awaited();
  }

 private:
  World& world_;
  std::vector<Message> pending_;
  Wakeup wakeup_;
};

Outbox open(World& world, const SpoolSettings& spool, Outbox::Timing timing = kQuick) {
  const auto report = [&world](const std::string& text, std::optional<Cause> /*trouble*/) {
    const std::scoped_lock lock(world.mutex);
    world.news.push_back(text);
  };
  return {"broker", [&world] { return std::make_shared<FakeLink>(world); }, spool, report, timing};
}

void post(Outbox& outbox, const std::string& stream, int first, int end, size_t padding = 0) {
  for (int n = first; n < end; ++n) {
    outbox.post(stream, fmt::format("{{\"n\":{},\"pad\":\"{}\"}}\n", n, std::string(padding, 'x')));
  }
}

void drain(Outbox& outbox) {
  outbox.drain(1min, false, [] { return false; });
}

template <class Condition>
bool eventually(Condition condition) {
  for (const auto end = Outbox::Clock::now() + 1min; !condition(); std::this_thread::sleep_for(1ms)) {
    if (Outbox::Clock::now() > end) return false;
  }
  return true;
}

bool heard(World& world, std::string_view part) {
  const std::scoped_lock lock(world.mutex);
  return std::ranges::any_of(world.news,
                             [&](const std::string& text) { return text.find(part) != std::string::npos; });
}

/// A stream's records as a consumer that removes duplicates sees them.
std::vector<int> seen(const World& world, const std::string& stream) {
  std::set<std::string> ids;
  std::vector<int> numbers;
  for (const Message& message : world.arrived) {
    const bool first = ids.insert(message.payload.substr(message.payload.find("\"id\":"))).second;
    if (first && message.stream == stream) numbers.push_back(std::stoi(message.payload.substr(5)));
  }
  return numbers;
}

std::vector<int> range(int first, int end) {
  std::vector<int> numbers;
  for (int n = first; n < end; ++n) numbers.push_back(n);
  return numbers;
}

TEST(Outbox, KeepsEachStreamsOrderOverLinksThatBreakAtRandom) {
  World world{.fail_one_in = 150};
  Outbox outbox = open(world, {.most_bytes = kRoomy});
  {
    std::vector<std::jthread> streams;
    for (const char* name : {"a", "b", "c", "bad"})
      streams.emplace_back([&, name] { post(outbox, name, 0, 200); });
  }
  drain(outbox);
  outbox.close();
  for (const char* name : {"a", "b", "c"}) EXPECT_EQ(seen(world, name), range(0, 200));
  EXPECT_GT(world.arrived.size(), 600U) << "no link broke";
  EXPECT_EQ(outbox.stats().published, 600U);
  EXPECT_EQ(outbox.stats().dropped, 200U);
  EXPECT_TRUE(heard(world, "200 records for broker have been dropped so far: unwelcome"));
}

TEST(Outbox, SendsAnEarlierRunsRecordsFirst) {
  const std::string path = fmt::format("{}outbox-{}.db", testing::TempDir(), getpid());
  World world{.up = false};
  for (int run = 0; run < 3; ++run) {
    world.up = run == 2;
    Outbox outbox = open(world, {.path = path, .most_bytes = kRoomy});
    post(outbox, "a", run * 50, (run + 1) * 50);
    if (world.up) drain(outbox);
    outbox.close();
    EXPECT_EQ(outbox.stats().spooled, world.up ? 0 : (run + 1) * 50);
  }
  EXPECT_EQ(seen(world, "a"), range(0, 150));
  EXPECT_EQ(Spool(path).extent().last, 0U);
  EXPECT_EQ(std::remove(path.c_str()), 0);
}

TEST(Outbox, GoesOnWhenItsSpoolIsDamagedInUse) {
  const std::string folder = fmt::format("{}damaged-{}", testing::TempDir(), getpid());
  const SpoolSettings settings{.path = folder + "/a.db", .most_bytes = 64 << 20};
  constexpr int kCount = 1000;  // more than SQLite caches
  World world{.up = false};
  {
    Outbox earlier = open(world, settings);
    post(earlier, "a", 0, kCount, 3500);
    earlier.close();
  }
  Outbox outbox = open(world, settings);
  ASSERT_TRUE(eventually([&] { return outbox.stats().spooled == kCount; }));
  // Each record has a page of its own.
  std::fstream(settings.path).seekp(100 * 4096) << std::string(4096, '\0');
  post(outbox, "a", kCount, kCount + 5);
  world.up = true;
  drain(outbox);
  outbox.close();
  const std::vector<int> numbers = seen(world, "a");
  EXPECT_TRUE(std::ranges::is_sorted(numbers));
  EXPECT_EQ(numbers.size(), kCount + 4U);
  EXPECT_EQ(outbox.stats().dropped, 1U);
  EXPECT_TRUE(heard(world, "a.db is damaged"));
  EXPECT_EQ(std::filesystem::remove_all(folder), 4U)
      << "the folder, the spool, and the damaged one with its log";
}

TEST(Outbox, SlowsAFileDownRatherThanOverflow) {
  World world;
  Outbox outbox = open(world, {.most_bytes = kRoomy});
  ASSERT_TRUE(eventually([&] { return outbox.stats().connected; }));
  world.silent = true;
  int posted = 0;
  for (bool held_up = false; !held_up; ++posted) {
    ASSERT_LT(posted, 1000);
    post(outbox, "a", posted, posted + 1, 2000);
    outbox.wait_for_room([&] { return held_up = true; });
  }
  world.silent = false;
  drain(outbox);
  outbox.close();
  EXPECT_EQ(seen(world, "a"), range(0, posted));
}

TEST(Outbox, DropsTheOldestWhenFullAndCountsEveryRecordOnce) {
  World world{.silent = true};
  Outbox outbox = open(world, {.most_bytes = 64 << 10});
  post(outbox, "a", 0, 500, 500);
  post(outbox, "a", 500, 501, 40000);
  ASSERT_TRUE(eventually([&] { return outbox.stats().spooled < 128; }));
  world.silent = false;
  drain(outbox);
  outbox.close();
  const DeliveryStats stats = outbox.stats();
  EXPECT_EQ(stats.published + stats.dropped, 501U);
  ASSERT_GT(stats.published, 64U);
  const std::vector<int> numbers = seen(world, "a");
  const auto kept = static_cast<int>(stats.published);
  EXPECT_EQ(std::vector(numbers.end() - kept, numbers.end()), range(500 - kept, 500));
}

TEST(Outbox, GivesUpOnABrokerThatNeverAnswers) {
  World world{.silent = true};
  Outbox::Timing impatient = kQuick;
  impatient.timeout = 10ms;
  Outbox outbox = open(world, {.most_bytes = kRoomy}, impatient);
  post(outbox, "a", 0, 5);
  ASSERT_TRUE(eventually([&] { return heard(world, "broker is down: it does not answer"); }));
  outbox.drain(1h, false, [] { return true; });
  outbox.close();
  EXPECT_EQ(outbox.stats().dropped, 5U);
  EXPECT_EQ(outbox.stats().spooled, 0U);
  EXPECT_TRUE(heard(world, "only in memory"));
}

}  // namespace
}  // namespace sluice::brokers
