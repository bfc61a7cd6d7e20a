#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace sluice::process {

enum class Medium : uint8_t { picture, video, audio };

/// What a file's name says that it holds.
std::optional<Medium> medium_of(const std::string& name);

struct Input {
  std::string address;  ///< a path or a URI
  std::string name;     ///< of its outputs, without an ending, from the output folder
  size_t depth = 1;     ///< how many of the path's last parts lie below what the user named
  bool is_uri = false;
  uint64_t bytes = 0;
  int64_t modified = 0;

  /// For messages and records. It has no secrets.
  [[nodiscard]] std::string shown() const;
  /// The file's own name, in the folder of its outputs.
  [[nodiscard]] std::string file_name() const;
  /// The same wherever the command is run.
  [[nodiscard]] std::string identity() const;
};

struct Search {
  std::function<bool(Medium)> wants;  ///< asked of the files in folders
  std::filesystem::path excluded;     ///< a folder that is not entered
  std::function<void(const std::string&)> on_failure;

  std::vector<Input> inputs;
  size_t passed_over = 0;

  /// Adds a file, a URI, or the media in a folder and below it, but for hidden ones.
  void add(const std::string& given);
  /// Sorts them, and drops those that were given twice.
  void settle();

 private:
  void add_file(const std::string& path, size_t depth);
  void add_folder(const std::filesystem::path& folder, std::vector<std::filesystem::path>& above);
};

/// Whose outputs already have a name.
enum class Owner : uint8_t { nobody, same_input, other_input };

/// Gives each input the name that it had before, or else the shortest that no other input could have.
void name_outputs(std::vector<Input>& inputs,
                  const std::function<Owner(const std::string&, const Input&)>& owner);

}  // namespace sluice::process
