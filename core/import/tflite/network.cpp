#include "core/graph/ops/conv_transpose.hpp"
#include "core/graph/ops/window.hpp"
#include "core/import/tflite/call.hpp"

// Convolutions, pools, products and normalisations.

namespace sluice::tflite {
namespace {

Window make_window(const Shape& size, Ints strides, Ints dilations, schema::Padding padding,
                   const Shape& spatial) {
  const Ints none(size.size(), 0);
  Window window{size, std::move(strides), std::move(dilations), none, none};
  check_window(window, spatial.size());
  if (padding == schema::Padding::SAME) pad_same(window, spatial, true);
  return window;
}

Shape spatial_sizes(Expr x) { return axes_between(x.shape(), 2); }

/// Input `index`, or zeros. An integer bias is in units of the data's scale times the weights'.
Expr bias_of(const Call& call, size_t index, size_t data, int64_t channels) {
  if (!call.optional(index)) return call.constant(Tensor({call[data].element(), {channels}}));
  const Expr bias = reshape(call[index], {-1});
  if (is_float(bias.element())) return bias;
  const auto scales = [&](size_t input) {
    const std::optional<Scales> given = scales_of(call.input_tensor(input));
    require(given.has_value(), "the bias is of integers, but input {} is not quantised", input);
    return call.constant(Tensor::floats({std::ssize(given->scales)}, given->scales));
  };
  const Expr data_scale = scales(data);
  const Expr unit = data_scale * scales(1);
  return cast(bias, Element::f32) * unit;
}

/// The weights, which are input 1, with their axes in `order`.
Expr weights_of(const Call& call, size_t data, const Ints& order) {
  // Early converters marked signed weights as unsigned in such layers.
  require(call.input_tensor(1).type() != schema::TensorType::UINT8 || is_quantised(call.input_tensor(data)),
          "uint8 weights on float data are a form of TensorFlow 1.12; convert the model again");
  return permute(call[1], order);
}

/// `order` turns the weights into [out, in / groups, window...].
template <class Options>
Expr convolve(const Call& call, const Options& options, const Ints& order, Ints strides, Ints dilations) {
  Expr x = channels_first(call[0]);
  const Expr weights = weights_of(call, 0, order);
  require(weights.size(1) > 0, "the weights have no channels");
  Conv conv{make_window(spatial_sizes(weights), std::move(strides), std::move(dilations), options.padding(),
                        spatial_sizes(x)),
            x.size(1) / weights.size(1)};
  x = dequantize_last(absorb_pad(x, conv.window));
  return channels_last(
      activate(emit(conv, {x, weights, bias_of(call, 2, 0, weights.size(0))}), options.activation()));
}

/// The weights are [out, height, width, in / groups].
Results conv_2d(const Call& call) {
  const auto& o = call.options<schema::Conv2DOptions>();
  return convolve(call, o, {0, 3, 1, 2}, {o.stride_h(), o.stride_w()}, {o.dilation_h(), o.dilation_w()});
}

/// The weights are [1, height, width, out].
Results depthwise_conv_2d(const Call& call) {
  const auto& o = call.options<schema::DepthwiseConv2DOptions>();
  return convolve(call, o, {3, 0, 1, 2}, {o.stride_h(), o.stride_w()}, {o.dilation_h(), o.dilation_w()});
}

/// The weights are [depth, height, width, in, out].
Results conv_3d(const Call& call) {
  const auto& o = call.options<schema::Conv3DOptions>();
  return convolve(call, o, {4, 3, 0, 1, 2}, {o.stride_d(), o.stride_h(), o.stride_w()},
                  {o.dilation_d(), o.dilation_h(), o.dilation_w()});
}

/// Inputs: the result's shape, weights, data, bias. `order` turns the weights into [in, out, window...].
template <class Options>
Expr convolve_transposed(const Call& call, const Options& options, const Ints& order, Ints strides,
                         Ints dilations) {
  const Expr x = channels_first(call[2]);
  const Expr weights = weights_of(call, 2, order);
  const Shape shape = call.const_shape(0);
  require(std::ssize(shape) == x.rank(), "the output shape does not fit the data");
  const Shape wanted = axes_between(shape, 1, shape.size() - 1);
  // The padding is that of the convolution which this one reverses.
  ConvTranspose op{make_window(spatial_sizes(weights), std::move(strides), std::move(dilations),
                               options.padding(), wanted),
                   1, Ints(wanted.size(), 0)};
  require(window_positions(op.window, wanted) == spatial_sizes(x),
          "the file fixes a result of {} for data of {}", to_string(wanted), to_string(spatial_sizes(x)));
  const Exprs operands{x, weights, bias_of(call, 3, 2, weights.size(1))};
  fit_output(op, operands, wanted, true);
  return channels_last(activate(emit(op, operands), options.activation()));
}

/// The weights are [out, height, width, in].
Results transpose_conv(const Call& call) {
  const auto& o = call.options<schema::TransposeConvOptions>();
  return convolve_transposed(call, o, {3, 0, 1, 2}, {o.stride_h(), o.stride_w()}, {1, 1});
}

/// The weights are [depth, height, width, out, in].
Results conv_3d_transpose(const Call& call) {
  const auto& o = call.options<schema::Conv3DOptions>();
  return convolve_transposed(call, o, {4, 3, 0, 1, 2}, {o.stride_d(), o.stride_h(), o.stride_w()},
                             {o.dilation_d(), o.dilation_h(), o.dilation_w()});
}

template <PoolKind kKind>
Expr pool(Expr x, const Window& window) {
  return emit(Pool{kKind, window, {0, 0}}, {x});
}

Expr l2_pool(Expr x, const Window& window) {
  return unary(UnaryKind::sqrt, pool<PoolKind::average>(x * x, window));
}

template <Expr (*kPool)(Expr, const Window&)>
Results pool_2d(const Call& call) {
  const auto& o = call.options<schema::Pool2DOptions>();
  const Expr x = channels_first(call[0]);
  const Window window = make_window({o.height(), o.width()}, {o.stride_h(), o.stride_w()}, {1, 1},
                                    o.padding(), spatial_sizes(x));
  return channels_last(activate(kPool(x, window), o.activation()));
}

/// The weights are [out, in].
Results fully_connected(const Call& call) {
  const auto& options = call.options<schema::FullyConnectedOptions>();
  require(options.weights_format() == 0, "shuffled weights are not supported");
  const Expr weights = weights_of(call, 0, {1, 0});
  const Expr rows = options.keep_num_dims() ? call[0] : reshape(call[0], {-1, weights.size(0)});
  Expr y = matmul(dequantize_last(rows), weights);
  if (call.optional(2)) y = y + bias_of(call, 2, 0, weights.size(1));
  return activate(y, options.activation());
}

Results batch_matmul(const Call& call) {
  const auto& options = call.options<schema::BatchMatMulOptions>();
  const Expr a = options.transpose_a() ? swap_axes(call[0], -1, -2) : call[0];
  return matmul(a, options.transpose_b() ? swap_axes(call[1], -1, -2) : call[1]);
}

Expr softmax(Expr x, float beta, bool logarithm) {
  const WorkingOrder order({x});
  return order.leave(emit(Softmax{order.axis(-1), logarithm}, {order.enter(x) * beta}));
}

Results l2_normalization(const Call& call) {
  constexpr double kLeastLength = 1e-6;
  const WorkingOrder order({call[0]});
  const Expr x = order.enter(call[0]);
  const Expr length = unary(UnaryKind::sqrt, reduce(ReduceKind::sum, x * x, {order.axis(-1)}));
  const Expr y = x / clamp(length, x.scalar(kLeastLength), {});
  return order.leave(activate(y, call.options<schema::L2NormOptions>().activation()));
}

/// Alpha scales the sum of the squares, not their mean.
Results local_response_normalization(const Call& call) {
  const auto& o = call.options<schema::LocalResponseNormalizationOptions>();
  const int64_t size = 2 * int64_t{o.radius()} + 1;
  return channels_last(local_response_norm(channels_first(call[0]), size,
                                           o.alpha() * static_cast<double>(size), o.beta(), o.bias()));
}

}  // namespace

Converters network_converters() {
  return {
      {"AVERAGE_POOL_2D", pool_2d<pool<PoolKind::average>>},
      {"BATCH_MATMUL", batch_matmul},
      {"CONV_2D", conv_2d},
      {"CONV_3D", conv_3d},
      {"CONV_3D_TRANSPOSE", conv_3d_transpose},
      {"DEPTHWISE_CONV_2D", depthwise_conv_2d},
      {"FULLY_CONNECTED", fully_connected},
      {"L2_NORMALIZATION", l2_normalization},
      {"L2_POOL_2D", pool_2d<l2_pool>},
      {"LOCAL_RESPONSE_NORMALIZATION", local_response_normalization},
      {"LOG_SOFTMAX", [](const Call& c) -> Results { return softmax(c[0], 1, true); }},
      {"MAX_POOL_2D", pool_2d<pool<PoolKind::max>>},
      {"SOFTMAX",
       [](const Call& c) -> Results {
         return softmax(c[0], c.options<schema::SoftmaxOptions>().beta(), false);
       }},
      {"TRANSPOSE_CONV", transpose_conv},
  };
}

}  // namespace sluice::tflite
