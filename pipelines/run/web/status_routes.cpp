#include "pipelines/run/web/access.hpp"
#include "pipelines/run/web/routes.hpp"

namespace sluice::run {
namespace {

using namespace std::chrono_literals;
using Json = nlohmann::json;
using Clock = std::chrono::steady_clock;

constexpr size_t kUsualWidth = 960;
constexpr size_t kWidestPicture = 4096;
/// A picture is sent again after this, for a client that has gone to be noticed.
constexpr Clock::duration kHeartbeat = 2s;
constexpr Clock::duration kShortestStep = 60ms;
constexpr const char* kMetricsType = "text/plain; version=0.0.4; charset=utf-8";

Json to_json(const StreamStatus& stream) {
  return {{"media", stream.media},     {"state", stream.state}, {"cause", stream.cause},
          {"results", stream.results}, {"rate", stream.rate},   {"age", stream.age},
          {"source", stream.source}};
}

Json to_json(const CameraStatus& camera) {
  Json json{{"name", camera.name},     {"uri", camera.uri},         {"width", camera.width},
            {"height", camera.height}, {"objects", camera.objects}, {"stages", camera.stages},
            {"zones", Json::array()}};
  for (const StreamStatus& stream : camera.streams) json["streams"].push_back(to_json(stream));
  if (camera.recorded)
    json["recorded"] = {{"state", camera.recorded->state}, {"cause", camera.recorded->cause}};
  for (const ZoneCount& zone : camera.zones)
    json["zones"].push_back({{"name", zone.name}, {"line", zone.line}, {"inside", zone.inside}});
  return json;
}

Json status_of(Fleet& fleet, bool sharded, bool has_token) {
  const Status status = fleet.status();
  const Calendar calendar = fleet.services().history.calendar();
  Json json{{"cameras", Json::array()},
            {"devices", status.devices},
            {"outputs", status.outputs},
            {"recorded_bytes", status.recordings.bytes},
            {"lost_recordings", status.recordings.lost},
            {"history_error", status.history.problem},
            {"reload_error", status.reload_error},
            {"read_only", sharded     ? kShardedCameras
                          : has_token ? ""
                                      : kChangesNeedToken},
            {"can_keep", has_token},
            {"time_zone", calendar.name()},
            {"now", calendar.text(milliseconds_of(std::chrono::system_clock::now()))}};
  for (const CameraStatus& camera : status.cameras) json["cameras"].push_back(to_json(camera));
  return json;
}

/// Gives a camera's latest frame as a JPEG, if that is another than last time.
class Viewer {
 public:
  Viewer(const Fleet& fleet, const Request& request)
      : fleet_(&fleet),
        camera_(request.parameter("camera")),
        width_(static_cast<int>(count_in(request, "width", kUsualWidth, kWidestPicture))),
        draws_(choice_in(request, "boxes", {"true", "false"}) == 0) {
    require(advance(), Cause::not_found, "that camera has given no picture");
  }

  bool advance() {
    const std::shared_ptr<const Picture> latest = fleet_->picture(camera_);
    if (!latest || latest == shown_.lock()) return false;
    shown_ = latest;
    jpeg_ = to_jpeg(*latest, width_, draws_);
    return true;
  }

  [[nodiscard]] const std::string& jpeg() const { return jpeg_; }

 private:
  const Fleet* fleet_;
  std::string camera_;
  int width_;
  bool draws_;
  std::weak_ptr<const Picture> shown_;
  std::string jpeg_;
};

/// Motion JPEG. Each part ends with the next one's header, since browsers show a picture only when they see
/// that.
Response live(const Fleet& fleet, const Request& request) {
  constexpr std::string_view kHeader = "--frame\r\nContent-Type: image/jpeg\r\n\r\n";
  const auto viewer = std::make_shared<Viewer>(fleet, request);
  const auto part = [=] { return fmt::format("{}\r\n{}", viewer->jpeg(), kHeader); };
  Response response = content("multipart/x-mixed-replace; boundary=frame", std::string(kHeader) + part());
  response.headers["X-Accel-Buffering"] = "no";
  response.next_piece = [=, sent = std::make_shared<Clock::time_point>(Clock::now())] {
    const Clock::duration since = Clock::now() - *sent;
    if (since < kShortestStep || (!viewer->advance() && since < kHeartbeat)) return std::string();
    *sent += since;
    return part();
  };
  return response;
}

}  // namespace

Routes status_routes(Fleet& fleet, const Site& site, std::function<bool()> has_token) {
  using Lane = SlowResponse::Lane;
  using Names = Route::Names;
  return {
      {"GET",
       "/metrics",
       {},
       Lane::status,
       [&fleet](const Request& /*request*/, const Names& /*names*/) {
         return content(kMetricsType, to_metrics(fleet.status()));
       }},
      {"GET",
       "/status",
       {},
       Lane::status,
       [&fleet, &site, has_token = std::move(has_token)](const Request& /*request*/, const Names& /*names*/) {
         return json_response(status_of(fleet, site.is_sharded(), has_token()));
       }},
      // Pictures are drawn only when asked for, and one at a time, so viewers can take one core at most.
      {"GET",
       "/picture",
       {},
       Lane::pictures,
       [&fleet](const Request& request, const Names& /*names*/) {
         return content("image/jpeg", Viewer(fleet, request).jpeg());
       }},
      {"GET",
       "/live",
       {},
       Lane::pictures,
       [&fleet](const Request& request, const Names& /*names*/) { return live(fleet, request); }},
  };
}

}  // namespace sluice::run
