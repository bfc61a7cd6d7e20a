#include "pipelines/run/log.hpp"

#include <poll.h>
#include <unistd.h>

#include <condition_variable>
#include <mutex>
#include <optional>
#include <utility>

#include "core/base/error.hpp"
#include "core/base/task_queue.hpp"
#include "elements/base/handles.hpp"
#include "pipelines/run/secrets.hpp"

namespace sluice::run {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxWaitingBytes = 1 << 20;

void write_to_stderr(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(static_cast<size_t>(written));
    } else if (errno == EAGAIN) {  // another process has made the pipe non-blocking
      pollfd writable{.fd = STDERR_FILENO, .events = POLLOUT};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return;
    }
  }
}

class Log {
 public:
  /// Never destroyed, since its thread may be blocked when the process exits.
  static Log& instance() {
    static Log& log = *new Log;
    return log;
  }

  void add(const std::string& text) {
    std::string line = without_secrets(text);
    if (!line.ends_with('\n')) line += '\n';
    const std::scoped_lock lock(mutex_);
    if (!lines_) {
      write_to_stderr(line);
    } else if (lost_ > 0 || (bytes_ > 0 && bytes_ + line.size() > kMaxWaitingBytes)) {
      ++lost_;
    } else {
      push(std::move(line));
    }
  }

  void start_thread() {
    const std::scoped_lock lock(mutex_);
    if (!lines_) lines_.emplace("sluice-log", std::bind_front(&Log::write_line, this));
  }

  void flush(std::chrono::milliseconds limit) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, limit, [&] { return bytes_ == 0; });
  }

 private:
  void push(std::string line) {
    bytes_ += line.size();
    lines_->push(std::move(line));
  }

  void write_line(const std::string& line) {
    write_to_stderr(line);
    const std::scoped_lock lock(mutex_);
    bytes_ -= line.size();
    if (lost_ > 0 && bytes_ <= kMaxWaitingBytes / 2)
      push(fmt::format("sluice: {} lines are lost here, since the log was not being read.\n",
                       std::exchange(lost_, 0)));
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<TaskQueue<std::string>> lines_;
  size_t bytes_ = 0;  ///< of the lines that wait, and the one that is being written
  uint64_t lost_ = 0;
};

GLogWriterOutput on_glib_message(GLogLevelFlags level, const GLogField* fields, gsize count,
                                 gpointer /*data*/) noexcept {
  if (g_log_writer_default_would_drop(level, nullptr) != FALSE) return G_LOG_WRITER_HANDLED;
  Log::instance().add(gst::take_string(g_log_writer_format_fields(level, fields, count, FALSE)));
  if ((level & (G_LOG_FLAG_FATAL | G_LOG_LEVEL_ERROR)) != 0) flush_log(1s);  // GLib aborts next
  return G_LOG_WRITER_HANDLED;
}

void on_gst_message(GstDebugCategory* category, GstDebugLevel level, const gchar* file, const gchar* function,
                    gint line, GObject* object, GstDebugMessage* message, gpointer /*data*/) noexcept {
  if (level > gst_debug_category_get_threshold(category)) return;
  Log::instance().add(
      gst::take_string(gst_debug_log_get_line(category, level, file, function, line, object, message)));
}

}  // namespace

void log(const std::string& text) { Log::instance().add("sluice: " + text); }

void capture_library_logs() {
  g_log_set_writer_func(on_glib_message, nullptr, nullptr);
  if (g_getenv("GST_DEBUG_FILE") != nullptr) return;
  gst_debug_remove_log_function(gst_debug_log_default);
  gst_debug_add_log_function(on_gst_message, nullptr, nullptr);
}

void start_log_thread() { Log::instance().start_thread(); }

void flush_log(std::chrono::milliseconds limit) { Log::instance().flush(limit); }

}  // namespace sluice::run
