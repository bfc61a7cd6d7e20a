#pragma once

// Logins and tokens in the addresses of cameras and brokers: how they are read, and kept out of what is
// shown.

#include <optional>
#include <string>

namespace sluice {

/// The USER[:PASSWORD] before a host's @, still percent-encoded.
struct UserInfo {
  explicit UserInfo(const std::string& text);

  std::string user;
  std::optional<std::string> password;
};

/// Undoes percent-encoding. A stray percent sign stands for itself.
std::string unescaped(const std::string& text);

/// In lower case; empty for a path.
std::string scheme_of(const std::string& address);

/// Where the host begins in what follows `scheme://`. Gives nothing if more than one reading makes sense:
/// part of a password must not be taken for the host, and be sent to a name server.
std::optional<size_t> find_host(const std::string& rest);

/// A file's text, without a byte order mark and the line ends after it.
std::string read_secret(const std::string& path);
/// The same, but it must be one line.
std::string read_password(const std::string& path);

/// A URI without its user, password and query. Since a token or a login may stand in the path too, that is
/// cut to `***` from its first part that is not made of usual words, such as /Streaming/Channels/101. A
/// broker's topic and a file's path stay as they are. Two addresses may look alike in this form.
std::string shown_form(const std::string& given);
/// The end of a URI that `shown_form` leaves out. The URI must have no login.
std::string hidden_end(const std::string& uri);

/// Puts each URI in `text` in its shown form.
void mask_addresses(std::string& text);
/// Puts `***` for each `secret` in `text`. With `whole_words`, not where a letter or digit touches it.
void mask(std::string& text, const std::string& secret, bool whole_words = false);

}  // namespace sluice
