#pragma once

#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "pipelines/process/inputs.hpp"

namespace sluice::process {

using Json = nlohmann::ordered_json;

/// Text that is not UTF-8 is mended.
std::string text_of(const Json& value, int indent = -1);

/// Where the outputs go. Its hidden folder holds those that are not whole yet, and a receipt for each input
/// that says what was written, and from what. Thread-safe.
class OutputFolder {
 public:
  /// Fails if another process is working on the same `share` of a job there.
  OutputFolder(std::filesystem::path root, const std::string& share, bool overwrite);
  ~OutputFolder();

  [[nodiscard]] const std::filesystem::path& root() const { return root_; }
  /// No output will take the place of one of these.
  void protect(const std::vector<Input>& inputs);

  [[nodiscard]] Owner owner_of(const std::string& name, const Input& input) const;
  /// Whether all its outputs are there, from the file as it is now, with these settings.
  [[nodiscard]] bool is_done(const Input& input, const std::string& settings) const;
  /// What `commit` was told.
  [[nodiscard]] Json summary_of(const std::string& name) const;
  /// For data that is kept for the job's own files.
  [[nodiscard]] static std::string hidden_name(const std::string& name, std::string_view ending);

 private:
  friend class Outputs;

  [[nodiscard]] std::optional<Json> receipt_of(const std::string& name) const;

  std::filesystem::path root_;
  std::filesystem::path partial_;
  bool overwrite_;
  int lock_ = -1;
  std::vector<std::pair<uint64_t, uint64_t>> protected_;  ///< devices and inodes, sorted
};

/// One input's files, or the whole job's. They appear together when they are committed, and else not at all.
class Outputs {
 public:
  Outputs(const OutputFolder& folder, std::string name);
  ~Outputs();
  Outputs(const Outputs&) = delete;
  Outputs& operator=(const Outputs&) = delete;

  /// Gives the path to write it at. `file` is from the output folder. Fails if it may not be replaced.
  std::string reserve(const std::string& file);
  std::ostream& open(const std::string& file);
  void write(const std::string& file, std::string_view contents);
  /// What earlier runs wrote in that folder goes at the commit.
  void replace_all_in(const std::string& folder);
  void commit(const Input& input, const std::string& settings, Json summary);

 private:
  const OutputFolder& folder_;
  std::string name_;
  std::set<std::string> earlier_;  ///< what was last written under that name
  std::vector<std::string> files_;
  std::vector<std::string> outdated_;
  std::map<std::string, std::ofstream> streams_;

  [[nodiscard]] std::filesystem::path partial_path(size_t index) const;
};

}  // namespace sluice::process
