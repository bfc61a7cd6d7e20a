#pragma once

#include <csignal>

namespace sluice::test {

/// While it lives, the instructions of AMX that Sluice uses work on a processor that lacks them: each traps,
/// and is carried out as Intel's manual describes it. So the very machine code that ships is tested anywhere.
class AmxEmulator {
 public:
  AmxEmulator();
  ~AmxEmulator();
  AmxEmulator(const AmxEmulator&) = delete;
  AmxEmulator& operator=(const AmxEmulator&) = delete;

 private:
  struct sigaction before_ {};
};

}  // namespace sluice::test
