#include "core/media/descriptions/catalogue.hpp"

#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/base/file.hpp"

namespace sluice {
namespace {

constexpr uint64_t kMaxCatalogueBytes = 1 << 20;

constexpr std::string_view kShippedCatalogue =
#include "core/media/descriptions/catalogue.json.inc"
    ;

bool is_file(const std::string& path) {
  std::error_code error;
  return std::filesystem::exists(path, error) && !std::filesystem::is_directory(path, error);
}

/// Names become file names, so they hold no slash and cannot start with a dot.
bool is_model_name(std::string_view name) {
  return !name.empty() && name.front() != '.' &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") == std::string_view::npos;
}

CatalogueEntry parse_entry(const nlohmann::json& item) {
  CatalogueEntry entry{.name = item.at("name"),
                       .summary = item.value("summary", ""),
                       .licence = item.at("licence"),
                       .url = item.at("url"),
                       .sha256 = item.at("sha256"),
                       .bytes = item.at("bytes"),
                       .exporter = item.value("exporter", "")};
  require(is_model_name(entry.name), "the name '{}' may hold only a-z, 0-9, '-', '_' and inner dots",
          entry.name);
  for (char& digit : entry.sha256) digit = static_cast<char>(std::tolower(static_cast<unsigned char>(digit)));
  return entry;
}

std::vector<CatalogueEntry> parse_catalogue(std::string_view text) {
  try {
    const auto document = nlohmann::json::parse(text);
    std::vector<CatalogueEntry> entries;
    for (const auto& item : document.at("models")) entries.push_back(parse_entry(item));
    return entries;
  } catch (const nlohmann::json::exception& error) {
    fail("not a model catalogue: {}", error.what());
  }
}

}  // namespace

std::string CatalogueEntry::cached_path() const {
  const std::string cache = cache_directory();
  require(!cache.empty(), "there is no folder to keep models in: set SLUICE_CACHE_DIR or HOME");
  return fmt::format("{}/models/{}.onnx", cache, name);
}

std::vector<CatalogueEntry> read_catalogue() {
  const char* path = std::getenv("SLUICE_CATALOGUE");
  if (path == nullptr || *path == '\0') return parse_catalogue(kShippedCatalogue);
  const std::string text = read_file(path, kMaxCatalogueBytes);
  return in_context(path, [&] { return parse_catalogue(text); });
}

std::string resolve_model(const std::string& name_or_path) {
  if (!is_model_name(name_or_path) || is_file(name_or_path)) return name_or_path;
  for (const CatalogueEntry& entry : read_catalogue()) {
    if (entry.name != name_or_path) continue;
    std::string path = entry.cached_path();
    require(is_file(path), "the model {0} is not downloaded yet: run `sluice models pull {0}`", entry.name);
    return path;
  }
  return name_or_path;
}

}  // namespace sluice
