#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "core/runtime/device.hpp"

namespace sluice {

/// Hears whether someone speaks in one unbroken run of audio.
class VoiceDetector {
 public:
  /// Is told, in order, of each stretch of samples that has been judged.
  using Listener = std::function<void(Interval samples, bool is_voiced)>;

  virtual ~VoiceDetector() = default;
  virtual void push(std::span<const float> samples, const Listener& listener) = 0;
};

/// A way to detect voices, loaded.
struct VoiceDetection {
  std::function<std::unique_ptr<VoiceDetector>()> begin;  ///< gives a detector for a new run
  std::string summary;                                    ///< a sentence for the user
  std::string digest;
};

struct VadChoice {
  std::string vad;      ///< "off", "signal", or the path of a model
  std::string warning;  ///< why it is not the best
};

/// Settles a setting of `vad`. For "auto" it tries to pull silero-vad, unless the cache is read-only.
VadChoice choose_vad(const std::string& setting);

/// `vad` is a VadChoice's. A model runs on `device`, on the thread that pushes.
VoiceDetection load_voice_detection(const std::string& vad, int rate, const std::shared_ptr<Device>& device);

}  // namespace sluice
