#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/archive.hpp"
#include "core/graph/tensor.hpp"
#include "devices/cpu/simd/instruction_set.hpp"

// What a host and a stick say to each other. docs/internals/usb-protocol.md gives the bytes and the rules.

namespace sluice::usb {

inline constexpr uint32_t kProtocolVersion = 2;

/// What a blob's bytes mean to a stick: their layout, the ops, and the CPU's choice of kernels and packings.
/// A host uses only sticks with its own number, since a stick's checker proves a packed constant's size but
/// not its order. Raise it with any change to those; tests/devices/usb/program_format_test.cpp notices most.
inline constexpr std::string_view kProgramFormat = "4";

// A stick is known by its interface, whatever its vendor and product ids.
inline constexpr uint8_t kInterfaceClass = 0xFF;
inline constexpr uint8_t kInterfaceSubclass = 0x53;
inline constexpr uint8_t kInterfaceProtocol = 0x4C;
inline constexpr std::string_view kInterfaceName = "Sluice stick";

/// A message travels in pieces of this size, and a shorter one ends it. A multiple of every packet size.
inline constexpr size_t kPieceBytes = size_t{64} << 10U;
/// The most of a blob in one upload, so that other models' requests pass between.
inline constexpr size_t kUploadBytes = size_t{1} << 20U;
/// The limit of a message that holds no tensor or picture.
inline constexpr size_t kPlainMessageBytes = kUploadBytes + kPieceBytes;
/// The most questions that may await their answers.
inline constexpr int kWindow = 4;

enum class Kind : uint32_t {
  hello,
  ping,
  open,
  upload,
  run,
  close,
  forget,
  answer,
  refusal,
  goodbye,
};
constexpr Kind last_value(Kind /*tag*/) { return Kind::goodbye; }

struct Envelope {
  Kind kind = Kind::hello;
  uint64_t session = 0;
  uint64_t number = 0;
  uint32_t version = kProtocolVersion;
};

/// Its length is odd, so that its last USB packet is short and no zero-length packet is ever needed.
std::string encode(const Envelope& envelope, std::string_view body);

struct Message {
  Envelope envelope;
  std::string_view body;
};

/// Joins pieces into messages.
class Parser {
 public:
  /// Gives the message that this piece ends, if it does; its body lasts until the next call. Fails at the end
  /// of one that is cut, damaged or longer than `limit`, and is then ready for the next. Of a message in
  /// another version, only the version is given.
  std::optional<Message> take(std::string_view piece, size_t limit);

 private:
  std::string held_;
  size_t length_ = 0;  // of the message so far, which is held only up to the limit
};

/// The answer to `hello`.
struct Welcome {
  std::string release;
  std::string program_format;
  cpu::simd::InstructionSet processor;
  uint32_t cores = 0;
  uint64_t memory_bytes = 0;
};

struct Open {
  std::string_view model;  ///< the digest of its blob
  uint64_t blob_bytes = 0;
  uint64_t memory_bytes = 0;
};

/// The part of a model's input on which a frame falls, as planes of bytes: red, green and blue, or grey.
struct Picture {
  uint32_t x = 0;
  uint32_t y = 0;
  uint32_t width = 0;
  uint32_t height = 0;
  std::string_view planes;
};

/// A list whose items take more memory than bytes, and whose length is therefore limited.
template <class T>
struct BoundedList : std::vector<T> {
  friend void load(Reader& reader, BoundedList& list) {
    constexpr uint64_t kMostItems = 4096;
    const auto count = reader.get<uint64_t>();
    require(count <= kMostItems, "a list has {} items; the limit is {}", count, kMostItems);
    list.resize(count);
    for (T& item : list) reader.into(item);
  }
};

struct Run {
  std::string_view model;
  uint64_t stream = 0;  ///< 0 keeps no state
  uint32_t threads = 0;
  bool profile = false;
  BoundedList<Tensor> inputs;
  BoundedList<Picture> pictures;
};

/// The answer to `run`.
struct Results {
  BoundedList<Tensor> outputs;
  std::vector<double> command_seconds;
};

/// The result may point into `body`.
template <class T>
T from_body(std::string_view body) {
  Reader reader(body);
  T value = reader.get<T>();
  require(reader.at_end(), "a message has bytes to spare");
  return value;
}

/// Text from the other side, made fit for a terminal, a log or a bus message.
std::string printable(std::string_view text);

}  // namespace sluice::usb
