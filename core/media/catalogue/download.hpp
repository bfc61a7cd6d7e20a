#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace sluice {

/// An http, https or file address, perhaps with a login.
class Url {
 public:
  /// Fails if it is none of these.
  explicit Url(const std::string& text);
  /// `path` is absolute.
  static Url of_file(const std::string& path);

  /// Where a link on this page leads. It keeps the login if it stays on the same server.
  [[nodiscard]] Url follow(const std::string& link) const;
  /// This address as a folder, with `path` below it.
  [[nodiscard]] Url below(const std::string& path) const;

  [[nodiscard]] const std::string& text() const { return text_; }
  /// For messages: without the login or the query, which may hold a token.
  [[nodiscard]] std::string shown() const;

 private:
  std::string text_;
};

/// Gives the body to `receive` piece by piece, and returns the address that redirections led to. It uses the
/// proxy that the environment names, and obeys `Cancellable` within a second. A failure that may pass by
/// itself, such as a network that is not up, has the cause `cannot_read`.
Url download(const Url& url, const std::function<void(std::string_view)>& receive);

}  // namespace sluice
