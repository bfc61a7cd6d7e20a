// A host and a stick of different builds work together if they have the same kProgramFormat. This pins what
// that number stands for, so that it cannot change unnoticed.

#include <filesystem>
#include <fstream>
#include <set>

#include "core/base/hash.hpp"
#include "core/graph/ops/narrow.hpp"
#include "core/graph/ops/recurrent.hpp"
#include "core/program/blob.hpp"
#include "devices/usb/stick_target.hpp"
#include "tests/support/net.hpp"

namespace sluice::usb::test {
namespace {

namespace fs = std::filesystem;

struct Pin {
  std::string_view format;
  std::string_view layout;
  std::string_view kernels;
};

// Add a row for each new format, and never change one that was released.
constexpr std::array kPins{
    Pin{"1", "3372f8ae711d6bf86f9f34b337f241c7", "276519db02c45d23172a6de6c6d7a220"},
    Pin{"2", "2c8407e79ea32331190d83c4331e971b", "276519db02c45d23172a6de6c6d7a220"},
    Pin{"3", "1fa3003eff70bead63c3482f901b8d1b", "e4530f5300c0bb498c30fe2492e6815e"},
    Pin{"4", "72972f5a1898179aeac3b66bede46603", "e4530f5300c0bb498c30fe2492e6815e"},
};

constexpr std::string_view kAdvice =
    "a stick of another build would misread programs: raise kProgramFormat, and add a row to kPins";

/// The structs and enums of a header, without their comments, spaces, functions and constants, but for an
/// op's name.
void add_declarations(const fs::path& header, std::set<std::string>& all) {
  std::ifstream file(header);
  ASSERT_TRUE(file) << header;
  std::string declaration;
  for (std::string line; std::getline(file, line);) {
    const bool opens =
        (line.starts_with("struct ") || line.starts_with("enum ")) && line.find('{') != line.npos;
    if (declaration.empty() && !opens) continue;
    line = line.substr(0, line.find("//"));
    const bool at_margin = !line.starts_with(' ');
    std::erase(line, ' ');
    const bool is_stored =
        line.starts_with("static") ? line.find("kName=") != line.npos : line.find_first_of("()") == line.npos;
    if (opens || is_stored) declaration += line;
    if (at_margin && line.ends_with("};")) all.insert(std::exchange(declaration, {}));
  }
}

/// Blobs are written field by field, so the declarations are their layout. A sample covers the rest: the
/// container, and the types that write themselves.
std::string layout_digest(const fs::path& root) {
  std::set<std::string> declarations;
  for (const char* header : {"core/program/program.hpp", "core/program/layout.hpp",
                             "core/program/score_gate.hpp", "core/graph/graph.hpp", "core/graph/type.hpp"})
    add_declarations(root / header, declarations);
  for (const fs::path& path : fs::directory_iterator(root / "core/graph/ops")) {
    if (path.extension() == ".hpp") add_declarations(path, declarations);
  }
  EXPECT_GT(declarations.size(), 80U);

  auto graph = std::make_shared<Graph>();
  const ValueId x = graph->add_input("x", {Element::i64, {2}});
  graph->add_output("y", graph->add(ops::Concat{0}, {x, graph->add_constant(Tensor::ints({3, 4}))}));
  CompiledModel sample;
  sample.partitions.push_back({Program{}, graph, {0}});
  return digest(to_bytes(declarations, write_blob(sample)));
}

/// A constant whose values tell where they came from, and are exact in every element type.
Operand counting(Element element, const Shape& shape) {
  const Tensor values({Element::i32, shape});
  for (int i = 0; int32_t & value : values.as<int32_t>()) value = i++ % 113;
  return {{element, shape}, values.cast(element)};
}

/// The kernel that the target chooses for some ops, the layouts that it wants, and how it packs their
/// weights.
class KernelRecord {
 public:
  explicit KernelRecord(const Target& target) : target_(target) {}

  void add(const Op& op, const std::vector<Operand>& operands) {
    const Types results = op.infer(operands);
    const Site site{op, operands, results};
    const KernelChoice choice = target_.choose(site);
    writer.put(choice.kernel, choice.ports.inputs, choice.ports.outputs);
    for (size_t i = 0; i < choice.ports.inputs.size(); ++i) {
      if (choice.ports.inputs[i].packed_bytes == 0) continue;
      writer.put(target_.pack(site, i).bytes());
      packers.insert(choice.kernel);
    }
  }

  void add_conv(Element data, int64_t in, int64_t out, int64_t window, int64_t groups, int64_t side) {
    const ops::Conv conv{{{window, window}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}, groups};
    const bool integers = data == Element::u8;
    const Element weights = integers ? Element::i8 : groups == in ? Element::f32 : data;
    std::vector<Operand> operands{{{data, {1, in, side, side}}},
                                  counting(weights, {out, in / groups, window, window}),
                                  counting(Element::f32, {out})};
    if (data == Element::f32) return add(conv, operands);
    operands.push_back(operands.back());
    operands.push_back({{Element::u8, {}}});
    add(ops::NarrowConv{conv}, operands);
  }

  Writer writer;
  std::set<std::string> packers;

 private:
  const Target& target_;
};

std::string kernels_digest(const cpu::simd::InstructionSet& processor) {
  const auto target = stick_target({{}, std::string(kProgramFormat), processor});
  KernelRecord record(*target);
  for (const Element data : {Element::f32, Element::u8, Element::bf16, Element::f16}) {
    if (data != Element::f32 && !target->multiplies(data)) continue;
    record.add_conv(data, 3, 20, 3, 1, 16);
    record.add_conv(data, 22, 101, 1, 1, 16);
    record.add_conv(data, 16, 36, 3, 2, 16);
    record.add_conv(data, 20, 20, 3, 20, 16);
    for (const int64_t side : {3, 8, 10, 34}) record.add_conv(data, 32, 40, 3, 1, side);  // Winograd's tiles
  }
  record.add(ops::MatMul{}, {{{Element::f32, {5, 19}}}, counting(Element::f32, {19, 101})});
  for (const ops::Cell cell : {ops::Cell::rnn, ops::Cell::gru, ops::Cell::lstm}) {
    const int64_t width = 18 * ops::gate_count(cell);
    std::vector<Operand> operands{
        {{Element::f32, {4, 1, width}}}, counting(Element::f32, {18, width}), {{Element::f32, {1, 18}}}};
    if (cell == ops::Cell::lstm) operands.push_back(operands.back());
    record.add(ops::Recurrent{cell}, operands);
  }
  EXPECT_EQ(record.packers, (std::set<std::string>{"conv", "depthwise", "matmul", "recurrent", "winograd"}));
  return digest(record.writer.bytes());
}

TEST(ProgramFormat, ItsNumberChangesWithTheLayoutOfBlobs) {
  ASSERT_EQ(kPins.back().format, kProgramFormat);
  const char* root = std::getenv("SLUICE_SOURCE_ROOT");
  ASSERT_NE(root, nullptr) << "SLUICE_SOURCE_ROOT is not set";
  EXPECT_EQ(layout_digest(root), kPins.back().layout) << kAdvice;
}

TEST(ProgramFormat, ItsNumberChangesWithTheChoiceOfKernelsAndTheirPacking) {
  const std::string all =
      kernels_digest({"neon", 4, 32}) +
      kernels_digest({.name = "neon", .lanes = 4, .registers = 32, .has_dotprod = true, .has_f16 = true}) +
      kernels_digest({.name = "neon", .lanes = 4, .registers = 32, .has_dotprod = true, .has_i8mm = true}) +
      kernels_digest({"sse4", 4, 16}) + kernels_digest({"avx2", 8, 16, true}) +
      kernels_digest({"avx2", 8, 16, true, true}) +
      kernels_digest({"avx512", 16, 32, true, true, true, true}) +
      kernels_digest({"avx512", 16, 32, true, true, true, false, true});
  EXPECT_EQ(digest(all), kPins.back().kernels) << kAdvice;
}

}  // namespace
}  // namespace sluice::usb::test
