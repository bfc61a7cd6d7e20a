#include "core/media/speech/vocabulary.hpp"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/base/hash.hpp"

namespace sluice {
namespace {

using Json = nlohmann::json;

/// With U+FFFD for what is not UTF-8.
std::u32string characters_of(std::string_view bytes) {
  const std::string quoted = Json(bytes).dump(-1, ' ', false, Json::error_handler_t::replace);
  return std::filesystem::path(Json::parse(quoted).get<std::string>()).u32string();
}

std::string utf8_of(char32_t character) { return std::filesystem::path(&character, &character + 1).string(); }

/// Byte-level BPE spells these bytes as the characters of their own numbers, and the others as those from 256
/// on.
bool is_printable(unsigned byte) { return (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD); }

}  // namespace

std::vector<std::string> read_vocabulary(const PretrainedFolder& folder, std::string& digest) {
  require(folder.has("vocab.json") || folder.has("tokenizer.json"), Cause::not_found,
          "{} lacks the file tokenizer.json or vocab.json", folder.path());
  const std::string name = folder.has("vocab.json") ? "vocab.json" : "tokenizer.json";
  const std::string text = folder.text(name);
  digest += sluice::digest(text);
  // The merges are most of a tokenizer, and only encoding needs them.
  Json all = Json::parse(
      text,
      [](int depth, Json::parse_event_t event, const Json& parsed) {
        return depth != 2 || event != Json::parse_event_t::key || parsed != "merges";
      },
      false);
  const Json::json_pointer place(name == "vocab.json" ? "" : "/model/vocab");
  require(all.is_object() && all.contains(place) && all[place].is_object() && !all[place].empty(),
          "{}/{} is not JSON with a table of tokens", folder.path(), name);
  std::vector<std::string> tokens;
  for (const auto& entry : all[place].items()) {
    require(entry.value().is_number_unsigned() && entry.value() < JsonConfig::kMaxCount,
            "{}/{}: the token {:?} has no number", folder.path(), name, entry.key());
    const auto number = entry.value().get<size_t>();
    if (number >= tokens.size()) tokens.resize(number + 1);
    tokens[number] = entry.key();
  }
  return tokens;
}

std::string bytes_of_token(std::string_view spelling) {
  constexpr unsigned kBytes = 256;
  static const std::string others = [] {
    std::string bytes;
    for (unsigned byte = 0; byte < kBytes; ++byte) {
      if (!is_printable(byte)) bytes += static_cast<char>(byte);
    }
    return bytes;
  }();
  std::string bytes;
  for (const char32_t code : characters_of(spelling)) {
    if (code < kBytes + others.size()) {
      bytes += code < kBytes ? static_cast<char>(code) : others[code - kBytes];
    } else {
      bytes += utf8_of(code);
    }
  }
  return bytes;
}

std::string as_line_of_text(std::string_view bytes) {
  std::string line;
  for (bool has_space = false; const char32_t code : characters_of(bytes)) {
    if (code <= ' ' || (code >= 0x7F && code < 0xA0) || code == 0x2028 || code == 0x2029) {
      has_space = !line.empty();
      continue;
    }
    if (std::exchange(has_space, false)) line += ' ';
    line += utf8_of(code);
  }
  return line;
}

}  // namespace sluice
