#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

#include "core/base/file.hpp"
#include "core/base/hash.hpp"
#include "core/compiler/compile.hpp"
#include "core/program/blob.hpp"
#include "core/runtime/compile_cache.hpp"
#include "core/runtime/model.hpp"
#include "devices/registry.hpp"
#include "tests/support/net.hpp"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::set<const std::byte*> constants_of(const Executable& executable) {
  std::set<const std::byte*> addresses;
  for (const Storage& storage : executable.model().partitions.at(0).program->storages) {
    if (storage.data) addresses.insert(storage.data.data());
  }
  return addresses;
}

/// Each test has a folder, and an empty cache in it.
class Cached : public testing::Test {
 protected:
  Cached() {
    std::string pattern = fs::temp_directory_path() / "sluice-weights-XXXXXX";
    folder_ = mkdtemp(pattern.data());
    setenv("SLUICE_CACHE_DIR", (folder_ / "cache").c_str(), 1);
  }
  ~Cached() override { fs::remove_all(folder_); }

  void block_cache() const { write_file(folder_ / "cache", "a file in the folder's place"); }

  fs::path folder_;
};

class SharedWeights : public Cached {
 protected:
  /// Has the same weights whatever its input: one layer's are small, and the other's large.
  static Net net_for(int64_t batch, int64_t side) {
    Net net;
    const ValueId x = net.add_input("x", {Element::f32, {batch, 8, side, side}});
    net.output(net.conv(net.unary(ops::UnaryKind::tanh, net.conv(x, 128)), 160));
    return net;
  }

  static std::shared_ptr<const Executable> load(int64_t batch, int64_t side,
                                                const std::shared_ptr<Device>& device = open_device("cpu")) {
    return cached_executable(fmt::format("{}-{}-{}", batch, side, device->target().id), device,
                             [&] { return compile(net_for(batch, side), device->target()); });
  }

  /// Whether the process has a file of this test's cache mapped.
  [[nodiscard]] bool maps_weights() const {
    std::stringstream maps;
    maps << std::ifstream("/proc/self/maps").rdbuf();
    return maps.str().find(folder_ / "cache/weights") != std::string::npos;
  }
};

TEST_F(SharedWeights, EveryBatchSizeAndModeHasTheSameMemoryUntilTheLastIsDropped) {
  {
    const auto first = load(1, 8);
    EXPECT_EQ(constants_of(*first).size(), 4U);
    EXPECT_TRUE(maps_weights());
    EXPECT_EQ(constants_of(*load(8, 8)), constants_of(*first));
    EXPECT_EQ(constants_of(*load(1, 24)), constants_of(*first));
    EXPECT_EQ(constants_of(*load(1, 8, first->device()->traits().change_aware)), constants_of(*first));
    for (const std::byte* address : constants_of(*first))
      EXPECT_EQ(reinterpret_cast<uintptr_t>(address) % kAlignment, 0U);
  }
  EXPECT_FALSE(maps_weights());
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_ / "cache/weights"), {}), 1);
}

TEST_F(SharedWeights, ProgramsShareWithoutACache) {
  block_cache();
  const auto first = load(1, 8);
  EXPECT_EQ(constants_of(*load(8, 24)), constants_of(*first));
  const Executable from_blob(write_blob(compile(net_for(2, 8), first->device()->target())), first->device());
  EXPECT_EQ(constants_of(from_blob), constants_of(*first));
}

TEST_F(SharedWeights, ProgramsThatAreCompiledAtOnceShare) {
  std::array<std::shared_ptr<const Executable>, 4> programs;
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < std::ssize(programs); ++i)
      threads.emplace_back([&, i] { programs[i] = load(i + 1, 8); });
  }
  for (const auto& program : programs) EXPECT_EQ(constants_of(*program), constants_of(*programs[0]));
}

TEST_F(SharedWeights, ADeletedFileIsWrittenAgainForTheNextProcess) {
  const auto first = load(1, 8);
  fs::remove_all(folder_ / "cache");
  EXPECT_EQ(constants_of(*load(2, 8)), constants_of(*first));
  EXPECT_FALSE(fs::is_empty(folder_ / "cache/weights"));
}

TEST_F(SharedWeights, ABlobFromElsewhereCannotNameThem) {
  const auto first = load(1, 8);
  const std::string cached =
      read_file(fs::directory_iterator(folder_ / "cache/compiled")->path(), UINT64_MAX);
  EXPECT_THAT([&] { Executable(cached, first->device()); },
              ThrowsMessage<Error>(HasSubstr("does not match")));
}

/// An IR that multiplies [rows, 512] by a square of 1 MiB, all of whose weights are equal.
class LargeModel : public Cached, public testing::WithParamInterface<bool> {
 protected:
  static constexpr int64_t kSide = 512;

  static std::string weights_of(float value) {
    return std::string(Tensor::floats({kSide, kSide}, std::vector(kSide * kSide, value)).bytes());
  }

  static Specialisation rows(int64_t count, int64_t columns = kSide) { return {{{{count, columns}}}}; }

  /// The weight that the model multiplies by, when compiled for so many rows.
  static float weight_in(const Model& model, int64_t count) {
    const Tensor ones = Tensor::floats({count, kSide}, std::vector(count * kSide, 1.0F));
    const auto request = model.compile(rows(count), open_device("cpu"))->create_request();
    return request->run({&ones, 1})[0].to_floats().back() / kSide;
  }

  /// A model of weight 2 that has been compiled for one row: by an earlier Model, if the start is warm.
  Model started() {
    write_file(xml_, R"(<net version="11"><layers>
      <layer id="0" name="x" type="Parameter" version="opset1"><data shape="?,512" element_type="f32"/>
        <output><port id="0" precision="FP32"><dim>-1</dim><dim>512</dim></port></output></layer>
      <layer id="1" name="w" type="Const" version="opset1">
        <data element_type="f32" shape="512,512" offset="0" size="1048576"/>
        <output><port id="0" precision="FP32"><dim>512</dim><dim>512</dim></port></output></layer>
      <layer id="2" name="product" type="MatMul" version="opset1">
        <data transpose_a="false" transpose_b="false"/><input><port id="0"/><port id="1"/></input>
        <output><port id="2" precision="FP32"><dim>-1</dim><dim>512</dim></port></output></layer>
      <layer id="3" name="y" type="Result" version="opset1"><input><port id="0"/></input></layer>
      </layers><edges>
      <edge from-layer="0" from-port="0" to-layer="2" to-port="0"/>
      <edge from-layer="1" from-port="0" to-layer="2" to-port="1"/>
      <edge from-layer="2" from-port="2" to-layer="3" to-port="0"/></edges></net>)");
    write_file(bin_, weights_of(2));
    const Model model(xml_);
    EXPECT_EQ(weight_in(model, 1), 2);
    return GetParam() ? Model(xml_) : model;
  }

  void overwrite(const std::string& bytes) const { std::ofstream(bin_, std::ios::binary) << bytes; }

  std::string xml_ = folder_ / "model.xml";
  std::string bin_ = folder_ / "model.bin";
};

TEST_P(LargeModel, CompilesLaterFromTheFilesThatItOpened) {
  const Model model = started();
  write_file(bin_, weights_of(3));
  EXPECT_EQ(weight_in(model, 2), 2);
  EXPECT_EQ(weight_in(Model(xml_), 2), 3);
  fs::remove(xml_);
  fs::remove(bin_);
  EXPECT_EQ(weight_in(model, 3), 2);
}

TEST_P(LargeModel, RefusesToCompileFromAFileThatWasOverwritten) {
  const Model model = started();
  for (const std::string& bytes : {weights_of(3), std::string("cut")}) {
    overwrite(bytes);
    EXPECT_THAT([&] { weight_in(model, 2); }, ThrowsMessage<Error>(HasSubstr("was overwritten")));
  }
  overwrite(weights_of(2));
  EXPECT_EQ(weight_in(model, 2), 2) << "the failure was not remembered";
}

TEST_P(LargeModel, AnswersFromTheCacheWithoutReadingItsFiles) {
  const Model model = started();
  EXPECT_THROW(static_cast<void>(Model(xml_).output_types(rows(1, 7))), Error);
  overwrite("any reading of this would fail");
  EXPECT_EQ(model.signature().inputs.at(0).name, "x");
  EXPECT_EQ(model.output_types(rows(1)), (Types{{Element::f32, {1, kSide}}}));
  EXPECT_DOUBLE_EQ(model.gflop(rows(1)), 2e-9 * kSide * kSide);
  EXPECT_THAT([&] { return model.output_types(rows(1, 7)); },
              ThrowsMessage<Error>(HasSubstr("layer 'product'")));
  EXPECT_EQ(weight_in(model, 1), 2);
}

TEST_P(LargeModel, NewWeightsOfTheSameSizeAndDateAreNoticed) {
  started();
  const fs::file_time_type date = fs::last_write_time(bin_);
  overwrite(weights_of(3));
  fs::last_write_time(bin_, date);
  EXPECT_EQ(weight_in(Model(xml_), 1), 3);
}

INSTANTIATE_TEST_SUITE_P(, LargeModel, testing::Bool(),
                         [](const auto& warm) { return warm.param ? "Warm" : "Cold"; });

TEST(Fingerprints, EachDeviceHasItsOwn) {
  for (const std::string name : {"cpu", "reference", "lowpower"})
    EXPECT_EQ(open_device(name)->target().fingerprint, fingerprint_of("devices/" + name));
}

using Files = Cached;

TEST_F(Files, TheDigestOfAFileIsThatOfItsContents) {
  Net net;
  for (const int64_t count : {0, 1, 60, 32768, 32769, 100'000}) {
    const std::string bytes(net.noise({count}).bytes());
    write_file(folder_ / "file", bytes);
    EXPECT_EQ(InputFile(folder_ / "file").digest(), digest(bytes)) << count;
  }
}

TEST_F(Files, AFileThatIsToBeKeptIsNotReplaced) {
  for (const char* contents : {"first", "second"}) write_file(folder_ / "file", contents, IfPresent::keep);
  EXPECT_EQ(read_file(folder_ / "file", 100), "first");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 1);
}

TEST_F(Files, ErrorsHaveTheirCause) {
  const auto cause_of = [&](const char* name) {
    try {
      const Model model(folder_ / name);
    } catch (const Error& error) {
      return error.cause();
    }
    return Cause::unknown;
  };
  fs::create_directory(folder_ / "folder.onnx");
  for (const char* name : {"junk.onnx", "junk.slb"}) {
    write_file(folder_ / name, "junk");
    EXPECT_EQ(cause_of(name), Cause::bad_model);
  }
  EXPECT_EQ(cause_of("absent.onnx"), Cause::not_found);
  EXPECT_EQ(cause_of("folder.onnx"), Cause::bad_model);
  EXPECT_EQ(cause_of("/dev/null"), Cause::cannot_read);
}

}  // namespace
}  // namespace sluice::test
