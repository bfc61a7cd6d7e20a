#pragma once

#include <libsoup/soup.h>

#include <chrono>

#include "core/base/task_queue.hpp"
#include "elements/base/handles.hpp"
#include "pipelines/run/web/messages.hpp"

namespace sluice::run {

/// A connection, which carries one request. Only the server's loop touches it.
struct Client : std::enable_shared_from_this<Client> {
  enum class Phase { asking, answered, dropped };

  [[nodiscard]] Request request() const;
  void set_headers(const Headers& headers) const;
  void respond(Response response);
  /// An empty piece ends the response.
  void send(const std::string& piece);
  /// Answers 413 without reading on, and drops it.
  void refuse_body();
  void drop();
  /// As `drop`, and the kernel does not keep what is still to be sent.
  void reset();
  void pause();
  void resume();

  gst::ObjectPtr<GSocket> socket;
  gst::ObjectPtr<GIOStream> stream;      ///< the socket, or TLS over it
  SoupServerMessage* message = nullptr;  ///< the client is forgotten when libsoup frees it
  Phase phase = Phase::asking;
  std::chrono::steady_clock::time_point deadline;
  bool paused = false;  ///< it waits for its lane
  TaskQueue<>* lane = nullptr;
  std::function<Response::Piece()> next_piece;
};

}  // namespace sluice::run
