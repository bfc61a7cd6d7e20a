#include "tests/devices/cpu/amx_emulator.hpp"

#include <ucontext.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "core/base/half.hpp"

namespace sluice::test {
namespace {

#ifdef __x86_64__
struct Tile {
  size_t rows = 0;
  size_t bytes = 0;  // of a row
  std::array<std::array<uint8_t, 64>, 16> data{};

  template <class T>
  [[nodiscard]] T at(size_t row, size_t index) const {
    T value{};
    std::memcpy(&value, &data[row][index * sizeof(T)], sizeof(T));
    return value;
  }
};

thread_local std::array<Tile, 8> tiles;

/// Where the processor would fault.
void must(bool holds) {
  if (!holds) std::abort();
}

/// An instruction with a VEX prefix of three bytes.
struct Instruction {
  Instruction(const uint8_t* code, const greg_t* registers)
      : opcode(code[3]),
        prefix(code[2] & 3),
        first((code[4] >> 3) & 7),
        second(code[4] & 7),
        third((~code[2] >> 3) & 15) {
    must(code[0] == 0xC4 && (code[1] & 31) == 2);
    const auto value_of = [&](int number, int extension_bit) {
      constexpr std::array kOrder{REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                  REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
      return registers[kOrder.at(number + ((~code[1] >> extension_bit) & 1) * 8)];
    };
    const int mode = code[4] >> 6;
    if (mode == 3) return;
    const bool has_index = second == 4;
    const int sib = has_index ? code[length++] : second;
    stride = has_index ? value_of((sib >> 3) & 7, 6) << (sib >> 6) : 0;
    must(mode == 1 || (mode == 0 && (sib & 7) != 5));
    const greg_t displacement = mode == 1 ? static_cast<int8_t>(code[length++]) : 0;
    const greg_t start = value_of(sib & 7, 5) + displacement;
    std::memcpy(static_cast<void*>(&address), &start, sizeof start);
  }

  int opcode;
  int prefix;  // none, 66, F3 or F2
  int first;
  int second;
  int third;
  int length = 5;
  uint8_t* address = nullptr;
  greg_t stride = 0;
};

void configure(const uint8_t* config) {
  must(config[0] == 1);
  for (size_t i = 0; i < tiles.size(); ++i) {
    tiles[i] = {config[48 + i], static_cast<size_t>(config[16 + 2 * i] + 256 * config[17 + 2 * i])};
    must(tiles[i].rows <= 16 && tiles[i].bytes <= 64);
  }
}

/// `product(row, column, word)` is what one word of the depth adds.
template <class Sum>
void multiply(Tile& sums, const Tile& a, const Tile& b, const auto& product) {
  must(sums.rows > 0 && sums.rows == a.rows && sums.bytes == b.bytes && a.bytes == 4 * b.rows);
  for (size_t row = 0; row < sums.rows; ++row) {
    for (size_t column = 0; column < sums.bytes / 4; ++column) {
      Sum sum = sums.at<Sum>(row, column);
      for (size_t word = 0; word < b.rows; ++word) sum += product(row, column, word);
      std::memcpy(&sums.data[row][4 * column], &sum, sizeof sum);
    }
  }
}

void multiply(const Instruction& code) {
  const Tile& a = tiles.at(code.second);
  const Tile& b = tiles.at(code.third);
  if (code.opcode == 0x5E && code.prefix == 1) {
    return multiply<uint32_t>(tiles.at(code.first), a, b, [&](size_t row, size_t column, size_t word) {
      int sum = 0;
      for (size_t i = 0; i < 4; ++i)
        sum += a.at<uint8_t>(row, 4 * word + i) * b.at<int8_t>(word, 4 * column + i);
      return static_cast<uint32_t>(sum);
    });
  }
  must(code.opcode == 0x5C && code.prefix == 2);
  multiply<float>(tiles.at(code.first), a, b, [&](size_t row, size_t column, size_t word) {
    float sum = 0;
    for (size_t i = 0; i < 2; ++i)
      sum += bf16_to_float(a.at<uint16_t>(row, 2 * word + i)) *
             bf16_to_float(b.at<uint16_t>(word, 2 * column + i));
    return sum;
  });
}

void execute(const Instruction& code) {
  Tile& tile = tiles.at(code.first);
  if (code.opcode == 0x49 && code.prefix == 3) {
    must(tile.rows > 0);
    tile.data = {};
  } else if (code.opcode == 0x49 && code.address != nullptr) {
    configure(code.address);
  } else if (code.opcode == 0x49) {
    tiles = {};
  } else if (code.opcode == 0x4B) {
    must(tile.rows > 0 && tile.bytes % 4 == 0);
    uint8_t* memory = code.address;
    for (size_t row = 0; row < tile.rows; ++row, memory += code.stride) {
      code.prefix == 2 ? std::memcpy(memory, tile.data[row].data(), tile.bytes)
                       : std::memcpy(tile.data[row].data(), memory, tile.bytes);
    }
  } else {
    multiply(code);
  }
}

void on_trap(int /*signal*/, siginfo_t* trap, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const Instruction code(static_cast<const uint8_t*>(trap->si_addr), registers);
  execute(code);
  registers[REG_RIP] += code.length;
}
#else
void on_trap(int /*signal*/, siginfo_t* /*trap*/, void* /*context*/) { std::abort(); }
#endif

}  // namespace

AmxEmulator::AmxEmulator() {
  struct sigaction action {};
  action.sa_sigaction = on_trap;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGILL, &action, &before_);
}

AmxEmulator::~AmxEmulator() { sigaction(SIGILL, &before_, nullptr); }

}  // namespace sluice::test
