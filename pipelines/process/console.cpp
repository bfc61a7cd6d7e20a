#include "pipelines/process/console.hpp"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>

#include "pipelines/process/chain.hpp"
#include "pipelines/process/plot.hpp"
#include "pipelines/process/values.hpp"

namespace sluice::process {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";

/// Even the smallest picture takes a run of the model.
double weight_of(uint64_t bytes) { return static_cast<double>(bytes) + 20e3; }

}  // namespace

Console::Console()
    : terminal_(isatty(STDERR_FILENO) != 0), thread_([this](const std::stop_token& stop) { show(stop); }) {}

Console::~Console() {
  thread_ = {};
  if (terminal_) std::fputs(kClearLine, stderr);
}

void Console::say(const std::string& text) {
  // A file's name may hold a terminal's commands.
  std::string plain = gst::valid_utf8(text);
  std::ranges::replace_if(
      plain, [](char c) { return c != '\n' && g_ascii_iscntrl(c); }, '?');
  const std::scoped_lock lock(mutex_);
  std::fprintf(stderr, "%ssluice: %s\n", terminal_ ? kClearLine : "", plain.c_str());
}

void Console::relay(GstMessage* message, const std::string& input) {
  if (message->type != GST_MESSAGE_WARNING) return;
  const std::string text = library::text_of(message);
  const std::string_view source = GST_MESSAGE_SRC_NAME(message);
  if (source == "coaster") return;  // nothing is counted by it
  if (!source.starts_with(kModelName) && !input.empty())
    return say(fmt::format("warning: {}: {}", input, text));
  std::unique_lock lock(mutex_);
  const bool is_new = said_once_.insert(text).second;
  lock.unlock();
  if (is_new) say("warning: " + text);
}

void Console::expect(uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  start_ = std::chrono::steady_clock::now();
  ++files_;
  weight_ += weight_of(bytes);
}

Console::Work::Work(Console& console, uint64_t bytes) : console_(console), weight_(weight_of(bytes)) {
  const std::scoped_lock lock(console.mutex_);
  console.working_.push_back(this);
}

Console::Work::~Work() {
  const std::scoped_lock lock(console_.mutex_);
  console_.working_.remove(this);
  ++console_.files_done_;
  console_.weight_done_ += weight_;
  console_.frames_done_ += frames;
}

std::string Console::status() const {
  constexpr size_t kWidth = 20;
  double done = weight_done_;
  uint64_t frames = frames_done_;
  for (const Work* work : working_) {
    done += work->weight_ * std::clamp(work->share.load(), 0.0, 1.0);
    frames += work->frames;
  }
  const double share = std::min(done / weight_, 1.0);
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  const std::string bar =
      fmt::format("[{:{}}] ", std::string(static_cast<size_t>(share * kWidth), '#'), kWidth);
  return fmt::format(
      "{}{:.0f}%, {} of {} files{}{}", terminal_ ? bar : "sluice: ", std::floor(100 * share), files_done_,
      files_, frames > 0 ? fmt::format(", {:.0f} frames/s", static_cast<double>(frames) / seconds) : "",
      share > 0 ? ", " + clock_text(std::llround(std::min(seconds * (1 - share) / share, 1e9))) + " left"
                : "");
}

void Console::show(const std::stop_token& stop) {
  const std::chrono::milliseconds step(terminal_ ? 250 : 10'000);
  std::condition_variable_any timer;
  std::unique_lock lock(mutex_);
  while (!timer.wait_for(lock, stop, step, [&] { return stop.stop_requested(); })) {
    if (!working_.empty()) std::fprintf(stderr, terminal_ ? "\r%s\x1b[K" : "%s\n", status().c_str());
  }
}

}  // namespace sluice::process
