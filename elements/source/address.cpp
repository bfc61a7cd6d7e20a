#include "elements/source/address.hpp"

#include "core/base/error.hpp"
#include "elements/base/handles.hpp"
#include "elements/base/login.hpp"

namespace sluice::gst {
namespace {

/// A password in a path or query may hold what a request cannot. A camera has no use for a #fragment, which
/// HTTP clients leave out.
std::string sendable(const std::string& uri, bool http) {
  std::string text;
  for (const char letter : uri) {
    const auto byte = static_cast<unsigned char>(letter);
    text += byte <= ' ' || (http && letter == '#') ? fmt::format("%{:02X}", byte) : std::string(1, letter);
  }
  return text;
}

}  // namespace

Address::Address(const std::string& given) : scheme(scheme_of(given)), uri(given), shown(shown_form(given)) {
  require(!given.empty(),
          "no source: set the uri property to a file, a camera's rtsp:// address or /dev/video0");
  if (scheme.empty()) {
    require(shown == given, "the uri names no file, and does not begin as rtsp://user:password@host does");
    scheme = given.starts_with("/dev/video") || given.starts_with("/dev/v4l/") ? "v4l2" : "file";
    uri = scheme == "v4l2" ? "v4l2://" + given : take_string(gst_filename_to_uri(given.c_str(), nullptr));
    return;
  }
  require(gst_uri_protocol_is_supported(GST_URI_SRC, scheme.c_str()) != FALSE,
          "no installed GStreamer element reads {}:// addresses", scheme);
  if (scheme == "file") return;

  const std::string rest = given.substr(scheme.size() + 3);
  const std::optional<size_t> host = find_host(rest);
  require(host.has_value(),
          "the uri is ambiguous: write / and ? in a password as %2F and %3F, and @ after the host as %40");
  if (*host > 0) {
    const UserInfo login(rest.substr(0, *host - 1));
    user = unescaped(login.user);
    password = unescaped(login.password.value_or(""));
  }
  uri = scheme + "://" + rest.substr(*host);
  if (is_rtsp() || is_http()) uri = sendable(uri, is_http());
  hidden = hidden_end(uri);
}

std::string Address::without_secrets(std::string text) const {
  mask(text, hidden);
  mask_addresses(text);  // a redirection or a playlist leads to other addresses
  mask(text, password);
  return text;
}

}  // namespace sluice::gst
