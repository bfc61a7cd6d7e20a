// Writes the source of every variant of a model's kernels, for hardware that need not be here.
// Usage: write-kernels MODEL TRAITS FOLDER. The model's input shapes must be fixed, and it is compiled at
// f16.

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "core/compiler/compile.hpp"
#include "core/runtime/model.hpp"
#include "devices/opencl/kernels/kernels.hpp"
#include "devices/opencl/target.hpp"
#include "devices/registry.hpp"

namespace sluice::opencl {
namespace {

void write_kernels(const Model& model, const Traits& traits, const std::string& folder) {
  const Hardware hardware{traits, 132, 48 << 10, 1024};
  Specialisation inputs;
  for (const Declared& input : model.signature().inputs) inputs.inputs.push_back({input.type.shape});
  const CompiledModel compiled =
      compile(model.import(inputs), make_target(traits, open_device("cpu")->target()), {Precision::f16});
  const Program& program = compiled.partitions.at(0).program.value();
  for (size_t step = 0; step < program.commands.size(); ++step) {
    const Command& command = program.commands[step];
    for (size_t variant = 0, count = 1; variant < count; ++variant) {
      const Launch launch = generate(command, program, hardware, variant);
      count = launch.variants;
      const std::string name = fmt::format("{:03}-{}-{:02}.cl", step, command.kernel, variant);
      write_file(fmt::format("{}/{}", folder, name), launch.source);
      fmt::print("{} {} {}\n", name, to_string(command.outputs[0].type), launch.variant);
    }
  }
}

}  // namespace
}  // namespace sluice::opencl

int main(int count, char** words) try {
  sluice::require(count == 4, "usage: write-kernels MODEL TRAITS FOLDER");
  sluice::opencl::write_kernels(sluice::Model(words[1]), sluice::opencl::traits_named(words[2]), words[3]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
