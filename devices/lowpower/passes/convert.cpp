#include "devices/lowpower/passes/convert.hpp"

#include "core/base/error.hpp"
#include "core/compiler/rewrite.hpp"
#include "devices/lowpower/passes/constants.hpp"
#include "devices/lowpower/passes/images.hpp"

// A value may come to exist in several forms: as floats, as integers, and as integers that a gain has raised.
// Each is made when it is first asked for, and those that end up unused are dropped.
//
// Sound spans more than 16 bits between loud and quiet, so some values use block floating point. The floats
// that go into a spectrum, and what one product hands to the next, are "raised": multiplied on each run by
// the power of two (the gain) that brings them to full scale. Linear layers and magnitudes pass the gain on,
// and the next product undoes it in its 32-bit sums.

namespace sluice::lowpower {
namespace {

using namespace ops;

struct Fixed {
  Expr value;
  double scale = 1;
  Expr gain;

  [[nodiscard]] Exprs with_gain(Exprs operands) const {
    if (gain) operands.push_back(gain);
    return operands;
  }
};

class Converter {
 public:
  Converter(const Layers& layers, const ValueMap<Scale>& scales, Element weights)
      : layers_(layers),
        from_(layers.graph),
        scales_(scales),
        weights_(weights),
        floats_(from_),
        plain_(from_),
        raised_(from_) {}

  Converted run(std::span<const StatePorts> state) {
    std::vector<double> carried(from_.outputs().size());
    for (size_t i = 0; i < from_.inputs().size(); ++i) {
      const auto& [name, value] = from_.inputs()[i];
      const auto ports = std::ranges::find(state, i, &StatePorts::input);
      if (ports == state.end() || layers_.is_float[from_.outputs()[ports->output].value] ||
          carried[ports->output] != 0) {
        floats_[value] = {to_, to_.add_input(name, from_.type(value))};
      } else {
        carried[ports->output] = scales_[value].own;
        plain_[value] = {{to_, to_.add_input(name, {Element::i16, from_.shape(value)})}, scales_[value].own};
      }
    }
    for (const Layer& layer : layers_.all) {
      const Node& node = *layer.node;
      to_.set_label(node.label);
      const std::string refusal = in_context(node.label, [&] { return convert(layer); });
      if (refusal.empty()) {
        result_.integer_multiplies += multiplies_of(from_, node);
      } else {
        result_.refusals[{node.label, std::string(node.op.name())}] = refusal;
        copy_as_floats(node);
      }
    }
    for (size_t i = 0; i < carried.size(); ++i) {
      const auto& [name, value] = from_.outputs()[i];
      to_.set_label(name);
      to_.add_output(name, (carried[i] != 0 ? at_scale(value, carried[i]) : floats(value)).id());
    }
    const Graph& graph = result_.graph = canonical(to_);
    ValueMap<bool> encoded(graph);
    for (const Node& node : graph.nodes()) {
      if (node.op.as<ToFixed>() != nullptr) encoded[node.inputs[0]] = true;
    }
    for (size_t i = 0; i < graph.inputs().size(); ++i) {
      const ValueId before = from_.inputs()[i].value;
      const ValueId after = graph.inputs()[i].value;
      const bool changed = encoded[after] || graph.type(after) != from_.type(before);
      result_.factors.push_back(changed ? static_cast<float>(scales_[before].own) : 0);
    }
    return std::move(result_);
  }

 private:
  Expr constant(const Tensor& data) { return {to_, to_.add_constant(data)}; }

  Expr floats(ValueId value) {
    Expr& form = floats_[value];
    if (!form && from_.constant(value)) form = constant(from_.constant(value));
    if (!form) form = emit(FromFixed{static_cast<float>(1 / plain(value).scale)}, {plain(value).value});
    return form;
  }

  const Fixed& plain(ValueId value) {
    Fixed& form = plain_[value];
    if (form.value) return form;
    const double scale = scales_[value].own;
    if (const Fixed& high = raised_[value]; high.value && !floats_[value]) {
      const fixed::Scaler scaler = scaler_for(scale / high.scale);
      form = {emit(Requantize{scaler, scaler}, high.with_gain({high.value})), scale};
    } else {
      form = {emit(ToFixed{static_cast<float>(scale)}, {floats(value)}), scale};
    }
    return form;
  }

  /// Keeps any gain.
  static Expr rescaled(const Fixed& x, double scale) {
    const fixed::Scaler scaler = scaler_for(scale / x.scale);
    return x.scale == scale ? x.value : emit(Requantize{scaler, scaler}, {x.value});
  }

  Expr at_scale(ValueId value, double scale) {
    return from_.constant(value) ? emit(ToFixed{static_cast<float>(scale)}, {floats(value)})
                                 : rescaled(plain(value), scale);
  }

  /// For a value whose origin is floats.
  const Fixed& raise(ValueId value) {
    std::vector<const Layer*> moves;
    ValueId origin = value;
    for (const ValueId first = layers_.origin(value); origin != first && !raised_[origin].value;
         origin = moves.back()->data[0])
      moves.push_back(layers_.producer(origin));
    if (!raised_[origin].value) {
      const Exprs both = emit_all(ToFixed{static_cast<float>(scales_[origin].own), true}, {floats(origin)});
      raised_[origin] = {both[0], scales_[origin].own, both[1]};
    }
    for (; !moves.empty(); moves.pop_back())
      raised_[moves.back()->node->outputs[0]] = moved(*moves.back(), raised_[moves.back()->data[0]]);
    return raised_[value];
  }

  /// The integers of a value, with their gain if they were computed with one.
  const Fixed& finest(ValueId value) {
    return raised_[value].value && !floats_[value] ? raised_[value] : plain(value);
  }

  void copy_as_floats(const Node& node) {
    Values operands;
    for (const ValueId input : node.inputs) operands.push_back(floats(input).id());
    const Values results = to_.add_node(node.op, operands);
    for (size_t i = 0; i < results.size(); ++i) floats_[node.outputs[i]] = {to_, results[i]};
  }

  /// `first` stands for the first operand, and the others take its scale.
  Fixed moved(const Layer& layer, const Fixed& first) {
    Exprs operands{first.value};
    for (const ValueId input : std::span(layer.node->inputs).subspan(1))
      operands.push_back(from_.type(input).element == Element::f32 ? at_scale(input, first.scale)
                                                                   : floats(input));
    return {emit(layer.node->op, operands), first.scale, first.gain};
  }

  void convert_move(const Layer& layer) {
    const ValueId first = layer.data[0];
    const ValueId result = layer.node->outputs[0];
    if (std::ranges::all_of(layer.data, [&](ValueId value) { return layers_.is_float[value]; }))
      copy_as_floats(*layer.node);
    if (layers_.is_scale_invariant(layer)) {
      const Fixed& x = finest(first);
      (x.gain ? raised_ : plain_)[result] = moved(layer, x);
    } else {
      plain_[result] = moved(layer, {at_scale(first, scales_[result].shared), scales_[result].shared});
    }
  }

  [[nodiscard]] fixed::Limits limits_of(ValueId result, double scale, double low = -INFINITY,
                                        double high = INFINITY) const {
    const fixed::Limits limits = limits_for(low, high, scale);
    if (!scales_[result].clamps) return limits;
    return {std::max<int32_t>(limits.low, INT16_MIN), std::min<int32_t>(limits.high, INT16_MAX)};
  }

  /// Whether all that uses the value is products, which undo a gain at no cost.
  [[nodiscard]] bool feeds_only_products(ValueId value) const {
    for (Values pending{value}; !pending.empty();) {
      const std::vector<const Node*>& users = layers_.users[pending.back()];
      pending.pop_back();
      for (const Node* user : users) {
        const Layer* layer = user != nullptr ? layers_.producer(user->outputs[0]) : nullptr;
        if (layer == nullptr || (layer->kind != Kind::product && !layers_.is_scale_invariant(*layer)))
          return false;
        if (layer->kind == Kind::move) pending.push_back(user->outputs[0]);
      }
    }
    return true;
  }

  void convert_product(const Layer& layer) {
    constexpr int kSpareBits = 10;
    const Node& node = *layer.node;
    const ValueId result = node.outputs[0];
    const Fixed x = layer.spectrum ? raise(layer.data[0]) : finest(layer.data[0]);
    auto [image, conv, weights] = as_image_product(from_, node, x.value);
    conv.wide = !layer.spectrum && feeds_only_products(result);
    // Raised data may reach full scale on any run, so a spectrum leaves room for the worst, and its
    // magnitude.
    const double worst = weights.result_bound(kFullScale / x.scale);
    const double scale = layer.spectrum ? scale_for(std::hypot(worst, worst)) : scales_[result].own;
    const Rows rows =
        quantise_rows(weights, weights_, x.scale, conv.wide ? std::ldexp(scale, kSpareBits) : scale);
    conv.limits = limits_of(result, rows.result_scale, weights.low, weights.high);
    const Exprs operands{image, constant(rows.weights), constant(rows.scaling)};
    Fixed y{emit(conv, layer.spectrum ? operands : x.with_gain(operands)), rows.result_scale,
            layer.spectrum ? x.gain : Expr()};
    if (conv.wide) {
      const int bits = std::max(static_cast<int>(std::ceil(std::log2(y.scale / scale))), 0);
      const Exprs both = emit_all(Raise{static_cast<uint8_t>(bits)}, {y.value});
      y = {both[0], std::ldexp(y.scale, -bits), both[1]};
    }
    y.value = from_image(from_, node, y.value);
    (y.gain ? raised_ : plain_)[result] = y;
  }

  void convert_magnitude(const Layer& layer) {
    const ValueId result = layer.node->outputs[0];
    const Fixed a = finest(layer.data[0]);
    const Fixed b = finest(layer.data[1]);
    if (a.gain && b.gain && a.gain.id() == b.gain.id()) {
      const double scale = std::min(a.scale, b.scale);
      raised_[result] = {emit(Magnitude{}, {rescaled(a, scale), rescaled(b, scale)}), scale, a.gain};
    } else {
      const double scale = scales_[result].shared;
      plain_[result] = {emit(Magnitude{}, {at_scale(layer.data[0], scale), at_scale(layer.data[1], scale)}),
                        scale};
    }
  }

  std::string convert_recurrent(const Layer& layer) {
    constexpr int kBits = 15;
    const Node& node = *layer.node;
    const Fixed x = plain(layer.data[0]);
    const auto whole_scale = [&](ValueId value) {
      return std::min<double>(std::floor(scales_[value].shared), INT16_MAX);
    };
    const double state_scale = whole_scale(node.outputs[0]);
    const double cell_scale = whole_scale(node.outputs.back());
    const Rows rows =
        quantise_rows(weights_of(from_, node), weights_, std::max(state_scale, 1.0), fixed::kGateScale);
    if (std::min({state_scale, cell_scale, x.scale}) < 1 || rows.result_scale != fixed::kGateScale)
      return "its sums span more than its gates can take";
    const FixedRecurrent op{*node.op.as<Recurrent>(), scaler_for(fixed::kGateScale / x.scale, kBits),
                            scaler_for(fixed::kGateScale / cell_scale, kBits),
                            static_cast<int16_t>(state_scale), static_cast<int16_t>(cell_scale)};
    Exprs operands{x.value, constant(rows.weights), constant(rows.scaling),
                   at_scale(layer.data[1], state_scale)};
    if (layer.data.size() > 2) operands.push_back(at_scale(layer.data[2], cell_scale));
    const Exprs results = emit_all(op, operands);
    plain_[node.outputs.back()] = {results.back(), cell_scale};
    plain_[node.outputs[0]] = {results[0], state_scale};
    return {};
  }

  /// `result` is `value` times one slope above zero and another below, within bounds.
  void convert_leaky(ValueId value, ValueId result, double above, double below, double low = -INFINITY,
                     double high = INFINITY) {
    const Fixed x = finest(value);
    const double scale = scales_[result].own;
    const Requantize op{scaler_for(above * scale / x.scale), scaler_for(below * scale / x.scale),
                        limits_of(result, scale, low, high)};
    plain_[result] = {emit(op, x.with_gain({x.value})), scale};
  }

  std::string convert_unary(ValueId value, ValueId result, const Unary& function) {
    switch (function.kind) {
      case UnaryKind::clip: convert_leaky(value, result, 1, 1, function.alpha, function.beta); return {};
      case UnaryKind::leaky_relu: convert_leaky(value, result, 1, function.alpha); return {};
      case UnaryKind::neg: convert_leaky(value, result, -1, -1); return {};
      case UnaryKind::abs: convert_leaky(value, result, 1, -1); return {};
      default: break;
    }
    const Fixed x = plain(value);
    const double scale = scales_[result].own;
    const auto [entry, is_new] =
        tables_.try_emplace({function.kind, function.alpha, function.beta, x.scale, scale});
    if (is_new) entry->second = fit_table(function, x.scale, scale);
    const std::optional<Table>& table = entry->second;
    if (!table)
      return fmt::format("no table of {} segments is within {:g}% of it", fixed::kMaxSegments,
                         100 * kMaxTableError);
    result_.table_error = std::max(result_.table_error, table->error);
    plain_[result] = {emit(table->op, {x.value}), scale};
    return {};
  }

  Fixed reciprocal(ValueId divisor) {
    const Expr inverse = unary(UnaryKind::reciprocal, floats(divisor));
    const float peak = std::ranges::max(unary(UnaryKind::abs, inverse).constant().to_floats());
    const double scale = scale_for(peak * 1.001);
    return {emit(ToFixed{static_cast<float>(scale)}, {inverse}), scale};
  }

  void convert_binary(const Layer& layer, BinaryKind kind) {
    const ValueId result = layer.node->outputs[0];
    const Fixed a = plain(layer.data[0]);
    const Fixed b = kind == BinaryKind::div ? reciprocal(layer.data[1]) : plain(layer.data[1]);
    const double scale = scales_[result].own;
    const FixedKind fixed_kind = kind == BinaryKind::min     ? FixedKind::min
                                 : kind == BinaryKind::max   ? FixedKind::max
                                 : kind == BinaryKind::prelu ? FixedKind::prelu
                                 : kind <= BinaryKind::sub   ? FixedKind::add
                                                             : FixedKind::multiply;
    const bool multiplies = fixed_kind >= FixedKind::multiply;
    const double first = fixed_kind == FixedKind::multiply ? 0 : scale / a.scale;
    const double second = (kind == BinaryKind::sub ? -scale : scale) / b.scale / (multiplies ? a.scale : 1);
    const uint8_t shift = scaler_for(std::max(first, std::abs(second))).shift;
    const auto multiplier = [&](double ratio) {
      return static_cast<int32_t>(std::lrint(std::clamp(std::ldexp(ratio, shift), -0x1p30, 0x1p30)));
    };
    const FixedBinary op{fixed_kind, multiplier(first), multiplier(second), shift, limits_of(result, scale)};
    plain_[result] = {emit(op, {a.value, b.value}), scale};
  }

  void convert_pool(const Layer& layer) {
    const ValueId result = layer.node->outputs[0];
    const Fixed x = plain(layer.data[0]);
    const auto [image, pool, factor] = as_image_pool(*layer.node, x.value);
    const double scale = scales_[result].own;
    const FixedPool op{pool, scaler_for(factor * scale / x.scale)};
    plain_[result] = {from_image(from_, *layer.node, emit(op, {image})), scale};
  }

  /// Gives the reason if it cannot.
  std::string convert(const Layer& layer) {
    const Node& node = *layer.node;
    switch (layer.kind) {
      case Kind::fallback: return layer.refusal;
      case Kind::recurrent: return convert_recurrent(layer);
      case Kind::unary: return convert_unary(node.inputs[0], node.outputs[0], *node.op.as<Unary>());
      case Kind::square: break;
      case Kind::move: convert_move(layer); break;
      case Kind::product: convert_product(layer); break;
      case Kind::magnitude: convert_magnitude(layer); break;
      case Kind::binary: convert_binary(layer, node.op.as<Binary>()->kind); break;
      case Kind::pool: convert_pool(layer); break;
    }
    return {};
  }

  const Layers& layers_;
  const Graph& from_;
  const ValueMap<Scale>& scales_;
  Element weights_;
  Graph to_;
  Converted result_;
  ValueMap<Expr> floats_;
  ValueMap<Fixed> plain_;
  ValueMap<Fixed> raised_;
  std::map<std::tuple<UnaryKind, float, float, double, double>, std::optional<Table>> tables_;
};

}  // namespace

Converted convert_layers(const Layers& layers, const ValueMap<Scale>& scales,
                         std::span<const StatePorts> state, Element weights) {
  return Converter(layers, scales, weights).run(state);
}

}  // namespace sluice::lowpower
