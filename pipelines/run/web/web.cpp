#include "pipelines/run/web/web.hpp"

#include "core/base/parse.hpp"
#include "elements/base/login.hpp"
#include "pipelines/run/secrets.hpp"
#include "pipelines/run/web/access.hpp"

namespace sluice::run {
namespace {

struct Asset {
  std::string_view path;
  std::string_view text;
};

// NOLINTNEXTLINE(modernize-avoid-c-arrays): the build lists them
constexpr Asset kAssets[] = {
#include "pipelines/run/assets.inc"
};

const char* type_of(std::string_view path) {
  if (path.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (path.ends_with(".css")) return "text/css; charset=utf-8";
  if (path.ends_with(".svg")) return "image/svg+xml";
  return path.ends_with(".json") ? kJsonType : "text/html; charset=utf-8";
}

/// Empty if the path does not fit.
std::optional<Route::Names> match(std::string_view pattern, std::string_view path) {
  Route::Names names;
  for (size_t star = 0; (star = pattern.find('*')) != std::string_view::npos;) {
    if (!path.starts_with(pattern.substr(0, star))) return std::nullopt;
    const size_t end = std::min(path.find('/', star), path.size());
    if (end == star) return std::nullopt;
    names.push_back(unescaped(std::string(path.substr(star, end - star))));
    pattern.remove_prefix(star + 1);
    path.remove_prefix(end);
  }
  return pattern == path ? std::optional(names) : std::nullopt;
}

unsigned status_of(Cause cause) {
  if (cause == Cause::bad_setting) return 400;
  if (cause == Cause::not_allowed) return 403;
  if (cause == Cause::not_found) return 404;
  if (cause == Cause::no_space) return 409;
  if (cause == Cause::bad_input) return 422;
  return cause == Cause::cannot_read || cause == Cause::cannot_write ? 503 : 500;
}

/// `problem` is empty if there is none.
Response probe(const std::string& problem) {
  return problem.empty() ? text_response(200, "ok") : text_response(503, problem);
}

Certificate certificate_of(const Config& config) {
  return config.cert_file.empty() ? nullptr : read_certificate(config.cert_file, config.key_file);
}

}  // namespace

WebServer::WebServer(const Config& config, Fleet& fleet, Site& site)
    : fleet_(&fleet),
      has_tls_(!config.cert_file.empty()),
      token_(config.token),
      routes_(all_routes(fleet, site)),
      server_(config.listen, certificate_of(config),
              {{"Cache-Control", "no-store"},
               {"X-Content-Type-Options", "nosniff"},
               {"Content-Security-Policy",
                "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; frame-ancestors 'none'"}},
              [this](const Request& request) { return answer(request); }) {
  log(fmt::format("The status page is at http{}://{}/", has_tls_ ? "s" : "",
                  Endpoint{config.listen.host, server_.port()}.text()));
}

Routes WebServer::all_routes(Fleet& fleet, Site& site) const {
  Services& services = fleet.services();
  Routes all;
  for (const Routes& routes : {status_routes(fleet, site, [this] { return !token().empty(); }),
                               history_routes(services.history, services.archive),
                               recording_routes(services.archive), camera_routes(site)})
    all.insert(all.end(), routes.begin(), routes.end());
  for (const Asset& asset : kAssets) {
    all.push_back({"GET",
                   asset.path,
                   {},
                   SlowResponse::Lane::files,
                   [&asset](const Request& /*request*/, const Route::Names& /*names*/) {
                     return content(type_of(asset.path), std::string(asset.text));
                   }});
  }
  return all;
}

void WebServer::reload(const Config& config) {
  {
    const std::scoped_lock lock(mutex_);
    token_ = config.token;
  }
  server_.set_certificate(certificate_of(config));
}

std::string WebServer::token() const {
  const std::scoped_lock lock(mutex_);
  return token_;
}

std::variant<Response, SlowResponse> WebServer::answer(const Request& request) const {
  const std::string method = request.method == "HEAD" ? "GET" : request.method;
  const std::string& path = request.path;
  if (method == "GET" && path == "/startupz") return probe(fleet_->health().started ? "" : "starting");
  if (method == "GET" && path == "/healthz") return probe(fleet_->health().fault);
  if (method == "GET" && path == "/readyz") return probe(fleet_->health().not_ready);
  if (path.find("%00") != std::string::npos) return error_response(400, "the address holds a null character");

  std::vector<std::string> allowed;
  for (const Route& route : routes_) {
    std::optional<Route::Names> names = match(route.pattern, path);
    if (!names) continue;
    allowed.emplace_back(route.method == "GET" ? "GET, HEAD" : route.method);
    if (route.method != method) continue;
    if (std::optional<Response> refusal = refusal_of(request, token())) return *refusal;
    return SlowResponse{route.lane, [this, &route, request, parts = std::move(*names)] {
                          return call(route, request, parts);
                        }};
  }
  if (allowed.empty())
    return refusal_of(request, token()).value_or(error_response(404, "there is nothing at that address"));
  Response response = error_response(405, "that address takes only " + joined(allowed));
  response.headers["Allow"] = joined(allowed);
  return response;
}

Response WebServer::call(const Route& route, const Request& request, const Route::Names& names) const {
  try {
    // A misspelt filter would give a wrong answer that looks right.
    for (const auto& [name, value] : request.query) {
      require(!route.pattern.starts_with("/api/") || std::ranges::count(route.parameters, name) > 0,
              Cause::bad_setting, "'{}' is unknown; this takes {}", name,
              route.parameters.empty() ? "no parameters" : joined(route.parameters));
    }
    Response response = route.answer(request, names);
    if (response.next_piece && !response.length) {  // a stream ends with the token that opened it
      response.next_piece = [this, next = std::move(response.next_piece), opened = token()] {
        return token() == opened ? next() : std::nullopt;
      };
    }
    return response;
  } catch (const Error& error) {
    return error_response(status_of(error.cause()), without_secrets(error.what()));
  }
}

}  // namespace sluice::run
