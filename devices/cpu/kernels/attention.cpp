#include "core/graph/ops/attention.hpp"

#include <numeric>
#include <utility>

#include "devices/cpu/kernels/blocking.hpp"
#include "devices/cpu/kernels/chain_program.hpp"
#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/kernels/steps.hpp"

// The keys and values of one head are packed, and then a few queries at a time go through both products and
// the softmax between them, so their scores stay in the cache.

namespace sluice::cpu {
namespace {

using host::divide_up;

constexpr size_t kFirstExtra = ops::Attention::kFirstExtra;

std::optional<GemmKernel> gemm_for(const InstructionSet& isa, Element element, int64_t depth) {
  const int64_t bytes = depth * simd::bytes_of(element);
  const std::optional<GemmKernel> gemm = find_gemm(isa, element, element, bytes);
  return gemm && gemm->gain >= 1 && bytes >= 4 ? gemm : std::nullopt;
}

/// A product whose right-hand side is packed as it comes.
class Product {
 public:
  /// `left_column` is the stride of the left-hand side along the depth.
  Product(const InstructionSet& isa, const View& right, int64_t left_column)
      : kernel_(gemm_for(isa, right.type.element, right.shape().end()[-2]).value()),
        steps_(kernel_, right.shape().end()[-2]),
        panels_(right.shape().back(), kernel_.tile),
        right_column_(right.strides().back()) {
    for (int64_t step = 0; step < steps_.count; ++step) {
      offsets_.push_back(static_cast<int32_t>(steps_.first(step) * left_column));
      for (int64_t place = 0; place < steps_.length; ++place) {
        const int64_t source = steps_.source(step, place);
        sources_.push_back(static_cast<int32_t>(source < 0 ? kNoWeight : source * right.strides().end()[-2]));
      }
    }
  }

  [[nodiscard]] const GemmKernel& kernel() const { return kernel_; }
  [[nodiscard]] const simd::Panels& panels() const { return panels_; }
  [[nodiscard]] int64_t packed_floats() const {
    return kernel_.packed_floats(panels_.columns, steps_.count * steps_.words);
  }
  void pack(const void* right, float* to) const {
    kernel_.pack(panels_, {right, sources_, right_column_}, to);
  }

  /// The chain is for narrow data only.
  void run(const float* packed, const simd::ChainProgram& chain, const simd::GemmRows& rows) const {
    kernel_.run({panels_, offsets_, packed, nullptr, {}, nullptr, &chain, steps_.words}, {0, panels_.count},
                rows);
  }

 private:
  GemmKernel kernel_;
  Steps steps_;
  simd::Panels panels_;
  int64_t right_column_;
  std::vector<int32_t> offsets_;
  std::vector<int32_t> sources_;
};

class AttentionKernel {
 public:
  AttentionKernel(const InstructionSet& isa, const Command& command)
      : element_(command.inputs[0].type.element),
        scoring_(isa, command.inputs[1], command.inputs[0].strides().back()),
        mixing_(isa, command.inputs[2], 1),
        heads_(command.outputs[0].shape()),
        queries_(heads_.end()[-2]),
        keys_(scoring_.panels().columns),
        // An odd number of cache lines, in either type, so that rows fall in different sets.
        pitch_((divide_up(keys_, 32) | 1) * 32),
        block_(scoring_.kernel().row_multiple * (element_ == Element::f32 ? 2 : 1)) {
    Shape scores = heads_;
    scores.back() = keys_;
    heads_.resize(heads_.size() - 2);
    std::vector<simd::ChainProgram::Extra> extras;
    for (const View& view : command.inputs) {
      const bool is_extra = strides_.size() >= kFirstExtra;
      strides_.push_back(is_extra ? broadcast_strides(view.shape(), view.strides(), scores) : view.strides());
      if (is_extra) extras.push_back({view.type.element, view.type.rank() == 0 || view.shape().back() == 1});
      for (int64_t& stride : strides_.back()) stride *= simd::bytes_of(view.type.element);
    }
    for (int64_t& stride : strides_.emplace_back(command.outputs[0].strides())) stride *= sizeof(float);

    const ops::Attention& op = *command.op.as<ops::Attention>();
    scores_ = compile_chain(op.scores, Element::f32, std::move(extras));
    if (is_a_factor(scores_)) factor_ = std::exchange(scores_.scale, 1);
    // If the weights are only converted, the softmax's division can wait for the result, which is smaller.
    if (op.weights.steps.size() <= (element_ == Element::f32 ? 0 : 1)) return;
    auto normalised = std::make_shared<ops::Chain>(op.weights);
    normalised->steps.insert(normalised->steps.begin(),
                             {.kind = ops::StepKind::combine, .combine = {ops::BinaryKind::mul}});
    weights_ = compile_chain(*normalised, Element::f32, {{Element::f32, true}});
    weights_chain_ = std::move(normalised);
  }

  void operator()(const Call& call) const {
    const int64_t heads = element_count(heads_);
    const int threads = call.threads_for(heads * queries_ * scoring_.packed_floats() / 16);
    const int64_t blocks = divide_up(queries_, block_);
    // A thread packs each head that it meets, so its tasks are few and follow each other.
    host::share_out(threads, heads * blocks, divide_up(blocks, 4), [&](host::Claims& claims) {
      const int64_t area = block_ * pitch_;
      float* const keys = host::scratch(scoring_.packed_floats() + mixing_.packed_floats() + 2 * area);
      float* const values = keys + scoring_.packed_floats();
      float* const scores = values + mixing_.packed_floats();
      int64_t packed = -1;
      for (Interval tasks = claims.next(); tasks.begin != tasks.end; tasks = claims.next()) {
        for (int64_t task = tasks.begin; task < tasks.end; ++task) {
          const int64_t head = task / blocks;
          if (std::exchange(packed, head) != head) {
            scoring_.pack(call.inputs[1] + offset(1, head), keys);
            mixing_.pack(call.inputs[2] + offset(2, head), values);
          }
          const int64_t first = task % blocks * block_;
          compute(call, head, {first, std::min(first + block_, queries_)},
                  {keys, values, scores, scores + area});
        }
      }
    });
  }

 private:
  struct Memory {
    const float* keys;
    const float* values;
    float* scores;
    float* spare;
  };

  static bool is_a_factor(const simd::ChainProgram& chain) {
    return chain.body.empty() && chain.scale > 0 && chain.shift == 0 && chain.low == -INFINITY &&
           chain.high == INFINITY;
  }

  /// In bytes, for an operand or, after those, the result.
  [[nodiscard]] int64_t offset(size_t port, int64_t head) const {
    int64_t sum = 0;
    for (size_t axis = heads_.size(); head != 0; head /= heads_[axis]) {
      --axis;
      sum += head % heads_[axis] * strides_[port][axis];
    }
    return sum;
  }

  void compute(const Call& call, int64_t head, Interval rows, Memory memory) const {
    const int64_t count = rows.end - rows.begin;
    const simd::Extent extent{count, keys_};
    RowPointers pointers;
    const auto point_at_port = [&](simd::RowList& list, size_t port, const std::byte* data) {
      const int64_t stride = strides_[port].end()[-2];
      simd::fill_rows(list.data(), data + offset(port, head) + rows.begin * stride, stride, count);
    };
    const auto point_at = [&](simd::RowList& list, const float* area, Element element) {
      simd::fill_rows(list.data(), area, pitch_ * simd::bytes_of(element), count);
    };
    const auto run_chain = [&](const simd::ChainProgram& chain) {
      point_at(pointers.out, memory.spare, chain.result);
      simd::run_chain({.panels = scoring_.panels(), .chain = &chain}, {0, scoring_.panels().count},
                      {memory.scores, pitch_, pointers.results(), pointers.extras.data(), 0, count});
      std::swap(memory.scores, memory.spare);
    };

    point_at_port(pointers.in, 0, call.inputs[0]);
    point_at(pointers.out, memory.scores, Element::f32);
    for (size_t port = kFirstExtra; port < call.inputs.size(); ++port)
      point_at_port(pointers.extras[port - kFirstExtra], port, call.inputs[port]);
    scoring_.run(memory.keys, scores_, pointers.first(count));
    if (element_ == Element::f32 && !is_a_factor(scores_)) run_chain(scores_);

    std::array<float, simd::kMaxRows> reciprocals;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const Element powers = weights_chain_ ? Element::f32 : element_;
    simd::exponentials(factor_, powers, {powers == Element::f32 ? memory.scores : memory.spare, pitch_},
                       {memory.scores, pitch_}, extent, reciprocals.data());
    if (powers != Element::f32) std::swap(memory.scores, memory.spare);
    if (weights_chain_) {
      simd::fill_rows(pointers.extras[0].data(), reciprocals.data(), sizeof(float), count);
      run_chain(weights_);
    }

    point_at(pointers.in, memory.scores, element_);
    point_at_port(pointers.out, strides_.size() - 1, call.outputs[0]);
    mixing_.run(memory.values, {}, pointers.first(count));
    if (weights_chain_) return;
    const simd::Out result{static_cast<float*>(pointers.results()[0]), strides_.back().end()[-2] / 4};
    simd::binary(ops::BinaryKind::mul, result, {result.data, result.row}, {reciprocals.data(), 1, 0},
                 {count, mixing_.panels().columns});
  }

  Element element_;
  Product scoring_;
  Product mixing_;
  Shape heads_;  // the leading axes
  int64_t queries_;
  int64_t keys_;
  int64_t pitch_;  // of the rows of scores
  int64_t block_;  // the queries that go together
  std::vector<Ints> strides_;
  simd::ChainProgram scores_;
  float factor_ = 1;
  std::shared_ptr<const ops::Chain> weights_chain_;  // if it is needed; the program points into it
  simd::ChainProgram weights_;
};

std::optional<Ports> accept(const InstructionSet& isa, const Site& site) {
  const auto* op = site.op.as<ops::Attention>();
  if (op == nullptr || site.results[0].count() == 0 || site.operands[1].type.count() == 0)
    return std::nullopt;
  const Operands extras = site.operands.subspan(kFirstExtra);
  const Type& keys = site.operands[1].type;
  if (!can_compile(op->scores, extras) || !can_compile(op->weights, {}) ||
      !gemm_for(isa, keys.element, keys.shape.end()[-2]) || !gemm_for(isa, keys.element, keys.shape.back()))
    return std::nullopt;
  const int64_t last = std::ssize(keys.shape) - 1;
  // Narrow elements are read in words.
  const bool is_narrow = keys.element != Element::f32;
  Ports ports{{is_narrow ? Port{{last}} : Port{}, is_narrow ? Port{{last - 1}} : Port{},
               is_narrow ? Port{{last}} : Port{}},
              {Port{{last}}}};
  for (const Operand& extra : extras) {
    const Shape& shape = extra.type.shape;
    if ((shape.empty() || shape.back() == 1) && extra.type.element != Element::f32) return std::nullopt;
    ports.inputs.push_back(shape.empty() ? Port{} : Port{{std::ssize(shape) - 1}});
  }
  return ports;
}

}  // namespace

Kernel attention_kernel(const InstructionSet& isa) {
  return {"attention", std::bind_front(accept, isa),
          [isa](const Command& command) { return AttentionKernel(isa, command); }};
}

}  // namespace sluice::cpu
