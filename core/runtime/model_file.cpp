#include "core/runtime/model_file.hpp"

#include <malloc.h>

#include <algorithm>
#include <filesystem>

#include "core/base/archive.hpp"
#include "core/base/hash.hpp"
#include "core/base/text.hpp"
#include "core/import/model_folder.hpp"
#include "core/import/sidecars.hpp"
#include "core/program/blob.hpp"
#include "core/runtime/compile_cache.hpp"

namespace sluice {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxSavedBytes = uint64_t{8} << 30U;
/// A model under this size is parsed in about a millisecond, and costs little to hold.
constexpr uint64_t kLargeBytes = 1 << 20;
/// A model with a file for each tensor would use up the descriptors, so it is held in memory as a small one
/// is.
constexpr size_t kMaxOpenFiles = 16;
constexpr std::string_view kFactsFolder = "facts";
constexpr size_t kMaxFactsFiles = 1024;

// The sections of a saved model. Every later release reads "source", "shapes", "calibration" and "scales" as
// they are written here; "scales" may be absent. "program" is used only when "key" matches.
constexpr std::string_view kSource = "source";
constexpr std::string_view kShapes = "shapes";
constexpr std::string_view kCalibration = "calibration";
constexpr std::string_view kScales = "scales";
constexpr std::string_view kKey = "key";
constexpr std::string_view kProgram = "program";

bool is_saved_model(const std::string& path) {
  constexpr size_t kLength = 4;
  return path.size() >= kLength && equal_ignoring_case(path.substr(path.size() - kLength), ".slb");
}

ModelFile::Contents parse_saved(std::string_view bytes, SavedSettings& settings) {
  const std::vector<Section> sections = split_sections(bytes);
  auto source = parse_source(Reader(find_section(sections, kSource)).get<std::vector<SourceFile>>());
  Reader(find_section(sections, kShapes)).into(settings.shapes);
  require(settings.shapes.size() == source->signature().inputs.size(), "its shapes do not match its inputs");
  Reader(find_section(sections, kCalibration)).into(settings.calibration);
  if (std::ranges::count(sections, kScales, &Section::name) != 0)
    Reader(find_section(sections, kScales)).into(settings.scaling.factors, settings.scaling.ranges);
  settings.key = find_section(sections, kKey);
  return {std::move(source), std::string(find_section(sections, kProgram))};
}

}  // namespace

ModelFile::ModelFile(std::string path) : path_(model_in_folder(std::move(path))) {
  // Only the facts tell which weight files belong to the model, so they are found by its path. They are
  // believed only if every file still has its digest. A sidecar may also have appeared since.
  std::error_code ignored;
  const std::string key =
      digest(to_bytes(fingerprint_of("core"), fs::absolute(path_, ignored).string(),
                      is_saved_model(path_) ? std::vector<SourceFile>() : read_sidecars(path_)));
  if (open_unchanged(key)) return;
  files_.clear();
  facts_ = {};
  const uint64_t size = with_cause(Cause::bad_model, [&] { return read_afresh(); });
  if (size < kLargeBytes || facts_.files.size() > kMaxOpenFiles) return;
  open_files();
  remember(key, to_bytes(facts_));
}

bool ModelFile::open_unchanged(const std::string& key) {
  const std::optional<std::string> bytes = read_cache_entry(kFactsFolder, key);
  if (!bytes) return false;
  try {
    Reader(*bytes).into(facts_);
    open_files();
    return std::ranges::equal(files_, facts_.files, {}, &InputFile::digest, &FileDigest::digest);
  } catch (const Error&) {
    return false;
  }
}

uint64_t ModelFile::read_afresh() {
  uint64_t size = 0;
  const auto note = [&](const std::string& name, std::string_view bytes) {
    size += bytes.size();
    return facts_.files.emplace_back(FileDigest{name, digest(bytes)}).digest;
  };
  const bool is_saved = is_saved_model(path_);
  if (is_saved) {
    const std::string bytes = read_file(path_, kMaxSavedBytes);
    note(fs::path(path_).filename(), bytes);
    contents_ =
        std::make_shared<Contents>(in_context(path_, [&] { return parse_saved(bytes, facts_.saved); }));
  } else {
    contents_ = std::make_shared<Contents>(Contents{read_source(path_)});
  }
  for (const SourceFile& file : contents_->source->files())
    facts_.source_digest += is_saved ? digest(file.contents) : note(file.name, file.contents);
  facts_.signature = contents_->source->signature();
  return size;
}

void ModelFile::open_files() {
  for (const FileDigest& file : facts_.files) files_.emplace_back(fs::path(path_).parent_path() / file.name);
}

std::shared_ptr<const ModelFile::Contents> ModelFile::contents() const {
  const std::scoped_lock lock(mutex_);
  if (contents_) return contents_;
  std::vector<SourceFile> files;
  for (size_t i = 0; i < files_.size(); ++i) {
    const std::string& name = facts_.files[i].name;
    // People edit sidecars in place, also while the model runs.
    const std::string* kept = i > 0 && is_sidecar(name) ? find_sidecar(signature(), name) : nullptr;
    files.push_back({name, kept != nullptr ? *kept : files_[i].read()});
    require(
        digest(files[i].contents) == facts_.files[i].digest, Cause::cannot_read,
        "{} was overwritten while the model was in use, so load the model again. To replace a file that is "
        "in use, write the new one beside it and rename that",
        files[i].name);
  }
  SavedSettings known;
  contents_ = std::make_shared<Contents>(is_saved_model(path_) ? parse_saved(files.at(0).contents, known)
                                                               : Contents{parse_source(std::move(files))});
  return contents_;
}

void ModelFile::release() const {
  const std::scoped_lock lock(mutex_);
  if (files_.empty() || !contents_) return;
  contents_.reset();
  malloc_trim(0);  // or the process would keep the memory that parsing and compiling took
}

std::optional<std::string> ModelFile::recall(const std::string& key) const {
  return files_.empty() ? std::nullopt : read_cache_entry(kFactsFolder, key);
}

void ModelFile::remember(const std::string& key, std::string_view bytes) const {
  if (files_.empty()) return;
  write_cache_entry(kFactsFolder, key, bytes);
  trim_cache(kFactsFolder, kMaxFactsFiles);
}

void ModelFile::check_saved_name(const std::string& path) {
  require(is_saved_model(path), Cause::bad_setting, "cannot save to {}: the name must end in .slb", path);
}

void ModelFile::write_saved(const std::string& path, const SavedSettings& settings,
                            std::string_view program) const {
  write_file(path, join_sections({{kSource, to_bytes(contents()->source->files())},
                                  {kShapes, to_bytes(settings.shapes)},
                                  {kCalibration, to_bytes(settings.calibration)},
                                  {kScales, to_bytes(settings.scaling.factors, settings.scaling.ranges)},
                                  {kKey, settings.key},
                                  {kProgram, program}}));
}

}  // namespace sluice
