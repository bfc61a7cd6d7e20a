#include "devices/usb/stick_target.hpp"

#include "core/base/cores.hpp"
#include "devices/cpu/cpu_device.hpp"
#include "devices/cpu/simd/simd.hpp"
#include "devices/usb/release.h"

namespace sluice::usb {

Welcome describe_this_machine(uint64_t memory_bytes) {
  const cpu::simd::InstructionSet set = cpu::simd::native_instruction_set();
  return {SLUICE_RELEASE,
          std::string(kProgramFormat),
          set.name,
          static_cast<uint32_t>(set.lanes),
          static_cast<uint32_t>(set.registers),
          set.has_bytes,
          set.has_vnni,
          set.has_bf16,
          static_cast<uint32_t>(available_cores()),
          memory_bytes};
}

std::shared_ptr<const Target> stick_target(const Welcome& welcome) {
  require(welcome.program_format == kProgramFormat,
          "it runs Sluice {} (program format {:.8}), and this host runs {} (program format {}): "
          "build sluice-stick from the host's sources",
          printable(welcome.release), printable(welcome.program_format), SLUICE_RELEASE, kProgramFormat);
  const std::string& name = welcome.instruction_set;
  require(!name.empty() && name.size() <= 16 && name == printable(name) &&
              std::has_single_bit(welcome.lanes) && welcome.lanes <= 16 &&
              (welcome.registers == 16 || welcome.registers == 32),
          "its description of its processor makes no sense");
  Target target = cpu::make_target({name, welcome.lanes, static_cast<int>(welcome.registers),
                                    welcome.has_bytes, welcome.has_vnni, welcome.has_bf16});
  target.name = fmt::format("the stick's processor ({})", name);
  return std::make_shared<const Target>(std::move(target));
}

}  // namespace sluice::usb
