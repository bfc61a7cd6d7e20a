#include "pipelines/run/history/history.hpp"

#include <gtest/gtest.h>

#include <array>
#include <filesystem>
#include <fstream>

#include "core/base/file.hpp"
#include "pipelines/run/history/search.hpp"
#include "pipelines/run/log.hpp"

namespace sluice::run {

void log(const std::string& text) { fmt::print(stderr, "{}\n", text); }

namespace {

constexpr int64_t kApplication = 7;
constexpr std::array kSteps{"CREATE TABLE visits(name TEXT)",
                            "ALTER TABLE visits ADD seconds INTEGER DEFAULT 5",
                            "UPDATE visits SET seconds = seconds * 1000"};

History::Sources no_recordings() {
  return {[](const std::string& /*path*/) { return false; }, [] { return std::vector<StoredEvent>(); }};
}

class HistoryFile : public testing::Test {
 protected:
  HistoryFile() {
    std::filesystem::create_directories(folder_);
    std::ofstream(path_).close();
  }
  ~HistoryFile() override { std::filesystem::remove_all(folder_); }

  void migrate(size_t steps) const { Database(path_).migrate(kApplication, std::span(kSteps).first(steps)); }
  [[nodiscard]] int64_t number(const char* sql) const { return Database(path_).number(sql); }

  std::string folder_ = fmt::format("{}/history-{}", testing::TempDir(), getpid());
  std::string path_ = folder_ + "/history.db";
};

TEST_F(HistoryFile, EachStepRunsOnceAndKeepsTheRows) {
  migrate(1);
  Database(path_).execute("INSERT INTO visits VALUES('a')");
  migrate(3);
  migrate(3);
  EXPECT_EQ(number("PRAGMA user_version"), 3);
  EXPECT_EQ(number("SELECT seconds FROM visits WHERE name = 'a'"), 5000);
}

TEST_F(HistoryFile, AStepThatFailsLeavesTheVersionBefore) {
  const std::array steps{kSteps[0], "INSERT INTO visits VALUES('half'); DROP TABLE absent"};
  EXPECT_THROW(Database(path_).migrate(kApplication, steps), Error);
  EXPECT_EQ(number("PRAGMA user_version"), 1);
  EXPECT_EQ(number("SELECT count(*) FROM visits"), 0);
}

TEST_F(HistoryFile, ALaterOrForeignFileIsLeftAsItIs) {
  migrate(3);
  const std::string before = InputFile(path_).read();
  EXPECT_THROW(migrate(2), Error);
  EXPECT_THROW(Database(path_).migrate(kApplication + 1, kSteps), Error);
  EXPECT_EQ(InputFile(path_).read(), before);
}

TEST_F(HistoryFile, TodaysCountsOutlastARestartAndLeaveOutOtherDays) {
  const Milliseconds now = milliseconds_of(std::chrono::system_clock::now());
  // Midnight is at least five hours away there.
  const Calendar calendar(now / 3'600'000 % 24 >= 6 && now / 3'600'000 % 24 < 18 ? "UTC" : "Etc/GMT-12");
  for (const int64_t run : {1, 2}) {
    History history(path_);
    history.configure({.calendar = calendar});
    history.start(no_recordings());
    for (const char* label : {"person", "car"})
      history.add({{now}, {"a", "line-cross", "door", label, "out"}});
    EXPECT_EQ(history.today("a", "door").out, 2 * run);
    history.add({{calendar.start_of_day(now) - 1}, {"a", "line-cross", "door", "car", "out"}});
    ASSERT_TRUE(history.flush(std::chrono::seconds(30)));
  }
}

TEST_F(HistoryFile, CamerasAddWhileOthersSearchAndTheCountsAlwaysAgree) {
  constexpr int kEach = 300;
  History history(path_);
  history.start(no_recordings());
  const auto stored = [&] {
    const HistorySearch search(path_);
    int64_t counted = 0;
    for (const Counts::Row& row : search.counts({}, history.calendar(), true, SIZE_MAX).rows)
      counted += row.count.in;
    EXPECT_EQ(std::ssize(search.events({}, true, {}, SIZE_MAX)), counted);
    return counted;
  };
  {
    std::vector<std::jthread> cameras;
    for (const char* name : {"a", "b", "c"}) {
      cameras.emplace_back([&history, name] {
        for (Milliseconds step = 0; step < kEach; ++step) {
          history.add({{step * 600'000}, {name, "line-cross", "door", "person", "in"}});
          if (step % 100 == 0) history.flush(std::chrono::seconds(30));
        }
      });
    }
    for (int round = 0; round < 5; ++round) stored();
  }
  ASSERT_TRUE(history.flush(std::chrono::seconds(30)));
  EXPECT_EQ(stored(), 3 * kEach);
  EXPECT_EQ(history.state().totals.at({"b", "door", "person"}).in, kEach);
}

}  // namespace
}  // namespace sluice::run
