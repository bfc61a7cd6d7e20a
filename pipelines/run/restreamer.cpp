#include "pipelines/run/restreamer.hpp"

#include <gst/app/gstappsrc.h>
#include <gst/rtsp-server/rtsp-server.h>

#include <atomic>
#include <map>

#include "core/base/error.hpp"
#include "core/base/task_queue.hpp"
#include "pipelines/run/recording/encoder.hpp"

namespace sluice::run {
namespace {

using gst::ObjectPtr;
using Inputs = std::vector<std::shared_ptr<GstElement>>;

constexpr const char* kUser = "sluice";
constexpr const char* kRole = "viewer";
constexpr const char* kMedia =
    "( appsrc name=in is-live=true format=time do-timestamp=true max-bytes=4000000 leaky-type=upstream"
    " ! h264parse ! rtph264pay name=pay0 config-interval=-1 )";
constexpr size_t kMostClients = 64;
/// A request for a camera that is down holds its thread for 20 s.
constexpr int kMostThreads = 16;
constexpr int kMostWaitingFrames = 2;

std::string path_of(const std::string& camera) {
  return "/" + gst::take_string(g_uri_escape_string(camera.c_str(), nullptr, FALSE));
}

/// A camera while somebody watches it. Viewers share its encoder, and each has a pipeline of its own, so one
/// that is slow holds up no other.
struct Stream {
  Inputs inputs;  ///< under the server's mutex
  std::atomic<bool> has_newcomer = false;
  std::atomic<int> waiting = 0;
  // The encoding thread's.
  std::optional<Encoder> encoder;
  bool failed = false;
};

}  // namespace

class Restreamer::Server {
 public:
  explicit Server(const Endpoint& endpoint) {
    g_object_set(server_.get(), "address", endpoint.host.c_str(), "service",
                 std::to_string(endpoint.port).c_str(), nullptr);
    const ObjectPtr<GstRTSPThreadPool> threads(gst_rtsp_server_get_thread_pool(server_.get()));
    gst_rtsp_thread_pool_set_max_threads(threads.get(), kMostThreads);
    gst_rtsp_auth_set_supported_methods(auth_.get(), GST_RTSP_AUTH_DIGEST);  // Basic would show the token
    gst_rtsp_server_set_auth(server_.get(), auth_.get());
    g_signal_connect(server_.get(), "client-connected", G_CALLBACK(on_client), nullptr);
    g_autoptr(GError) error = nullptr;
    g_autoptr(GSource) listener = gst_rtsp_server_create_source(server_.get(), nullptr, &error);
    require(listener != nullptr, "cannot restream on {}: {}", endpoint.text(),
            error != nullptr ? error->message : "");
    // The process's main loop only accepts: the clients get threads of their own.
    g_source_attach(listener, nullptr);
    g_timeout_add_seconds(5, G_SOURCE_FUNC(end_dead_sessions), server_.get());
    log(fmt::format("The cameras are restreamed at rtsp://{}/NAME",
                    Endpoint{endpoint.host, gst_rtsp_server_get_bound_port(server_.get())}.text()));
  }

  void configure(const std::set<std::string>& cameras, const std::string& token) {
    if (token_ != token) set_token(token);
    const ObjectPtr<GstRTSPMountPoints> mounts(gst_rtsp_server_get_mount_points(server_.get()));
    for (const std::string& camera : cameras_) {
      if (cameras.contains(camera)) continue;
      gst_rtsp_mount_points_remove_factory(mounts.get(), path_of(camera).c_str());
      const std::shared_ptr<Stream> stream = find(camera);
      for (const auto& input : stream ? inputs_of(*stream) : Inputs{})
        gst_app_src_end_of_stream(GST_APP_SRC(input.get()));
    }
    for (const std::string& camera : cameras) {
      if (!cameras_.contains(camera))
        gst_rtsp_mount_points_add_factory(mounts.get(), path_of(camera).c_str(), new_factory(camera));
    }
    cameras_ = cameras;
  }

  void offer(const std::string& camera, const Picture& picture) {
    const std::shared_ptr<Stream> stream = find(camera);
    if (!stream || stream->waiting >= kMostWaitingFrames) return;
    ++stream->waiting;
    encoding_.push([this, camera, stream, frame = std::make_shared<Picture>(for_drawing(picture)),
                    time = gst_util_get_timestamp()] {
      try {
        if (!stream->failed) send(*stream, *frame, static_cast<GstClockTimeDiff>(time));
      } catch (const std::exception& error) {
        stream->failed = true;
        log(fmt::format("{} cannot be restreamed: {}", camera, error.what()));
      }
      --stream->waiting;
    });
  }

 private:
  struct Mount {
    Server* server;
    std::string camera;
  };

  void send(Stream& stream, const Picture& frame, GstClockTimeDiff time) {
    if (!stream.encoder || !stream.encoder->takes(frame)) stream.encoder.emplace(frame, true);
    if (stream.has_newcomer.exchange(false)) stream.encoder->request_key_frame();
    for (PushPipeline::Output& packet : stream.encoder->encode(frame, time)) {
      const gst::BufferPtr data(gst_buffer_copy(packet.buffer.get()));
      data->pts = data->dts = GST_CLOCK_TIME_NONE;
      const gst::SamplePtr sample(gst_sample_new(data.get(), packet.caps.get(), nullptr, nullptr));
      for (const auto& input : inputs_of(stream))
        gst_app_src_push_sample(GST_APP_SRC(input.get()), sample.get());
    }
  }

  void set_token(const std::string& token) {
    g_autoptr(GstRTSPToken) rights =
        gst_rtsp_token_new(GST_RTSP_TOKEN_MEDIA_FACTORY_ROLE, G_TYPE_STRING, kRole, nullptr);
    gst_rtsp_auth_set_default_token(auth_.get(), token.empty() ? rights : nullptr);
    gst_rtsp_auth_remove_digest(auth_.get(), kUser);
    if (!token.empty()) gst_rtsp_auth_add_digest(auth_.get(), kUser, token.c_str(), rights);
    gst_rtsp_server_client_filter(
        server_.get(), [](GstRTSPServer*, GstRTSPClient*, gpointer) { return GST_RTSP_FILTER_REMOVE; },
        nullptr);
    token_ = token;
  }

  GstRTSPMediaFactory* new_factory(const std::string& camera) {
    GstRTSPMediaFactory* factory = gst_rtsp_media_factory_new();
    gst_rtsp_media_factory_set_launch(factory, kMedia);
    gst_rtsp_media_factory_set_protocols(factory, GST_RTSP_LOWER_TRANS_TCP);
    gst_rtsp_media_factory_add_role(factory, kRole, GST_RTSP_PERM_MEDIA_FACTORY_ACCESS, G_TYPE_BOOLEAN, TRUE,
                                    GST_RTSP_PERM_MEDIA_FACTORY_CONSTRUCT, G_TYPE_BOOLEAN, TRUE, nullptr);
    connect(factory, "media-configure", G_CALLBACK(on_media), {this, camera});
    return factory;
  }

  static void connect(gpointer object, const char* signal, GCallback handler, Mount mount) {
    g_signal_connect_data(
        object, signal, handler, new Mount(std::move(mount)),
        [](gpointer kept, GClosure* /*closure*/) { delete static_cast<Mount*>(kept); }, GConnectFlags{});
  }

  static ObjectPtr<GstElement> input_of(GstRTSPMedia* media) {
    const ObjectPtr<GstElement> bin(gst_rtsp_media_get_element(media));
    return ObjectPtr<GstElement>(gst_bin_get_by_name(GST_BIN(bin.get()), "in"));
  }

  static void on_media(GstRTSPMediaFactory* /*factory*/, GstRTSPMedia* media, Mount* mount) noexcept {
    connect(media, "unprepared", G_CALLBACK(on_unwatched), *mount);
    connect(media, "new-state", G_CALLBACK(on_state), *mount);
    const std::scoped_lock lock(mount->server->mutex_);
    std::shared_ptr<Stream>& stream = mount->server->streams_[mount->camera];
    if (!stream) stream = std::make_shared<Stream>();
    stream->inputs.emplace_back(input_of(media));
    stream->has_newcomer = true;
  }

  static void on_state(GstRTSPMedia* /*media*/, gint /*state*/, Mount* mount) noexcept {
    if (const std::shared_ptr<Stream> stream = mount->server->find(mount->camera))
      stream->has_newcomer = true;
  }

  static void on_unwatched(GstRTSPMedia* media, Mount* mount) noexcept {
    const ObjectPtr<GstElement> input = input_of(media);
    const std::shared_ptr<Stream> stream = mount->server->find(mount->camera);
    if (!stream) return;
    const std::scoped_lock lock(mount->server->mutex_);
    std::erase_if(stream->inputs, [&](const auto& other) { return other.get() == input.get(); });
    if (stream->inputs.empty()) mount->server->streams_.erase(mount->camera);
  }

  static void on_client(GstRTSPServer* server, GstRTSPClient* client, gpointer /*data*/) noexcept {
    GList* others = gst_rtsp_server_client_filter(server, nullptr, nullptr);
    if (g_list_length(others) >= kMostClients)
      g_socket_shutdown(gst_rtsp_connection_get_read_socket(gst_rtsp_client_get_connection(client)), TRUE,
                        TRUE, nullptr);
    g_list_free_full(others, g_object_unref);
  }

  static gboolean end_dead_sessions(GstRTSPServer* server) noexcept {
    gst_rtsp_session_pool_cleanup(
        ObjectPtr<GstRTSPSessionPool>(gst_rtsp_server_get_session_pool(server)).get());
    return G_SOURCE_CONTINUE;
  }

  std::shared_ptr<Stream> find(const std::string& camera) {
    const std::scoped_lock lock(mutex_);
    const auto found = streams_.find(camera);
    return found != streams_.end() ? found->second : nullptr;
  }

  Inputs inputs_of(const Stream& stream) {
    const std::scoped_lock lock(mutex_);
    return stream.inputs;
  }

  ObjectPtr<GstRTSPServer> server_{gst_rtsp_server_new()};
  ObjectPtr<GstRTSPAuth> auth_{gst_rtsp_auth_new()};
  // Of the thread that configures.
  std::optional<std::string> token_;
  std::set<std::string> cameras_;

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Stream>> streams_;
  TaskQueue<> encoding_{"sluice-restream"};
};

Restreamer::Restreamer() = default;
Restreamer::~Restreamer() = default;

void Restreamer::listen(const Endpoint& endpoint) { server_ = std::make_unique<Server>(endpoint); }

void Restreamer::configure(const std::set<std::string>& cameras, const std::string& token) {
  if (server_) server_->configure(cameras, token);
}

void Restreamer::offer(const std::string& camera, const Picture& picture) {
  if (server_) server_->offer(camera, picture);
}

}  // namespace sluice::run
