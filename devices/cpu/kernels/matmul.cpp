#include <algorithm>
#include <utility>

#include "devices/cpu/kernels/blocking.hpp"
#include "devices/cpu/kernels/epilogue.hpp"

namespace sluice::cpu {
namespace {

class MatrixProduct {
 public:
  MatrixProduct(const InstructionSet& isa, const Command& command)
      : epilogue_(command.op.as<ops::MatMul>()->epilogue, command, 2),
        bias_(epilogue_.take_addend(command.outputs[0].type.rank() - 1, true)),
        addend_(epilogue_.take_addend(command.outputs[0].type.rank() - 1)),
        clamp_(epilogue_.take_clamp()),
        gemm_(find_f32_gemm(isa)),
        panels_(command.outputs[0].shape().back(), gemm_.tile),
        blocking_(gemm_, panels_, command.inputs[0].shape().back(), !epilogue_.empty()),
        prepacked_(command.inputs[1].packed),
        outer_(command.outputs[0].shape()),
        out_strides_(command.outputs[0].strides()) {
    const View& a = command.inputs[0];
    const View& b = command.inputs[1];
    const size_t rank = outer_.size();
    const int64_t depth = a.shape().back();
    a_offsets_ = even_offsets(depth, a.strides().back());
    a_strides_ = leading_strides(a, 1);
    b_strides_.assign(rank, 0);
    if (!prepacked_) {
      b_strides_ = leading_strides(b, 2);
      b_offsets_ = even_offsets(depth, b.strides()[b.type.rank() - 2]);
      b_column_ = b.strides().back();
    }
    // Rows may run along any axis over which the right-hand side stays the same: take the longest.
    row_axis_ = rank - 2;
    for (size_t axis = 0; axis + 2 < rank; ++axis) {
      if (b_strides_[axis] == 0 && outer_[axis] > outer_[row_axis_]) row_axis_ = axis;
    }
    rows_ = outer_[row_axis_];
    outer_[row_axis_] = outer_.back() = 1;
  }

  void operator()(const Call& call) const {
    const int64_t matrices = element_count(outer_);
    const int64_t depth = std::ssize(a_offsets_);
    const int threads = call.threads_for(matrices * (rows_ + 4) * panels_.vectors * (depth / 2 + 4));
    if (prepacked_) {
      return share_gemm(threads, gemm_, panels_, matrices, rows_,
                        [&](int64_t matrix, Interval panels, Interval rows) {
                          compute(call, call.input(1), matrix, panels, rows);
                        });
    }
    // Each thread packs the right-hand sides that it meets.
    const int64_t parts = matrices >= 2 * threads ? 1 : std::min<int64_t>(threads, rows_);
    host::share_out(threads, matrices * parts, 1, [&](host::Claims& claims) {
      float* packed = host::scratch(gemm_.packed_floats(panels_.columns, depth));
      const float* packed_from = nullptr;
      for (Interval tasks = claims.next(); tasks.begin != tasks.end; tasks = claims.next()) {
        for (int64_t task = tasks.begin; task < tasks.end; ++task) {
          const float* b = call.input(1) + offset(b_strides_, {task / parts});
          if (std::exchange(packed_from, b) != b) gemm_.pack(panels_, {b, b_offsets_, b_column_}, packed);
          const int64_t part = task % parts;
          compute(call, packed, task / parts, {0, panels_.count},
                  {rows_ * part / parts, rows_ * (part + 1) / parts});
        }
      }
    });
  }

 private:
  struct Position {
    int64_t matrix = 0;
    int64_t row = 0;
  };

  /// An operand's strides along the result's axes, with 0 for the last `inner`, which are its own.
  [[nodiscard]] Ints leading_strides(const View& view, size_t inner) const {
    Shape shape = view.shape();
    std::fill(shape.end() - static_cast<ptrdiff_t>(inner), shape.end(), 0);
    return broadcast_strides(shape, view.strides(), outer_);
  }

  [[nodiscard]] int64_t offset(const Ints& strides, Position at) const {
    int64_t sum = at.row * strides[row_axis_];
    for (size_t axis = outer_.size(); at.matrix != 0; at.matrix /= outer_[axis]) {
      --axis;
      sum += at.matrix % outer_[axis] * strides[axis];
    }
    return sum;
  }

  void compute(const Call& call, const float* weights, int64_t matrix, Interval panels, Interval rows) const {
    const simd::Gemm gemm{panels_, a_offsets_, weights, bias_ ? call.input(bias_->operand) : nullptr, clamp_};
    RowPointers pointers;
    for (int64_t count = 0; rows.begin < rows.end; rows.begin += count) {
      count = blocking_.next_rows(rows.end - rows.begin);
      const Position at{matrix, rows.begin};
      const auto point = [&](simd::RowList& to, const float* data, const Ints& strides) {
        simd::fill_rows(to.data(), data + offset(strides, at), 4 * strides[row_axis_], count);
      };
      point(pointers.in, call.input(0), a_strides_);
      point(pointers.out, call.output(), out_strides_);
      if (addend_) point(pointers.extras[0], call.input(addend_->operand), addend_->strides);
      for (int64_t panel = panels.begin; panel < panels.end; panel += blocking_.panels) {
        const Interval some{panel, std::min(panel + blocking_.panels, panels.end)};
        gemm_.run(gemm, some, pointers.first(count, addend_.has_value()));
        if (!epilogue_.empty())
          finish(call, at, count, {panels_.first_column(some.begin), panels_.first_column(some.end)});
      }
    }
  }

  void finish(const Call& call, Position at, int64_t rows, Interval columns) const {
    BoundEpilogue::Extras extras;
    for (size_t i = 0; i < epilogue_.extra_strides().size(); ++i) {
      const Ints& strides = epilogue_.extra_strides()[i];
      extras[i] = {epilogue_.extra(call, i) + offset(strides, at) + columns.begin * strides.back(),
                   strides[row_axis_], strides.back()};
    }
    epilogue_.apply({call.output() + offset(out_strides_, at) + columns.begin, out_strides_[row_axis_]},
                    extras, {rows, columns.end - columns.begin});
  }

  BoundEpilogue epilogue_;
  std::optional<BoundEpilogue::Addend> bias_;
  std::optional<BoundEpilogue::Addend> addend_;
  simd::Clamp clamp_;
  GemmKernel gemm_;
  simd::Panels panels_;
  Blocking blocking_;
  bool prepacked_;
  Shape outer_;  // the result's shape, without its row and column axes
  size_t row_axis_ = 0;
  int64_t rows_ = 0;
  Ints out_strides_;
  Ints a_strides_;
  Ints b_strides_;
  int64_t b_column_ = 0;
  std::vector<int32_t> a_offsets_;
  std::vector<int32_t> b_offsets_;
};

std::optional<Ports> accept(const InstructionSet& isa, const Site& site) {
  const auto* matmul = site.op.as<ops::MatMul>();
  if (matmul == nullptr || !is_plain_f32(site) || !BoundEpilogue::supports(matmul->epilogue))
    return std::nullopt;
  const Operand& b = site.operands[1];
  const int64_t depth = site.operands[0].type.shape.back();
  const int64_t columns = b.type.shape.back();
  const bool prepacked = b.constant && b.type.count() == depth * columns;
  const int64_t column_axis = std::ssize(site.results[0].shape) - 1;
  Ports ports{{{}, {{}, prepacked ? find_f32_gemm(isa).packed_floats(columns, depth) * sizeof(float) : 0}},
              {{{column_axis}}}};
  add_extra_ports(site, column_axis, ports);
  return ports;
}

Tensor pack(const InstructionSet& isa, const Site& site, size_t operand) {
  const Tensor& b = site.operands[operand].constant;
  const GemmKernel gemm = find_f32_gemm(isa);
  const int64_t columns = b.shape().back();
  const int64_t depth = b.count() / columns;
  Tensor packed({Element::f32, {gemm.packed_floats(columns, depth)}});
  gemm.pack({columns, gemm.tile}, {b.data(), even_offsets(depth, columns), 1}, packed.as<float>().data());
  return packed;
}

}  // namespace

Kernel matmul_kernel(const InstructionSet& isa) {
  return kernel_for<MatrixProduct>(isa, "matmul", accept, pack);
}

}  // namespace sluice::cpu
