#include <cmath>
#include <tuple>

#include "core/graph/ops/indexing.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/import/einsum.hpp"
#include "core/import/onnx/layers.hpp"

// Attention and what goes with it.

namespace sluice::onnx {
namespace {

/// From [batch, sequence, heads * depth] to [batch, heads, sequence, depth]. Rank 4 is in that form already.
Expr split_heads(const Call& call, Expr x, std::string_view count_attribute) {
  const Shape shape = known_shape(x);
  if (shape.size() == 4) return x;
  const int64_t heads = call.integer(count_attribute);
  if (shape.size() != 3 || heads < 1) fail("cannot split {} into {} heads", to_string(x.type()), heads);
  return swap_axes(reshape(x, {shape[0], shape[1], heads, shape[2] / heads}), 1, 2);
}

Expr join_heads(Expr x) { return reshape(swap_axes(x, 1, 2), {x.size(0), x.size(2), x.size(1) * x.size(3)}); }

Expr after_past(Expr past, Expr x) { return past ? concat({past, x}, 2) : x; }

/// A product in which consecutive heads of `a` share one head of `b`.
Expr grouped_product(Expr a, Expr b) {
  const Expr y = matmul(reshape(a, {a.size(0), b.size(1), -1, a.size(3)}), b);
  return reshape(y, {y.size(0), a.size(1), a.size(2), b.size(3)});
}

Expr scaled_scores(const Call& call, Expr query, Expr key) {
  const float given = call.real("scale", 0);
  const double scale = given != 0 ? given : 1 / std::sqrt(static_cast<double>(query.size(3)));
  return grouped_product(query * scale, swap_axes(key, 2, 3));
}

/// Adds `penalty` wherever `allowed` is false.
Expr masked(Expr scores, Expr allowed, double penalty = -INFINITY) {
  const Expr zero = scores.scalar(0);
  return scores + select(allowed, zero, scores.scalar(penalty));
}

/// Each query sees the `past` keys and those up to its own place.
Expr causal(Expr scores, int64_t past) {
  const Expr last = unsqueeze(arange(scores, scores.size(2)), {1}) + static_cast<double>(past);
  return masked(scores, less_equal(arange(scores, scores.size(3)), last));
}

Expr within_lengths(Expr scores, Expr lengths) {
  return less(arange(scores, scores.size(3)), along_axis(cast(lengths, Element::i64), 0, 4));
}

Results attention(const Call& call) {
  const Expr query = split_heads(call, call[0], "q_num_heads");
  const Expr key = after_past(call.optional(4), split_heads(call, call[1], "kv_num_heads"));
  const Expr value = after_past(call.optional(5), split_heads(call, call[2], "kv_num_heads"));
  Exprs stages{scaled_scores(call, query, key)};
  Expr scores = stages[0];
  if (Expr mask = call.optional(3)) {
    const bool boolean = mask.element() == Element::boolean;
    Pad longer{Ints(mask.rank(), 0), Ints(mask.rank(), 0)};
    longer.after[mask.axis(-1)] = std::max<int64_t>(scores.size(3) - mask.size(-1), 0);
    mask = emit(longer, {mask, mask.scalar(boolean ? 0 : -INFINITY)});
    scores = boolean ? masked(scores, mask) : scores + cast(mask, scores.element());
  }
  if (call.flag("is_causal")) scores = causal(scores, call.optional(4) ? call[4].size(2) : 0);
  if (call.optional(6)) scores = masked(scores, within_lengths(scores, call[6]));
  stages.push_back(scores);
  const float cap = call.real("softcap", 0);
  stages.push_back(cap > 0 ? unary(UnaryKind::tanh, scores / cap) * cap : scores);
  const Expr precise = cast(stages[2], call.element("softmax_precision", scores.element()));
  stages.push_back(cast(emit(Softmax{3}, {precise}), scores.element()));
  const Expr y = cast(grouped_product(cast(stages[3], value.element()), value), query.element());
  const int64_t shown = resolve_axis(call.integer("qk_matmul_output_mode", 0), std::ssize(stages));
  return Exprs{call[0].rank() == 3 ? join_heads(y) : y, key, value, stages[shown]};
}

/// What ONNX Runtime's two attention ops share. The mask is one length to a sequence, or 0 for each hidden
/// key.
Expr attend(const Call& call, const Exprs& heads, Expr mask, Expr bias) {
  Expr scores = scaled_scores(call, heads[0], heads[1]);
  const float penalty = call.real("mask_filter_value", -10000);
  if (bias) scores = scores + bias;
  if (mask && mask.shape() == Shape{scores.size(0)}) {
    scores = masked(scores, within_lengths(scores, mask), penalty);
  } else if (mask) {
    if (mask.rank() != 2 && mask.rank() != 3)
      fail("a mask of type {} is not supported", to_string(mask.type()));
    const Expr allowed = less(mask.scalar(0), mask);
    scores = masked(scores, unsqueeze(allowed, counting(1, 5 - mask.rank())), penalty);
  }
  if (call.flag("unidirectional")) scores = causal(scores, scores.size(3) - scores.size(2));
  return join_heads(grouped_product(emit(Softmax{3}, {scores}), heads[2]));
}

Results packed_attention(const Call& call) {
  require(!call.optional(4) && !call.optional(6) && !call.flag("do_rotary"),
          "a past state or rotary embedding is not supported in this op");
  const Ints widths = call.ints("qkv_hidden_sizes", Ints(3, call[1].size(1) / 3));
  require(widths.size() == 3, "there are {} hidden sizes, not 3", widths.size());
  Exprs heads;
  int64_t start = 0;
  for (const int64_t width : widths) {
    Expr projected = matmul(call[0], slice(call[1], 1, start, width));
    if (call.optional(2)) projected = projected + slice(call[2], 0, start, width);
    heads.push_back(split_heads(call, projected, "num_heads"));
    start += width;
  }
  return attend(call, heads, call.optional(3), call.optional(5));
}

Results multi_head_attention(const Call& call) {
  require(call[0].rank() == 3 && call.optional(2) && !call.optional(8) && !call.optional(9),
          "packed inputs and shared caches are not supported");
  Exprs heads;
  int64_t start = 0;
  for (size_t input = 0; input < 3; ++input) {
    Expr x = call[input];
    if (call.optional(3) && x.rank() == 3) {
      x = x + slice(call[3], 0, start, x.size(2));
      start += x.size(2);
    }
    x = split_heads(call, x, "num_heads");
    heads.push_back(input == 0 ? x : after_past(call.optional(5 + input), x));
  }
  return Exprs{attend(call, heads, call.optional(4), call.optional(5)), heads[1], heads[2]};
}

Results rotary_embedding(const Call& call) {
  const Expr x = split_heads(call, call[0], "num_heads");
  const auto table = [&](size_t input) {
    return unsqueeze(call.optional(3) ? gather(call[input], call[3], 0) : call[input], {1});
  };
  const Expr cosines = table(1);
  const Expr sines = table(2);
  const int64_t given = call.integer("rotary_embedding_dim", 0);
  const int64_t half = (given > 0 ? given : x.size(3)) / 2;
  const bool interleaved = call.flag("interleaved");
  const Expr real = slice(x, 3, 0, half, interleaved ? 2 : 1);
  const Expr imaginary = interleaved ? slice(x, 3, 1, half, 2) : slice(x, 3, half, half);
  const int64_t pair_axis = interleaved ? 4 : 3;
  Exprs parts;
  for (const auto& [a, b, kind] :
       {std::tuple(real, imaginary, BinaryKind::sub), {imaginary, real, BinaryKind::add}}) {
    const Expr straight = a * cosines;
    parts.push_back(unsqueeze(binary(kind, straight, b * sines), {pair_axis}));
  }
  const Expr turned = reshape(concat(parts, pair_axis), joined(axes_between(x.shape(), 0, 3), {2 * half}));
  const Expr y = concat({turned, slice(x, 3, 2 * half, x.size(3) - 2 * half)}, 3);
  return call[0].rank() == 3 ? join_heads(y) : y;
}

}  // namespace

Converters transformer_converters() {
  return {
      {"Attention", attention},
      {"Einsum",
       [](const Call& call) -> Results { return einsum(call.text("equation", ""), call.inputs()); }},
      {"RotaryEmbedding", rotary_embedding},
      {"com.microsoft.Attention", packed_attention},
      {"com.microsoft.MultiHeadAttention", multi_head_attention},
  };
}

}  // namespace sluice::onnx
