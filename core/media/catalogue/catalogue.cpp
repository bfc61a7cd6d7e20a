#include "core/media/catalogue/catalogue.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <string_view>

#include "core/base/environment.hpp"
#include "core/base/error.hpp"
#include "core/base/file.hpp"

namespace sluice {
namespace {

using nlohmann::json;

constexpr uint64_t kMaxCatalogueBytes = 1 << 20;
constexpr uint64_t kMaxFileBytes = uint64_t{64} << 30;

constexpr std::string_view kShippedCatalogue =
#include "core/media/catalogue/catalogue.json.inc"
    ;

/// Names become parts of paths and addresses, so they hold no slash and cannot start with a dot.
bool is_plain_name(std::string_view name) {
  return !name.empty() && name.front() != '.' && std::ranges::all_of(name, [](unsigned char letter) {
    return letter < 128 && (std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.');
  });
}

bool is_model_name(std::string_view name) {
  return is_plain_name(name) &&
         std::ranges::none_of(name, [](unsigned char letter) { return std::isupper(letter) != 0; });
}

const json& field(const json& item, const char* key) {
  require(item.contains(key), "\"{}\" is missing", key);
  return item.at(key);
}

std::string text_of(const json& item, const char* key) {
  require(field(item, key).is_string(), "\"{}\" must be text", key);
  return item.at(key);
}

std::string optional_text(const json& item, const char* key) {
  return item.contains(key) ? text_of(item, key) : "";
}

const json& list_of(const json& item, const char* key) {
  require(field(item, key).is_array(), "\"{}\" must be a list", key);
  return item.at(key);
}

Pin parse_pin(const json& item) {
  std::string sha256 = text_of(item, "sha256");
  for (char& digit : sha256) digit = static_cast<char>(std::tolower(static_cast<unsigned char>(digit)));
  require(sha256.size() == 64 && sha256.find_first_not_of("0123456789abcdef") == std::string::npos,
          "\"sha256\" must be 64 hexadecimal digits");
  const json& bytes = field(item, "bytes");
  require(bytes.is_number() && bytes >= 0, "\"bytes\" must be a number of bytes");
  require(bytes <= kMaxFileBytes, "it has {} bytes; the limit is {}", bytes.dump(), kMaxFileBytes);
  return {sha256, bytes};
}

/// Its path is, so far, the name that the publisher gave it.
CatalogueFile parse_file(const json& item, const json& archives) {
  CatalogueFile file{.pin = parse_pin(item)};
  if (item.contains("archive")) {
    const std::string name = text_of(item, "archive");
    require(archives.contains(name), "\"archives\" has no \"{}\"", name);
    file.url = text_of(archives.at(name), "url");
    file.archive = parse_pin(archives.at(name));
    file.member = text_of(item, "member");
  } else {
    file.url = text_of(item, "url");
  }
  const std::string source = file.archive ? file.member : file.url.substr(0, file.url.find_first_of("?#"));
  file.path = source.substr(source.rfind('/') + 1);
  return file;
}

void parse_folder(const json& item, const json& archives, CatalogueEntry& entry) {
  entry.path = entry.name;
  for (const json& part : list_of(item, "files")) {
    CatalogueFile file = parse_file(part, archives);
    const std::string name = part.contains("name") ? text_of(part, "name") : file.path;
    require(is_plain_name(name), "the file name '{}' may hold only letters, digits, '-', '_' and inner dots",
            name);
    file.path = entry.name + "/" + name;
    require(std::ranges::count(entry.files, file.path, &CatalogueFile::path) == 0, "two files are called {}",
            name);
    entry.files.push_back(std::move(file));
  }
  require(!entry.files.empty(), "\"files\" is empty");
}

void parse_single_file(const json& item, const json& archives, CatalogueEntry& entry) {
  CatalogueFile& file = entry.files.emplace_back(parse_file(item, archives));
  const std::string exporter = optional_text(item, "exporter");
  if (exporter.empty()) {
    const std::string extension = std::filesystem::path(file.path).extension();
    entry.path = entry.name + (extension == ".tflite" || extension == ".slb" ? extension : ".onnx");
    file.path = entry.path;
    return;
  }
  // DETR's weights alone. They become a folder like Hugging Face's.
  require(exporter == "detr", "there is no exporter called '{}'", exporter);
  entry.path = entry.name;
  file.path = entry.name + "/model.safetensors";
  entry.texts[entry.name + "/config.json"] = R"({"model_type": "detr"})";
}

CatalogueEntry parse_entry(const std::string& name, const json& item, const json& archives) {
  require(is_model_name(name), "a name may hold only a-z, 0-9, '-', '_' and inner dots");
  CatalogueEntry entry{.name = name,
                       .summary = optional_text(item, "summary"),
                       .licence = text_of(item, "licence"),
                       .runs = item.value("runs", true)};
  (item.contains("files") ? parse_folder : parse_single_file)(item, archives, entry);
  if (item.contains("description")) {
    const std::string path = std::filesystem::path(entry.files.front().path).replace_extension(".toml");
    entry.texts[path] = text_of(item, "description");
  }
  return entry;
}

std::vector<CatalogueEntry> parse_catalogue(std::string_view text) {
  try {
    const json document = json::parse(text);
    const json archives = document.value("archives", json::object());
    std::vector<CatalogueEntry> entries;
    for (const json& item : list_of(document, "models")) {
      const std::string name =
          in_context(fmt::format("model {}", entries.size() + 1), [&] { return text_of(item, "name"); });
      entries.push_back(in_context(name, [&] { return parse_entry(name, item, archives); }));
    }
    return entries;
  } catch (const json::exception& error) {
    fail("not a model catalogue: {}", error.what());
  }
}

}  // namespace

uint64_t CatalogueEntry::download_bytes() const {
  std::map<std::string, uint64_t> downloads;  // an archive may hold several of the files
  for (const CatalogueFile& file : files) downloads[file.url] = file.archive.value_or(file.pin).bytes;
  uint64_t total = 0;
  for (const auto& [url, bytes] : downloads) total += bytes;
  return total;
}

std::vector<CatalogueEntry> read_catalogue() {
  const std::string path = environment("SLUICE_CATALOGUE");
  if (path.empty()) return parse_catalogue(kShippedCatalogue);
  const std::string text = read_file(path, kMaxCatalogueBytes);
  return with_cause(Cause::bad_setting,
                    [&] { return in_context(path, [&] { return parse_catalogue(text); }); });
}

std::optional<CatalogueEntry> find_in_catalogue(const std::string& name) {
  if (!is_model_name(name)) return std::nullopt;
  for (CatalogueEntry& entry : read_catalogue()) {
    if (entry.name == name) return std::move(entry);
  }
  return std::nullopt;
}

}  // namespace sluice
