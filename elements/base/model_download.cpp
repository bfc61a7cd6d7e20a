#include "elements/base/model_download.hpp"

#include <fmt/core.h>

#include <stop_token>
#include <utility>

#include "core/base/cancel.hpp"
#include "core/media/catalogue/resolve.hpp"

namespace sluice::gst {
namespace {

void post_progress(GstElement* element, GstProgressType type, const std::string& text, int percent) {
  GstMessage* message = gst_message_new_progress(GST_OBJECT(element), type, "download", text.c_str());
  gst_structure_set(gst_message_writable_structure(message), "percent", G_TYPE_INT, percent, nullptr);
  gst_element_post_message(element, message);
}

}  // namespace

void download_model(GstElement* element, const std::string& name, const std::function<bool()>& is_wanted) {
  if (!needs_pull(name)) return;
  const Cancellable while_wanted(is_wanted);
  int reached = 0;
  post_progress(element, GST_PROGRESS_TYPE_START, "Downloading " + name, 0);
  try {
    resolve_model(name, [&](int percent) {
      reached = percent;
      post_progress(element, GST_PROGRESS_TYPE_CONTINUE, fmt::format("{}: {}%", name, percent), percent);
    });
  } catch (...) {
    post_progress(element, is_wanted() ? GST_PROGRESS_TYPE_ERROR : GST_PROGRESS_TYPE_CANCELED,
                  name + " was not downloaded", reached);
    throw;
  }
  post_progress(element, GST_PROGRESS_TYPE_COMPLETE, name + " is downloaded", 100);
}

ModelDownload::ModelDownload(GstElement* element, const std::string& name) {
  std::packaged_task<void(std::stop_token)> task([element, name](const std::stop_token& stop) {
    download_model(element, name, [&] { return !stop.stop_requested(); });
  });
  result_ = task.get_future();
  thread_ = std::jthread(std::move(task));
}

bool ModelDownload::wait_for(std::chrono::milliseconds limit) const {
  return result_.wait_for(limit) == std::future_status::ready;
}

}  // namespace sluice::gst
