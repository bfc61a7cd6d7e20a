#include "core/graph/ops/recurrent.hpp"

#include <algorithm>

#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/simd/cells.hpp"
#include "devices/host/parallel.hpp"

namespace sluice::cpu {
namespace {

using ops::Cell;

constexpr int64_t kTileRows = 24;

/// The weights' columns that are multiplied at one time. A GRU whose reset gate scales the state has to
/// finish its gates before it can start on its candidate, so it has two such parts.
Ints column_parts(Cell cell, int64_t hidden) {
  return cell == Cell::gru ? Ints{2 * hidden, hidden} : Ints{ops::gate_count(cell) * hidden};
}

int64_t packed_size(const GemmKernel& gemm, Cell cell, int64_t hidden) {
  int64_t floats = 0;
  for (const int64_t columns : column_parts(cell, hidden)) floats += gemm.packed_floats(columns, hidden);
  return floats;
}

/// Sequences do not depend on one another, so each thread takes some of them through all the steps.
class RecurrentLayer {
 public:
  RecurrentLayer(const InstructionSet& isa, const Command& command)
      : op_(*command.op.as<ops::Recurrent>()),
        command_(command),
        steps_(command.outputs[0].shape()[0]),
        batch_(command.outputs[0].shape()[1]),
        hidden_(command.outputs[0].shape()[2]),
        width_(ops::gate_count(op_.cell) * hidden_),
        gemm_(find_f32_gemm(isa)),
        offsets_(even_offsets(hidden_, 1)) {
    for (const int64_t columns : column_parts(op_.cell, hidden_)) parts_.emplace_back(columns, gemm_.tile);
    second_weights_ = gemm_.packed_floats(parts_[0].columns, hidden_);
  }

  void operator()(const Call& call) const {
    host::parallel(call.threads_for(steps_ * batch_ * width_ * (hidden_ + 32) / 16), batch_,
                   [&](int64_t begin, int64_t end) {
                     for (int64_t row = begin; row < end; row += kTileRows)
                       run_rows(call, row, std::min(kTileRows, end - row));
                   });
  }

 private:
  void run_rows(const Call& call, int64_t first, int64_t rows) const {
    const Ints& given = command_.inputs[0].strides();
    const Ints& written = command_.outputs[0].strides();
    simd::CellStep step{op_.cell, {rows, hidden_}, {host::scratch(rows * width_), width_}};
    step.state = {call.input(2) + first * command_.inputs[2].strides()[0], command_.inputs[2].strides()[0]};
    if (op_.cell == Cell::gru_linear_first) step.bias = call.input(3);
    if (op_.cell == Cell::lstm) {
      step.memory = reinterpret_cast<float*>(call.outputs[1]) + first * hidden_;
      std::copy_n(call.input(3) + first * hidden_, rows * hidden_, step.memory);
    }
    for (int64_t i = 0; i < steps_; ++i) {
      const int64_t time = op_.backwards ? steps_ - 1 - i : i;
      step.given = {call.input(0) + time * given[0] + first * given[1], given[1]};
      step.next = {call.output() + time * written[0] + first * written[1], written[1]};
      multiply(parts_[0], call.input(1), step.state, step.sums, rows);
      if (op_.cell == Cell::gru) {
        simd::reset_state(step);
        multiply(parts_[1], call.input(1) + second_weights_, {step.next.data, step.next.row},
                 {step.sums.data + 2 * hidden_, width_}, rows);
      }
      simd::finish_step(step);
      step.state = {step.next.data, step.next.row};
    }
  }

  void multiply(const simd::Panels& panels, const float* weights, simd::In from, simd::Out to,
                int64_t rows) const {
    std::array<const void*, kTileRows> in;
    std::array<void*, kTileRows> out;
    for (int64_t row = 0; row < rows; ++row) {
      in[row] = from.data + row * from.row;
      out[row] = to.data + row * to.row;
    }
    gemm_.run({panels, offsets_, weights}, {0, panels.count}, {in.data(), out.data(), rows});
  }

  ops::Recurrent op_;
  const Command& command_;
  int64_t steps_;
  int64_t batch_;
  int64_t hidden_;
  int64_t width_;
  GemmKernel gemm_;
  std::vector<int32_t> offsets_;
  std::vector<simd::Panels> parts_;
  int64_t second_weights_ = 0;  // where those of the second part begin
};

std::optional<Ports> accept(const InstructionSet& isa, const Site& site) {
  const auto* layer = site.op.as<ops::Recurrent>();
  if (layer == nullptr || !is_plain_f32({site.op, site.operands, site.results.first(1)}) ||
      !site.operands[1].constant)
    return std::nullopt;
  const size_t bytes =
      packed_size(find_f32_gemm(isa), layer->cell, site.operands[1].type.shape[0]) * sizeof(float);
  Ports ports{{{{2}}, {{}, bytes}, {{1}}}, {{{2}}}};
  if (site.operands.size() > 3) ports.inputs.push_back(Port::plain(site.operands[3].type.rank()));
  if (site.results.size() > 1) ports.outputs.push_back(Port::plain(2));
  return ports;
}

Tensor pack(const InstructionSet& isa, const Site& site, size_t operand) {
  const Cell cell = site.op.as<ops::Recurrent>()->cell;
  const Tensor& weights = site.operands[operand].constant;
  const int64_t hidden = weights.shape()[0];
  const GemmKernel gemm = find_f32_gemm(isa);
  Tensor packed({Element::f32, {packed_size(gemm, cell, hidden)}});
  const float* from = weights.as<float>().data();
  float* to = packed.as<float>().data();
  for (const int64_t columns : column_parts(cell, hidden)) {
    gemm.pack({columns, gemm.tile}, {from, even_offsets(hidden, weights.shape()[1]), 1}, to);
    from += columns;
    to += gemm.packed_floats(columns, hidden);
  }
  return packed;
}

}  // namespace

Kernel recurrent_kernel(const InstructionSet& isa) {
  return kernel_for<RecurrentLayer>(isa, "recurrent", accept, pack);
}

}  // namespace sluice::cpu
