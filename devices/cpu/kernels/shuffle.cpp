#include <algorithm>
#include <cstring>
#include <mutex>

#include "core/compiler/query.hpp"
#include "core/graph/ops/indexing.hpp"
#include "core/graph/ops/movement.hpp"
#include "devices/cpu/kernels/kernels.hpp"

// A small op that only moves elements, to places that constants decide, spends most of its time working out
// those places. So the op runs once on labels instead of data, and what it did becomes a list of copies.

namespace sluice::cpu {
namespace {

constexpr int64_t kMaxElements = int64_t{1} << 15U;

bool only_moves(const Op& op) {
  if (const auto* scatter = op.as<ops::ScatterND>()) return !scatter->combine;
  if (const auto* scatter = op.as<ops::ScatterElements>()) return !scatter->combine;
  return is_one_of<ops::Pad, ops::Gather, ops::GatherElements, ops::GatherND>(op);
}

bool is_indices(const Op& op, size_t operand) { return operand == 1 && op.as<ops::Pad>() == nullptr; }

/// Where each element of a view lies from its first, in row-major order.
Ints offsets_of(const View& view) {
  Ints offsets{0};
  for (size_t axis = 0; axis < view.type.rank(); ++axis) {
    Ints longer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < view.shape()[axis]; ++i) longer.push_back(offset + i * view.strides()[axis]);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

/// Neighbours in the result that lie evenly spaced in one operand.
struct Copy {
  int64_t to;
  int64_t operand;
  int64_t from;
  int64_t step = 0;
  int64_t count = 1;
};

std::vector<Copy> trace(const Command& command, const Call& call) {
  std::vector<Tensor> operands;
  std::vector<Copy> sources;
  for (int64_t operand = 0; const View& view : command.inputs) {
    if (is_indices(command.op, operand)) {
      operands.push_back(Tensor::borrow(view.type, call.inputs[operand++]));
      continue;
    }
    operands.push_back(
        Tensor::ints(ops::counting(std::ssize(sources), std::ssize(sources) + view.type.count()))
            .reshaped(view.shape()));
    for (const int64_t offset : offsets_of(view)) sources.push_back({0, operand, offset});
    ++operand;
  }
  const Ints labels = command.op.run(operands).front().to_ints();
  std::vector<Copy> moves;
  for (const int64_t offset : offsets_of(command.outputs[0])) {
    moves.push_back(sources[labels[moves.size()]]);
    moves.back().to = offset;
  }
  std::ranges::sort(moves, {}, &Copy::to);

  std::vector<Copy> copies{moves.front()};
  for (const Copy& move : std::span(moves).subspan(1)) {
    Copy& last = copies.back();
    if (last.count == 1) last.step = move.from - last.from;
    if (move.operand == last.operand && move.to == last.to + last.count &&
        move.from == last.from + last.count * last.step) {
      ++last.count;
    } else {
      copies.push_back(move);
    }
  }
  return copies;
}

template <class T>
Runner bind_for(const Command& command) {
  // The indices' values are not known until the first run, which traces the copies for all requests.
  struct Plan {
    std::once_flag traced;
    std::vector<Copy> copies;
  };
  return [&command, plan = std::make_shared<Plan>()](const Call& call) {
    std::call_once(plan->traced, [&] { plan->copies = trace(command, call); });
    for (const Copy& copy : plan->copies) {
      const T* from = reinterpret_cast<const T*>(call.inputs[copy.operand]) + copy.from;
      T* to = reinterpret_cast<T*>(call.outputs[0]) + copy.to;
      if (copy.step == 1) {
        std::memcpy(to, from, copy.count * sizeof(T));
      } else {
#pragma GCC unroll 4
        for (int64_t i = 0; i < copy.count; ++i) to[i] = from[i * copy.step];
      }
    }
  };
}

Runner bind(const Command& command) {
  return command.outputs[0].type.element == Element::f32 ? bind_for<float>(command)
                                                         : bind_for<int16_t>(command);
}

std::optional<Ports> accept(const Site& site) {
  const auto is_small = [](const Type& type) { return type.count() > 0 && type.count() <= kMaxElements; };
  if (!only_moves(site.op) || !is_small(site.results[0])) return std::nullopt;
  if (site.results[0].element != Element::f32 && site.results[0].element != Element::i16) return std::nullopt;
  Ports ports{{}, {Port{}}};
  for (const Operand& operand : site.operands) {
    const bool is_data = !is_indices(site.op, ports.inputs.size());
    if (!is_small(operand.type) || (!is_data && !operand.constant)) return std::nullopt;
    ports.inputs.push_back(is_data ? Port{} : Port::plain(operand.type.rank()));
  }
  return ports;
}

}  // namespace

const Kernel kShuffleKernel{"shuffle", accept, bind};

}  // namespace sluice::cpu
