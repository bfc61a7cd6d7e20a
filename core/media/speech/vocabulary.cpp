#include "core/media/speech/vocabulary.hpp"

#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/base/hash.hpp"

namespace sluice {
namespace {

using Json = nlohmann::json;

constexpr char32_t kReplacement = 0xFFFD;

/// Takes the first character off `text`, which is not empty. One that is broken is U+FFFD.
char32_t take_character(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  text.remove_prefix(1);
  if (lead < 0x80) return lead;
  if (lead < 0xC2 || lead > 0xF4) return kReplacement;
  const unsigned more = lead >= 0xF0 ? 3 : lead >= 0xE0 ? 2 : 1;
  char32_t code = lead & (0x3FU >> more);
  for (unsigned i = 0; i < more; ++i, text.remove_prefix(1)) {
    if (text.empty() || (static_cast<uint8_t>(text[0]) & 0xC0U) != 0x80) return kReplacement;
    code = code << 6U | (static_cast<uint8_t>(text[0]) & 0x3FU);
  }
  const char32_t least = more == 3 ? 0x10000 : more == 2 ? 0x800 : 0x80;
  return code < least || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000) ? kReplacement : code;
}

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
  while (!spelling.empty()) {
    const std::string_view before = spelling;
    const char32_t code = take_character(spelling);
    if (code < kBytes + others.size()) {
      bytes += code < kBytes ? static_cast<char>(code) : others[code - kBytes];
    } else {
      bytes += before.substr(0, before.size() - spelling.size());
    }
  }
  return bytes;
}

std::string as_line_of_text(std::string_view bytes) {
  std::string line;
  for (bool has_space = false; !bytes.empty();) {
    const std::string_view before = bytes;
    const char32_t code = take_character(bytes);
    if (code <= ' ' || (code >= 0x7F && code < 0xA0) || code == 0x2028 || code == 0x2029) {
      has_space = !line.empty();
      continue;
    }
    if (std::exchange(has_space, false)) line += ' ';
    line += code == kReplacement ? "\uFFFD" : before.substr(0, before.size() - bytes.size());
  }
  return line;
}

}  // namespace sluice
