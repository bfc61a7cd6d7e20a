#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

namespace sluice::run {

using Headers = std::map<std::string, std::string>;

inline constexpr size_t kLargestBody = 1 << 16;

struct Request {
  std::string method;
  std::string path;  ///< still percent-encoded
  std::multimap<std::string, std::string> query;
  Headers headers;  ///< by their names in lower case
  std::string body;

  /// These give an empty text for one that is not there.
  [[nodiscard]] std::string header(const std::string& name) const;
  [[nodiscard]] std::string parameter(const std::string& name) const;
};

struct Response {
  /// Null at the end, and empty if there is nothing yet: it is then asked again in a moment.
  using Piece = std::optional<std::string>;

  unsigned status = 200;
  Headers headers;
  std::string body;
  /// If set, `body` is only the first piece, and this gives the next when that has been sent. Only a
  /// SlowResponse may set it.
  std::function<Piece()> next_piece;
  std::optional<uint64_t> length;  ///< of all pieces, if that is known
};

/// A line of plain text.
Response text_response(unsigned status, const std::string& text);

}  // namespace sluice::run
