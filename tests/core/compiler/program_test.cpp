#include <gmock/gmock.h>

#include <algorithm>

#include "core/base/archive.hpp"
#include "core/compiler/compile.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/program/blob.hpp"
#include "core/program/check.hpp"
#include "core/runtime/verify.hpp"
#include "devices/host/host_device.hpp"
#include "devices/registry.hpp"
#include "tests/core/compiler/random_net.hpp"

// The memory plan, its checker, the blob and `verify`.

namespace sluice::test {
namespace {

using ops::UnaryKind;
using testing::HasSubstr;
using testing::ThrowsMessage;

const Target& cpu() { return open_device("cpu")->target(); }

/// The same graph, with its nodes added in a random order that their operands allow.
Graph shuffled(const Graph& graph, unsigned seed) {
  std::mt19937 random(seed);
  Graph result;
  Copier copier(graph, result);
  copier.copy_inputs();
  std::vector<const Node*> waiting;
  for (const Node& node : graph.nodes()) waiting.push_back(&node);
  while (!waiting.empty()) {
    std::shuffle(waiting.begin(), waiting.end(), random);
    const auto ready = std::find_if(waiting.begin(), waiting.end(), [&](const Node* node) {
      return std::all_of(node->inputs.begin(), node->inputs.end(),
                         [&](ValueId v) { return copier.has(v) || graph.constant(v); });
    });
    copier.copy_node(**ready);
    waiting.erase(ready);
  }
  copier.copy_outputs();
  return result;
}

class MemoryPlan : public testing::TestWithParam<unsigned> {};

TEST_P(MemoryPlan, TheBlobDoesNotDependOnTheOrderOfNodes) {
  const Net net = random_net(GetParam(), 60);
  EXPECT_TRUE(write_blob(compile(shuffled(net, GetParam()), cpu())) == write_blob(compile(net, cpu())));
}

TEST_P(MemoryPlan, IsTightAndRightAndKeepsUnusedInputs) {
  Net net = random_net(GetParam(), 60);
  net.input({3, 1, 2});
  const CompiledModel model = compile(net, cpu());
  EXPECT_EQ(model.inputs.back().type.shape, (Shape{3, 1, 2}));
  const Program& program = model.partitions[0].program.value();
  EXPECT_GE(program.arena_bytes, program.arena_lower_bound);
  EXPECT_LE(program.arena_bytes, program.arena_lower_bound * 5 / 4);
  EXPECT_TRUE(matches_reference(net, open_device("cpu"), {}, 1e-4));
}

INSTANTIATE_TEST_SUITE_P(Seeds, MemoryPlan, testing::Range(0U, 12U));

Net chain(int length) {
  Net net;
  ValueId x = net.input({64});
  for (int i = 0; i < length; ++i) x = net.unary(UnaryKind::tanh, x);
  net.output(x);
  return net;
}

TEST(Arena, AChainNeedsTwoBuffers) {
  EXPECT_EQ(program_of(chain(20), *open_device("cpu")).arena_bytes, 2 * 64 * sizeof(float));
}

TEST(Arena, ThousandsOfTensorsMayBeAliveAtOnce) {
  Net net;
  ValueId x = net.input({3});
  for (int i = 0; i < 1100; ++i) net.output(x = net.unary(UnaryKind::tanh, x));
  const Program program = program_of(net, *open_device("cpu"));
  EXPECT_EQ(program.arena_bytes, program.arena_lower_bound);
  EXPECT_NO_THROW(check_program(program, cpu()));
}

void expect_refusal(const char* cause, const std::function<void(Program&)>& damage) {
  Net net = chain(3);
  net.output(net.conv(net.input({1, 8, 4, 4}), 8));
  Program program = program_of(net, *open_device("cpu"));
  ASSERT_NO_THROW(check_program(program, cpu()));
  damage(program);
  EXPECT_THAT([&] { check_program(program, cpu()); }, ThrowsMessage<Error>(HasSubstr(cause)));
}

TEST(Checker, RefusesEachKindOfWrongProgram) {
  const auto storage = [](Program& p, size_t command) -> Storage& {
    return p.storages[p.commands[command].outputs[0].storage];
  };
  expect_refusal("overlap", [&](Program& p) { storage(p, 1).position = storage(p, 0).position; });
  expect_refusal("outside the arena", [&](Program& p) { storage(p, 1).position = p.arena_bytes; });
  expect_refusal("outside its storage", [](Program& p) { p.commands[1].inputs[0].place.offset = 1; });
  expect_refusal("outside its storage", [](Program& p) { p.commands[1].inputs[0].place.strides = {-1}; });
  expect_refusal("before it is written", [](Program& p) { std::swap(p.commands[0], p.commands[1]); });
  expect_refusal("result lies outside", [](Program& p) { p.commands[0].outputs = p.commands[0].inputs; });
  expect_refusal("wrong types", [](Program& p) { p.commands[0].outputs[0].type.shape = {32}; });
  expect_refusal("no such kernel", [](Program& p) { p.commands[0].kernel = "conv"; });
  expect_refusal("does not suit", [](Program& p) {
    p.commands[4].inputs[0].place.strides = {128, 16, 4, 1};
  });
}

TEST(Blob, EveryCutAndEveryChangedByteIsRefused) {
  const std::string blob = write_blob(compile(chain(1), cpu()));
  EXPECT_TRUE(write_blob(read_blob(blob, cpu())) == blob);
  for (size_t at = 0; at < blob.size(); ++at) {
    std::string changed = blob;
    changed[at] ^= 0x10;
    EXPECT_THROW(read_blob(changed, cpu()), Error) << at;
    EXPECT_THROW(read_blob(blob.substr(0, at), cpu()), Error) << at;
  }
  EXPECT_THAT([&] { read_blob(blob, open_device("reference")->target()); },
              ThrowsMessage<Error>(HasSubstr("compiled for cpu")));
}

TEST(Blob, DamageUnderAValidChecksumIsRefusedOrHarmless) {
  int refused = 0;
  for (unsigned seed = 0; seed < 20; ++seed) {
    Net net = random_net(seed, 8);
    Writer writer;
    writer.put(compile(net, cpu()));
    for (int trial = 0; trial < 40; ++trial) {
      std::string bytes = writer.bytes();
      bytes[net.pick(0, std::ssize(bytes) - 1)] += static_cast<char>(net.pick(1, 3));
      try {
        const auto executable =
            std::make_shared<const Executable>(join_sections({{"model", bytes}}), open_device("cpu"));
        if (executable->model().partitions[0].program->arena_bytes < 1'000'000)
          executable->create_request()->run(net.data);
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 200);
}

TEST(Verify, NamesTheFirstLayerThatDeparts) {
  const host::Kernel broken{"zero-softmax",
                            [](const Site& site) {
                              return site.op.as<ops::Softmax>() != nullptr
                                         ? std::optional(Ports{{Port::plain(2)}, {Port::plain(2)}})
                                         : std::nullopt;
                            },
                            [](const Command& command) -> host::Runner {
                              return [size = command.outputs[0].type.count()](const host::Call& call) {
                                std::fill_n(call.output(), size, 0);
                              };
                            }};
  Net net;
  const ValueId logits = net.dense(net.input({2, 5}), 4);
  net.set_label("attend");
  const ValueId weights = net.add(ops::Softmax{1}, {logits});
  net.set_label("after");
  net.output(net.dense(weights, 3));

  const Verification result = verify(
      net, net.data, host::make_device({.name = "faulty", .target_id = "faulty", .kernels = {broken}}), {});
  ASSERT_EQ(result.layers.size(), 3U);
  EXPECT_LT(result.layers[0].error, 1e-6);
  EXPECT_EQ(result.layers[1].name, "attend");
  EXPECT_DOUBLE_EQ(result.layers[1].error, 1);
  EXPECT_LT(result.layers[2].error, 1e-6);
  EXPECT_DOUBLE_EQ(result.outputs[0].error, 1);
}

}  // namespace
}  // namespace sluice::test
