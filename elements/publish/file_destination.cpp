#include <unistd.h>

#include <cerrno>

#include "elements/base/handles.hpp"
#include "elements/publish/brokers/background.hpp"
#include "elements/publish/brokers/spool_files.hpp"
#include "elements/publish/destination.hpp"
#include "elements/publish/line_queue.hpp"

namespace sluice::gst {
namespace {

using Clock = LineQueue::Clock;

/// No error repeats more of a URI than its scheme: the rest may hold a password.
std::string path_of(const std::string& uri) {
  require(!uri.empty(), "uri is empty: give a path, a file:// URI, or - for standard output");
  const char* scheme = g_uri_peek_scheme(uri.c_str());
  if (scheme == nullptr) {
    require(uri.starts_with('/') || uri.starts_with('.') || uri.find("://") == std::string::npos,
            "the uri has a stray character, such as a space or a quote, before its ://");
    return uri;
  }
  // A file's name may have a colon in it.
  if (uri.compare(std::string_view(scheme).size(), 2, ":/") != 0) return uri;
  require(std::string_view(scheme) == "file",
          "cannot publish to {}://: uri must be a path, - for standard output, or start with file://, "
          "mqtt[s]:// or kafka[s]://",
          scheme);
  gchar* host = nullptr;
  std::string path = take_string(g_filename_from_uri(uri.c_str(), &host, nullptr));
  const std::string host_name = take_string(host);
  require(!path.empty() && (host_name.empty() || host_name == "localhost"),
          "the uri does not name a local file: write file:///absolute/path, or just the path");
  return path;
}

std::shared_ptr<LineQueue> queue_for(const FileSettings& settings) {
  if (settings.uri == "-") return LineQueue::join({}, "standard output", true);
  const std::string path = path_of(settings.uri);
  // The file is opened again after a rotation, by when the host may have changed its folder.
  return LineQueue::join(path.starts_with('/') ? path : take_string(g_get_current_dir()) + "/" + path, path,
                         settings.append);
}

class FileDestination final : public Destination {
 public:
  FileDestination(const FileSettings& settings, Owner owner)
      : owner_(std::move(owner)),
        ignore_broken_pipe_(settings.ignore_broken_pipe),
        queue_(queue_for(settings)),
        failures_(queue_->status(user_).failures) {}

  void write(const std::string& /*stream*/, std::string_view line) override {
    queue_->add(user_, std::string(line), !owner_.may_wait());
  }

  void keep_pace() override {
    std::optional<uint64_t> mark;
    while (owner_.may_wait() && !queue_->await_undroppable(mark) && !owner_.flushing()) {
    }
    const LineQueue::Status status = queue_->status(user_);
    if (std::exchange(failures_, status.failures) != status.failures && owner_.may_wait())
      throw Error(*status.failure);
    // This is how `| head` ends a command.
    require(!status.broken_pipe || ignore_broken_pipe_, Cause::cannot_write,
            "cannot write records to standard output: Broken pipe");
    // A stream that waits is not in trouble, only slow, as behind a pager.
    if (!owner_.may_wait()) queue_->report_changes(owner_.report, false);
  }

  void finish() override {
    // A clip with no records must not leave an earlier run's behind.
    write({}, {});
    keep_pace();
    drain(owner_.flushing);
  }

  DeliveryStats close() override {
    drain([] { return false; });
    queue_->leave();
    if (stats().dropped > 0) queue_->report_changes(owner_.report, true);
    DeliveryStats at_end = stats();
    at_end.spooled = 0;
    return at_end;
  }

  [[nodiscard]] DeliveryStats stats() const override { return queue_->status(user_).stats; }

  [[nodiscard]] const void* file() const override { return queue_.get(); }

 private:
  /// The end of the stream drops what is left, and not only the stop: what is said then may never be shown.
  void drain(const std::function<bool()>& cancelled) {
    const Clock::duration limit = std::max<Clock::duration>(owner_.drain_timeout, brokers::kShortWait);
    const Clock::time_point deadline = Clock::now() + limit;
    while (Clock::now() < deadline && !queue_->await_own(user_, limit)) {
      if (cancelled()) return;
    }
    queue_->abandon(user_);
    if (stats().dropped > 0) queue_->report_changes(owner_.report, true);
  }

  Owner owner_;
  bool ignore_broken_pipe_;
  LineQueue::User user_ = std::make_shared<LineQueue::Tally>();
  std::shared_ptr<LineQueue> queue_;
  uint64_t failures_;
};

}  // namespace

std::unique_ptr<Destination> open_file(const FileSettings& settings, Destination::Owner owner) {
  return std::make_unique<FileDestination>(settings, std::move(owner));
}

void check_file(const std::string& uri) {
  if (uri == "-") return;
  brokers::wait_briefly_for([path = path_of(uri)] {
    require(g_file_test(path.c_str(), G_FILE_TEST_IS_DIR) == FALSE,
            "cannot open {} for records: it is a folder", path);
    const bool usable = access(path.c_str(), W_OK) == 0 ||
                        (errno == ENOENT && access(brokers::folder_of(path).c_str(), W_OK) == 0);
    const int code = errno;
    require(usable || LineWriter::may_pass(code), "cannot open {} for records: {}", path, g_strerror(code));
  });
}

}  // namespace sluice::gst
