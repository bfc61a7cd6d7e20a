#pragma once

#include <condition_variable>

#include "elements/source/feed.hpp"
#include "elements/source/file/final_error.hpp"
#include "elements/source/file/reader.hpp"
#include "elements/source/rate_limit.hpp"

namespace sluice::gst {

/// Reads a file, or a URI that is not live, once and whole.
class FileFeed : public Feed {
 public:
  FileFeed(GstBaseSrc* source, const Settings& settings, Counts& counts);

  GstFlowReturn next(GstBuffer*& buffer) override;
  void set_flushing(bool flushing) override;

 private:
  using Clock = std::chrono::steady_clock;

  void open();
  GstFlowReturn end(std::optional<Error> error);
  GstFlowReturn deliver(GstSample* sample, GstBuffer*& buffer);
  void wake();

  bool audio_ = false;
  bool fresh_ = true;  ///< it has given nothing yet
  RateLimit rate_limit_;
  std::optional<FinalError> final_error_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool woken_ = false;
  bool flushing_ = false;

  std::unique_ptr<Reader> reader_;  ///< last, since its threads use the rest
};

}  // namespace sluice::gst
