#include "core/import/formats.hpp"

#include <gtest/gtest.h>

namespace sluice {
namespace {

constexpr std::string_view kIdentityIr = R"(<net version="11"><layers>
  <layer id="0" name="x" type="Parameter" version="opset1">
    <data shape="2" element_type="f32"/><output><port id="0"><dim>2</dim></port></output>
  </layer>
  <layer id="1" name="y" type="Result" version="opset1"><input><port id="0"/></input></layer>
</layers><edges><edge from-layer="0" from-port="0" to-layer="1" to-port="0"/></edges></net>)";

// Which family a model is taken for depends on its format, so a wrong one could choose the wrong pixel scale.
TEST(Formats, ASignatureNamesTheFormatOfTheContentsWhateverTheFileIsCalled) {
  for (const char* name : {"model.xml", "model", "model.onnx"}) {
    for (const std::string start : {"", "\xEF\xBB\xBF\r\n"})
      EXPECT_EQ(parse_source({{name, start + std::string(kIdentityIr)}})->signature().format, "openvino")
          << name;
  }
  EXPECT_EQ(format_of("\x08\x07").name, "onnx");  // an ONNX file starts with its version
}

}  // namespace
}  // namespace sluice
