#pragma once

#include <string>
#include <string_view>

namespace sluice::run {

/// One worker's place in a fleet.
struct Shard {
  unsigned index = 0;
  unsigned count = 1;

  /// From "INDEX/COUNT", where INDEX may be a name that ends in -N.
  static Shard parse(const std::string& text);
  /// Rendezvous hashing. Workers of different releases must agree, so this may never change.
  [[nodiscard]] bool takes(std::string_view camera) const;
};

struct Endpoint {
  std::string host = "127.0.0.1";
  int port = 8780;

  /// From "HOST:PORT" or "[IPV6]:PORT".
  static Endpoint parse(const std::string& text);
  [[nodiscard]] bool is_loopback() const;
  [[nodiscard]] std::string text() const;
  bool operator==(const Endpoint&) const = default;
};

/// The command line. Empty texts were not given.
struct Arguments {
  std::string config;
  bool check = false;
  std::string shard;
  std::string listen;
  std::string state_dir;
};

/// Ends the process: after SIGTERM or SIGINT, or when every camera was a file and has ended. It returns or
/// throws only for `check`. Call it before the process has other threads: it changes the environment and the
/// working directory.
void serve(Arguments arguments);

}  // namespace sluice::run
