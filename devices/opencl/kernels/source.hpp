#pragma once

#include <optional>
#include <string>

#include "core/graph/ops/spatial.hpp"
#include "core/program/program.hpp"
#include "devices/opencl/traits.hpp"

// A kernel is a .cl file under a generated header, whose macros say where each operand's elements lie and
// what is done to a result before it is stored.

namespace sluice::opencl {

/// What a kernel gets as `extra`.
enum class Extra : uint8_t {
  nothing,
  frames,      ///< the request's packed frames
  error_flag,  ///< a byte that it sets if an index is out of range
};

inline constexpr std::string_view kHopperOnly = "//sm_90a";

/// One way to run a command. The kernel `run` takes a buffer and a byte offset for each input, each output
/// and `extra`, and then `numbers` if there are any.
struct Launch {
  std::string source;
  std::vector<int32_t> numbers;
  int64_t groups = 1;
  int64_t threads = 1;
  Extra extra = Extra::nothing;
  /// For each input, output and `extra`: whether only an offset is passed, into an earlier argument's buffer.
  std::vector<bool> shares_buffer;
  bool exact_division = false;
  /// If not 0, it has lines of PTX that start with kHopperOnly, and so many groups should fit a compute unit.
  int64_t resident_on_hopper = 0;
  std::string variant;             ///< for people
  size_t variants = 1;             ///< how many ways there are, the likeliest best first
  std::optional<size_t> in_place;  ///< an input that may lie in a buffer of the caller's, outside the arena
};

/// A variable of the kernel that is a flat, row-major index over some axes of a shape.
struct FlatIndex {
  std::string name;
  Ints axes;
};

/// A shape, and the kernel's variables that together give the current position in it.
struct IndexSpace {
  Shape shape;
  std::vector<FlatIndex> indices;
  /// If set, values are float4 along this axis, of which the variable `lanes` says how many exist.
  std::optional<int64_t> lane_axis;
  bool full_lanes = false;  ///< all four lanes always exist, and start at a multiple of four

  [[nodiscard]] std::string_view real() const { return lane_axis ? "float4" : "float"; }
};

class KernelSource {
 public:
  KernelSource(const Command& of, const Program& program, const Hardware& on);

  /// Makes every view [pictures, blocks, channels of a block, height, width], except those of the inputs
  /// `weights`. Channels that are not blocked are one block, and a lone spatial axis is the width.
  void split_channels(std::initializer_list<size_t> weights);

  /// Expressions for parameters. For a GPU they are literals. Otherwise they are read from `Launch::numbers`
  /// at run time, so that commands that differ only in them share one OpenCL program.
  std::string number(int64_t value);
  /// A `number`, or a constant if it is the size of a block, which makes dividing by it cheap.
  std::string divisor(int64_t value);
  std::string real(float value);
  std::string table(std::span<const int32_t> values);

  void define(std::string_view name, std::string_view text);
  /// Defines a macro as a literal.
  void define_literal(std::string_view name, int64_t value);
  /// Defines a macro as a `number`.
  void define_number(std::string_view name, int64_t value) { define(name, number(value)); }

  /// Whether every run of `count` elements from a multiple of `count` on `axis` is contiguous and aligned.
  [[nodiscard]] static bool aligned(const View& view, int64_t axis, int64_t count);

  /// The offset, under `strides`, of the current position.
  std::string offset(const IndexSpace& space, const Ints& strides);
  std::string coordinate(const IndexSpace& space, int64_t axis);
  /// An input's element at an offset: a float, or a long if it is an integer.
  [[nodiscard]] std::string load(size_t input, std::string_view at) const;
  [[nodiscard]] std::string load4(size_t input, std::string_view at) const;
  /// An input's value at the current position: broadcast to the space's shape or, with `strides`, at the
  /// offset that they give plus `beyond`.
  std::string read(size_t input, const IndexSpace& space);
  std::string read(size_t input, const IndexSpace& space, const Ints& strides, std::string_view beyond = "0");
  /// A statement that stores `value` at the current position, after any steps that are spliced in.
  std::string write(const IndexSpace& space, std::string_view value);
  [[nodiscard]] std::string store(size_t output, std::string_view at, std::string_view value) const;

  /// Statements on `v`, whose operands are the inputs from `first` on.
  std::string steps(const IndexSpace& space, const ops::Epilogue& epilogue, size_t first);
  /// Defines EPILOGUE: `before`, then the steps on `v`, whose operands are the inputs from `first` on, then
  /// the store.
  void define_epilogue(const IndexSpace& space, const ops::Epilogue& epilogue = {}, size_t first = 0,
                       std::string before = {});

  /// The op's own inputs, which come before those of any steps that are spliced in.
  [[nodiscard]] size_t own_inputs() const;
  /// For an input that is too large to copy into the arena at every run.
  void read_in_place(size_t input) { in_place_ = input; }

  /// Work-items in a group, for kernels that have no preference.
  [[nodiscard]] int64_t default_group_size() const;
  Launch finish(std::string_view kernel, int64_t groups, int64_t threads, Extra extra = Extra::nothing);

  Command command;  ///< its op is the one inside any Blocked and Spliced
  const Hardware& hardware;

 private:
  [[nodiscard]] static bool vectorised(const View& view, const IndexSpace& space, const Ints& strides);
  std::string plain_write(const IndexSpace& space, std::string_view value);

  const Program& program_;
  int64_t block_ = 0;
  ops::Epilogue spliced_;
  bool divides_ = false;
  std::optional<size_t> in_place_;
  std::string header_;
  std::vector<int32_t> numbers_;
  std::vector<int32_t> tables_;
};

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// Statements on the variable `v` of type `real`, or of `long` for integers. A binary op's other operand is
/// `u`.
std::string unary_formula(KernelSource& source, const ops::Unary& op, std::string_view real);
std::string binary_formula(ops::BinaryKind kind, std::string_view real);
std::string integer_formula(ops::UnaryKind kind, bool boolean);
std::string integer_formula(ops::BinaryKind kind);

}  // namespace sluice::opencl
