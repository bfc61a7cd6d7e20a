#include "core/import/foreign.hpp"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "core/base/text.hpp"
#include "core/import/formats.hpp"

namespace sluice {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t kStartBytes = 64 << 10;

/// Bytes that a kind of file has at a fixed place.
struct Mark {
  size_t offset = 0;
  std::string_view bytes;
  std::string_view later;  ///< what must also come somewhere in the start of the file

  [[nodiscard]] bool is_in(std::string_view start) const {
    return start.size() > offset && start.substr(offset).starts_with(bytes) &&
           start.find(later) != std::string_view::npos;
  }
};

struct ForeignKind {
  std::string_view title;
  std::vector<Mark> marks;
  std::vector<std::string_view> extensions;  ///< count only where no kind's mark is found
  std::string_view way_on;
};

constexpr std::string_view kZip = "PK\x03\x04";
constexpr std::string_view kUseTheSource =
    "It runs only on its maker's hardware. Give Sluice the ONNX or TFLite file that it was compiled from";
constexpr std::string_view kUseTheOriginal = "Give Sluice the ONNX or TFLite file that it was converted from";

/// The first that fits counts, so what is stored as a zip comes before the zip itself.
std::vector<ForeignKind> foreign_kinds() {
  return {
      // Ultralytics puts its metadata in front of the engine, as a length and JSON.
      {"a TensorRT engine",
       {{0, "ftrt"}, {0, "ptrt"}, {4, "{", "}ftrt"}, {4, "{", "}ptrt"}},
       {".engine", ".trt", ".plan"},
       kUseTheSource},
      {"a PyTorch checkpoint or TorchScript file",
       {{0, kZip, "/data.pkl"}, {0, kZip, "/data/0"}, {0, "\x80\x02\x8a\x0a"}},
       {".pt", ".pth", ".ckpt", ".torchscript", ".pt2"},
       "It needs PyTorch to run. Export it to ONNX, with `yolo export model=FILE format=onnx` if it is "
       "Ultralytics', or else with torch.onnx.export"},
      {"an ExecuTorch program", {{4, "ET12"}}, {".pte"}, "Export the model with torch.onnx.export instead"},
      {"a Keras or HDF5 file",
       {{0, "\x89HDF\r\n\x1a\n"}, {0, kZip, "keras_version"}},
       {".keras"},
       "Convert it to TFLite with tf.lite.TFLiteConverter.from_keras_model"},
      {"a TensorFlow graph or SavedModel",
       {},
       {".pb"},
       "Convert it to TFLite with tf.lite.TFLiteConverter, or to ONNX with `python -m tf2onnx.convert`"},
      {"a MediaPipe task bundle",
       {},
       {".task"},
       "It is a zip of several models: unpack it with `unzip`, and give Sluice one of the .tflite files"},
      {"a model in ONNX Runtime's own format", {{4, "ORTM"}}, {}, kUseTheOriginal},
      {"a PaddlePaddle model",
       {},
       {".pdmodel", ".pdiparams", ".pdparams"},
       "Convert it to ONNX with `paddle2onnx`"},
      {"a Caffe model",
       {},
       {".caffemodel", ".prototxt"},
       "Look for its publisher's ONNX file, or convert it with `caffe2onnx`"},
      {"a Darknet model",
       {{0, "[net]"}},
       {".weights", ".cfg"},
       "Look for its publisher's ONNX file, or convert it to one"},
      {"a Core ML model", {}, {".mlmodel"}, "Export the model that it was converted from to ONNX instead"},
      {"an ncnn model", {{0, "7767517"}}, {}, kUseTheOriginal},
      {"an MNN model", {}, {".mnn"}, kUseTheOriginal},
      {"a GGUF file", {{0, "GGUF"}}, {}, "It is for llama.cpp and its kin. Export the model to ONNX instead"},
      {"a model for Rockchip's NPU", {{0, "RKNN"}}, {}, kUseTheSource},
      {"a model for a Hailo accelerator", {{0, "\x01HEF"}}, {}, kUseTheSource},
      {"a model for Qualcomm's runtime", {}, {".dlc"}, kUseTheOriginal},
      {"a blob that OpenVINO compiled for one device",
       {},
       {".blob"},
       "Give Sluice the .xml or ONNX file that it was compiled from"},
      {"an encrypted model from NVIDIA's TAO", {}, {".etlt", ".tlt"}, "Export it from TAO as ONNX"},
      {"a model that Sluice saved", {{0, "\x89SLB"}}, {}, "Give it a name that ends in .slb"},
      {"a file of weights with no graph",
       {},
       {".bin", ".data", ".onnx_data", ".npz"},
       "Give Sluice the .xml or .onnx file that goes with it"},
      {"an archive",
       {{0, kZip},
        {0, "\x1f\x8b"},
        {0,
         "\xfd"
         "7zXZ\0"sv},
        {0, "\x28\xb5\x2f\xfd"},
        {0, "7z\xbc\xaf"},
        {257, "ustar"}},
       {},
       "Unpack it, and give Sluice the model inside"},
      {"a picture or a video",
       {{0, "\x89PNG"}, {0, "\xff\xd8\xff"}, {0, "RIFF"}, {4, "ftyp"}},
       {},
       "A model is an .onnx, .xml or .tflite file, or a folder that holds one"},
      {"a file of settings or labels",
       {},
       {".toml", ".json", ".yaml", ".yml", ".txt"},
       "Give Sluice the model that it goes with, or their folder"},
  };
}

}  // namespace

void refuse_foreign_file(const std::string& path) {
  const std::string start = InputFile(path).read(kStartBytes);
  const auto reads_it = [&](const ModelFormat& format) { return format.recognises(start); };
  if (start.empty() || std::ranges::any_of(model_formats(), reads_it)) return;

  const std::vector<ForeignKind> kinds = foreign_kinds();
  const std::string extension = std::filesystem::path(path).extension();
  const auto has_mark = [&](const ForeignKind& kind) {
    return std::ranges::any_of(kind.marks, [&](const Mark& mark) { return mark.is_in(start); });
  };
  const auto has_extension = [&](const ForeignKind& kind) {
    return std::ranges::any_of(kind.extensions,
                               [&](std::string_view one) { return equal_ignoring_case(one, extension); });
  };
  const auto marked = std::ranges::find_if(kinds, has_mark);
  const auto named = std::ranges::find_if(kinds, has_extension);
  // Many formats are a zip under their own ending.
  const bool is_by_name = marked == kinds.end() || (start.starts_with(kZip) && named < marked);
  const auto kind = is_by_name ? named : marked;
  if (kind == kinds.end()) return;
  fail(Cause::bad_model, "{}: this {} {}, which Sluice cannot run as it is. {}.", path,
       is_by_name ? "seems to be" : "is", kind->title, kind->way_on);
}

}  // namespace sluice
