#include <algorithm>

#include "core/base/error.hpp"
#include "core/graph/ops/composite.hpp"
#include "core/graph/ops/expr.hpp"
#include "devices/opencl/kernels/kernels.hpp"
#include "devices/opencl/kernels/tiles.hpp"

namespace sluice::opencl {
namespace {

constexpr std::string_view kTensorCoreSource =
#include "devices/opencl/kernels/tensor_cores.cl.inc"
    ;
constexpr std::string_view kProductSource =
#include "devices/opencl/kernels/product.cl.inc"
    ;
constexpr std::string_view kWgmmaSource =
#include "devices/opencl/kernels/wgmma.cl.inc"
    ;
constexpr std::string_view kGemmSource =
#include "devices/opencl/kernels/gemm.cl.inc"
    ;

/// Says how to fetch an operand. `run` is the most elements along k, 1, 4 or 8, that lie together, aligned.
void define_fetch(KernelSource& source, std::string_view name, size_t input, int64_t run, Product& product) {
  const Element kept = product.tensor_cores ? Element::f16 : Element::f32;
  const bool copied = source.hardware.traits.ptx && source.command.inputs[input].type.element == kept &&
                      run >= (product.tensor_cores ? 8 : 4);
  source.define(fmt::format("{}_ONE(at)", name), source.load(input, "at"));
  source.define(fmt::format("{}_FOUR(at)", name), source.load4(input, "at"));
  source.define_literal(fmt::format("{}_ALIGNED", name), run >= 4 ? 1 : 0);
  source.define_literal(fmt::format("{}_COPIED", name), copied ? 1 : 0);
  product.copied_operands += copied ? 1 : 0;
}

/// For an operand whose k runs along `axis` for `length` elements at a time.
int64_t longest_run(const View& view, int64_t axis, int64_t length) {
  for (const int64_t run : {8, 4}) {
    if (length % run == 0 && KernelSource::aligned(view, axis, run)) return run;
  }
  return 1;
}

bool has_tensor_cores(const KernelSource& source) {
  return source.hardware.traits.ptx && source.command.inputs[1].type.element == Element::f16;
}

/// What becomes of a product's sums.
struct Ending {
  IndexSpace space;
  ops::Epilogue epilogue;
  size_t first_operand = 0;  ///< of the epilogue
  std::string bias;
};

/// With `starts_with_addends`, START is the sum of all that is first added to a product, for the sums to
/// start from. They are then loaded all at once, while the first operands are still on their way.
void define_ending(KernelSource& source, Ending ending, bool starts_with_addends) {
  if (!starts_with_addends) {
    source.define_epilogue(ending.space, ending.epilogue, ending.first_operand,
                           ending.bias.empty() ? "" : fmt::format("v += {};", ending.bias));
    return;
  }
  if (ending.bias.empty()) ending.bias = "(float4)(0.0f)";
  ops::Epilogue& steps = ending.epilogue;
  for (; !steps.empty() && steps[0].combines && steps[0].combine.kind == ops::BinaryKind::add;
       steps.erase(steps.begin()))
    ending.bias += " + " + source.read(ending.first_operand++, ending.space);
  source.define("START", ending.bias);
  source.define_epilogue(ending.space, steps, ending.first_operand);
}

void define_wgmma(KernelSource& source, const Tile& tile) {
  const int64_t sums = tile.tile_columns / 2;
  std::string places;
  std::string operands;
  for (int64_t i = 0; i < sums; ++i) {
    places += fmt::format("{}%{}", i == 0 ? "" : ", ", i);
    operands += fmt::format(R"({}"+f"(sums[{}]))", i == 0 ? "" : ", ", i);
  }
  source.define("HOPPER", fmt::format(R"("{} ")", kHopperOnly));
  source.define("WGMMA(a, b)",
                fmt::format(R"(__asm__ volatile(HOPPER "wgmma.mma_async.sync.aligned.m64n{}k16.f32.f16.f16 )"
                            R"({{{}}}, %{}, %{}, 1, 1, 1, 0, 0;" : {} : "l"(a), "l"(b)))",
                            tile.tile_columns, places, sums, sums + 1, operands));
}

Launch finish(KernelSource& source, const Product& product, const Ending& ending, size_t variant) {
  const std::vector<Tile> tiles = tiles_for(product, source.hardware);
  const Tile& tile = tiles.at(variant);
  define_ending(source, ending, tile.warp_groups);
  source.define_number("BATCHES", product.batches);
  source.define_number("ALL_ROWS", product.rows);
  source.define_number("ALL_COLUMNS", product.columns);
  source.define_number("DEPTH", product.depth);
  source.define_literal("WINDOWED", product.windowed ? 1 : 0);
  source.define_literal("MMA", product.tensor_cores ? 1 : 0);
  source.define_literal("TILE_ROWS", tile.tile_rows);
  source.define_literal("TILE_COLUMNS", tile.tile_columns);
  source.define_literal("CHUNKS", tile.chunks);
  source.define_literal("ROWS", tile.rows);
  source.define_literal("QUADS", tile.quads);
  source.define_literal("SLICES", tile.slices);
  source.define_literal("STAGES", tile.stages);
  source.define_literal("LOCAL_CHUNKS", tile.local_chunks(product));
  int64_t groups = tile.groups(product);
  if (tile.warp_groups) {
    // A group that has a compute unit to itself leaves it idle between two tiles, unless it makes both.
    if (tile.resident_on_hopper(product) == 1) groups = std::min(groups, source.hardware.compute_units);
    source.define_literal("GROUPS", groups);
    define_wgmma(source, tile);
  }
  Launch launch = source.finish(fmt::format("{}{}{}", product.tensor_cores ? kTensorCoreSource : "",
                                            kProductSource, tile.warp_groups ? kWgmmaSource : kGemmSource),
                                groups, tile.threads());
  if (tile.warp_groups) launch.resident_on_hopper = tile.resident_on_hopper(product);
  launch.variant = fmt::format("{}x{}x{}/{}x{}/{}/{}{}", tile.tile_rows, tile.tile_columns, tile.chunks,
                               tile.rows, tile.quads, tile.slices, tile.stages, tile.warp_groups ? "w" : "");
  launch.variants = tiles.size();
  return launch;
}

std::optional<Ports> convolution_ports(const Site& site) {
  const size_t rank = site.results[0].rank();
  if (!all_float(site) || rank > 4) return std::nullopt;
  Ports ports = free_ports(site);
  // Channels that cannot be fetched in fours, such as a picture's, are read where they lie.
  if (site.operands[1].type.shape[1] % 4 == 0) ports.inputs[0] = {{1}};
  ports.inputs[1] = {rank == 4 ? Ints{0, 2, 3, 1} : Ints{0, 2, 1}};
  ports.outputs[0] = {{1}};
  return ports;
}

std::optional<Ports> accept_conv(const Site& site) {
  return site.op.as<ops::Conv>() != nullptr ? convolution_ports(site) : std::nullopt;
}

std::optional<Ports> accept_separable(const Site& site) {
  constexpr int64_t kMaxTaps = 25;  // each is a load that waits in a register
  const auto* separable = site.op.as<ops::Separable>();
  if (separable == nullptr || element_count(separable->depthwise.window.size) > kMaxTaps) return std::nullopt;
  std::optional<Ports> ports = convolution_ports(site);
  if (ports) ports->inputs[site.operands.size() - 2] = {{2, 3, 0}};
  return ports;
}

/// Defines all but how A is fetched. Each row has one place of the window.
std::pair<Product, Ending> define_convolution(KernelSource& source, const ops::Conv& conv, bool windowed) {
  const View& data = source.command.inputs[0];
  const View& weights = source.command.inputs[1];
  const Shape& shape = source.command.outputs[0].shape();
  const int64_t filters = weights.shape()[0];
  const int64_t channels = weights.shape()[1];
  Product product{conv.groups,
                  element_count(shape) / filters,
                  filters / conv.groups,
                  weights.type.count() / filters,
                  has_tensor_cores(source),
                  windowed};
  const FlatIndex row{"row", {0, 3, 4}};

  Ints strides = data.strides();
  strides[3] *= conv.window.strides.front();
  strides[4] *= conv.window.strides.back();
  const std::string origin = fmt::format("{} + batch * {}", source.offset({shape, {row}}, strides),
                                         source.number(conv.groups > 1 ? channels * strides[2] : 0));
  if (windowed) {
    define_window(source, conv.window);
    source.define_number("CHANNELS", channels);
    source.define_number("Y_STEP", data.strides()[3]);
    source.define_number("X_STEP", data.strides()[4]);
    source.define("A_ORIGIN", fmt::format("{} - PAD_TOP * Y_STEP - PAD_LEFT * X_STEP, "
                                          "(int)((uint)row / OUT_WIDTH % OUT_HEIGHT) * STRIDE_Y - PAD_TOP, "
                                          "(int)((uint)row % OUT_WIDTH) * STRIDE_X - PAD_LEFT",
                                          origin));
  } else {
    source.define("A_ORIGIN", fmt::format("{}, 0, 0", origin));
  }
  source.define("A_ALONG(c)", source.offset({data.shape(), {{"(c)", {1, 2}}}}, strides));
  source.define("B_ORIGIN", "(batch * ALL_COLUMNS + column) * DEPTH");
  source.define_literal("B_STEP", 1);
  const View flat{weights.storage,
                  {weights.type.element, {filters, product.depth}},
                  {weights.place.offset, {product.depth, 1}}};
  define_fetch(source, "B", 1, longest_run(flat, 1, product.depth), product);

  const bool whole = product.columns % 4 == 0;
  const std::string bias = source.read(2, {{filters}, {{"channel", {0}}}, 0, whole});
  return {product, {{shape, {row, {"channel", {1, 2}}}, 2, whole}, conv.epilogue, 3, bias}};
}

Launch generate_conv(KernelSource& source, size_t variant) {
  const ops::Conv& conv = *source.command.op.as<ops::Conv>();
  source.split_channels({1, 2});
  auto [product, ending] =
      define_convolution(source, conv, element_count(conv.window.size) > 1 || is_padded(conv.window));
  define_fetch(source, "A", 0, longest_run(source.command.inputs[0], 2, source.command.inputs[1].shape()[1]),
               product);
  return finish(source, product, ending, variant);
}

Launch generate_separable(KernelSource& source, size_t variant) {
  const ops::Separable& separable = *source.command.op.as<ops::Separable>();
  const ops::Conv& first = separable.depthwise;
  const size_t taps = 3 + ops::extra_operands(separable.epilogue);
  source.split_channels({1, 2, taps, taps + 1});
  auto [product, ending] = define_convolution(source, {first.window, 1, separable.epilogue}, true);
  product.taps = element_count(first.window.size);

  const IndexSpace channels{{first.groups}, {{"channel", {0}}}, 0, first.groups % 4 == 0};
  source.define("A_PIXEL(at)", source.read(0, channels, {source.command.inputs[0].strides()[2]}, "(at)"));
  source.define("A_WEIGHT(tap)", source.read(taps, channels, {1}, "(tap) * CHANNELS"));
  source.define("A_BIAS", source.read(taps + 1, channels));
  source.define("A_ACTIVATION", source.steps(channels, first.epilogue, 0));
  source.define_literal("A_COPIED", 0);
  return finish(source, product, ending, variant);
}

std::optional<Ports> accept_matmul(const Site& site) {
  if (site.op.as<ops::MatMul>() == nullptr || !all_float(site)) return std::nullopt;
  Ports ports = free_ports(site);
  if (site.operands[1].constant) ports.inputs[1] = {{std::ssize(site.operands[1].type.shape) - 2}};
  return ports;
}

Launch generate_matmul(KernelSource& source, size_t variant) {
  const Command& command = source.command;
  const View& a = command.inputs[0];
  const View& b = command.inputs[1];
  const Shape& shape = command.outputs[0].shape();
  const int64_t last = std::ssize(shape) - 1;
  const int64_t depth = a.shape().back();
  const auto strides_of = [&](const View& view) {
    Shape whole = shape;
    std::copy(view.shape().end() - 2, view.shape().end(), whole.end() - 2);
    return broadcast_strides(view.shape(), view.strides(), whole);
  };
  const Ints a_strides = strides_of(a);
  const Ints b_strides = strides_of(b);

  // Leading axes that share one B only add rows.
  Product product{1, shape[last - 1], shape[last], depth, has_tensor_cores(source)};
  FlatIndex batch{"batch", {}};
  FlatIndex row{"row", {}};
  for (int64_t axis = 0; axis < last - 1; ++axis) {
    (b_strides[axis] == 0 ? row : batch).axes.push_back(axis);
    (b_strides[axis] == 0 ? product.rows : product.batches) *= shape[axis];
  }
  row.axes.push_back(last - 1);
  const FlatIndex column{"column", {last}};

  source.define("A_ORIGIN", fmt::format("{}, 0, 0", source.offset({shape, {batch, row}}, a_strides)));
  source.define("B_ORIGIN", source.offset({shape, {batch, column}}, b_strides));
  source.define("A_ALONG(c)", "(c) * " + source.number(a_strides[last]));
  source.define_number("B_STEP", b_strides[last - 1]);
  define_fetch(source, "A", 0, longest_run(a, std::ssize(a.shape()) - 1, depth), product);
  define_fetch(source, "B", 1, longest_run(b, std::ssize(b.shape()) - 2, depth), product);
  const IndexSpace space{shape, {batch, row, column}, last, shape[last] % 4 == 0};
  return finish(source, product, {space, command.op.as<ops::MatMul>()->epilogue, 2}, variant);
}

}  // namespace

std::string_view tensor_core_source() { return kTensorCoreSource; }

const Kernel kConvKernel{"conv", accept_conv, generate_conv, true};
const Kernel kSeparableKernel{"separable", accept_separable, generate_separable};
const Kernel kMatMulKernel{"matmul", accept_matmul, generate_matmul};

}  // namespace sluice::opencl
