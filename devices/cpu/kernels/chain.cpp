#include <cstring>
#include <utility>

#include "devices/cpu/kernels/blocking.hpp"
#include "devices/cpu/kernels/chain_program.hpp"
#include "devices/cpu/kernels/kernels.hpp"

// A Chain on its own, or a Cast, in any layouts.

namespace sluice::cpu {
namespace {

constexpr int64_t kBlockElements = 8192;
constexpr size_t kMaxTensors = 2 + simd::kMaxExtras;  // the result, the data, the extra operands

/// Nothing for another op, or for a Cast that no chain expresses.
std::optional<ops::Chain> chain_of(const Op& op, Element data) {
  if (const auto* chain = op.as<ops::Chain>()) return *chain;
  const auto* cast = op.as<ops::Cast>();
  // A Cast to u8 wraps, where a chain saturates.
  if (cast == nullptr || !ops::is_chain_element(data) || !ops::is_chain_element(cast->to) ||
      cast->to == Element::u8 || cast->to == data)
    return std::nullopt;
  ops::Chain chain;
  if (data != Element::f32) chain.steps.push_back({ops::StepKind::convert, Element::f32});
  if (cast->to != Element::f32) chain.steps.push_back({ops::StepKind::convert, cast->to});
  return chain;
}

/// Rows of one tensor. Strides are in bytes.
struct Plane {
  std::byte* data = nullptr;
  ptrdiff_t row = 0;
  ptrdiff_t column = 0;
};
using Planes = std::array<Plane, kMaxTensors>;

template <size_t kBytes>
void copy_plane(Plane to, Plane from, simd::Extent extent) {
  if (kBytes == 4 && to.column == 4 && from.row == 4) {
    return simd::transpose({reinterpret_cast<float*>(to.data), to.row / 4},
                           {reinterpret_cast<const float*>(from.data), from.column / 4}, extent);
  }
  for (int64_t r = 0; r < extent.rows; ++r, to.data += to.row, from.data += from.row) {
#pragma GCC unroll 4
    for (int64_t c = 0; c < extent.columns; ++c)
      std::memcpy(to.data + c * to.column, from.data + c * from.column, kBytes);
  }
}

class ChainKernel {
 public:
  ChainKernel(const InstructionSet& isa, const Command& command)
      : chain_(
            std::make_shared<const ops::Chain>(chain_of(command.op, command.inputs[0].type.element).value())),
        tile_(find_f32_gemm(isa).tile),
        nest_(make_nest(command)),
        cycles_(command.outputs[0].type.count() / 4) {
    bytes_.push_back(simd::bytes_of(command.outputs[0].type.element));
    std::vector<simd::ChainProgram::Extra> extras;
    is_staged_.push_back(nest_.column_stride(0) != 1);
    for (const View& input : command.inputs) {
      const int64_t stride = nest_.column_stride(bytes_.size());
      const bool is_extra = bytes_.size() > 1;
      const bool repeats = is_extra && stride == 0 && input.type.element == Element::f32;
      if (is_extra) extras.push_back({input.type.element, repeats});
      is_staged_.push_back(stride != 1 && !repeats);
      bytes_.push_back(simd::bytes_of(input.type.element));
    }
    program_ = compile_chain(*chain_, command.inputs[0].type.element, std::move(extras));
  }

  void operator()(const Call& call) const {
    nest_.each_block(call.threads_for(cycles_), [&](const host::LoopNest::Block& block) {
      Planes planes;
      for (size_t i = 0; i < bytes_.size(); ++i) {
        planes[i] = {(i == 0 ? call.outputs[0] : call.inputs[i - 1]) + block.offsets[i] * bytes_[i],
                     nest_.row_stride(i) * bytes_[i], nest_.column_stride(i) * bytes_[i]};
      }
      run_staged(planes, {block.rows, block.columns});
    });
  }

 private:
  static host::LoopNest make_nest(const Command& command) {
    const View& result = command.outputs[0];
    std::vector<Ints> strides{result.strides()};
    for (const View& input : command.inputs)
      strides.push_back(broadcast_strides(input.shape(), input.strides(), result.shape()));
    return {result.shape(), strides, kBlockElements};
  }

  /// A tensor whose columns are not dense goes through a copy.
  void run_staged(Planes planes, simd::Extent extent) const {
    const Plane result = planes[0];
    const auto copy = [&](size_t i, Plane to, Plane from) {
      (bytes_[i] == 1 ? copy_plane<1> : bytes_[i] == 2 ? copy_plane<2> : copy_plane<4>)(to, from, extent);
    };
    for (size_t i = 0; i < bytes_.size(); ++i) {
      if (!is_staged_[i]) continue;
      float* dense = host::scratch(kMaxTensors * kBlockElements) + i * kBlockElements;
      const Plane own = std::exchange(
          planes[i], {reinterpret_cast<std::byte*>(dense), extent.columns * bytes_[i], bytes_[i]});
      if (i > 0) copy(i, planes[i], own);
    }
    run_folded(planes, extent);
    if (is_staged_[0]) copy(0, result, planes[0]);
  }

  /// The chain works down panels, so a few long rows are each folded into many short ones.
  void run_folded(Planes planes, simd::Extent extent) const {
    if (chain_->steps.size() == 1 && program_.table != nullptr) {
      return simd::look_up(program_.table, {reinterpret_cast<uint8_t*>(planes[0].data), planes[0].row},
                           {reinterpret_cast<const uint8_t*>(planes[1].data), planes[1].row}, extent);
    }
    const int64_t width = tile_.vectors * tile_.lanes;
    const int64_t folds = extent.columns / width;
    if (folds <= extent.rows) return run(planes, extent);
    for (int64_t row = 0; row < extent.rows; ++row) {
      Planes folded;
      for (size_t i = 0; i < bytes_.size(); ++i)
        folded[i] = {planes[i].data + row * planes[i].row, width * planes[i].column};
      run(folded, {folds, width});
    }
    for (size_t i = 0; i < bytes_.size(); ++i) planes[i].data += folds * width * planes[i].column;
    if (extent.columns % width != 0) run(planes, {extent.rows, extent.columns % width});
  }

  void run(const Planes& planes, simd::Extent extent) const {
    const simd::Gemm columns{.panels = {extent.columns, tile_}, .chain = &program_};
    RowPointers pointers;
    for (int64_t first = 0; first < extent.rows; first += simd::kMaxRows) {
      const int64_t count = std::min(simd::kMaxRows, extent.rows - first);
      const auto fill = [&](simd::RowList& list, const Plane& plane) {
        simd::fill_rows(list.data(), plane.data + first * plane.row, plane.row, count);
      };
      fill(pointers.out, planes[0]);
      for (size_t i = 2; i < bytes_.size(); ++i) fill(pointers.extras[i - 2], planes[i]);
      simd::run_chain(columns, {0, columns.panels.count},
                      {planes[1].data + first * planes[1].row, planes[1].row / bytes_[1], pointers.results(),
                       pointers.extras.data(), 0, count});
    }
  }

  std::shared_ptr<const ops::Chain> chain_;  // the program points into it
  simd::ChainProgram program_;
  simd::Tile tile_;
  host::LoopNest nest_;
  int64_t cycles_;
  Ints bytes_;  // of an element of each tensor
  std::vector<bool> is_staged_;
};

std::optional<Ports> accept(const Site& site) {
  if (site.operands.empty() || site.operands[0].type.count() == 0) return std::nullopt;
  const std::optional<ops::Chain> chain = chain_of(site.op, site.operands[0].type.element);
  if (!chain || chain->steps.empty() || !can_compile(*chain, site.operands.subspan(1))) return std::nullopt;
  return Ports{std::vector<Port>(site.operands.size()), {Port{}}, true};
}

}  // namespace

Kernel chain_kernel(const InstructionSet& isa) {
  return {"chain", accept, [isa](const Command& command) { return ChainKernel(isa, command); }, nullptr,
          host::Rows::one_by_one};
}

}  // namespace sluice::cpu
