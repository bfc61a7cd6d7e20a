#include <gst/app/gstappsrc.h>

#include <thread>
#include <utility>

#include "core/base/error.hpp"
#include "elements/source/file/containers.hpp"
#include "elements/source/live/demuxer.hpp"
#include "elements/source/live/http_client.hpp"
#include "elements/source/live/jpeg_splitter.hpp"
#include "elements/source/live/receivers.hpp"

namespace sluice::gst {
namespace {

/// Pictures a second from an address that serves one for each request, unless max-rate says otherwise.
constexpr double kUsualPollRate = 5;
/// Enough of a body to tell what it is.
constexpr size_t kHeadSize = 2048;
/// Some live servers announce a length that they will never reach.
constexpr int64_t kEndlessLength = 1'000'000'000;
/// A live server may begin with the frames since its last key frame. More than this is a recording.
constexpr Nanoseconds kLongestBurst = 10 * GST_SECOND;

BufferPtr buffer_of(std::string_view bytes) {
  return BufferPtr(gst_buffer_new_memdup(bytes.data(), bytes.size()));
}

/// The first bytes of each answer say what it is: cameras' Content-Type headers are often wrong.
class HttpReceiver : public Receiver {
 public:
  HttpReceiver(Access access, const SourceSettings& settings, Listener listener)
      : access_(std::move(access)),
        listener_(std::move(listener)),
        poll_period_(nanoseconds(1 / (settings.max_rate > 0 ? settings.max_rate : kUsualPollRate))),
        client_(access_),
        thread_([this] { run(); }) {}

  ~HttpReceiver() override {
    client_.cancel();
    {
      const std::scoped_lock lock(mutex_);
      if (demuxer_) demuxer_->stop();  // the thread may be waiting for it to take data
    }
    thread_.join();
  }

 private:
  enum class Body : uint8_t { unknown, jpeg, other_picture, container, recording };

  void run() noexcept {
    try {
      for (Nanoseconds next = steady_now(); request(); client_.sleep_until(next))
        next = std::max(next + poll_period_, steady_now());
    } catch (const std::exception& error) {
      listener_.failed({error.what()});
    }
  }

  /// True if the answer was one picture, so that another is to be asked for.
  bool request() {
    body_ = Body::unknown;
    kept_.clear();
    splitter_ = {};
    pictures_ = 0;
    const std::optional<Failure> failure =
        client_.get([this](std::string_view bytes) { return read(bytes); });
    if (client_.is_cancelled()) return false;
    if (failure) {
      listener_.failed(*failure);
      return false;
    }
    if (body_ == Body::unknown) begin();
    if (body_ == Body::other_picture) give(kept_, CapsPtr(gst_caps_ref(type_.get())), true);
    if (body_ == Body::recording) recording_ = receive_recording(access_, listener_);
    if (body_ == Body::container) gst_app_src_end_of_stream(input_);
    if (body_ == Body::recording || body_ == Body::container) return false;
    require(pictures_ > 0, "Its picture is cut short.");
    require(pictures_ == 1, "The stream ended.");
    return true;
  }

  bool read(std::string_view bytes) {
    listener_.heard(std::nullopt);
    if (body_ != Body::unknown) return take(bytes);
    kept_ += bytes;
    return (kept_.size() < kHeadSize && !is_jpeg() && !kept_.starts_with("FLV")) || begin();
  }

  /// A picture at once, or after the headers of a part.
  [[nodiscard]] bool is_jpeg() const {
    const size_t start = std::string_view(kept_).substr(0, kHeadSize).find(JpegSplitter::kStart);
    if (start == std::string::npos) return false;
    return start == 0 || client_.content_type().starts_with("multipart/") ||
           std::all_of(kept_.data(), kept_.data() + start,
                       [](char letter) { return g_ascii_isprint(letter) || g_ascii_isspace(letter); });
  }

  /// Decides what the body is, and takes what has come of it.
  bool begin() {
    require(!kept_.empty(), "Its answer is empty.");
    type_ = type_of(kept_);
    const std::string_view type = media_type(type_.get());
    const bool playlist = type.ends_with("hls") || type.ends_with("+xml");
    const bool streamable = type == "video/x-flv" || type == "video/mpegts";
    const int64_t length = client_.content_length();
    if (is_jpeg()) {
      body_ = Body::jpeg;
    } else if (type.starts_with("image/")) {
      body_ = Body::other_picture;
    } else if (type.starts_with("text/") || type == "application/xml" ||
               (!type_ && kept_.size() < kHeadSize)) {
      fail("It answers with text, such as a web page. Give the address of the stream or of a snapshot.");
    } else if (playlist || (length >= 0 && !streamable)) {
      body_ = Body::recording;
    } else {
      body_ = Body::container;
      if (!open_container(length >= 0 && length < kEndlessLength, type == "video/x-flv")) return false;
    }
    if (body_ == Body::jpeg || body_ == Body::other_picture) {
      if (listener_.wanted.audio) listener_.missing(Media::audio);
    }
    return take(std::exchange(kept_, {}));
  }

  bool open_container(bool finite, bool type_is_sure) {
    const std::scoped_lock lock(mutex_);
    if (client_.is_cancelled()) return false;
    demuxer_.emplace(listener_, Demuxer::Options{.max_lead = finite ? 0 : kLongestBurst});
    GstElement* source = add_element(demuxer_->pipeline(), "appsrc");
    g_object_set(source, "block", TRUE, "caps", type_is_sure ? type_.get() : nullptr, nullptr);
    input_ = GST_APP_SRC(source);
    demuxer_->take_output(source);
    demuxer_->start();
    return true;
  }

  bool take(std::string_view bytes) {
    if (body_ == Body::recording) return false;
    if (body_ == Body::container)
      return gst_app_src_push_buffer(input_, buffer_of(bytes).release()) == GST_FLOW_OK;
    if (body_ == Body::other_picture) {
      kept_ += bytes;
      require(kept_.size() <= JpegSplitter::kLargestPicture, "Its picture is over 64 MB.");
      return true;
    }
    // A snapshot's file may hold previews after its picture.
    const bool snapshot = client_.content_type().starts_with("image/") && client_.content_length() >= 0;
    splitter_.add(bytes);
    while (const std::optional<JpegSplitter::Picture> picture = splitter_.next()) {
      if (snapshot && pictures_ > 0) continue;
      give(
          picture->bytes,
          CapsPtr(gst_caps_new_simple("image/jpeg", "width", G_TYPE_INT, picture->width, "height", G_TYPE_INT,
                                      picture->height, "framerate", GST_TYPE_FRACTION, 0, 1, nullptr)),
          pictures_ == 0);
    }
    return true;
  }

  void give(std::string_view picture, CapsPtr caps, bool polled) {
    ++pictures_;
    listener_.packet(Media::video, {.data = buffer_of(picture), .caps = std::move(caps), .polled = polled});
  }

  const Access access_;
  const Listener listener_;
  const Nanoseconds poll_period_;
  HttpClient client_;

  Body body_ = Body::unknown;
  std::string kept_;  ///< the start of a body of unknown kind, or all of a picture that is not JPEG
  CapsPtr type_;
  JpegSplitter splitter_;
  size_t pictures_ = 0;  ///< in this answer

  std::mutex mutex_;  ///< for the making and stopping of `demuxer_`
  std::optional<Demuxer> demuxer_;
  GstAppSrc* input_ = nullptr;
  std::unique_ptr<Receiver> recording_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Receiver> receive_http(const Access& access, const SourceSettings& settings,
                                       Listener listener) {
  return std::make_unique<HttpReceiver>(access, settings, std::move(listener));
}

}  // namespace sluice::gst
