#pragma once

#include "elements/base/audio_feed.hpp"

namespace sluice::gst {

/// The base of the inference elements that take only audio.
class AudioInference : public AsyncElement, protected AudioFeed::Client {
 public:
  AudioInference(GstElement* element, AudioTask task) : AsyncElement(element), task_(task) {}

 protected:
  using Run = AudioFeed::Run;
  using BufferJob = AudioFeed::BufferJob;

  /// As AsyncElement's `finish`. The job that ends a run has no buffer.
  virtual BufferPtr deliver(BufferPtr buffer, const BufferJob& job) = 0;

  Loaded load() override { return feed_.load(task_); }
  void unload() override { feed_.unload(); }
  [[nodiscard]] AudioFeed& feed() { return feed_; }

 private:
  void observe(GstEvent* event) final { feed_.observe(event); }
  bool wants(GstBuffer* buffer) final { return feed_.wants(buffer); }
  [[nodiscard]] bool may_skip() const final { return false; }
  std::unique_ptr<Job> plan(GstBuffer* /*buffer*/) final { return feed_.take_planned(); }
  std::unique_ptr<Job> plan_skip(GstBuffer* /*buffer*/) final { return feed_.take_planned(); }
  void conclude() final { feed_.conclude(); }
  BufferPtr finish(BufferPtr buffer, std::unique_ptr<Job> job) final {
    return deliver(std::move(buffer), feed_.finish(*job));
  }
  [[nodiscard]] CapsPtr transform_caps(GstPadDirection /*direction*/, GstCaps* caps) const final {
    return feed_.transform_caps(caps);
  }

  AudioTask task_;
  AudioFeed feed_{*this, *this};
};

}  // namespace sluice::gst
