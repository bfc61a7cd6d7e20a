#include "pipelines/run/web/access.hpp"

#include <openssl/crypto.h>

#include "core/base/text.hpp"
#include "pipelines/run/web/route.hpp"

namespace sluice::run {
namespace {

/// A bearer token, or the password of a browser's login.
std::string token_in(const Request& request) {
  const std::string header = request.header("authorization");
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
  const std::string host = request.header("host");
  const size_t start = host.starts_with('[') ? 1 : 0;
  return Endpoint{host.substr(start, host.find(start > 0 ? ']' : ':') - start)}.is_loopback();
}

/// A browser adds the login that it remembers to any page's requests, and says whose they are. It sends the
/// first header only over TLS and to loopback.
bool is_from_another_site(const Request& request) {
  if (const std::string site = request.header("sec-fetch-site"); !site.empty()) return site != "same-origin";
  const std::string origin = request.header("origin");
  return !origin.empty() && !equal_ignoring_case(origin, "http://" + request.header("host")) &&
         !equal_ignoring_case(origin, "https://" + request.header("host"));
}

}  // namespace

std::optional<Response> refusal_of(const Request& request, const std::string& token) {
  const bool changes = request.method != "GET" && request.method != "HEAD";
  if (changes && is_from_another_site(request))
    return error_response(403, "another site's page cannot make changes");
  if (token.empty()) {
    if (!names_loopback(request))
      return error_response(403, "without a token, this is served only as localhost or 127.0.0.1");
    return changes ? std::optional(error_response(403, kChangesNeedToken)) : std::nullopt;
  }
  const std::string given = token_in(request);
  if (given.size() == token.size() && CRYPTO_memcmp(given.data(), token.data(), given.size()) == 0)
    return std::nullopt;
  Response response = error_response(401, "give the token, as a bearer token or as the password");
  response.headers["WWW-Authenticate"] = R"(Basic realm="Sluice", charset="UTF-8")";
  return response;
}

}  // namespace sluice::run
