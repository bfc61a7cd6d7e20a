#pragma once

#include <atomic>
#include <chrono>
#include <map>

#include "elements/publish/brokers/spool.hpp"

namespace sluice::brokers {

/// Where an outbox keeps its records.
struct SpoolSettings {
  std::string path;  ///< absolute, or empty for memory
  /// Empty if the user named `path`. Else a place in a folder that all users share, for when `path` is
  /// unusable.
  std::string fallback;
  uint64_t most_bytes = 0;

  [[nodiscard]] bool is_default() const { return !fallback.empty(); }
  bool operator==(const SpoolSettings&) const = default;
};

/// Keeps a spool working whatever befalls its file. It takes another file if that one is in use, sets a
/// damaged one aside, and gathers the records of those into its own. One thread at a time uses it.
class SpoolKeeper {
 public:
  using Clock = std::chrono::steady_clock;

  struct Request {
    bool attached = false;  ///< the numbers below are the open spool's. If not, it is only opened
    uint64_t done = 0;
    bool update = false;
    std::vector<Message> batch;
    std::optional<uint64_t> read_after;
    bool gather = false;
  };

  struct Result {
    std::optional<Spool::Extent> updated;  ///< if the update worked
    std::vector<Message> read;
    std::optional<Spool::Extent> renumbered;  ///< if the spool has since been opened, replaced or added to
    bool open = false;
    std::string name;     ///< for messages: "the spool PATH"
    std::string failure;  ///< why it could not be opened or updated
    std::vector<std::string> warnings;
    uint64_t lost = 0;  ///< records known to be lost to damage
  };

  /// Touches no file.
  explicit SpoolKeeper(SpoolSettings settings);

  Result serve(const Request& request);
  void close();

  /// Any thread may call these three.
  void beat() { last_beat_ = Clock::now(); }
  [[nodiscard]] Clock::duration silent_for() const { return Clock::now() - last_beat_.load(); }
  /// Gathering stops, and goes on in a later run.
  void hurry() { hurried_ = true; }

  static std::string name_of(const std::string& path);

 private:
  /// How far the records of another file have been gathered.
  struct Progress {
    uint64_t through = 0;
    uint64_t copied = 0;
    uint64_t expected = 0;  ///< 0 if unknown
  };
  using Reader = std::function<std::vector<Message>(uint64_t after)>;

  void use(const Request& request, Result& result);
  void open(Result& result);
  void open_at(const std::string& base, Result& result);
  void set_aside(const std::string& path, const std::string& cause, Progress progress, Result& result);
  void gather(const std::string& base, Result& result);
  void gather_spool(const std::string& path, Result& result);
  void gather_damaged(const std::string& path, Result& result);
  bool copy(const Reader& read, Progress& progress, Result& result);
  [[nodiscard]] bool is_disposable(const std::string& path) const;

  const SpoolSettings settings_;
  const Heartbeat heartbeat_ = [this] { beat(); };
  std::atomic<Clock::time_point> last_beat_ = Clock::now();
  std::atomic<bool> hurried_ = false;
  std::optional<Spool> spool_;
  std::string base_;  ///< the path or the fallback: what the open spool is named after
  std::map<std::string, Progress> progress_;
  Clock::time_point next_refill_;
};

}  // namespace sluice::brokers
