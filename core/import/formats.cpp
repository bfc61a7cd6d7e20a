#include "core/import/formats.hpp"

#include <array>

#include "core/import/onnx/importer.hpp"
#include "core/import/openvino/importer.hpp"
#include "core/import/safetensors/importer.hpp"
#include "core/import/tflite/importer.hpp"

namespace sluice {

std::span<const ModelFormat> model_formats() {
  static const std::array formats{
      onnx::format(),  // first, since a file that no format recognises is given to it
      openvino::format(),
      tflite::format(),
      safetensors::format(),
  };
  return formats;
}

const ModelFormat& format_of(std::string_view contents) {
  for (const ModelFormat& format : model_formats()) {
    if (format.recognises(contents)) return format;
  }
  return model_formats().front();
}

}  // namespace sluice
