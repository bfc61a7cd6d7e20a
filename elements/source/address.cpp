#include "elements/source/address.hpp"

#include "core/base/error.hpp"
#include "elements/base/handles.hpp"

namespace sluice::gst {
namespace {

/// A stray percent sign stands for itself.
std::string unescaped(const std::string& text) {
  gchar* plain = g_uri_unescape_string(text.c_str(), nullptr);
  return plain != nullptr ? take_string(plain) : text;
}

void erase_all(std::string& text, const std::string& secret) {
  if (secret.empty()) return;
  for (size_t at = 0; (at = text.find(secret, at)) != std::string::npos;) text.erase(at, secret.size());
}

}  // namespace

std::string shown_form(const std::string& given) {
  const size_t scheme_end = given.find("://");
  if (scheme_end == std::string::npos || given.starts_with("file:")) return given;
  const size_t host = std::max(given.rfind('@') + 1, scheme_end + 3);
  return given.substr(0, scheme_end + 3) + given.substr(host, given.find('?', host) - host);
}

Address::Address(const std::string& given) : uri(given), shown(shown_form(given)) {
  require(!given.empty(),
          "no source: set the uri property to a file, a camera's rtsp:// address or /dev/video0");
  const size_t scheme_end = given.find("://");
  if (scheme_end == std::string::npos) {
    scheme = given.starts_with("/dev/video") || given.starts_with("/dev/v4l/") ? "v4l2" : "file";
    uri = scheme == "v4l2" ? "v4l2://" + given : take_string(gst_filename_to_uri(given.c_str(), nullptr));
    return;
  }
  scheme = take_string(g_ascii_strdown(given.c_str(), static_cast<gssize>(scheme_end)));
  require(gst_uri_protocol_is_supported(GST_URI_SRC, scheme.c_str()) != FALSE,
          "no installed GStreamer element reads {}:// addresses", scheme);
  if (scheme == "file") return;

  std::string rest = given.substr(scheme_end + 3);
  const std::string authority = rest.substr(0, rest.find('/'));
  if (const size_t at = authority.rfind('@'); at != std::string::npos) {
    const size_t colon = std::min(authority.find(':'), at);
    user = unescaped(authority.substr(0, colon));
    if (colon < at) password = unescaped(authority.substr(colon + 1, at - colon - 1));
    rest.erase(0, at + 1);
  }
  // Part of a password could be taken for the host, and be sent to a name server.
  require(rest.find('@') == std::string::npos,
          "the uri is ambiguous: write / in a password as %2F, and @ after the host as %40");
  uri = scheme + "://" + rest;
}

std::string Address::without_secrets(std::string text) const {
  erase_all(text, uri.substr(std::min(uri.find('?'), uri.size())));
  erase_all(text, password);
  return text;
}

}  // namespace sluice::gst
