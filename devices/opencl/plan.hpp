#pragma once

#include "core/graph/ops/sample.hpp"
#include "devices/opencl/cell_gather.hpp"
#include "devices/opencl/context.hpp"

namespace sluice::opencl {

/// A place in one of a request's buffers.
struct Address {
  enum class Buffer : uint8_t { arena, constants, frames };  ///< each step has constants of its own
  Buffer buffer = Buffer::arena;
  uint64_t offset = 0;
};

/// An argument of a step that is bound to the caller's own buffer, in a run where the input has one.
struct InPlace {
  size_t step = 0;
  size_t argument = 0;
  size_t input = 0;
};

struct Step {
  Launch launch;
  std::vector<Address> arguments;
  std::string label;
  std::vector<Tensor> constants;  ///< each starts aligned
};

/// All that is needed to run a program. It holds no OpenCL object, so it survives a lost context, and no
/// reference to the program, which a call that hangs may outlive.
///
/// A request's arena holds the program's intermediate values, then the inputs, then an error flag (one byte)
/// for each step.
struct Plan {
  Plan(const Program& program, const Hardware& hardware);

  struct Placed {
    Tensor tensor;  ///< without data unless it is a constant
    uint64_t offset = 0;
  };

  std::vector<Step> steps;
  std::vector<Placed> inputs;
  std::vector<Placed> outputs;
  std::vector<InPlace> in_place;
  std::vector<bool> is_read_in_arena;  ///< for each input: by an argument that is not among those
  std::optional<ops::Sample> sample;
  std::optional<GatherPlan> gather;
  uint64_t constant_bytes = 0;  ///< the most that one step has
  uint64_t inputs_offset = 0;
  uint64_t error_flags_offset = 0;
  uint64_t arena_bytes = 0;
  bool has_error_flags = false;
};

constexpr uint64_t aligned_up(uint64_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

/// A step's kernel with its arguments set.
struct BoundKernel {
  BoundKernel(const Context& context, const cl::Program& program, const Launch& launch);
  /// `buffers` are in the order of Address::Buffer. The step's constants start at that offset in theirs.
  void bind(const std::vector<Address>& arguments, const std::array<cl::Buffer, 3>& buffers,
            uint64_t constants_offset = 0);
  /// Binds one argument anew. It must not share its buffer.
  void rebind(size_t argument, const cl::Buffer& buffer, uint64_t offset);
  void enqueue(const cl::CommandQueue& queue, cl::Event* event) const;

  cl::Kernel kernel;
  Launcher launcher;
  cl::Buffer numbers;
  std::vector<bool> shares_buffer;
  size_t groups;
  size_t threads;
};

/// The most work-items that a group of this kernel may have. One that needs many registers is allowed fewer
/// than the device's own limit, and only the driver can tell, once the kernel is built.
int64_t max_group_size(const Context& context, const cl::Program& program, const Launch& launch);

/// Builds the steps. One whose work-group is over its kernel's limit gets the best variant within that limit.
void fit_work_groups(Plan& plan, const Program& program, Context& context);

}  // namespace sluice::opencl
