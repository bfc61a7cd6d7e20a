#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <random>

#include "core/base/file.hpp"
#include "elements/publish/brokers/salvage.hpp"
#include "elements/publish/brokers/spool_folder.hpp"
#include "elements/publish/brokers/spool_keeper.hpp"

namespace sluice::brokers {
namespace {

namespace fs = std::filesystem;
using Texts = std::vector<std::string>;

constexpr size_t kPage = 4096;

Texts texts_of(const std::vector<Message>& messages) {
  Texts texts;
  for (const Message& message : messages) texts.push_back(message.stream + message.payload);
  return texts;
}

class SpoolFiles : public testing::Test {
 protected:
  void SetUp() override { fs::create_directories(folder); }
  void TearDown() override { fs::remove_all(folder); }

  /// From a few bytes to several pages each.
  std::vector<Message> records(size_t count) {
    std::vector<Message> made;
    for (size_t n = 0; n < count; ++n) {
      const size_t padding = random() % (random() % 8 == 0 ? 3 * kPage : 300);
      made.push_back(
          {.stream = fmt::format("s{}", n % 3),
           .payload = fmt::format(R"({{"n":{},"pad":"{}"}})", ++serial, std::string(padding, 'x'))});
    }
    return made;
  }

  [[nodiscard]] std::string spool_of(const std::string& host) const {
    return spool_in(folder, "mqtt://" + host);
  }

  void leave_record(const std::string& host, const std::string& stream) const {
    const Message message{.stream = stream, .payload = fmt::format(R"({{"for":"{}"}})", host)};
    Spool(spool_of(host)).update(0, {&message, 1});
  }

  /// What an output would send when it starts.
  [[nodiscard]] Texts start(const std::string& host) const {
    SpoolKeeper keeper({.path = spool_of(host), .most_bytes = 1 << 20});
    keeper.serve({});
    return texts_of(keeper.serve({.attached = true, .read_after = 0}).read);
  }

  /// Each is a host and a stream.
  void configure(const std::vector<std::pair<std::string, std::string>>& outputs) {
    std::vector<SpoolClaim> claims;
    for (const auto& [host, stream] : outputs) claims.push_back({spool_of(host), stream});
    log = hand_over_spools(folder, claims);
  }

  const std::string folder = fmt::format("{}spools-{}", testing::TempDir(), getpid());
  const std::string path = folder + "/a.db";
  const std::string copy = folder + "/copy.db";
  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed): tests repeat
  int serial = 0;
  Texts log;
};

TEST_F(SpoolFiles, SalvageReadsWhatSqliteDoesAtAnyMomentOfACrash) {
  Spool spool(path);
  for (int turn = 0; turn < 15; ++turn) {
    spool.update(spool.extent().removed + random() % (spool.extent().count() + 1), records(random() % 90));
    write_file(copy, read_file(path, SIZE_MAX));
    write_file(copy + "-wal", read_file(path + "-wal", SIZE_MAX));
    ASSERT_EQ(texts_of(Salvage(copy, [] {}).read(0, SIZE_MAX)), texts_of(spool.read(0, SIZE_MAX))) << turn;
  }
}

TEST_F(SpoolFiles, DamageCostsOnlyThePagesItTouchesAndInventsNothing) {
  const std::vector<Message> made = records(150);
  const Texts all = texts_of(made);
  Spool(path).update(0, made);
  const std::string sound = read_file(path, SIZE_MAX);
  for (int turn = 0; turn < 20; ++turn) {
    std::string bytes = sound;
    // The first pages are the header and the root of the tree.
    const size_t start = turn < 4 ? turn * kPage : random() % (bytes.size() - 64);
    for (size_t at = start; at < start + 64; ++at)
      bytes[at] = turn % 2 == 0 ? '\0' : static_cast<char>(random());
    write_file(copy, bytes);
    const Texts found = texts_of(Salvage(copy, [] {}).read(0, SIZE_MAX));
    auto next = all.begin();
    for (const std::string& text : found) {
      next = std::find(next, all.end(), text);
      ASSERT_NE(next++, all.end()) << turn;
    }
    EXPECT_GE(found.size(), turn < 3 ? all.size() : all.size() - 50) << turn;
  }
}

TEST_F(SpoolFiles, AnotherFileIsGatheredOnlyAsRoomAllows) {
  const std::vector<Message> made = records(1500);
  Spool(path + ".extra-2").update(0, made);
  SpoolKeeper keeper({.path = path, .most_bytes = 1 << 20});
  Spool::Extent extent = keeper.serve({}).renumbered.value();
  ASSERT_LT(extent.count(), made.size());
  std::vector<Message> sent;
  while (extent.count() > 0) {
    for (uint64_t after = extent.removed; after < extent.last; after = sent.back().number)
      std::ranges::copy(keeper.serve({.attached = true, .read_after = after}).read, std::back_inserter(sent));
    const auto result = keeper.serve({.attached = true, .done = extent.last, .update = true, .gather = true});
    extent = result.renumbered.value_or(result.updated.value());
  }
  EXPECT_EQ(texts_of(sent), texts_of(made));
  EXPECT_FALSE(fs::exists(path + ".extra-2"));
}

TEST(SpoolName, IsThatOfTheFirstReleaseWhateverTheLogin) {
  for (const char* uri : {"mqtt://127.0.0.1:23201", "mqtt://edge:p@ss@127.0.0.1:23201"})
    EXPECT_EQ(spool_in("spool", uri), "spool/415db5338fbab3af04baca8f08b1e2e2.db");
}

TEST_F(SpoolFiles, EachChangedAddressGetsItsOwnRecords) {
  configure({{"one", "a"}, {"kept", "a"}, {"two", "a"}});
  for (const char* host : {"one", "kept", "two"}) leave_record(host, "a");
  configure({{"first", "renamed"}, {"kept", "renamed"}, {"second", "renamed"}});
  EXPECT_EQ(start("first"), Texts{R"(a{"for":"one"})"});
  EXPECT_EQ(start("kept"), Texts{R"(a{"for":"kept"})"});
  EXPECT_EQ(start("second"), Texts{R"(a{"for":"two"})"});
}

TEST_F(SpoolFiles, RecordsFollowTheirCameraWhenThereIsNoHistory) {
  leave_record("one", "a");
  leave_record("two", "b");
  leave_record("three", "c");
  configure({{"for-b", "b"}, {"for-a", "a"}});
  EXPECT_EQ(start("for-a"), Texts{R"(a{"for":"one"})"});
  EXPECT_EQ(start("for-b"), Texts{R"(b{"for":"two"})"});
  EXPECT_TRUE(fs::exists(spool_of("three")));
}

TEST_F(SpoolFiles, ARemovedOutputsRecordsWaitForItsReturn) {
  configure({{"kept", "a"}, {"gone", "a"}});
  leave_record("gone", "a");
  for (const char* host : {"kept", "kept", "moved"}) {
    configure({{host, "a"}});
    EXPECT_EQ(start(host), Texts{});
    ASSERT_EQ(log.size(), 1U);
    EXPECT_NE(log[0].find(spool_of("gone")), std::string::npos);
  }
  configure({{"moved", "a"}, {"gone", "a"}});
  EXPECT_EQ(start("gone"), Texts{R"(a{"for":"gone"})"});
}

TEST_F(SpoolFiles, RecordsOutlastSeveralChangesButAreNotTakenFromAUser) {
  configure({{"one", "a"}});
  leave_record("one", "a");
  {
    const Spool in_use(spool_of("one"));
    configure({{"two", "a"}});
    EXPECT_EQ(start("two"), Texts{});
  }
  configure({{"two", "a"}});
  configure({});
  configure({{"three", "a"}});
  EXPECT_EQ(start("three"), Texts{R"(a{"for":"one"})"});
}

}  // namespace
}  // namespace sluice::brokers
