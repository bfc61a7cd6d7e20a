#include <algorithm>
#include <cmath>

#include "core/import/onnx/layers.hpp"

// Normalisations.

namespace sluice::onnx {
namespace {

Results batch_norm(const Call& call) {
  require(!call.flag("training_mode"), "training is not supported");
  return importing::batch_norm(call[0], call[1], call[2], call[3], call[4], call.real("epsilon", 1e-5F));
}

Expr scale_and_shift(Expr x, Expr scale, Expr shift) { return shift ? x * scale + shift : x * scale; }

Expr root_mean_square(Expr x, const Ints& axes, float epsilon) {
  return unary(UnaryKind::sqrt, reduce(ReduceKind::mean, x * x, axes) + epsilon);
}

Results layer_norm(const Call& call) {
  const Expr x = call[0];
  const Normalize op{x.axis(call.integer("axis", -1)), call.real("epsilon", 1e-5F)};
  const Expr y = scale_and_shift(emit(op, {x}), call[1], call.optional(2));
  if (!call.wants(1) && !call.wants(2)) return y;
  const Ints axes = counting(op.first_axis, x.rank());
  const Expr wide = cast(x, call.element("stash_type", Element::f32));
  const Expr mean = reduce(ReduceKind::mean, wide, axes);
  return Exprs{y, mean, unary(UnaryKind::reciprocal, root_mean_square(wide - mean, axes, op.epsilon))};
}

Expr rms_normalised(Expr x, int64_t first_axis, float epsilon) {
  const Expr wide = cast(x, compute_element(x.element()));
  return cast(wide / root_mean_square(wide, counting(x.axis(first_axis), x.rank()), epsilon), x.element());
}

Results rms_norm(const Call& call) {
  const Expr y = rms_normalised(call[0], call.integer("axis", -1), call.real("epsilon", 1e-5F));
  return cast(y, call[1].element()) * call[1];
}

/// The input plus the residual plus any bias, which is also the fourth output.
Expr with_residual(const Call& call, size_t bias) {
  return (call.optional(bias) ? call[0] + call[bias] : call[0]) + call[1];
}

Results skip_layer_norm(const Call& call) {
  const Expr sum = with_residual(call, 4);
  const Expr y = emit(Normalize{sum.axis(-1), call.real("epsilon", 1e-12F)}, {sum});
  return Exprs{scale_and_shift(y, call[2], call.optional(3)), {}, {}, sum};
}

Results skip_rms_norm(const Call& call) {
  const Expr sum = with_residual(call, 3);
  return Exprs{rms_normalised(sum, -1, call.real("epsilon", 1e-12F)) * call[2], {}, {}, sum};
}

Results instance_norm(const Call& call) {
  const Expr y = emit(Normalize{2, call.real("epsilon", 1e-5F)}, {call[0]});
  const Expr scale = along_axis(call[1], 1, y.rank());
  return scale_and_shift(y, scale, along_axis(call[2], 1, y.rank()));
}

/// Before opset 21 the scale and shift are one to a group, not to a channel.
Results group_norm(const Call& call) {
  const Shape shape = known_shape(call[0]);
  const int64_t groups = call.integer("num_groups");
  require(groups > 0 && call[0].size(1) % groups == 0, "{} channels do not make {} groups", call[0].size(1),
          groups);
  Expr y = emit(Normalize{2, call.real("epsilon", 1e-5F)}, {reshape(call[0], {shape[0], groups, -1})});
  if (call[1].type().count() != groups) y = reshape(y, shape);
  const Expr scale = along_axis(call[1], 1, y.rank());
  return reshape(scale_and_shift(y, scale, along_axis(call[2], 1, y.rank())), shape);
}

Results mean_variance_norm(const Call& call) {
  const Ints axes = call.ints("axes", {0, 2, 3});
  const Expr centred = call[0] - reduce(ReduceKind::mean, call[0], axes);
  return centred / (root_mean_square(centred, axes, 0) + 1e-9);
}

Results lp_norm(const Call& call) {
  const Expr x = call[0];
  const Ints axes{call.integer("axis", -1)};
  const int64_t p = call.integer("p", 2);
  require(p == 1 || p == 2, "p is {}, not 1 or 2", p);
  const Expr sum = reduce(ReduceKind::sum, p == 1 ? unary(UnaryKind::abs, x) : x * x, axes);
  const Expr norm = p == 1 ? sum : unary(UnaryKind::sqrt, sum);
  const Expr vanishes = equal(norm, x.scalar(0));
  return x / select(vanishes, x.scalar(1), norm);
}

Results local_response_norm(const Call& call) {
  return importing::local_response_norm(call[0], call.integer("size"), call.real("alpha", 1e-4F),
                                        call.real("beta", 0.75F), call.real("bias", 1));
}

}  // namespace

Converters norm_converters() {
  return {
      {"BatchNormalization", batch_norm},
      {"GroupNormalization", group_norm},
      {"InstanceNormalization", instance_norm},
      {"LRN", local_response_norm},
      {"LayerNormalization", layer_norm},
      {"LpNormalization", lp_norm},
      {"MeanVarianceNormalization", mean_variance_norm},
      {"RMSNormalization", rms_norm},
      {"SimplifiedLayerNormalization", rms_norm},
      {"com.microsoft.SkipLayerNormalization", skip_layer_norm},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_rms_norm},
  };
}

}  // namespace sluice::onnx
