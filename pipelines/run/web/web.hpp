#pragma once

#include <mutex>

#include "pipelines/run/web/routes.hpp"

namespace sluice::run {

/// Serves the probes, the metrics, the API and the page, on threads of its own, until it is destroyed.
class WebServer {
 public:
  WebServer(const Config& config, Fleet& fleet, Site& site);

  [[nodiscard]] bool has_tls() const { return has_tls_; }
  /// Takes the token and the certificate anew.
  void reload(const Config& config);

 private:
  [[nodiscard]] std::variant<Response, SlowResponse> answer(const Request& request) const;
  [[nodiscard]] Response call(const Route& route, const Request& request, const Route::Names& names) const;
  [[nodiscard]] Routes all_routes(Fleet& fleet, Site& site) const;
  [[nodiscard]] std::string token() const;

  const Fleet* fleet_;
  bool has_tls_;
  mutable std::mutex mutex_;
  std::string token_;
  Routes routes_;
  HttpServer server_;
};

}  // namespace sluice::run
