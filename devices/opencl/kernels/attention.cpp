#include "core/graph/ops/attention.hpp"

#include <algorithm>
#include <array>

#include "core/base/error.hpp"
#include "core/graph/ops/expr.hpp"
#include "devices/opencl/kernels/kernels.hpp"

namespace sluice::opencl {
namespace {

constexpr std::string_view kAttentionSource =
#include "devices/opencl/kernels/attention.cl.inc"
    ;

/// Sums of more would not fit a work-item's registers.
constexpr int64_t kMostDepth = 128;
constexpr int64_t kWarp = 32;
constexpr int64_t kQueriesAWarp = 16;

struct Blocks {
  int64_t queries;
  int64_t keys;
};

std::optional<Ports> accept(const Site& site) {
  const auto* attention = site.op.as<ops::Attention>();
  if (attention == nullptr || !all_float(site) || !attention->weights.steps.empty()) return std::nullopt;
  const auto is_affine = [](const ops::ChainStep& step) { return step.kind == ops::StepKind::affine; };
  const auto fits = [](const Operand& operand) {
    return operand.type.shape.back() % 16 == 0 && operand.type.shape.back() <= kMostDepth;
  };
  if (!std::ranges::all_of(attention->scores.steps, is_affine) || !fits(site.operands[0]) ||
      !fits(site.operands[2]))
    return std::nullopt;
  return free_ports(site);
}

/// By rising estimate of their time.
std::vector<Blocks> blocks_for(int64_t batches, int64_t queries, int64_t keys, int64_t key_depth,
                               int64_t value_depth, const Hardware& hardware) {
  std::vector<Blocks> all;
  for (const int64_t query_block : {16, 32, 64, 112, 128}) {
    for (const int64_t key_block : {32, 48, 64, 80}) {
      const int64_t stage = key_block * (key_depth + value_depth + 16);
      const int64_t halves = stage + std::max(stage, query_block * (key_depth + 8));
      if (query_block / kQueriesAWarp * kWarp <= hardware.max_group_size &&
          2 * halves <= hardware.local_bytes)
        all.push_back({query_block, key_block});
    }
  }
  require(!all.empty(), "the device's work-groups or local memory are too small for attention");
  std::ranges::stable_sort(all, {}, [&](const Blocks& blocks) {
    constexpr int64_t kResident = 3;
    const int64_t groups = divide_up(batches * divide_up(queries, blocks.queries), hardware.compute_units);
    const int64_t steps = divide_up(keys, blocks.keys);
    const int64_t work = groups * steps * blocks.keys * (blocks.queries / 8 + 6);
    return work + divide_up(groups, kResident) * steps *
                      (200 + 8 * blocks.keys + 100 * blocks.keys / blocks.queries);
  });
  return all;
}

/// Defines `name(to)` to put eight halves of an input into local memory: those of `row` from `column` on, if
/// that is `present`. The columns run along `axis`.
void define_piece(KernelSource& source, std::string_view name, size_t input, int64_t axis,
                  const FlatIndex& batch) {
  const View& view = source.command.inputs[input];
  const int64_t other = 2 * std::ssize(view.shape()) - 3 - axis;
  const IndexSpace space{view.shape(), {batch, {"row", {other}}, {"column", {axis}}}, axis, true};
  if (view.type.element == Element::f16 && KernelSource::aligned(view, axis, 8)) {
    source.define(fmt::format("{}(to)", name), fmt::format(R"(COPY_LATER("cg", to, in{} + {}, present))",
                                                           input, source.offset(space, view.strides())));
    return;
  }
  const auto four = [&](int64_t from) {
    const std::string at =
        fmt::format("{} + {}", source.offset(space, view.strides()), from * view.strides()[axis]);
    if (KernelSource::aligned(view, axis, 4)) return source.load4(input, at);
    return fmt::format("gather_{}(in{} + {}, {}, 4)", name_of(view.type.element), input, at,
                       view.strides()[axis]);
  };
  source.define(
      fmt::format("{}(to)", name),
      fmt::format("*(to) = present ? (uint4)(packed({}), packed({})) : (uint4)(0)", four(0), four(4)));
}

Launch generate(KernelSource& source, size_t variant) {
  require(source.hardware.traits.ptx, "fused attention needs tensor cores");
  const Command& command = source.command;
  const Shape& shape = command.outputs[0].shape();
  const int64_t last = std::ssize(shape) - 1;
  const FlatIndex batch{"batch", ops::counting(0, last - 1)};
  const int64_t batches = element_count(std::span(shape).first(last - 1));
  const int64_t keys = command.inputs[1].shape()[last];
  const int64_t key_depth = command.inputs[0].shape()[last];

  // The softmax takes no notice of a shift.
  float scale = 1;
  for (const ops::ChainStep& step : command.op.as<ops::Attention>()->scores.steps) scale *= step.scale;
  source.define("SCALE", source.real(scale));
  define_piece(source, "PUT_QUERIES", 0, last, batch);
  define_piece(source, "PUT_KEYS", 1, last - 1, batch);
  define_piece(source, "PUT_VALUES", 2, last, batch);
  source.define_epilogue({shape, {batch, {"row", {last - 1}}, {"column", {last}}}, last, true});

  const std::vector<Blocks> all =
      blocks_for(batches, shape[last - 1], keys, key_depth, shape[last], source.hardware);
  const Blocks& blocks = all.at(variant);
  source.define_literal("ALL_QUERIES", shape[last - 1]);
  source.define_literal("ALL_KEYS", keys);
  source.define_literal("KEY_DEPTH", key_depth);
  source.define_literal("VALUE_DEPTH", shape[last]);
  source.define_literal("KEYS", blocks.keys);
  Launch launch = source.finish(fmt::format("{}{}", tensor_core_source(), kAttentionSource),
                                batches * divide_up(shape[last - 1], blocks.queries),
                                blocks.queries / kQueriesAWarp * kWarp);
  launch.variant = fmt::format("{}x{}", blocks.queries, blocks.keys);
  launch.variants = all.size();
  return launch;
}

}  // namespace

const Kernel kAttentionKernel{"attention", accept, generate};

}  // namespace sluice::opencl
