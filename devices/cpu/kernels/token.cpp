#include "core/graph/ops/token.hpp"

#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/simd/token.hpp"
#include "devices/host/loop_nest.hpp"
#include "devices/host/parallel.hpp"

namespace sluice::cpu {
namespace {

using host::divide_up;
using ops::CachedAttention;
using ops::MatVec;

Ports plain_ports(const Site& site) {
  Ports ports{{}, {Port::plain(2)}};
  for (const Operand& operand : site.operands) ports.inputs.push_back(Port::plain(operand.type.rank()));
  return ports;
}

std::optional<Ports> accept_matvec(const Site& site) {
  if (site.op.as<MatVec>() == nullptr) return std::nullopt;
  const int64_t groups = site.operands.size() > MatVec::kScales ? site.operands.back().type.shape[1] : 1;
  if (site.operands[0].type.shape[1] / groups % simd::kDepthMultiple != 0) return std::nullopt;
  Ports ports = plain_ports(site);
  ports.inputs[0] = ports.outputs[0] = {{1}};
  return ports;
}

Runner bind_matvec(const Command& command) {
  return [&command](const Call& call) {
    constexpr int64_t kBlock = 16;  // a cache line of results
    const View& rows = command.inputs[0];
    const Type& weights = command.inputs[1].type;
    const bool is_scaled = call.inputs.size() > MatVec::kScales;
    const simd::MatVec op{.rows = {call.input(0), rows.strides()[0]},
                          .out = {call.output(), command.outputs[0].strides()[0]},
                          .count = rows.shape()[0],
                          .depth = rows.shape()[1],
                          .element = weights.element,
                          .weights = call.inputs[1],
                          .bias = call.input(2),
                          .scales = is_scaled ? call.input(MatVec::kScales) : nullptr,
                          .group = rows.shape()[1] / (is_scaled ? command.inputs.back().shape()[1] : 1)};
    const int64_t columns = weights.shape[0];
    host::parallel(call.threads_for(columns * op.depth / 8), divide_up(columns, kBlock),
                   [&](int64_t begin, int64_t end) {
                     simd::matvec(op, {begin * kBlock, std::min(end * kBlock, columns)});
                   });
  };
}

std::optional<Ports> accept_attention(const Site& site) {
  const auto* op = site.op.as<CachedAttention>();
  if (op == nullptr || site.results[0].shape[1] / op->heads % simd::kDepthMultiple != 0) return std::nullopt;
  return plain_ports(site);
}

/// The positions are cut into blocks of a fixed size, which threads share, and whose results are merged in
/// order.
class CachedAttentionKernel {
 public:
  explicit CachedAttentionKernel(const Command& command)
      : op_(*command.op.as<CachedAttention>()),
        element_(command.inputs[1].type.element),
        capacity_(command.inputs[1].shape()[2]),
        width_(command.inputs[1].shape()[3]),
        partial_((divide_up(capacity_, kBlock) + 1) * (width_ + 2 * op_.heads)) {}

  void operator()(const Call& call) {
    const int64_t length = std::clamp<int64_t>(
        *reinterpret_cast<const int32_t*>(call.inputs[CachedAttention::kLength]), 0, capacity_);
    const int64_t row = width_ * simd::bytes_of(element_);
    const std::byte* const keys = call.inputs[1] + 2 * op_.layer * capacity_ * row;
    const auto attend = [&](int64_t block, Element element, const void* key, const void* value,
                            int64_t count) {
      simd::attend({op_.heads, width_ / op_.heads, call.input(0), element, key, value, count},
                   host::scratch(op_.heads * kBlock), result_of(block));
    };
    int64_t blocks = divide_up(length, kBlock);
    host::parallel(call.threads_for(length * width_ / 4), blocks, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin * kBlock; begin < end; first += kBlock) {
        attend(begin++, element_, keys + first * row, keys + (capacity_ + first) * row,
               std::min(kBlock, length - first));
      }
    });
    if (call.inputs.size() > CachedAttention::kKey)
      attend(blocks++, Element::f32, call.inputs[CachedAttention::kKey], call.inputs.back(), 1);
    merge(blocks, call.output());
  }

 private:
  static constexpr int64_t kBlock = simd::kAttendedPositions;

  simd::Attended result_of(int64_t block) {
    float* const start = &partial_[block * (width_ + 2 * op_.heads)];
    return {start + width_, start + width_ + op_.heads, start};
  }

  void merge(int64_t blocks, float* out) {
    const int64_t depth = width_ / op_.heads;
    std::fill_n(out, width_, 0.0F);
    for (int64_t head = 0; head < op_.heads; ++head) {
      float peak = -INFINITY;
      for (int64_t block = 0; block < blocks; ++block) peak = std::max(peak, result_of(block).peaks[head]);
      const auto weight_of = [&](int64_t block) { return std::exp(result_of(block).peaks[head] - peak); };
      float total = 0;
      for (int64_t block = 0; block < blocks; ++block)
        total += weight_of(block) * result_of(block).totals[head];
      for (int64_t block = 0; block < blocks; ++block) {
        const float share = weight_of(block) / total;
        const float* const sums = result_of(block).sums;
        for (int64_t k = head * depth; k < (head + 1) * depth; ++k) out[k] += share * sums[k];
      }
    }
  }

  CachedAttention op_;
  Element element_;
  int64_t capacity_;
  int64_t width_;
  std::vector<float> partial_;  // a simd::Attended for each block
};

}  // namespace

const Kernel kMatVecKernel{"matvec", accept_matvec, bind_matvec};
const Kernel kCachedAttentionKernel{"cached-attention", accept_attention,
                                    [](const Command& command) { return CachedAttentionKernel(command); }};

}  // namespace sluice::cpu
