#pragma once

#include <gst/gst.h>

#include <chrono>
#include <functional>
#include <future>
#include <string>
#include <thread>

namespace sluice::gst {

/// Pulls a model of the catalogue, if it needs that, and posts progress messages with the code "download".
/// It fails within a second of `is_wanted` saying no.
void download_model(GstElement* element, const std::string& name, const std::function<bool()>& is_wanted);

/// Does so on a thread of its own. The destructor cancels that, and waits for it.
class ModelDownload {
 public:
  ModelDownload(GstElement* element, const std::string& name);

  /// Whether it has ended by then, well or not.
  [[nodiscard]] bool wait_for(std::chrono::milliseconds limit) const;
  /// Once it has ended: throws its error, if it had one.
  void check() const { result_.get(); }

 private:
  std::shared_future<void> result_;
  std::jthread thread_;
};

}  // namespace sluice::gst
