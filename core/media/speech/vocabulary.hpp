#pragma once

#include <string>
#include <vector>

#include "core/import/pretrained.hpp"

namespace sluice {

/// The tokens of a folder's vocab.json, or else of its tokenizer.json, as they are spelled there and by
/// number. A number without a token gives an empty text. `digest` gains that of the file.
std::vector<std::string> read_vocabulary(const PretrainedFolder& folder, std::string& digest);

/// The bytes that a token of a byte-level BPE stands for. They need not be whole characters.
std::string bytes_of_token(std::string_view spelling);

/// Valid UTF-8 on one line: U+FFFD for what is not UTF-8, one space for each run of spaces, line breaks and
/// control characters, and none at either end.
std::string as_line_of_text(std::string_view bytes);

}  // namespace sluice
