#pragma once

#include <atomic>
#include <cstdint>
#include <string>

namespace sluice::gst {

/// The properties of a `sluicesrc`.
struct SourceSettings {
  std::string uri;
  std::string stream;
  bool live = true;  ///< a file never is
  bool decode = true;
  double timeout = 10;
  double max_backoff = 5;
  unsigned latency = 200;
  double max_lag = 1;
  unsigned decoder_threads = 0;  ///< 0 for `cores`
  unsigned cores = 1;            ///< this source's share of the processor
  double max_rate = 0;           ///< frames a second; 0 for all

  std::string password_file;
  std::string ca_file;
  bool tls_verify = true;

  /// A device's mode. Zero leaves the choice to the driver.
  unsigned width = 0;
  unsigned height = 0;
  int rate_numerator = 0;
  int rate_denominator = 1;

  [[nodiscard]] bool has_mode() const { return width > 0 || height > 0 || rate_numerator > 0; }
};

struct SourceCounts {
  std::atomic<uint64_t> decoded = 0;
  std::atomic<uint64_t> frames = 0;
  std::atomic<uint64_t> outages = 0;
  std::atomic<uint64_t> reconnects = 0;
  std::atomic<uint64_t> shed = 0;
};

}  // namespace sluice::gst
