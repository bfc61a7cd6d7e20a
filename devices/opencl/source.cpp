#include "devices/opencl/source.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "core/base/error.hpp"

namespace sluice::opencl {
namespace {

constexpr std::string_view kPrelude =
#include "devices/opencl/prelude.cl.inc"
    ;

/// Types that kernels only copy get an integer of their size.
std::string_view c_type(Element element) {
  constexpr std::array<std::string_view, 13> kNames{"float", "half",  "ushort", "long", "char",
                                                    "uchar", "short", "ushort", "int",  "uint",
                                                    "long",  "long",  "uchar"};
  return kNames.at(static_cast<size_t>(element));
}

bool is_real(Element element) { return element == Element::f32 || element == Element::f16; }

struct Run {
  int64_t size;
  int64_t stride;
};

/// The axes of a counter, innermost first, with neighbours joined where the strides allow.
std::vector<Run> runs_of(const Counter& counter, const Shape& shape, const Ints& strides) {
  std::vector<Run> runs;
  for (auto axis = counter.axes.rbegin(); axis != counter.axes.rend(); ++axis) {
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
    : command(of), hardware(on), program_(program) {}

std::string KernelSource::number(int64_t value) {
  require(value > INT32_MIN && value <= INT32_MAX, "{} is too large for an OpenCL kernel's index", value);
  if (hardware.traits.gpu) return fmt::format("({})", value);
  numbers_.push_back(static_cast<int32_t>(value));
  return fmt::format("P[{}]", numbers_.size() - 1);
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

void KernelSource::fix(std::string_view name, int64_t value) { define(name, std::to_string(value)); }

Element KernelSource::stored(const View& view) const {
  return program_.storages[view.storage].halved ? Element::f16 : view.type.element;
}

bool KernelSource::aligned(const View& view, int64_t axis, int64_t count) {
  for (int64_t other = 0; other < std::ssize(view.shape()); ++other) {
    if (other != axis && view.shape()[other] > 1 && view.strides()[other] % count != 0) return false;
  }
  return view.strides()[axis] == 1 && view.shape()[axis] % count == 0 && view.place.offset % count == 0;
}

std::string KernelSource::offset(const Walk& walk, const Ints& strides) {
  std::string sum = "0";
  for (const Counter& counter : walk.counters) {
    const std::vector<Run> runs = runs_of(counter, walk.shape, strides);
    // A counter with one run or none gets one term, so that more commands share a program.
    if (runs.size() <= 1) {
      sum += fmt::format(" + {} * {}", counter.name, number(runs.empty() ? 0 : runs[0].stride));
      continue;
    }
    int64_t inside = 1;
    for (const Run& run : runs) {
      std::string index = "(uint)" + counter.name;
      if (&run != &runs.front()) index += " / " + number(inside);
      if (&run != &runs.back()) index += " % " + number(run.size);
      sum += fmt::format(" + (int)({}) * {}", index, number(run.stride));
      inside *= run.size;
    }
  }
  return "(" + sum + ")";
}

std::string KernelSource::coordinate(const Walk& walk, int64_t axis) {
  Ints strides(walk.shape.size(), 0);
  strides[axis] = 1;
  return offset(walk, strides);
}

std::string KernelSource::load(size_t input, std::string_view at) const {
  const Element element = stored(command.inputs[input]);
  if (!is_real(element)) return fmt::format("(long)in{}[{}]", input, at);
  return fmt::format("load_{}(in{} + ({}))", name_of(element), input, at);
}

std::string KernelSource::load4(size_t input, std::string_view at) const {
  return fmt::format("load4_{}(in{} + ({}))", name_of(stored(command.inputs[input])), input, at);
}

std::string KernelSource::store(size_t output, std::string_view at, std::string_view value) const {
  const Element element = stored(command.outputs[output]);
  if (!is_real(element)) return fmt::format("out{}[{}] = ({})({});", output, at, c_type(element), value);
  return fmt::format("store_{}(out{} + ({}), {});", name_of(element), output, at, value);
}

bool KernelSource::in_fours(const View& view, const Walk& walk, const Ints& strides) {
  // The view's own strides count too, since a read may go beyond the walk by multiples of them.
  const auto misaligned = [](int64_t size, int64_t stride) { return size > 1 && stride % 4 != 0; };
  int own = 0;
  for (size_t axis = 0; axis < view.type.rank(); ++axis)
    own += misaligned(view.shape()[axis], view.strides()[axis]) ? 1 : 0;
  return walk.whole && strides[*walk.lane_axis] == 1 && own <= 1 && view.place.offset % 4 == 0;
}

std::string KernelSource::read(size_t input, const Walk& walk) {
  const View& view = command.inputs[input];
  return read(input, walk, broadcast_strides(view.shape(), view.strides(), walk.shape));
}

std::string KernelSource::read(size_t input, const Walk& walk, const Ints& strides, std::string_view beyond) {
  const View& view = command.inputs[input];
  const std::string at = fmt::format("{} + {}", offset(walk, strides), beyond);
  if (!walk.lane_axis) return load(input, at);
  if (in_fours(view, walk, strides)) return load4(input, at);
  const int64_t step = strides[*walk.lane_axis];
  if (step == 0 && hardware.traits.gpu) return fmt::format("(float4)({})", load(input, at));
  return fmt::format("gather_{}(in{} + ({}), {}, lanes)", name_of(stored(view)), input, at, number(step));
}

std::string KernelSource::write(const Walk& walk, std::string_view value) {
  const View& view = command.outputs[0];
  const std::string at = offset(walk, view.strides());
  if (!walk.lane_axis) return store(0, at, value);
  const std::string_view type = name_of(stored(view));
  if (in_fours(view, walk, view.strides())) return fmt::format("store4_{}(out0 + {}, {});", type, at, value);
  return fmt::format("scatter_{}(out0 + {}, {}, lanes, {});", type, at,
                     number(view.strides()[*walk.lane_axis]), value);
}

void KernelSource::define_epilogue(const Walk& walk, const ops::Epilogue& epilogue, size_t first,
                                   std::string before) {
  for (const ops::EpilogueStep& step : epilogue) {
    before += step.combines ? fmt::format("{{ const {} u = {}; {} }}", walk.real(), read(first++, walk),
                                          binary_formula(step.combine.kind, walk.real()))
                            : unary_formula(*this, step.unary, walk.real());
  }
  define("EPILOGUE", before + write(walk, "v"));
}

int64_t KernelSource::usual_threads() const {
  return std::min<int64_t>(hardware.traits.gpu ? 128 : 64, std::bit_floor<uint64_t>(hardware.most_threads));
}

Launch KernelSource::finish(std::string_view kernel, int64_t groups, int64_t threads, Extra extra) {
  std::string arguments;
  const auto declare = [&](const std::string& name, std::string_view qualifier, std::string_view type) {
    arguments += fmt::format("global {0}uchar* restrict {1}_base, ulong {1}_at, ", qualifier, name);
    define(name, fmt::format("((global {0}{1}*)({2}_base + {2}_at))", qualifier, type, name));
  };
  for (size_t i = 0; i < command.inputs.size(); ++i)
    declare(fmt::format("in{}", i), "const ", c_type(stored(command.inputs[i])));
  for (size_t i = 0; i < command.outputs.size(); ++i)
    declare(fmt::format("out{}", i), "", c_type(stored(command.outputs[i])));
  if (extra != Extra::nothing) declare("extra", extra == Extra::frames ? "const " : "", "uchar");
  define("ARGUMENTS", arguments + "NUMBERS");
  fix("THREADS", threads);
  fix("TABLES", std::ssize(numbers_));
  fix("SPECIALISED", hardware.traits.gpu ? 1 : 0);
  fix("PTX", hardware.traits.ptx ? 1 : 0);
  numbers_.insert(numbers_.end(), tables_.begin(), tables_.end());
  return {fmt::format("{}{}{}", header_, kPrelude, kernel), std::move(numbers_), groups, threads, extra};
}

}  // namespace sluice::opencl
