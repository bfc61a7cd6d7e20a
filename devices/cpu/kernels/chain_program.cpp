#include "devices/cpu/kernels/chain_program.hpp"

#include <algorithm>
#include <optional>
#include <utility>

// A value that the chain holds as u8 stays a float here, and scales are merged wherever steps commute.

namespace sluice::cpu {
namespace {

using ops::ChainStep;
using ops::StepKind;
using simd::Instruction;
using simd::Opcode;

class ChainCompiler {
 public:
  explicit ChainCompiler(simd::ChainProgram program) : program_(std::move(program)) {
    if (program_.data == Element::u8) levels_ = Levels{.are_whole = true};
  }

  void add(const ChainStep& step) {
    const auto zero = static_cast<float>(step.zero);
    switch (step.kind) {
      case StepKind::convert: return convert(step);
      case StepKind::affine: multiply(step.scale); return raise(step.shift);
      case StepKind::unary: return apply(step.unary);
      case StepKind::lookup: return look_up(step.table.data());
      case StepKind::add_product:
        body().push_back({Opcode::add_product, step.scale, zero, std::exchange(extra_, extra_ + 2)});
        return;
      default: break;
    }
    const ops::BinaryKind kind = step.combine.kind;
    const bool subtracts = kind == ops::BinaryKind::sub;
    body().push_back({subtracts || kind == ops::BinaryKind::add ? Opcode::add : Opcode::combine,
                      subtracts ? -step.scale : step.scale, zero, extra_++, kind});
  }

  simd::ChainProgram finish() {
    std::tie(program_.low, program_.high) = take_clamp();
    if (levels_) {
      program_.result = Element::u8;
      program_.result_zero = levels_->zero;
      program_.table = levels_->table;
      hold_to_levels(program_.low, program_.high, levels_->zero);
    }
    const bool is_coarse = program_.result == Element::u8 || program_.result == Element::bf16;
    for (Instruction& step : body()) step.code = quickest(step, is_coarse);
    return std::move(program_);
  }

 private:
  /// The value is a u8: `table[the float, rounded, + zero]`.
  struct Levels {
    float zero = 0;
    const uint8_t* table = nullptr;
    bool are_whole = false;  // it is the data as it was loaded
  };

  std::vector<Instruction>& body() { return program_.body; }

  [[nodiscard]] Opcode quickest(const Instruction& step, bool is_coarse) const {
    if (step.code == Opcode::unary && is_coarse) {
      if (step.unary->kind == ops::UnaryKind::silu) return Opcode::coarse_silu;
      if (step.unary->kind == ops::UnaryKind::gelu) return Opcode::coarse_gelu;
    }
    if (step.code < Opcode::add) return step.code;
    const simd::ChainProgram::Extra* extra = &program_.extras[step.extra];
    const auto is = [&](Element element) {
      return extra->element == element && !extra->repeats && (element == Element::u8 || step.b == 0);
    };
    if (step.code == Opcode::add) {
      return is(Element::f32)    ? Opcode::add_f32
             : is(Element::bf16) ? Opcode::add_bf16
             : is(Element::u8)   ? Opcode::add_u8
                                 : step.code;
    }
    if (step.code == Opcode::add_product)
      return is(Element::u8) && extra[1].is_same_row && !extra[1].repeats ? Opcode::add_u8_by_column
                                                                          : step.code;
    return step.combine == ops::BinaryKind::mul && is(Element::f32) && step.a == 1 ? Opcode::multiply_f32
                                                                                   : step.code;
  }

  static void hold_to_levels(float& low, float& high, float zero) {
    for (float* bound : {&low, &high}) *bound = std::clamp(*bound, -zero, UINT8_MAX - zero);
  }

  std::pair<float, float> take_clamp() {
    if (body().empty() || body().back().code != Opcode::clamp) return {-INFINITY, INFINITY};
    const Instruction clamp = body().back();
    body().pop_back();
    return {clamp.a, clamp.b};
  }

  /// The factor goes as far back as it can, to merge with another.
  void multiply(float factor) {
    if (factor == 1) return;
    auto step = body().end();
    for (; step != body().begin(); --step) {
      Instruction& before = step[-1];
      const bool is_linear = before.code == Opcode::affine || before.code == Opcode::add;
      const bool keeps_order = before.code == Opcode::clamp || before.code == Opcode::leaky_relu;
      if (!is_linear && !(keeps_order && factor > 0)) break;
      if (before.code != Opcode::leaky_relu) before.a *= factor;
      if (before.code == Opcode::affine || before.code == Opcode::clamp) before.b *= factor;
      if (before.code == Opcode::affine) return;
    }
    if (step != body().begin()) {
      body().insert(step, {Opcode::affine, factor, -0.0F});
    } else {
      program_.scale *= factor;
      program_.shift *= factor;
    }
  }

  void raise(float shift) {
    if (shift == 0) return;
    if (!body().empty() && body().back().code != Opcode::affine) body().push_back({Opcode::affine, 1});
    (body().empty() ? program_.shift : body().back().b) += shift;
  }

  void apply(const ops::Unary& unary) {
    const Opcode code = unary.kind == ops::UnaryKind::clip         ? Opcode::clamp
                        : unary.kind == ops::UnaryKind::leaky_relu ? Opcode::leaky_relu
                        : unary.kind == ops::UnaryKind::hard_swish ? Opcode::hard_swish
                                                                   : Opcode::unary;
    body().push_back({.code = code, .a = unary.alpha, .b = unary.beta, .unary = &unary});
  }

  void look_up(const uint8_t* table) {
    Levels& levels = levels_.value();
    if (levels.table != nullptr)
      body().push_back({.code = Opcode::lookup, .a = std::exchange(levels.zero, 0), .table = levels.table});
    levels.table = table;
  }

  void convert(const ChainStep& step) {
    const auto zero = static_cast<float>(step.zero);
    if (step.to == Element::u8) {
      multiply(step.scale);
      levels_ = Levels{zero};
    } else if (step.to == Element::i32) {
      body().push_back({Opcode::truncate});
    } else if (const std::optional<Levels> levels = std::exchange(levels_, std::nullopt)) {
      centre(*levels, zero);
      multiply(step.scale);
    } else {
      program_.result = step.to;
    }
  }

  /// Makes the float the u8 less `zero`.
  void centre(const Levels& levels, float zero) {
    if (levels.table != nullptr) {
      body().push_back({.code = Opcode::lookup, .a = levels.zero, .b = zero, .table = levels.table});
    } else if (levels.are_whole) {
      program_.data_zero = zero;
    } else {
      auto [low, high] = take_clamp();
      hold_to_levels(low, high, levels.zero);
      body().push_back({Opcode::round, low, high});
      raise(levels.zero - zero);
    }
  }

  simd::ChainProgram program_;
  std::optional<Levels> levels_;
  size_t extra_ = 0;
};

}  // namespace

bool can_compile(const ops::Chain& chain, Operands extras) {
  size_t extra = 0;
  for (const ChainStep& step : chain.steps) {
    const bool is_last = &step == &chain.steps.back();
    const bool to_half = step.to == Element::bf16 || step.to == Element::f16;
    if (step.kind == StepKind::convert && (is_last ? step.to == Element::i32 : to_half)) return false;
    if (step.kind == StepKind::unary && !simd::has_unary(step.unary.kind)) return false;
    if (step.kind == StepKind::combine && !simd::has_binary(step.combine.kind)) return false;
    extra += step.kind == StepKind::add_product ? 2 : step.kind == StepKind::combine ? 1 : 0;
    if (step.kind == StepKind::add_product && extras[extra - 1].type.element != Element::f32) return false;
  }
  return extras.size() <= simd::kMaxExtras;
}

simd::ChainProgram compile_chain(const ops::Chain& chain, Element data,
                                 std::vector<simd::ChainProgram::Extra> extras) {
  ChainCompiler compiler({.data = data, .extras = std::move(extras)});
  for (const ChainStep& step : chain.steps) compiler.add(step);
  return compiler.finish();
}

}  // namespace sluice::cpu
