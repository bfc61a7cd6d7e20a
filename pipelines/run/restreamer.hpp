#pragma once

#include <memory>
#include <set>

#include "pipelines/run/recording/snapshot.hpp"
#include "pipelines/run/run.hpp"

namespace sluice::run {

/// Serves each camera's frames over RTSP, as they left the last stage and with their results drawn. A camera
/// costs nothing while nobody watches it, and all together at most one core. Thread-safe once it listens.
class Restreamer {
 public:
  Restreamer();
  ~Restreamer();

  /// Until this, it does nothing. Fails if it cannot listen there.
  void listen(const Endpoint& endpoint);
  /// With a token, viewers log in as "sluice" with that. Those of a token or camera that has gone are cut
  /// off.
  void configure(const std::set<std::string>& cameras, const std::string& token);
  /// It never waits: a frame that the encoder has no time for is left out.
  void offer(const std::string& camera, const Picture& picture);

 private:
  class Server;
  std::unique_ptr<Server> server_;
};

}  // namespace sluice::run
