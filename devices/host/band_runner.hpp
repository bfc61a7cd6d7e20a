#pragma once

#include <deque>

#include "core/program/band.hpp"
#include "devices/host/kernel.hpp"

namespace sluice::host {

class Claims;

/// Runs one band of a program. Shared by all requests.
class BandRunner {
 public:
  using KernelFinder = std::function<const Kernel&(std::string_view name)>;

  BandRunner(const Program& program, const Band& band, const KernelFinder& find);

  /// `pointers` has each command's operands and result in turn; those of local views are not used. If given,
  /// `seconds` gains each command's time on the calling thread.
  void run(std::span<std::byte* const> pointers, int threads, double* seconds) const;

 private:
  static constexpr size_t kMaxPorts = 16;
  static constexpr size_t kNotLocal = SIZE_MAX;

  /// How to find a view's rows. Distances are in bytes.
  struct Access {
    size_t window = kNotLocal;
    int64_t offset = 0;  // within a window's row
    int64_t row = 0;
    int64_t image = 0;
  };

  struct Stage {
    Command command;  // for one image; for one row of it, unless the kernel takes ranges
    bool takes_ranges = false;
    std::vector<Access> ports;
    Runner runner;
  };

  /// One thread's progress through one image.
  struct Cursor {
    std::byte* memory = nullptr;
    int64_t image = 0;
    std::array<int64_t, kMaxBandCommands> done{};   // rows, for each stage
    std::array<Interval, kMaxBandCommands> held{};  // rows, for each window
  };

  void add_stage(const Command& command, const RowRule& rule, const Kernel& kernel);
  void work(Claims& claims, std::span<std::byte* const> pointers, double* seconds) const;
  void slide(Cursor& cursor, Interval units) const;
  void compute(size_t index, Interval rows, const Cursor& cursor, std::byte* const* pointers) const;

  std::vector<RowRule> rules_;
  BandPlan plan_;
  int64_t step_;
  int64_t images_;
  int64_t overlap_ = 0;       // the most units' worth of rows that a fresh start computes again
  std::deque<Stage> stages_;  // runners point into them
  Ints window_offsets_{0};    // and, last, the bytes of all
};

}  // namespace sluice::host
