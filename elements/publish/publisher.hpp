#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "core/media/records/omissions.hpp"
#include "core/media/results/results.hpp"
#include "elements/base/element.hpp"
#include "elements/publish/destination.hpp"

namespace sluice::gst {

/// An element that sends records to the file or broker that its properties name. A subclass makes them.
class Publisher : public Element {
 public:
  using Element::Element;

  static Properties properties();

  void start() override;
  void stop() override;
  bool source_event(EventPtr event) override;
  void get_property(const GParamSpec* spec, GValue* value) const override;

 protected:
  /// `line` is one JSON object and a newline. It is left out if it has no events and only those are wanted.
  void publish(const std::string& stream, std::string_view line, bool has_events);
  /// Makes a record of an event that no buffer carries. Called on any thread, between `start` and `stop`.
  virtual void publish_event(const ZoneEvent& event) = 0;
  /// Until this says otherwise, the stream counts as live.
  void set_live(bool live) { live_ = live; }
  /// Call it for each buffer, after its records, with no lock held. A stream that is not live may wait here.
  void keep_pace() { destination_->keep_pace(); }
  /// Call it at the end of the stream, after the last record.
  void finish();
  /// Between `start` and `stop`.
  [[nodiscard]] const Destination& destination() const { return *destination_; }

 private:
  /// A string property as it was set, with any secret in it.
  [[nodiscard]] std::string given(const char* name) const;
  [[nodiscard]] std::unique_ptr<Destination> open() const;

  mutable std::mutex mutex_;  ///< for reading the next two off the streaming thread
  std::unique_ptr<Destination> destination_;
  DeliveryStats last_stats_;
  bool events_only_ = false;
  Omissions omissions_;
  std::atomic<bool> live_ = true;
  std::atomic<bool> stopping_ = false;
};

}  // namespace sluice::gst
