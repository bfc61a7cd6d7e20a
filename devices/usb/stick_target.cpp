#include "devices/usb/stick_target.hpp"

#include "core/base/cores.hpp"
#include "devices/cpu/cpu_device.hpp"
#include "devices/usb/release.h"

namespace sluice::usb {

Welcome describe_this_machine(uint64_t memory_bytes) {
  return {SLUICE_RELEASE, std::string(kProgramFormat), cpu::simd::native_instruction_set(),
          static_cast<uint32_t>(available_cores()), memory_bytes};
}

std::shared_ptr<const Target> stick_target(const Welcome& welcome) {
  require(welcome.program_format == kProgramFormat,
          "it runs Sluice {} (program format {:.8}), and this host runs {} (program format {}): "
          "build sluice-stick from the host's sources",
          printable(welcome.release), printable(welcome.program_format), SLUICE_RELEASE, kProgramFormat);
  const cpu::simd::InstructionSet& isa = welcome.processor;
  // The extensions of each family have kernels for its own vectors only.
  const bool is_arm = isa.has_dotprod || isa.has_i8mm || isa.has_f16;
  require(!isa.name.empty() && isa.name.size() <= 16 && isa.name == printable(isa.name) &&
              std::has_single_bit(static_cast<uint64_t>(isa.lanes)) && isa.lanes >= 1 && isa.lanes <= 16 &&
              (isa.registers == 16 || isa.registers == 32) && (!is_arm || isa.lanes == 4),
          "its description of its processor makes no sense");
  Target target = cpu::make_target(isa);
  target.name = fmt::format("the stick's processor ({})", isa.full_name());
  return std::make_shared<const Target>(std::move(target));
}

}  // namespace sluice::usb
