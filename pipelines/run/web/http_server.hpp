#pragma once

#include <gio/gio.h>

#include <functional>
#include <memory>
#include <string>
#include <variant>

#include "pipelines/run/run.hpp"
#include "pipelines/run/web/messages.hpp"

namespace sluice::run {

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
