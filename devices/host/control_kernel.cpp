#include "devices/host/control_kernel.hpp"

#include <algorithm>
#include <cstring>

#include "core/base/cancel.hpp"
#include "core/graph/ops/control.hpp"
#include "devices/host/plain_kernels.hpp"

namespace sluice::host {
namespace {

using ops::Collect;
using ops::Feed;
using ops::Loop;

/// A nested program. Each copy has an arena of its own, from its first run on.
class Body {
 public:
  Body(const Program& program, const Device& device) : program_(program), loaded_(device.load(program)) {}
  Body(const Body& other) : program_(other.program_), loaded_(other.loaded_) {}

  /// Where the next run reads its inputs.
  std::vector<Tensor>& arguments() {
    for (size_t i = arguments_.size(); i < program_.inputs.size(); ++i)
      arguments_.emplace_back(program_.inputs[i]);
    return arguments_;
  }

  Tensors run(const Call& call) {
    if (!instance_) instance_ = loaded_->instantiate();
    return instance_->run(arguments(), {}, {.threads = call.threads, .nested = true});
  }

 private:
  const Program& program_;
  std::shared_ptr<const LoadedProgram> loaded_;
  std::unique_ptr<ProgramInstance> instance_;
  std::vector<Tensor> arguments_;
};

void copy_bytes(std::byte* to, const std::byte* from, size_t bytes) {
  if (bytes != 0) std::memcpy(to, from, bytes);
}

/// How a part along one axis of a dense tensor lies in it: as equal runs of bytes, equally far apart.
struct SliceLayout {
  SliceLayout() = default;
  SliceLayout(const Type& whole, int64_t axis, int64_t size)
      : count(element_count(std::span(whole.shape).first(axis))),
        unit(element_count(std::span(whole.shape).subspan(axis + 1)) *
             static_cast<int64_t>(size_of(whole.element))),
        length(size * unit),
        spacing(whole.shape[axis] * unit) {}

  int64_t count = 0;
  int64_t unit = 0;  // one step along the axis
  int64_t length = 0;
  int64_t spacing = 0;
};

class LoopRunner {
 public:
  LoopRunner(const Command& command, const Device& device)
      : command_(command),
        loop_(*command.op.as<Loop>()),
        body_(*command.bodies.at(0), device),
        slices_(loop_.inputs.size()),
        joins_(loop_.outputs.size()) {
    for (size_t i = 0; i < slices_.size(); ++i) {
      if (loop_.inputs[i].feed != Feed::sliced) continue;
      const ops::Slicing& slicing = loop_.inputs[i].slicing;
      slices_[i] = {operand(i), slicing.axis, slicing.size};
      most_slices_ = std::min(most_slices_, slicing.slices(operand(i).shape[slicing.axis]));
    }
    for (size_t i = 0; i < joins_.size(); ++i) {
      const ops::LoopOutput& output = loop_.outputs[i];
      if (output.collect != Collect::last)
        joins_[i] = {command.outputs[i].type, output.axis,
                     command.bodies[0]->outputs[output.from].shape()[output.axis]};
    }
  }

  void operator()(const Call& call) {
    const int64_t trips = *reinterpret_cast<const int64_t*>(call.inputs[0]);
    const int64_t iterations = *call.inputs[1] == std::byte{0} ? 0
                               : trips == -1                   ? most_slices_
                                                               : std::min(trips, most_slices_);
    if (iterations <= 0) return give_initial_values(call);
    for (int64_t iteration = 0;; ++iteration) {
      Cancellable::check();
      feed(call, iteration);
      const Tensors results = body_.run(call);
      const bool last = iteration + 1 == iterations ||
                        (loop_.condition && *results[*loop_.condition].data() == std::byte{0});
      collect(call, results, iteration, last);
      if (last) return;
      // No result lies in the arguments, so these copies cannot disturb one another.
      for (size_t i = 0; i < loop_.inputs.size(); ++i) {
        const Tensor& next = body_.arguments()[i];
        if (loop_.inputs[i].feed == Feed::carried)
          copy_bytes(next.data(), results[loop_.inputs[i].from].data(), next.type().bytes());
      }
    }
  }

 private:
  [[nodiscard]] const Type& operand(size_t input) const {
    return command_.inputs[Loop::kControls + input].type;
  }

  void give_initial_values(const Call& call) const {
    for (size_t i = 0; i < loop_.outputs.size(); ++i) {
      const size_t bytes = command_.outputs[i].type.bytes();
      if (const auto initial = loop_.initial_of(loop_.outputs[i])) {
        copy_bytes(call.outputs[i], call.inputs[Loop::kControls + *initial], bytes);
      } else {
        std::fill_n(call.outputs[i], bytes, std::byte{0});
      }
    }
  }

  void feed(const Call& call, int64_t iteration) {
    std::vector<Tensor>& arguments = body_.arguments();
    for (size_t i = 0; i < arguments.size(); ++i) {
      const ops::LoopInput& input = loop_.inputs[i];
      std::byte* given = call.inputs[Loop::kControls + i];
      if (input.feed == Feed::sliced) {
        const SliceLayout& layout = slices_[i];
        given += input.slicing.start(operand(i).shape[input.slicing.axis], iteration) * layout.unit;
        for (int64_t run = 0; run < layout.count; ++run)
          copy_bytes(arguments[i].data() + run * layout.length, given + run * layout.spacing, layout.length);
      } else if (input.feed == Feed::index) {
        *reinterpret_cast<uint64_t*>(arguments[i].data()) =
            *reinterpret_cast<const uint64_t*>(given) + iteration;
      } else if (iteration == 0 && input.feed == Feed::carried) {
        copy_bytes(arguments[i].data(), given, operand(i).bytes());
      } else if (iteration == 0 && arguments[i].data() != given) {
        arguments[i] = Tensor::borrow(operand(i), given);
      }
    }
  }

  void collect(const Call& call, Tensors results, int64_t iteration, bool last) const {
    for (size_t i = 0; i < loop_.outputs.size(); ++i) {
      const ops::LoopOutput& output = loop_.outputs[i];
      const Tensor& result = results[output.from];
      if (output.collect == Collect::last && last)
        copy_bytes(call.outputs[i], result.data(), result.type().bytes());
      const SliceLayout& layout = joins_[i];
      const int64_t start = output.collect == Collect::joined
                                ? iteration * layout.length
                                : layout.spacing - (iteration + 1) * layout.length;
      for (int64_t run = 0; run < layout.count; ++run)
        copy_bytes(call.outputs[i] + start + run * layout.spacing, result.data() + run * layout.length,
                   layout.length);
    }
  }

  const Command& command_;
  const Loop& loop_;
  Body body_;
  std::vector<SliceLayout> slices_;  // per input
  std::vector<SliceLayout> joins_;   // per output
  int64_t most_slices_ = INT64_MAX;
};

Runner bind_if(const Command& command, const Device& device) {
  return [&command, branches = std::array{Body(*command.bodies.at(0), device),
                                          Body(*command.bodies.at(1), device)}](const Call& call) mutable {
    Body& branch = branches[*call.inputs[0] == std::byte{0} ? 1 : 0];
    for (size_t i = 1; Tensor & argument : branch.arguments()) {
      if (argument.data() != call.inputs[i])
        argument = Tensor::borrow(command.inputs[i].type, call.inputs[i]);
      ++i;
    }
    for (size_t i = 0; const Tensor& result : branch.run(call))
      copy_bytes(call.outputs[i++], result.data(), result.type().bytes());
  };
}

}  // namespace

std::optional<Ports> accept_control(const Site& site) {
  const std::vector<Subgraph> bodies = ops::bodies_of(site.op);
  if (bodies.empty() ||
      !std::ranges::all_of(bodies, [](const Subgraph& body) { return ops::has_static_sizes(*body); }))
    return std::nullopt;
  return kReferenceKernel.accept(site);
}

Runner bind_control(const Command& command, const Device& device) {
  return command.op.as<Loop>() != nullptr ? LoopRunner(command, device) : bind_if(command, device);
}

}  // namespace sluice::host
