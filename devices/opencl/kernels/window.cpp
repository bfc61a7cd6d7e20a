#include <algorithm>

#include "core/base/error.hpp"
#include "devices/opencl/kernels/kernels.hpp"

namespace sluice::opencl {
namespace {

constexpr std::string_view kWindowSource =
#include "devices/opencl/kernels/window.cl.inc"
    ;

/// The entry for y or x in a list with one for each spatial axis; a lone axis is x.
int64_t along_y(const Ints& values, int64_t otherwise) { return values.size() == 2 ? values[0] : otherwise; }

constexpr size_t kY = 3;  // once the channels are split

std::optional<Ports> channels_last(const Site& site) {
  const Element element = site.results[0].element;
  const bool pools_bytes =
      site.op.as<ops::Pool>() != nullptr && (element == Element::u8 || element == Element::i8);
  if (!(all_float(site) || pools_bytes) || site.results[0].rank() > 4) return std::nullopt;
  Ports ports = free_ports(site);
  ports.outputs[0] = {{1}};
  return ports;
}

std::optional<Ports> accept_pool(const Site& site) {
  return site.op.as<ops::Pool>() != nullptr ? channels_last(site) : std::nullopt;
}

std::optional<Ports> accept_depthwise(const Site& site) {
  const auto* conv = site.op.as<ops::Conv>();
  if (conv == nullptr || conv->groups == 1 || conv->groups != site.operands[0].type.shape[1] ||
      conv->groups != site.results[0].shape[1]) {
    return std::nullopt;
  }
  std::optional<Ports> ports = channels_last(site);
  if (ports) ports->inputs[1] = {site.results[0].rank() == 4 ? Ints{2, 3, 0} : Ints{2, 0}};
  return ports;
}

struct Block {
  int64_t height;
  int64_t width;
};

/// Larger blocks read less, for as long as they leave enough work-items to fill the device.
std::vector<Block> blocks_for(const KernelSource& source, const ops::Window& window) {
  constexpr int64_t kMaxTaps = 49;
  constexpr int64_t kItemsAUnit = 512;
  const Shape& shape = source.command.outputs[0].shape();
  const auto large = [](int64_t stride) { return stride > 2; };
  if (!source.hardware.traits.gpu || element_count(window.size) > kMaxTaps ||
      std::ranges::max(window.dilations) > 1 || std::ranges::any_of(window.strides, large) ||
      window.size.size() == 1) {
    return {{1, 1}};
  }
  std::vector<Block> blocks{{2, 4}, {2, 2}, {1, 2}, {1, 1}};
  const auto first = std::find_if(blocks.begin(), blocks.end() - 1, [&](const Block& block) {
    return element_count(shape) / (4 * block.height * block.width) >=
           kItemsAUnit * source.hardware.compute_units;
  });
  std::rotate(blocks.begin(), first, first + 1);
  return blocks;
}

void define_average(KernelSource& source, const ops::Pool& pool) {
  const Shape& shape = source.command.inputs[0].shape();
  const int64_t padded = pool.kind == ops::PoolKind::average_padded ? 1 : 0;
  source.define_number("COUNT_TOP", -padded * along_y(pool.window.pad_before, 0));
  source.define_number("COUNT_LEFT", -padded * pool.window.pad_before.back());
  source.define_number("COUNT_BOTTOM", shape[kY] + padded * along_y(pool.window.pad_after, 0));
  source.define_number("COUNT_RIGHT", shape.back() + padded * pool.window.pad_after.back());
}

Launch generate(KernelSource& source, size_t variant) {
  const Command& command = source.command;
  const auto* conv = command.op.as<ops::Conv>();
  const auto* pool = command.op.as<ops::Pool>();
  const ops::Window& window = conv != nullptr ? conv->window : pool->window;
  conv != nullptr ? source.split_channels({1, 2}) : source.split_channels({});
  const Shape& shape = command.outputs[0].shape();
  const int64_t channels = shape[1] * shape[2];
  const IndexSpace space{
      shape, {{"picture", {0}}, {"channel", {1, 2}}, {"y", {3}}, {"x", {4}}}, 2, shape[2] % 4 == 0};
  IndexSpace over_input = space;
  over_input.shape = command.inputs[0].shape();
  const IndexSpace over_channels{{channels}, {{"channel", {0}}}, 0, space.full_lanes};

  define_window(source, window);
  source.define_number("PICTURES", shape[0]);
  source.define_number("CHANNELS", channels);
  source.define("TOGETHER", source.divisor(shape[2]));
  source.define_literal("BLOCKED", shape[1] > 1 ? 1 : 0);
  source.define("PIXEL", source.read(0, over_input));
  source.define_literal("MAXIMUM", pool != nullptr && pool->kind == ops::PoolKind::max ? 1 : 0);
  source.define_literal("AVERAGE", pool != nullptr && pool->kind != ops::PoolKind::max ? 1 : 0);
  if (conv != nullptr) {
    source.define("WEIGHT", source.read(1, over_channels, {1}, "(tap_y * WINDOW_WIDTH + tap_x) * CHANNELS"));
    source.define_epilogue(space, conv->epilogue, 3, fmt::format("v += {};", source.read(2, over_channels)));
  } else {
    source.define("WEIGHT", "1.0f");
    define_average(source, *pool);
    source.define_epilogue(space);
  }

  constexpr int64_t kLongestUnrolled = 16;
  const std::vector<Block> blocks = blocks_for(source, window);
  const Block block = blocks.at(variant);
  source.define_literal("BLOCK_HEIGHT", block.height);
  source.define_literal("BLOCK_WIDTH", block.width);
  source.define("UNROLL_ROWS", blocks.size() > 1 ? "UNROLL" : "");
  source.define("UNROLL_COLUMNS",
                blocks.size() > 1 || window.size.back() <= kLongestUnrolled ? "UNROLL" : "");
  const int64_t items = shape[0] * divide_up(channels, 4) * divide_up(shape[kY], block.height) *
                        divide_up(shape.back(), block.width);
  const int64_t threads = source.default_group_size();
  Launch launch = source.finish(kWindowSource, divide_up(items, threads), threads);
  launch.variant = fmt::format("{}x{}", block.height, block.width);
  launch.variants = blocks.size();
  return launch;
}

}  // namespace

const Kernel kDepthwiseKernel{kDepthwiseName, accept_depthwise, generate, true};
const Kernel kPoolKernel{kPoolName, accept_pool, generate, true};

void define_window(KernelSource& source, const ops::Window& window) {
  const Shape& input = source.command.inputs[0].shape();
  const Shape& output = source.command.outputs[0].shape();
  source.define_number("HEIGHT", input[kY]);
  source.define_number("WIDTH", input.back());
  source.define_number("OUT_HEIGHT", output[kY]);
  source.define_number("OUT_WIDTH", output.back());
  source.define_number("WINDOW_HEIGHT", along_y(window.size, 1));
  source.define_number("WINDOW_WIDTH", window.size.back());
  source.define_number("STRIDE_Y", along_y(window.strides, 1));
  source.define_number("STRIDE_X", window.strides.back());
  source.define_number("DILATION_Y", along_y(window.dilations, 1));
  source.define_number("DILATION_X", window.dilations.back());
  source.define_number("PAD_TOP", along_y(window.pad_before, 0));
  source.define_number("PAD_LEFT", window.pad_before.back());
}

}  // namespace sluice::opencl
