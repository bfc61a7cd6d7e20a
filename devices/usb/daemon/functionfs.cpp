#include "devices/usb/daemon/functionfs.hpp"

#include <fcntl.h>
#include <linux/usb/functionfs.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "devices/usb/protocol.hpp"

namespace sluice::usb {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

/// The interface at one speed. The kernel names the endpoints' files in this order.
void put_interface(Writer& writer, uint16_t packet_bytes, bool super_speed) {
  constexpr uint8_t kEndpoints = 2;
  constexpr uint8_t kFirstString = 1;
  constexpr uint8_t kExtraPacketsInABurst = 3;
  writer.put(std::array<uint8_t, USB_DT_INTERFACE_SIZE>{USB_DT_INTERFACE_SIZE, USB_DT_INTERFACE, 0, 0,
                                                        kEndpoints, kInterfaceClass, kInterfaceSubclass,
                                                        kInterfaceProtocol, kFirstString});
  for (const uint8_t address : {1 | USB_DIR_OUT, 2 | USB_DIR_IN}) {
    writer.put(std::array<uint8_t, 4>{USB_DT_ENDPOINT_SIZE, USB_DT_ENDPOINT, address, USB_ENDPOINT_XFER_BULK},
               packet_bytes, uint8_t{0});
    if (super_speed) {
      writer.put(std::array<uint8_t, USB_DT_SS_EP_COMP_SIZE>{USB_DT_SS_EP_COMP_SIZE, USB_DT_SS_ENDPOINT_COMP,
                                                             kExtraPacketsInABurst});
    }
  }
}

std::string descriptors() {
  Writer writer;
  writer.put(uint32_t{FUNCTIONFS_HAS_FS_DESC | FUNCTIONFS_HAS_HS_DESC | FUNCTIONFS_HAS_SS_DESC});
  writer.put(std::array<uint32_t, 3>{3, 3, 5});  // how many there are at each speed
  put_interface(writer, 64, false);
  put_interface(writer, 512, false);
  put_interface(writer, 1024, true);
  return writer.take();
}

std::string strings() {
  constexpr uint16_t kAmericanEnglish = 0x0409;
  Writer writer;
  writer.put(uint32_t{1}, uint32_t{1}, kAmericanEnglish);  // one string in one language
  writer.raw(kInterfaceName.data(), kInterfaceName.size());
  writer.put('\0');
  return writer.take();
}

void declare(int control, uint32_t magic, const std::string& contents) {
  Writer writer;
  writer.put(magic, static_cast<uint32_t>(2 * sizeof(uint32_t) + contents.size()));
  const std::string block = writer.take() + contents;
  if (write(control, block.data(), block.size()) < 0)
    fail("the kernel refused the stick's descriptors: {}", last_error());
}

int open_endpoint(const std::string& path) {
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file >= 0) return file;
  const int cause = errno;
  fail("cannot open {}: {}{}", path, last_error(),
       cause == ENOENT ? "; `sluice-stick-gadget create` mounts FunctionFS" : "");
}

/// The interface has no control requests. A transfer in the wrong direction stalls one, which else would
/// hang.
void refuse_control_requests(int control) {
  usb_functionfs_event event{};
  while (TEMP_FAILURE_RETRY(read(control, &event, sizeof event)) >= 0 || errno == EIDRM) {
    if (std::exchange(event.type, FUNCTIONFS_BIND) != FUNCTIONFS_SETUP) continue;
    std::ignore =
        (event.u.setup.bRequestType & USB_DIR_IN) != 0 ? read(control, &event, 0) : write(control, &event, 0);
  }
}

}  // namespace

std::unique_ptr<Transport> open_functionfs(const std::string& folder) {
  const int control = open_endpoint(folder + "/ep0");
  require(access((folder + "/ep1").c_str(), F_OK) != 0, "another sluice-stick is serving {}", folder);
  declare(control, FUNCTIONFS_DESCRIPTORS_MAGIC_V2, descriptors());
  declare(control, FUNCTIONFS_STRINGS_MAGIC, strings());
  std::thread(refuse_control_requests, control).detach();
  return file_transport(open_endpoint(folder + "/ep1"), open_endpoint(folder + "/ep2"));
}

}  // namespace sluice::usb
