#include "core/import/safetensors/builder.hpp"

#include <cmath>

#include "core/base/error.hpp"
#include "core/graph/ops/linear.hpp"
#include "core/graph/ops/spatial.hpp"
#include "core/import/formulas.hpp"
#include "core/import/safetensors/narrow_weights.hpp"

namespace sluice::safetensors {

void Builder::require_all_used() const {
  for (const auto& entry : checkpoint.tensors)
    require(used.contains(entry.first), "the tensor {} belongs to no layer that Sluice builds", entry.first);
}

Module Module::operator[](std::string_view path) const {
  Module below = *this;
  if (!path_.empty() && !path.empty()) below.path_ += '.';
  below.path_ += path;
  return below;
}

std::vector<Module> Module::list(int64_t expected) const {
  std::vector<Module> items;
  while ((*this)[std::to_string(items.size())].exists())
    items.push_back((*this)[std::to_string(items.size())]);
  require(!items.empty(), "the tensors of {}.0 are missing", path_);
  require(expected == 0 || expected == std::ssize(items), "there are {} of {}, and config.json says {}",
          items.size(), path_, expected);
  return items;
}

Expr Module::parameter(std::string_view path) const {
  const std::string name = (*this)[path].path_;
  builder_->used.insert(name);
  return {builder_->graph, builder_->graph.add_constant(builder_->checkpoint.tensor(name))};
}

void Module::ignore() const {
  for (const auto& entry : builder_->checkpoint.tensors) {
    if ((entry.first + ".").starts_with(path_ + ".")) builder_->used.insert(entry.first);
  }
}

template <class Add>
Expr Module::layer(const Add& add) const {
  const Expr weight = parameter("weight");
  builder_->graph.set_label(path_);
  return in_context(path_, [&] { return add(weight); });
}

Expr Module::biased(Expr x) const { return (*this)["bias"].exists() ? x + parameter("bias") : x; }

Expr Module::linear(Expr x) const {
  return layer([&](Expr weight) {
    return biased(builder_->in_integers ? integer_product(x, weight)
                                        : matmul(x, ops::transpose(weight, {1, 0})));
  });
}

Expr Module::step_linear(Expr x, bool in_int8) const {
  return layer([&](Expr weight) {
    return StepMatrix(weight, in_int8).times(x, (*this)["bias"].exists() ? parameter("bias") : Expr());
  });
}

Expr Module::conv(Expr x, const ConvOptions& options) const {
  return layer([&](Expr weight) {
    ops::Conv op{.groups = x.size(1) / weight.size(1)};
    for (int64_t axis = 2; axis < weight.rank(); ++axis) {
      op.window.size.push_back(weight.size(axis));
      op.window.strides.push_back(options.stride);
      op.window.dilations.push_back(options.dilation);
      op.window.pad_before.push_back(options.pads ? weight.size(axis) / 2 * options.dilation : 0);
    }
    op.window.pad_after = op.window.pad_before;
    const bool has_bias = (*this)["bias"].exists();
    const Expr bias = has_bias ? parameter("bias") : x.with(Tensor(Type{Element::f32, {weight.size(0)}}));
    return ops::emit(op, {x, weight, bias});
  });
}

Expr Module::layer_norm(Expr x, double epsilon) const {
  return layer([&](Expr weight) {
    return biased(ops::emit(ops::Normalize{x.axis(-1), static_cast<float>(epsilon)}, {x}) * weight);
  });
}

Expr Module::batch_norm(Expr x) const {
  constexpr double kEpsilon = 1e-5;
  return layer([&](Expr weight) {
    const Expr bias = parameter("bias");
    const Expr mean = parameter("running_mean");
    return importing::batch_norm(x, weight, bias, mean, parameter("running_var"), kEpsilon);
  });
}

Expr attention(Expr query, Expr key, Expr value, int64_t heads, Expr bias) {
  const int64_t width = query.size(2);
  require(width % heads == 0, "a width of {} cannot be shared among {} heads", width, heads);
  const int64_t depth = width / heads;
  const auto split = [&](Expr x, const Ints& order) {
    return ops::transpose(ops::reshape(x, {x.size(0), x.size(1), heads, depth}), order);
  };
  query = split(query * (1 / std::sqrt(static_cast<double>(depth))), {0, 2, 1, 3});
  const Expr scores = matmul(query, split(key, {0, 2, 3, 1}));
  const Expr shares = ops::emit(ops::Softmax{3}, {bias ? scores + bias : scores});
  const Expr mixed = ops::transpose(matmul(shares, split(value, {0, 2, 1, 3})), {0, 2, 1, 3});
  return ops::reshape(mixed, {mixed.size(0), mixed.size(1), width});
}

Expr as_tokens(Expr planes) {
  return ops::transpose(ops::reshape(planes, {planes.size(0), planes.size(1), -1}), {0, 2, 1});
}

Activation activation_of(const JsonConfig& config, std::string_view key, const std::string& fallback) {
  using ops::UnaryKind;
  const std::string name = config.text(key, fallback);
  if (name == "relu") return ops::relu;
  if (name == "gelu") return [](Expr x) { return unary(UnaryKind::gelu, x); };
  if (name == "gelu_new" || name == "gelu_pytorch_tanh") return importing::gelu_by_tanh;
  if (name == "silu" || name == "swish") return [](Expr x) { return unary(UnaryKind::silu, x); };
  if (name == "tanh") return [](Expr x) { return unary(UnaryKind::tanh, x); };
  config.refuse(key, fmt::format("is \"{}\", an activation that Sluice does not build", name));
}

}  // namespace sluice::safetensors
