#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/media/catalogue/catalogue.hpp"
#include "core/media/catalogue/pull.hpp"
#include "pipelines/cli/commands.hpp"

namespace sluice::cli {
namespace {

void print_json(const std::vector<CatalogueEntry>& entries) {
  const ModelStore store;
  auto list = nlohmann::json::array();
  for (const CatalogueEntry& entry : entries) {
    auto files = nlohmann::json::array();
    for (const CatalogueFile& file : entry.files) {
      files.push_back(
          {{"path", file.path}, {"url", file.url}, {"sha256", file.pin.sha256}, {"bytes", file.pin.bytes}});
      if (file.archive) files.back()["member"] = file.member;
    }
    const std::optional<std::string> path = store.find(entry);
    list.push_back({{"name", entry.name},
                    {"summary", entry.summary},
                    {"licence", entry.licence},
                    {"runs", entry.runs},
                    {"url", entry.files.front().url},
                    {"sha256", entry.files.front().pin.sha256},
                    {"bytes", entry.download_bytes()},
                    {"files", files},
                    {"path", path ? nlohmann::json(*path) : nlohmann::json()}});
  }
  fmt::print("{}\n", list.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
}

void print_table(const std::vector<CatalogueEntry>& entries) {
  static constexpr std::string_view kRow = "{:<20} {:<12} {:>9}  {:<7} {}\n";
  const ModelStore store;
  fmt::print(kRow, "NAME", "LICENCE", "DOWNLOAD", "PULLED", "SUMMARY");
  for (const CatalogueEntry& entry : entries) {
    fmt::print(kRow, entry.name, entry.licence,
               fmt::format("{:.1f} MB", static_cast<double>(entry.download_bytes()) / 1e6),
               store.find(entry) ? "yes" : "no",
               entry.summary + (entry.runs ? "" : "; Sluice cannot run it yet"));
  }
}

}  // namespace

void list_models(Format format) { (format == Format::json ? print_json : print_table)(read_catalogue()); }

void pull_models(const std::vector<std::string>& names, const std::string& folder) {
  std::vector<CatalogueEntry> entries = names.empty() ? read_catalogue() : std::vector<CatalogueEntry>();
  for (const std::string& name : names) {
    std::optional<CatalogueEntry> entry = find_in_catalogue(name);
    if (!entry) fail(Cause::not_found, "there is no model called '{}': see `sluice models list`", name);
    entries.push_back(std::move(*entry));
  }
  ModelStore store = folder.empty() ? ModelStore() : ModelStore(folder);
  for (const CatalogueEntry& entry : entries) fmt::print("{}\n", store.pull(entry));
}

}  // namespace sluice::cli
