#pragma once

#include <chrono>
#include <map>
#include <string>

namespace sluice::brokers {

/// What an MQTT broker will not take. To offer that again and again would hold up every other stream.
///
/// A broker refuses a record in its PUBACK, in a DISCONNECT or, as 3.1.1 has no other way, by hanging up. The
/// last two do not say which record. So the streams that had records on their way become suspects, whose next
/// record is sent alone. A bare hang-up looks like any outage, so it counts only when it comes again and
/// again just after the broker took a record of another stream: the witness.
///
/// The functions that return text give why the record is dropped, or nothing if it is to be sent (again).
class MqttRefusals {
 public:
  void taken(const std::string& stream);
  /// A PUBACK had this failing reason code.
  std::string answered(const std::string& stream, int code);
  /// The connection ended with just one record on its way. `code` is the DISCONNECT's reason, or 0.
  std::string hung_up_on(const std::string& stream, size_t size, int code, bool witnessed);
  void suspect(const std::string& stream);

  [[nodiscard]] bool is_suspect(const std::string& stream) const;
  [[nodiscard]] bool needs_witness(const std::string& stream) const;
  [[nodiscard]] bool any_needs_witness() const;
  /// For a while after a refusal, records like it are not offered.
  [[nodiscard]] std::string standing_refusal(const std::string& stream, size_t size) const;

 private:
  using Clock = std::chrono::steady_clock;

  /// Since the broker last took a record of the stream.
  struct Suspicion {
    unsigned hang_ups = 0;  ///< on a record that was alone
    unsigned witnessed = 0;
    unsigned refusals = 0;
  };

  struct Refusal {
    std::string text;
    size_t least_size = 0;
    Clock::time_point until;
  };

  std::map<std::string, Suspicion> suspects_;
  std::map<std::string, Refusal> refusals_;
};

}  // namespace sluice::brokers
