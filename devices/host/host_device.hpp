#pragma once

#include "core/runtime/device.hpp"
#include "devices/host/band_runner.hpp"

namespace sluice::host {

struct DeviceSpec {
  std::string name;
  std::string summary;
  std::string target_id;
  std::string fingerprint;
  std::vector<Kernel> kernels;      ///< the first that accepts a site runs it; else the reference kernel does
  bool prefers_own_kernels = true;  ///< the reference kernel counts as a fallback
  std::vector<Element> narrow_elements;  ///< the data on which its kernels run a NarrowConv
  bool gains_by_calibration = false;     ///< see Target
  bool heeds_gates = false;
  bool fuses_chains = false;
  Passes passes;
  std::shared_ptr<Device> change_aware;
  /// If set, it is offered each program first, and may give null. The device then takes no bands.
  std::unique_ptr<LoadedProgram> (*load)(const Program&, const Device&,
                                         const BandRunner::KernelFinder&) = nullptr;
};

Target make_target(const DeviceSpec& spec);

/// A device that runs commands one after another in host memory, sharing each among the cores.
std::shared_ptr<Device> make_device(DeviceSpec spec);

}  // namespace sluice::host
