#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "core/base/backoff.hpp"
#include "elements/publish/brokers/link.hpp"
#include "elements/publish/brokers/spool_keeper.hpp"
#include "elements/publish/delivery.hpp"

namespace sluice::brokers {

/// Gets records to a broker in order and at least once, on a thread of its own, so that those who post them
/// wait for neither the network nor the disk.
///
/// A record starts in memory, and moves to the spool only if the broker has not taken it within a moment: a
/// healthy broker costs the disk, often flash, no writes. The spool is used on yet another thread, so records
/// still reach the broker while the disk hangs.
class Outbox {
 public:
  using Clock = std::chrono::steady_clock;

  /// The defaults are the product's; tests shorten them.
  struct Timing {
    Clock::duration save_after = std::chrono::milliseconds(100);
    Backoff retries{std::chrono::milliseconds(100), std::chrono::seconds(5)};
    Clock::duration timeout = std::chrono::seconds(30);    ///< with a broker or a disk that does not answer
    Clock::duration disk_stall = std::chrono::seconds(5);  ///< a disk that is silent for so long is reported
    Clock::duration gather_every = std::chrono::seconds(5);
  };

  /// `name` is the broker's, for reports. `report` is called on the outbox's thread, and by `drain` and
  /// `close`. Fails if the first link cannot be made.
  Outbox(std::string name, LinkFactory make_link, const SpoolSettings& spool, Report report, Timing timing);
  ~Outbox();
  Outbox(const Outbox&) = delete;
  Outbox& operator=(const Outbox&) = delete;

  /// `line` is a JSON object with at least one key. It is sent with an "id" added, and no newline.
  void post(const std::string& stream, std::string_view line);
  /// Waits until more can be posted with none dropped for coming too fast, or `cancelled` says so.
  void wait_for_room(const std::function<bool()>& cancelled);
  /// Waits until what was posted before has gone, `limit` has passed, or `cancelled` says so. If `patient`,
  /// the limit counts from the last record that the broker took.
  void drain(Clock::duration limit, bool patient, const std::function<bool()>& cancelled);
  /// Gives a connected broker a moment, saves the rest and disconnects. Nothing may be posted afterwards.
  void close();

  [[nodiscard]] DeliveryStats stats() const;

 private:
  /// Reached only when the disk fails or falls behind.
  static constexpr size_t kMostHeld = 16 << 20;

  struct Held {
    std::shared_ptr<const Message> message;  ///< without its number, which its place gives
    Clock::time_point since;
  };

  void run();
  void wait() const;
  void talk();
  void send_more();
  void settle(const std::vector<Receipt>& receipts);
  void hang_up(const std::string& reason, Cause cause);
  void close_link();
  void report_drops(bool at_once);
  /// Needs the lock.
  void release_held(uint64_t through);

  // outbox_disk.cpp has these.
  void use_disk(bool at_once);
  std::optional<SpoolKeeper::Request> next_request(bool at_once);
  void apply(SpoolKeeper::Result result);
  void watch_disk();
  void note_disk_failure(const std::string& cause);
  void renumber(const Spool::Extent& extent);
  void close_spool();

  const std::string name_;
  const LinkFactory make_link_;
  const Report report_;
  const Timing timing_;
  const std::string id_prefix_;
  const SpoolSettings settings_;
  const std::shared_ptr<SpoolKeeper> keeper_;
  const std::shared_ptr<Wakeup> wakeup_ = std::make_shared<Wakeup>();
  std::atomic<bool> closing_ = false;
  std::atomic<bool> disk_failing_ = false;

  mutable std::mutex mutex_;
  std::condition_variable progress_;
  std::deque<Held> held_;  ///< the newest records, which are not in the spool
  size_t held_bytes_ = 0;
  uint64_t posted_ = 0;  ///< for ids
  uint64_t last_ = 0;    ///< the newest record's number
  uint64_t done_ = 0;    ///< every record up to this is published or dropped; only the thread changes it
  uint64_t published_ = 0;
  DropCounter drops_;
  bool connected_ = false;
  // Only the thread changes these four.
  Spool::Extent saved_;  ///< what the spool holds
  uint64_t renumberings_ = 0;
  bool opening_ = true;  ///< an earlier run's records, which go first, are not known yet
  std::string spool_name_;
  Clock::time_point next_drain_report_;

  // The rest is the thread's.
  std::future<SpoolKeeper::Result> disk_job_;
  bool attached_ = false;  ///< the numbers are the spool's. If not, there is only memory
  bool saving_ = false;    ///< the job has records to save
  bool stalled_ = false;   ///< the job has been reported as hung
  std::map<uint64_t, Message> read_ahead_;
  Clock::time_point next_save_;
  Clock::time_point next_gather_;
  std::shared_ptr<Link> link_;
  uint64_t sent_ = 0;
  size_t unanswered_ = 0;
  std::map<uint64_t, std::string> answers_;  ///< receipts that are ahead of `done_`
  bool proven_ = false;                      ///< the link has worked
  bool down_ = false;                        ///< an outage has been reported
  unsigned failures_ = 0;                    ///< since a link last worked
  Clock::time_point heard_;
  Clock::time_point next_dial_;
  std::thread thread_;
};

}  // namespace sluice::brokers
