#include "core/graph/ops/token.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "devices/opencl/kernels/kernels.hpp"

namespace sluice::opencl {
namespace {

using ops::CachedAttention;
using ops::MatVec;

constexpr std::string_view kMatVecSource =
#include "devices/opencl/kernels/matvec.cl.inc"
    ;
constexpr std::string_view kAttentionSource =
#include "devices/opencl/kernels/cached_attention.cl.inc"
    ;

// Both bound a kernel's local memory, of which every device has 32 KiB.
constexpr int64_t kMostRows = 32;
constexpr int64_t kMostPositions = 4096;

Ports plain_inputs(const Site& site) {
  Ports ports = free_ports(site);
  for (size_t i = 0; i < site.operands.size(); ++i)
    ports.inputs[i] = Port::plain(site.operands[i].type.rank());
  return ports;
}

/// Four neighbours from the offset `at`, as a float4. They need not be aligned.
std::string four_of(const KernelSource& source, size_t input) {
  return source.command.inputs[input].type.element == Element::f16
             ? fmt::format("vload_half4(0, in{} + (at))", input)
             : fmt::format("convert_float4(vload4(0, in{} + (at)))", input);
}

std::optional<Ports> accept_matvec(const Site& site) {
  if (site.op.as<MatVec>() == nullptr) return std::nullopt;
  const Shape& rows = site.operands[0].type.shape;
  const int64_t groups = site.operands.size() > MatVec::kScales ? site.operands.back().type.shape[1] : 1;
  if (rows[0] > kMostRows || rows[1] / groups % 4 != 0) return std::nullopt;
  Ports ports = plain_inputs(site);
  ports.inputs[0] = {{1}};
  return ports;
}

Launch generate_matvec(KernelSource& source, size_t /*variant*/) {
  constexpr int64_t kGpuSharers = 32;
  const View& rows = source.command.inputs[0];
  const Shape& result = source.command.outputs[0].shape();
  const int64_t threads = source.default_group_size();
  const int64_t sharers = source.hardware.traits.gpu ? std::min(kGpuSharers, threads) : 1;
  source.define_literal("SHARERS", sharers);
  source.define_literal("ROWS", result[0]);
  source.define_number("COLUMNS", result[1]);
  source.define_number("DEPTH", rows.shape()[1]);
  source.define_number("ROW_STRIDE", rows.strides()[0]);
  source.define("DATA(at)", four_of(source, 0));
  source.define("WEIGHTS(at)", four_of(source, 1));
  source.define("BIAS", source.load(2, "column"));
  std::string scale = "1.0f";
  if (source.own_inputs() > MatVec::kScales) {
    const int64_t group = rows.shape()[1] / source.command.inputs[MatVec::kScales].shape()[1];
    scale = source.load(MatVec::kScales, fmt::format("(uint)(column * DEPTH + k) / {}", group));
  }
  source.define("SCALE", scale);
  source.define_epilogue({result, {{"row", {0}}, {"column", {1}}}});
  return source.finish(kMatVecSource, divide_up(result[1], threads / sharers), threads);
}

std::optional<Ports> accept_attention(const Site& site) {
  const auto* op = site.op.as<CachedAttention>();
  if (op == nullptr) return std::nullopt;
  const Shape& cache = site.operands[1].type.shape;
  const int64_t depth = cache[3] / op->heads;
  if (depth % 4 != 0 || cache[2] + depth > kMostPositions) return std::nullopt;
  return plain_inputs(site);
}

Launch generate_attention(KernelSource& source, size_t /*variant*/) {
  const CachedAttention& op = *source.command.op.as<CachedAttention>();
  const Shape& cache = source.command.inputs[1].shape();
  const int64_t depth = cache[3] / op.heads;
  const int64_t threads = source.default_group_size();
  const bool has_new = source.own_inputs() > CachedAttention::kKey;
  source.define_literal("CAPACITY", cache[2]);
  source.define_literal("WIDTH", cache[3]);
  source.define_literal("DEPTH", depth);
  source.define_literal("PARTS", std::max<int64_t>(threads / depth, 1));
  source.define_literal("HAS_NEW", has_new ? 1 : 0);
  source.define_number("KEYS", 2 * op.layer * cache[2] * cache[3]);
  source.define_number("VALUES", (2 * op.layer + 1) * cache[2] * cache[3]);
  source.define("SCALE", source.real(1 / std::sqrt(static_cast<float>(depth))));
  source.define("QUERY(at)", four_of(source, 0));
  source.define("CACHED4(at)", four_of(source, 1));
  source.define("CACHED(at)", source.load(1, "at"));
  source.define("NEW_KEY(at)", has_new ? four_of(source, CachedAttention::kKey) : "(float4)(0.0f)");
  source.define("NEW_VALUE", has_new ? source.load(CachedAttention::kKey + 1, "column") : "0.0f");
  source.define_epilogue({source.command.outputs[0].shape(), {{"column", {1}}}});
  source.read_in_place(1);
  return source.finish(kAttentionSource, op.heads, threads);
}

}  // namespace

const Kernel kMatVecKernel{"matvec", accept_matvec, generate_matvec};
const Kernel kCachedAttentionKernel{"cached-attention", accept_attention, generate_attention};

}  // namespace sluice::opencl
