#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/base/archive.hpp"
#include "core/program/program.hpp"
#include "core/program/target.hpp"

// A blob is a list of named, checksummed sections. docs/internals/formats.md gives the bytes.

namespace sluice {

struct Section {
  std::string_view name;
  std::string_view bytes;
};

bool is_blob(std::string_view bytes);
std::string join_sections(const std::vector<Section>& sections);
/// The sections point into `blob`. Fails if it is cut, damaged or of a later version.
std::vector<Section> split_sections(std::string_view blob);
/// Fails if there is none of that name.
std::string_view find_section(const std::vector<Section>& sections, std::string_view name);

/// The same model gives the same bytes. Without `store_data`, the blob holds all its constants.
std::string write_blob(const CompiledModel& model, StoreData store_data = {});
/// The result has passed `check_model`.
CompiledModel read_blob(std::string_view blob, const Target& target, LoadData load_data = {});

}  // namespace sluice
