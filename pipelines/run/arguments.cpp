#include <arpa/inet.h>

#include "core/base/error.hpp"
#include "core/base/hash.hpp"
#include "core/base/parse.hpp"
#include "pipelines/run/run.hpp"

namespace sluice::run {

Shard Shard::parse(const std::string& text) {
  constexpr unsigned kMostWorkers = 10'000;
  const size_t slash = text.find('/');
  const std::string worker = text.substr(0, slash);
  const std::optional<unsigned> index = parse_number<unsigned>(worker.substr(worker.rfind('-') + 1));
  const std::optional<unsigned> count = parse_number<unsigned>(text.substr(slash + 1));
  require(slash != std::string::npos && !text.starts_with('-') && index && count && *index < *count &&
              *count <= kMostWorkers,
          "a shard is INDEX/COUNT, such as 0/3 or worker-2/3, with INDEX under COUNT and COUNT up to {}",
          kMostWorkers);
  return {*index, *count};
}

bool Shard::takes(std::string_view camera) const {
  const auto weight = [&](unsigned worker) {
    return std::pair(hash64(fmt::format("{}/{}", worker, camera)), worker);
  };
  const auto own = weight(index);
  for (unsigned worker = 0; worker < count; ++worker) {
    if (weight(worker) > own) return false;
  }
  return true;
}

Endpoint Endpoint::parse(const std::string& text) {
  const size_t colon = text.rfind(':');
  std::string host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const std::optional<unsigned> port = parse_number<unsigned>(text.substr(colon + 1));
  require(colon != std::string::npos && port && *port <= UINT16_MAX && !host.empty() &&
              (bracketed || host.find(':') == std::string::npos),
          "an address to listen on is HOST:PORT, such as 127.0.0.1:8780, 0.0.0.0:8780 or [::1]:8780");
  return {host, static_cast<int>(*port)};
}

bool Endpoint::is_loopback() const {
  in_addr four{};
  if (inet_pton(AF_INET, host.c_str(), &four) == 1) return ntohl(four.s_addr) >> 24U == IN_LOOPBACKNET;
  return host == "::1" || equal_ignoring_case(host, "localhost");
}

std::string Endpoint::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

}  // namespace sluice::run
