#include "devices/opencl/kernels/source.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "core/base/error.hpp"
#include "core/graph/ops/composite.hpp"

namespace sluice::opencl {
namespace {

constexpr std::string_view kPrelude =
#include "devices/opencl/kernels/prelude.cl.inc"
    ;

/// Types that kernels only copy get an integer of their size.
std::string_view c_type(Element element) {
  constexpr std::array<std::string_view, 13> kNames{"float", "half",  "ushort", "long", "char",
                                                    "uchar", "short", "ushort", "int",  "uint",
                                                    "long",  "long",  "uchar"};
  return kNames.at(static_cast<size_t>(element));
}

bool is_real(Element element) { return element == Element::f32 || element == Element::f16; }

struct MergedAxis {
  int64_t size;
  int64_t stride;
};

/// The axes of an index, innermost first, with neighbours joined where the strides allow.
std::vector<MergedAxis> merge_axes(const FlatIndex& flat, const Shape& shape, const Ints& strides) {
  std::vector<MergedAxis> runs;
  for (auto axis = flat.axes.rbegin(); axis != flat.axes.rend(); ++axis) {
    if (shape[*axis] == 1) continue;
    if (!runs.empty() && runs.back().size * runs.back().stride == strides[*axis]) {
      runs.back().size *= shape[*axis];
    } else {
      runs.push_back({shape[*axis], strides[*axis]});
    }
  }
  return runs;
}

}  // namespace

KernelSource::KernelSource(const Command& of, const Program& program, const Hardware& on)
    : command(of), hardware(on), program_(program) {
  const auto* blocked = of.op.as<ops::Blocked>();
  if (blocked != nullptr) block_ = blocked->block;
  if (const auto* spliced = (blocked != nullptr ? blocked->inner.op : of.op).as<ops::Spliced>())
    spliced_ = spliced->epilogue;
  command.op = ops::innermost(of.op);
}

void KernelSource::split_channels(std::initializer_list<size_t> weights) {
  const size_t rank = std::min(command.outputs[0].type.rank(), ops::Blocked::kRank - 1);
  const auto split = [&](View& view) {
    Shape& shape = view.type.shape;
    Ints& strides = view.place.strides;
    const auto insert = [&](int64_t axis, int64_t size, int64_t stride) {
      shape.insert(shape.begin() + axis, size);
      strides.insert(strides.begin() + axis, stride);
    };
    if (shape.size() == ops::Blocked::kRank) return;
    while (shape.size() < rank) insert(0, 1, 0);
    if (rank == 3) insert(2, 1, 0);
    const int64_t block = block_ != 0 && shape[1] % block_ == 0 ? block_ : shape[1];
    insert(1, shape[1] / block, strides[1] * block);
    shape[2] = block;
  };
  for (size_t input = 0; input < command.inputs.size(); ++input) {
    if (std::ranges::count(weights, input) == 0) split(command.inputs[input]);
  }
  split(command.outputs[0]);
}

std::string KernelSource::number(int64_t value) {
  require(value > INT32_MIN && value <= INT32_MAX, "{} is too large for an OpenCL kernel's index", value);
  if (hardware.traits.gpu) return fmt::format("({})", value);
  numbers_.push_back(static_cast<int32_t>(value));
  return fmt::format("P[{}]", numbers_.size() - 1);
}

std::string KernelSource::divisor(int64_t value) {
  return value == block_ ? fmt::format("({})", value) : number(value);
}

std::string KernelSource::real(float value) {
  return fmt::format("as_float({})", number(std::bit_cast<int32_t>(value == 0 ? 0.0F : value)));
}

std::string KernelSource::table(std::span<const int32_t> values) {
  const auto start = static_cast<int64_t>(tables_.size());
  tables_.insert(tables_.end(), values.begin(), values.end());
  return fmt::format("(P + TABLES + {})", number(start));
}

void KernelSource::define(std::string_view name, std::string_view text) {
  header_ += fmt::format("#define {} {}\n", name, text);
}

void KernelSource::define_literal(std::string_view name, int64_t value) {
  define(name, std::to_string(value));
}

bool KernelSource::aligned(const View& view, int64_t axis, int64_t count) {
  for (int64_t other = 0; other < std::ssize(view.shape()); ++other) {
    if (other != axis && view.shape()[other] > 1 && view.strides()[other] % count != 0) return false;
  }
  return view.strides()[axis] == 1 && view.shape()[axis] % count == 0 && view.place.offset % count == 0;
}

std::string KernelSource::offset(const IndexSpace& space, const Ints& strides) {
  std::string sum = "0";
  for (const FlatIndex& flat : space.indices) {
    const std::vector<MergedAxis> runs = merge_axes(flat, space.shape, strides);
    // An index with one merged axis or none gets one term, so that more commands share a program.
    if (runs.size() <= 1) {
      sum += fmt::format(" + {} * {}", flat.name, number(runs.empty() ? 0 : runs[0].stride));
      continue;
    }
    int64_t inside = 1;
    for (const MergedAxis& run : runs) {
      std::string index = "(uint)" + flat.name;
      if (&run != &runs.front()) index += " / " + divisor(inside);
      if (&run != &runs.back()) index += " % " + divisor(run.size);
      sum += fmt::format(" + (int)({}) * {}", index, number(run.stride));
      inside *= run.size;
    }
  }
  return "(" + sum + ")";
}

std::string KernelSource::coordinate(const IndexSpace& space, int64_t axis) {
  Ints strides(space.shape.size(), 0);
  strides[axis] = 1;
  return offset(space, strides);
}

std::string KernelSource::load(size_t input, std::string_view at) const {
  const Element element = command.inputs[input].type.element;
  if (!is_real(element)) return fmt::format("(long)in{}[{}]", input, at);
  return fmt::format("load_{}(in{} + ({}))", name_of(element), input, at);
}

std::string KernelSource::load4(size_t input, std::string_view at) const {
  return fmt::format("load4_{}(in{} + ({}))", name_of(command.inputs[input].type.element), input, at);
}

std::string KernelSource::store(size_t output, std::string_view at, std::string_view value) const {
  const Element element = command.outputs[output].type.element;
  if (!is_real(element)) return fmt::format("out{}[{}] = ({})({});", output, at, c_type(element), value);
  return fmt::format("store_{}(out{} + ({}), {});", name_of(element), output, at, value);
}

bool KernelSource::vectorised(const View& view, const IndexSpace& space, const Ints& strides) {
  // The view's own strides count too, since `read` may add to the offset by multiples of them.
  const auto misaligned = [](int64_t size, int64_t stride) { return size > 1 && stride % 4 != 0; };
  int own = 0;
  for (size_t axis = 0; axis < view.type.rank(); ++axis)
    own += misaligned(view.shape()[axis], view.strides()[axis]) ? 1 : 0;
  return space.full_lanes && strides[*space.lane_axis] == 1 && own <= 1 && view.place.offset % 4 == 0;
}

std::string KernelSource::read(size_t input, const IndexSpace& space) {
  const View& view = command.inputs[input];
  return read(input, space, broadcast_strides(view.shape(), view.strides(), space.shape));
}

std::string KernelSource::read(size_t input, const IndexSpace& space, const Ints& strides,
                               std::string_view beyond) {
  const View& view = command.inputs[input];
  const std::string at = fmt::format("{} + {}", offset(space, strides), beyond);
  if (!space.lane_axis) return load(input, at);
  if (vectorised(view, space, strides)) return load4(input, at);
  const int64_t step = strides[*space.lane_axis];
  if (step == 0 && hardware.traits.gpu) return fmt::format("(float4)({})", load(input, at));
  return fmt::format("gather_{}(in{} + ({}), {}, lanes)", name_of(view.type.element), input, at,
                     number(step));
}

std::string KernelSource::plain_write(const IndexSpace& space, std::string_view value) {
  const View& view = command.outputs[0];
  const std::string at = offset(space, view.strides());
  if (!space.lane_axis) return store(0, at, value);
  const std::string_view type = name_of(view.type.element);
  if (vectorised(view, space, view.strides()))
    return fmt::format("store4_{}(out0 + {}, {});", type, at, value);
  return fmt::format("scatter_{}(out0 + {}, {}, lanes, {});", type, at,
                     number(view.strides()[*space.lane_axis]), value);
}

std::string KernelSource::write(const IndexSpace& space, std::string_view value) {
  if (spliced_.empty()) return plain_write(space, value);
  const std::string computed = steps(space, spliced_, own_inputs());
  return fmt::format("{{ const {0} made = {1}; {0} v = made; {2} {3} }}", space.real(), value, computed,
                     plain_write(space, "v"));
}

std::string KernelSource::steps(const IndexSpace& space, const ops::Epilogue& epilogue, size_t first) {
  std::string text;
  for (const ops::EpilogueStep& step : epilogue) {
    // A quotient is often rounded next.
    divides_ |= step.combines ? step.combine.kind == ops::BinaryKind::div
                              : step.unary.kind == ops::UnaryKind::reciprocal;
    text += step.combines ? fmt::format("{{ const {} u = {}; {} }}", space.real(), read(first++, space),
                                        binary_formula(step.combine.kind, space.real()))
                          : unary_formula(*this, step.unary, space.real());
  }
  return text;
}

void KernelSource::define_epilogue(const IndexSpace& space, const ops::Epilogue& epilogue, size_t first,
                                   std::string before) {
  before += steps(space, epilogue, first);
  define("EPILOGUE", before + write(space, "v"));
}

size_t KernelSource::own_inputs() const { return command.inputs.size() - ops::extra_operands(spliced_); }

int64_t KernelSource::default_group_size() const {
  return std::min<int64_t>(hardware.traits.gpu ? 128 : 64, std::bit_floor<uint64_t>(hardware.max_group_size));
}

Launch KernelSource::finish(std::string_view kernel, int64_t groups, int64_t threads, Extra extra) {
  // A GPU's driver spends time on every buffer of every launch, so each is passed once. Elsewhere each
  // operand brings its own, so that more commands share a program.
  // A large layer gains more from `restrict`, which also needs a buffer for each operand.
  constexpr int64_t kLargeResult = 1 << 19;
  const bool large = command.outputs[0].type.count() > kLargeResult;
  std::string arguments;
  std::vector<std::string> buffers;
  std::vector<bool> shares_buffer;
  const auto declare = [&](const std::string& name, std::string buffer, bool writes, std::string_view type) {
    if (!hardware.traits.gpu || large) buffer = name;
    const std::string_view qualifier = writes ? "" : "const ";
    shares_buffer.push_back(std::ranges::count(buffers, buffer) != 0);
    if (!shares_buffer.back()) {
      arguments += buffer == "arena" ? "global uchar* arena_base, "
                                     : fmt::format("global {}uchar* restrict {}_base, ", qualifier, buffer);
    }
    arguments += fmt::format("ulong {}_at, ", name);
    define(name, fmt::format("((global {}{}*)({}_base + {}_at))", qualifier, type, buffer, name));
    buffers.push_back(std::move(buffer));
  };
  for (size_t i = 0; i < command.inputs.size(); ++i) {
    const View& view = command.inputs[i];
    const bool constant = program_.storages[view.storage].space == Space::constant;
    const char* const buffer = constant ? "constants" : in_place_ == i ? "callers" : "arena";
    declare(fmt::format("in{}", i), buffer, false, c_type(view.type.element));
  }
  for (size_t i = 0; i < command.outputs.size(); ++i)
    declare(fmt::format("out{}", i), "arena", true, c_type(command.outputs[i].type.element));
  if (extra != Extra::nothing)
    declare("extra", extra == Extra::frames ? "frames" : "arena", extra == Extra::error_flag, "uchar");
  const bool has_numbers = !numbers_.empty() || !tables_.empty();
  define("ARGUMENTS", has_numbers ? arguments + "NUMBERS" : arguments.substr(0, arguments.rfind(',')));
  define("THE_NUMBERS", has_numbers ? "P" : "0");
  define_literal("THREADS", threads);
  define_literal("TABLES", std::ssize(numbers_));
  define_literal("SPECIALISED", hardware.traits.gpu ? 1 : 0);
  define_literal("PTX", hardware.traits.ptx ? 1 : 0);
  numbers_.insert(numbers_.end(), tables_.begin(), tables_.end());
  return {.source = fmt::format("{}{}{}", header_, kPrelude, kernel),
          .numbers = std::move(numbers_),
          .groups = groups,
          .threads = threads,
          .extra = extra,
          .shares_buffer = std::move(shares_buffer),
          .exact_division = divides_,
          .in_place = in_place_};
}

}  // namespace sluice::opencl
