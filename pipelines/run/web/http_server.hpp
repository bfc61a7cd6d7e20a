#pragma once

#include <gio/gio.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "pipelines/run/run.hpp"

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

/// One that takes time to make, or may block. Each lane is a thread, which makes one at a time.
struct SlowResponse {
  enum class Lane { status, pictures, files, history, changes, probes, conversions };

  Lane lane;
  std::function<Response()> make;
};

using Certificate = std::shared_ptr<GTlsCertificate>;
/// From PEM files, which may be the same one.
Certificate read_certificate(const std::string& cert_file, const std::string& key_file);

/// Serves HTTP from one event loop, on which a client that is slow, silent or not reading costs a descriptor
/// and no thread. Clients that take too long, and the stalest when there are too many, are disconnected.
class HttpServer {
 public:
  /// Runs on the loop, so it must never block.
  using Handler = std::function<std::variant<Response, SlowResponse>(const Request&)>;

  /// Every response has the `common` headers. With a certificate, it speaks only TLS.
  HttpServer(const Endpoint& endpoint, Certificate certificate, Headers common, Handler handler);
  ~HttpServer();

  [[nodiscard]] int port() const;
  /// For the connections that come from now on.
  void set_certificate(Certificate certificate);

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace sluice::run
