#include <cstdlib>

#include "devices/usb/protocol.hpp"

// The data is tried as what comes down the cable, and as the body of a message whose checksum matches.

namespace sluice::usb {
namespace {

template <class Action>
void allowing_refusal(const Action& action) {
  try {
    action();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
}

/// What is read must write back as a body that reads the same.
template <class T>
void read_as(std::string_view body) {
  std::optional<std::string> written;
  allowing_refusal([&] { written = to_bytes(from_body<T>(body)); });
  if (written && (written->size() != body.size() || to_bytes(from_body<T>(*written)) != *written))
    std::abort();
}

void read_as_any(std::string_view body) {
  read_as<Welcome>(body);
  read_as<Open>(body);
  read_as<Run>(body);
  read_as<Results>(body);
  if (printable(body).find('\x1b') != std::string::npos) std::abort();
}

std::optional<Message> feed(Parser& parser, std::string_view bytes, size_t limit) {
  for (; bytes.size() >= kPieceBytes; bytes.remove_prefix(kPieceBytes))
    parser.take(bytes.substr(0, kPieceBytes), limit);
  return parser.take(bytes, limit);
}

void exercise(std::string_view data) {
  if (data.size() < 2) return;
  // The first two bytes set the limit, and where and how a good message is damaged.
  const auto how = static_cast<uint8_t>(data[0]);
  const auto where = static_cast<uint8_t>(data[1]);
  data.remove_prefix(2);
  const size_t limit = size_t{64} << (how % 16U);
  const std::string good = encode({Kind::run, 1, 2}, data);
  std::string damaged = good;
  damaged[where % good.size()] ^= static_cast<char>(how);
  if (how % 8 == 7) damaged.resize(kPieceBytes * (how / 64) + where);

  Parser parser;
  for (const std::string_view bytes : {data, std::string_view(damaged)}) {
    allowing_refusal([&] {
      if (const std::optional<Message> message = feed(parser, bytes, limit)) read_as_any(message->body);
    });
  }
  // Whatever came before, a lone byte clears the way.
  allowing_refusal([&] { parser.take(std::string(1, 0), limit); });
  if (feed(parser, good, good.size()).value().body != data) std::abort();
  read_as_any(data);
}

}  // namespace
}  // namespace sluice::usb

extern "C" int LLVMFuzzerTestOneInput(const char* data,
                                      size_t size) {  // NOLINT(readability-identifier-naming)
  sluice::usb::exercise({data, size});
  return 0;
}
