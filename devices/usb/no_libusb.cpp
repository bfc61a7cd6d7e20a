#include "core/base/error.hpp"
#include "devices/usb/bus.hpp"

namespace sluice::usb {

Bus system_bus() { fail(Cause::device_absent, "this build has no libusb: configure it with -Dusb=enabled"); }

}  // namespace sluice::usb
