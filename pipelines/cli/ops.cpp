#include <map>

#include "core/base/error.hpp"
#include "core/import/onnx/importer.hpp"
#include "core/import/openvino/importer.hpp"
#include "pipelines/cli/commands.hpp"

namespace sluice::cli {
namespace {

void print_section(std::string_view title, const std::vector<std::string>& names) {
  constexpr size_t kWidth = 110;
  fmt::print("\n## {} ({} ops)\n\n", title, names.size());
  std::string line;
  for (const std::string& name : names) {
    if (line.size() + name.size() + 2 > kWidth) {
      fmt::print("{},\n", line);
      line.clear();
    }
    line += line.empty() ? name : ", " + name;
  }
  fmt::print("{}\n", line);
}

}  // namespace

void list_ops() {
  fmt::print("# Supported ops\n\n`sluice ops` prints this page.\n");
  std::map<std::string, std::vector<std::string>> by_domain;
  for (const std::string& type : onnx::supported_ops()) {
    const size_t dot = type.rfind('.');
    by_domain[dot == std::string::npos ? "ONNX" : "ONNX, domain " + type.substr(0, dot)].push_back(
        type.substr(dot + 1));
  }
  for (const auto& [title, names] : by_domain) print_section(title, names);
  print_section("OpenVINO IR", openvino::supported_ops());
}

}  // namespace sluice::cli
