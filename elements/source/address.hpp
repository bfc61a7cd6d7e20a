#pragma once

#include <string>

namespace sluice::gst {

/// A URI without its user, password and query. A path stays as it is.
std::string shown_form(const std::string& given);

/// Where a stream comes from, with its secrets apart.
struct Address {
  /// Takes a URI, a file's path or a V4L2 device's. Fails if no element can read it.
  explicit Address(const std::string& given);

  /// `text` without this address's password and query, which may hold a token.
  [[nodiscard]] std::string without_secrets(std::string text) const;

  std::string scheme;
  std::string uri;    ///< without the user and password
  std::string shown;  ///< for messages
  std::string user;
  std::string password;
};

}  // namespace sluice::gst
