#include "pipelines/run/web.hpp"

#include <openssl/crypto.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace sluice::run {
namespace {

using Json = nlohmann::json;

constexpr const char* kPage =
#include "pipelines/run/page.html.inc"
    ;
constexpr int kWidestPicture = 960;
constexpr std::streamoff kPieceBytes = 128 << 10;
constexpr size_t kMostRecordingsListed = 20;
constexpr const char* kMetricsType = "text/plain; version=0.0.4; charset=utf-8";
constexpr const char* kJsonType = "application/json; charset=utf-8";

/// A bearer token, or the password of a browser's login.
std::string token_in(const Request& request) {
  const std::string& header = request.authorization;
  const std::string scheme = header.substr(0, header.find(' '));
  std::string value(trimmed(std::string_view(header).substr(scheme.size())));
  if (equal_ignoring_case(scheme, "Bearer")) return value;
  if (!equal_ignoring_case(scheme, "Basic") || value.size() < 2) return {};
  gsize size = 0;
  g_base64_decode_inplace(value.data(), &size);
  value.resize(size);
  return value.substr(value.find(':') + 1);
}

/// A page from elsewhere can have its own name resolve to 127.0.0.1, and the browser then lets it read ours.
bool names_loopback(const Request& request) {
  const std::string& host = request.host;
  const size_t start = host.starts_with('[') ? 1 : 0;
  return Endpoint{host.substr(start, host.find(start > 0 ? ']' : ':') - start)}.is_loopback();
}

Json to_json(const CameraStatus& camera, const Archive& archive) {
  Json json{{"name", camera.name},     {"uri", camera.uri},      {"objects", camera.objects},
            {"stages", camera.stages}, {"zones", Json::array()}, {"events", Json::array()}};
  for (const StreamStatus& stream : camera.streams) {
    json["streams"].push_back({{"media", stream.media},
                               {"state", stream.state},
                               {"cause", stream.cause},
                               {"results", stream.results},
                               {"rate", stream.rate},
                               {"age", stream.age},
                               {"source", stream.source}});
  }
  for (const ZoneCount& zone : camera.zones)
    json["zones"].push_back({{"name", zone.name},
                             {"line", zone.line},
                             {"in", zone.in},
                             {"out", zone.out},
                             {"inside", zone.inside}});
  json["recordings"] = archive.latest(camera.name, kMostRecordingsListed);
  const auto stored = [&](const std::string& path) { return archive.has(path) ? path : ""; };
  for (const auto& [utc, event, snapshot, clip] : camera.events) {
    json["events"].push_back({{"utc", utc},
                              {"type", event.type},
                              {"zone", event.zone},
                              {"label", event.label},
                              {"track", event.track},
                              {"direction", event.direction},
                              {"reason", event.reason},
                              {"snapshot", stored(snapshot)},
                              {"clip", stored(clip)}});
  }
  return json;
}

std::string to_json(const Status& status, const Archive& archive) {
  Json json{{"cameras", Json::array()},
            {"devices", status.devices},
            {"outputs", status.outputs},
            {"recorded_bytes", status.recordings.bytes},
            {"lost_recordings", status.recordings.lost},
            {"reload_error", status.reload_error}};
  for (const CameraStatus& camera : status.cameras) json["cameras"].push_back(to_json(camera, archive));
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Response content(const char* type, std::string body) {
  return {200, {{"Content-Type", type}}, std::move(body)};
}

Response not_found() { return text_response(404, "Not found."); }

/// `problem` is empty if there is none.
Response probe(const std::string& problem) {
  return problem.empty() ? text_response(200, "ok") : text_response(503, problem);
}

Response picture(const Fleet& fleet, const std::string& camera) {
  const auto latest = fleet.picture(camera);
  return latest ? content("image/jpeg", to_jpeg(*latest, kWidestPicture)) : not_found();
}

/// In pieces, so that a client that stops reading holds little memory. Of a clip that is still growing, it
/// gives what is there now.
Response recording(const Archive& archive, const std::string& path) {
  const std::optional<std::string> name = archive.file_of(path);
  const auto file = std::make_shared<std::ifstream>(name.value_or(""), std::ios::binary | std::ios::ate);
  const std::streamoff size = file->tellg();
  if (size < 0) return not_found();
  file->seekg(0);
  Response response = content(path.ends_with(".jpg") ? "image/jpeg" : "video/x-matroska", {});
  response.length = static_cast<uint64_t>(size);
  response.next_piece = [file, size] {
    const std::streamoff left = file->good() ? size - file->tellg() : 0;
    std::string piece(static_cast<size_t>(std::min(left, kPieceBytes)), '\0');
    piece.resize(static_cast<size_t>(file->read(piece.data(), std::ssize(piece)).gcount()));
    return piece;
  };
  response.body = response.next_piece();
  return response;
}

}  // namespace

WebServer::WebServer(const Endpoint& endpoint, std::string token, const Fleet& fleet)
    : fleet_(&fleet),
      token_(std::move(token)),
      server_(endpoint,
              {{"Cache-Control", "no-store"},
               {"X-Content-Type-Options", "nosniff"},
               {"Content-Security-Policy",
                "default-src 'self'; script-src 'unsafe-inline'; style-src 'unsafe-inline'"}},
              [this](const Request& request) { return answer(request); }) {
  log(fmt::format("The status page is at http://{}/", Endpoint{endpoint.host, server_.port()}.text()));
}

void WebServer::set_token(const std::string& token) {
  const std::scoped_lock lock(mutex_);
  token_ = token;
}

std::optional<Response> WebServer::refusal(const Request& request) const {
  const std::scoped_lock lock(mutex_);
  if (token_.empty()) {
    if (names_loopback(request)) return std::nullopt;
    return text_response(403, "Without a token, this page is served only as localhost or 127.0.0.1.");
  }
  const std::string given = token_in(request);
  if (given.size() == token_.size() && CRYPTO_memcmp(given.data(), token_.data(), given.size()) == 0)
    return std::nullopt;
  Response response = text_response(401, "Give the token, as a bearer token or as the password.");
  response.headers["WWW-Authenticate"] = R"(Basic realm="Sluice", charset="UTF-8")";
  return response;
}

std::variant<Response, SlowResponse> WebServer::answer(const Request& request) const {
  using Lane = SlowResponse::Lane;
  if (request.method != "GET" && request.method != "HEAD") {
    Response response = text_response(405, "Nothing can be changed here.");
    response.headers["Allow"] = "GET, HEAD";
    return response;
  }
  const Fleet& fleet = *fleet_;
  const std::string& path = request.path;
  if (path == "/startupz") return probe(fleet.health().started ? "" : "starting");
  if (path == "/healthz") return probe(fleet.health().fault);
  if (path == "/readyz") return probe(fleet.health().not_ready);
  if (std::optional<Response> refused = refusal(request)) return *refused;

  const auto parameter = [&](const char* name) {
    return request.query.contains(name) ? request.query.at(name) : "";
  };
  if (path == "/") return content("text/html; charset=utf-8", kPage);
  if (path == "/metrics")
    return SlowResponse{Lane::status, [&fleet] { return content(kMetricsType, to_metrics(fleet.status())); }};
  if (path == "/status")
    return SlowResponse{Lane::status,
                        [&fleet] { return content(kJsonType, to_json(fleet.status(), fleet.archive())); }};
  // Pictures are drawn only when asked for, and one at a time, so viewers can take one core at most.
  if (path == "/picture")
    return SlowResponse{Lane::pictures,
                        [&fleet, name = parameter("camera")] { return picture(fleet, name); }};
  if (path == "/recording")
    return SlowResponse{Lane::files,
                        [&fleet, name = parameter("path")] { return recording(fleet.archive(), name); }};
  return not_found();
}

}  // namespace sluice::run
