// The daemon that makes a board a stick. It needs neither GStreamer nor libusb.

#include <getopt.h>
#include <unistd.h>

#include "core/base/parse.hpp"
#include "devices/usb/daemon/functionfs.hpp"
#include "devices/usb/release.h"
#include "devices/usb/server.hpp"

namespace sluice::usb {
namespace {

constexpr std::string_view kUsage = R"(Usage: sluice-stick [--memory MIB] FOLDER
Runs the models of a host that uses this board as device=usb.

  FOLDER        where FunctionFS is mounted; or -, for one session on a
                SOCK_SEQPACKET socket that is standard input
  --memory MIB  the most that models and their streams may take; by default
                half of the board's memory
  --version     prints the release, and the protocol and program format,
                which must be the host's
)";

int wrong_usage(std::string_view why) {
  fmt::print(stderr, "sluice-stick: {}\n{}", why, kUsage);
  return 2;
}

void log(const std::string& line) { fmt::print(stderr, "sluice-stick: {}\n", line); }

void serve(const std::string& folder, uint64_t memory_bytes) {
  const bool once = folder == "-";
  const std::unique_ptr<Transport> transport =
      once ? file_transport(STDIN_FILENO, STDIN_FILENO) : open_functionfs(folder);
  Server server(*transport, memory_bytes, log);
  log(fmt::format("ready, with {} for models, on {}", in_mebibytes(memory_bytes),
                  server.welcome().processor.full_name()));
  if (once) return server.serve();
  // The endpoints fail whenever the cable is pulled. The pause is for a failure that lasts.
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(50))) server.serve();
}

int run(int count, char** words) {
  constexpr std::array<option, 4> kOptions{{{"memory", required_argument, nullptr, 'm'},
                                            {"version", no_argument, nullptr, 'v'},
                                            {"help", no_argument, nullptr, 'h'}}};
  const uint64_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  uint64_t memory_bytes = installed / 2;
  opterr = 0;
  for (int letter = 0; (letter = getopt_long(count, words, "h", kOptions.data(), nullptr)) != -1;) {
    if (letter == '?')
      return wrong_usage(fmt::format("{} is no option, or lacks its value", words[optind - 1]));
    if (letter != 'm') {
      fmt::print("{}", letter == 'h' ? std::string(kUsage)
                                     : fmt::format("{} (protocol {}, program format {})\n", SLUICE_RELEASE,
                                                   kProtocolVersion, kProgramFormat));
      return 0;
    }
    const uint64_t mebibytes = parse_number<uint64_t>(optarg).value_or(0);
    if (mebibytes == 0 || mebibytes > installed >> 20U)
      return wrong_usage(
          fmt::format("--memory is '{}': give 1 to {}, the board's MiB", optarg, installed >> 20U));
    memory_bytes = mebibytes << 20U;
  }
  if (optind + 1 != count) return wrong_usage("give one folder");
  serve(words[optind], memory_bytes);
  return 0;
}

}  // namespace
}  // namespace sluice::usb

int main(int count, char** words) {
  try {
    return sluice::usb::run(count, words);
  } catch (const std::exception& error) {
    sluice::usb::log(error.what());
    return 1;
  }
}
