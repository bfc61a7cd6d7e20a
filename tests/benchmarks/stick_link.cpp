// Times a model on a stick behind a throttled link, against what the link and one core would each allow, and
// compares its outputs with the CPU's. The link carries one direction at a time, as USB 2 does.
// Usage: stick-link MODEL MEGABYTES_A_SECOND SECONDS STICK_COMMAND...

#include <spawn.h>
#include <sys/socket.h>
#include <unistd.h>

#include <future>
#include <random>

#include "core/media/video/analyser.hpp"
#include "core/program/program.hpp"
#include "core/runtime/verify.hpp"
#include "devices/registry.hpp"
#include "devices/usb/pool.hpp"

namespace sluice::usb {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

std::atomic<uint64_t> bytes_carried = 0;

class Throttled final : public Transport {
 public:
  Throttled(std::unique_ptr<Transport> inner, double bytes_a_second)
      : inner_(std::move(inner)), rate_(bytes_a_second) {}

  void write(std::string_view piece) override { inner_->write(carry(piece)); }
  std::string_view read() override { return carry(inner_->read()); }
  void close() override { inner_->close(); }

 private:
  std::string_view carry(std::string_view piece) {
    bytes_carried += piece.size();
    std::unique_lock lock(mutex_);
    const auto takes = std::chrono::ceil<Clock::duration>(Seconds(static_cast<double>(piece.size()) / rate_));
    const Clock::time_point arrival = free_ = std::max(free_, Clock::now()) + takes;
    lock.unlock();
    std::this_thread::sleep_until(arrival);
    return piece;
  }

  std::unique_ptr<Transport> inner_;
  double rate_;
  std::mutex mutex_;
  Clock::time_point free_;
};

/// The command ends when the transport does.
std::unique_ptr<Transport> start_stick(char** command) {
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0, "cannot make a socket");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  const int failure = posix_spawnp(nullptr, command[0], &actions, nullptr, command, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  require(failure == 0, "cannot start {}", command[0]);
  return file_transport(ends[0], ends[0]);
}

struct Rate {
  int64_t frames = 0;
  double frames_a_second = 0;
};

/// From the first request to the last result.
Rate time_requests(const Executable& executable, const Sampling& picture, int in_flight, Seconds limit) {
  const Clock::time_point start = Clock::now();
  std::vector<std::future<int64_t>> runners(in_flight);
  for (auto& runner : runners) {
    runner = std::async(std::launch::async, [&] {
      const std::unique_ptr<Request> request = executable.create_request();
      int64_t frames = 0;
      for (; Clock::now() - start < limit; ++frames) request->run({}, {&picture, 1}, {.threads = 1});
      return frames;
    });
  }
  int64_t frames = 0;
  for (auto& runner : runners) frames += runner.get();
  return {frames, static_cast<double>(frames) / Seconds(Clock::now() - start).count()};
}

void run(const std::string& model, double bytes_a_second, Seconds limit, char** command) {
  const Bus bus = [&](const std::set<std::string>& taken) {
    const auto claim = [&] { return std::make_unique<Throttled>(start_stick(command), bytes_a_second); };
    return taken.empty() ? std::vector<Plug>{{"socket", "test", claim}} : std::vector<Plug>{};
  };
  const auto pool = std::make_shared<Pool>(std::make_shared<Sticks>(bus), "");
  pool->look_if_empty();
  const Analyser remote({.model = model}, pool);
  const Analyser local({.model = model}, open_device("cpu"));

  // Noise at the model's own size, so that rounding it to bytes loses nothing.
  const int width = local.width();
  const int height = local.height();
  std::vector<uint8_t> pixels(size_t{3} * width * height);
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): the same data on every run
  for (uint8_t& pixel : pixels) pixel = random();
  const Frame frame{
      .width = width,
      .height = height,
      .model = ColourModel::rgb,
      .components = {{{&pixels[0], 3 * width, 3}, {&pixels[1], 3 * width, 3}, {&pixels[2], 3 * width, 3}}},
      .full_range = true};
  const Sampling picture{frame, {0, 0, width, height}, {0, 0, width, height}};

  const auto on_stick = remote.executable()->create_request();
  const auto on_cpu = local.executable()->create_request();
  const Tensors actual = on_stick->run({}, {&picture, 1});
  const Tensors expected = on_cpu->run({}, {&picture, 1});
  double error = 0;
  for (size_t i = 0; i < actual.size(); ++i) error = std::max(error, relative_error(actual[i], expected[i]));
  fmt::print("{} on {}: outputs within {:.1e} of {}\n", model, pool->target().id, error,
             local.executable()->model().target);
  require(error <= 1e-4, "the outputs differ");
  if (limit == Seconds::zero()) return;

  // The best of some turns each, since a busy machine only ever slows them.
  double compute = 0;
  double reached = 0;
  int64_t frames = 0;
  bytes_carried = 0;
  for (int turn = 0; turn < 3; ++turn) {
    compute = std::max(compute, time_requests(*local.executable(), picture, 1, limit).frames_a_second);
    const Rate got = time_requests(*remote.executable(), picture, pool->concurrency(), limit);
    reached = std::max(reached, got.frames_a_second);
    frames += got.frames;
  }
  const double frame_bytes = static_cast<double>(bytes_carried) / static_cast<double>(frames);
  const double link = bytes_a_second / frame_bytes;
  fmt::print(
      "  {:.0f} kB a frame; frames a second: link {:.1f}, compute {:.1f}, reached {:.1f}, {:.1f}% of the "
      "slower\n",
      frame_bytes / 1000, link, compute, reached, 100 * reached / std::min(link, compute));
}

}  // namespace
}  // namespace sluice::usb

int main(int count, char** words) {
  try {
    sluice::require(count >= 5, "see the top of stick_link.cpp for the arguments");
    sluice::usb::run(words[1], 1e6 * std::stod(words[2]), sluice::usb::Seconds(std::stod(words[3])),
                     words + 4);
  } catch (const std::exception& error) {
    fmt::print(stderr, "stick-link: {}\n", error.what());
    return 1;
  }
}
