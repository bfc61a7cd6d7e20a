#pragma once

#include <string>

namespace sluice::gst {

/// Where a stream comes from, with its secrets apart.
struct Address {
  /// Takes a URI, a file's path or a V4L2 device's. Fails if no element can read it.
  explicit Address(const std::string& given);

  /// `text` without what `shown_form` hides, of this address or any other in it.
  [[nodiscard]] std::string without_secrets(std::string text) const;
  /// Whether the address may carry a login, in any of its parts.
  [[nodiscard]] bool has_secrets() const { return !user.empty() || !hidden.empty(); }
  [[nodiscard]] bool is_rtsp() const { return scheme.starts_with("rtsp"); }
  [[nodiscard]] bool is_http() const { return scheme == "http" || scheme == "https"; }

  std::string scheme;
  std::string uri;     ///< without the user and password
  std::string shown;   ///< for messages
  std::string hidden;  ///< the end of `uri`, which `shown` lacks
  std::string user;
  std::string password;
};

}  // namespace sluice::gst
