#pragma once

#include <chrono>
#include <functional>
#include <memory>

namespace sluice {

/// Puts the records of several streams in order of time, while there are streams of both audio and video. A
/// record is held until no stream can send an earlier one, so a writer waits only if memory runs out.
class RecordOrder {
 public:
  struct Limits {
    size_t bytes = size_t{64} << 20U;  ///< past this, streams that are ahead wait for the others
    /// How long they wait for streams that make no progress. Such a stream is then left behind until it does.
    std::chrono::milliseconds patience{5000};
    std::chrono::milliseconds live_delay{2000};  ///< the longest that a record is held if any stream is live
  };

  /// Those who give the same two addresses get the same object.
  static std::shared_ptr<RecordOrder> of(const void* file, const void* timeline);

  explicit RecordOrder(const Limits& limits);
  ~RecordOrder();

  /// One stream. Any thread may call its functions; most throw what writing a held record throws.
  class Stream {
   public:
    Stream(std::shared_ptr<RecordOrder> order, bool audio);
    /// Call `restart` first, or its held records are lost.
    ~Stream();
    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;

    void set_audio(bool audio);
    void set_live(bool live);
    /// Has `write` called in its turn, perhaps on another thread; it must not use this object. False if a
    /// later record has already gone. Without a finite time, the record follows the stream's others.
    bool add(double time, size_t bytes, std::function<void()> write);
    /// The stream will add nothing before this time, which is infinity at its end and NaN if it does not
    /// know. Call it after adding: it writes what is due, and may wait for memory.
    void advance(double time);
    /// While set, `advance` does not wait.
    void set_flushing(bool flushing);
    /// Writes the stream's held records. Its next records may have any time.
    void restart();

   private:
    friend RecordOrder;
    std::shared_ptr<RecordOrder> order_;
    // Under the order's mutex.
    bool audio_;
    bool live_ = false;
    bool flushing_ = false;
    bool left_behind_ = false;
    bool waited_for_in_vain_ = false;
    double mark_;
  };

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace sluice
