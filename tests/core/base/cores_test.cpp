#include "core/base/cores.hpp"

#include <gtest/gtest.h>
#include <sched.h>

#include <filesystem>
#include <fstream>

namespace sluice {
namespace {

namespace fs = std::filesystem;

/// A folder laid out as the kernel shows /proc and /sys.
class CgroupQuota : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root_.data()), nullptr); }
  void TearDown() override { fs::remove_all(root_); }

  void write(const std::string& path, const std::string& text) const {
    fs::create_directories(fs::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text << '\n';
  }

  void write_v1(const std::string& folder, const std::string& quota) const {
    write(folder + "/cpu.cfs_quota_us", quota);
    write(folder + "/cpu.cfs_period_us", "50000");
  }

  [[nodiscard]] std::optional<int> quota() const { return cgroup_quota(root_); }

 private:
  std::string root_ = testing::TempDir() + "sluice-cgroup-XXXXXX";
};

constexpr const char* kUnified =
    "35 24 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate";

TEST_F(CgroupQuota, IsAbsentWithoutProc) { EXPECT_EQ(quota(), std::nullopt); }

TEST_F(CgroupQuota, IsTheTightestOfAnyLevelRoundedUp) {
  write("/proc/self/mountinfo", kUnified);
  write("/proc/self/cgroup", "0::/cameras.slice/yard:1 a.service/worker");
  write("/sys/fs/cgroup/other.slice/cpu.max", "100000 100000");
  write("/sys/fs/cgroup/cameras.slice/yard:1 a.service/worker/cpu.max", "max 100000");
  EXPECT_EQ(quota(), std::nullopt);
  write("/sys/fs/cgroup/cameras.slice/yard:1 a.service/cpu.max", "600000 100000");
  EXPECT_EQ(quota(), 6);
  write("/sys/fs/cgroup/cameras.slice/cpu.max", "250000 100000");
  EXPECT_EQ(quota(), 3);
  write("/sys/fs/cgroup/cameras.slice/yard:1 a.service/worker/cpu.max", "1000 100000");
  EXPECT_EQ(quota(), 1);
}

TEST_F(CgroupQuota, IsAtTheTopInACgroupNamespace) {
  write("/proc/self/mountinfo", kUnified);
  write("/proc/self/cgroup", "0::/");
  write("/sys/fs/cgroup/cpu.max", "200000 100000");
  EXPECT_EQ(quota(), 2);
}

TEST_F(CgroupQuota, ComesFromTheCpuControllerOfVersion1) {
  write("/proc/self/mountinfo",
        "39 36 0:35 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
        "37 36 0:33 / /mnt/cpu\\040groups rw shared:3 master:1 - cgroup none rw,cpu,cpuacct\n"
        "46 36 0:42 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw");
  write("/proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/pod/box\n1:name=systemd:/other\n0::/other");
  write_v1("/sys/fs/cgroup/cpuset/pod", "50000");
  write_v1("/mnt/cpu groups/other", "50000");
  write_v1("/mnt/cpu groups/pod/box", "-1");
  EXPECT_EQ(quota(), std::nullopt);
  write_v1("/mnt/cpu groups/pod", "200000");
  EXPECT_EQ(quota(), 4);
}

TEST_F(CgroupQuota, IsFoundWhereAContainerMountsOnlyItsOwnPart) {
  write("/proc/self/mountinfo",
        "37 36 0:33 /docker/abc /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu\n"
        "38 36 0:33 /docker/abcdef /neighbour ro - cgroup cgroup rw,cpu");
  write("/proc/self/cgroup", "1:cpu:/docker/abc/inner");
  write_v1("/neighbour", "50000");
  write_v1("/sys/fs/cgroup/cpu", "400000");
  EXPECT_EQ(quota(), 8);
  write_v1("/sys/fs/cgroup/cpu/inner", "100000");
  EXPECT_EQ(quota(), 2);
}

// The count is kept, so this is the only test of the program that may ask for it.
TEST(AvailableCores, FollowAffinity) {
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  EXPECT_EQ(available_cores(), 1);
}

}  // namespace
}  // namespace sluice
