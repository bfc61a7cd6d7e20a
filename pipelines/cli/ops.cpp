#include <map>

#include "core/base/error.hpp"
#include "core/import/formats.hpp"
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
  for (const ModelFormat& format : model_formats()) {
    std::map<std::string, std::vector<std::string>> by_domain;
    for (const std::string& type : format.supported_ops()) {
      const size_t dot = type.rfind('.');
      const std::string domain = dot == std::string::npos ? "" : ", domain " + type.substr(0, dot);
      by_domain[domain].push_back(type.substr(dot + 1));
    }
    for (const auto& [domain, names] : by_domain)
      print_section(fmt::format("{}{}", format.title, domain), names);
  }
}

}  // namespace sluice::cli
