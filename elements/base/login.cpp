#include "elements/base/login.hpp"

#include <glib.h>

#include <algorithm>
#include <vector>

#include "core/base/error.hpp"
#include "core/base/file.hpp"

namespace sluice {
namespace {

constexpr size_t kNone = std::string::npos;
constexpr const char* kMask = "***";
constexpr uint64_t kLongestSecret = 64 << 10;

bool matches(const char* pattern, const std::string& text) {
  constexpr auto kFlags = static_cast<GRegexCompileFlags>(G_REGEX_CASELESS | G_REGEX_RAW);
  return g_regex_match_simple(pattern, text.c_str(), kFlags, GRegexMatchFlags{}) != FALSE;
}

/// How much of a path with its query may be shown: whole parts that hold only short numbers and the words
/// that cameras and media servers use.
size_t plain_length(const std::string& path) {
  constexpr const char* kPlain =
      R"(^(?:[._-]|\d{1,3}(?!\d)|amp|api|audio|av|axis|bin|cam(?:era)?|cgi|ch(?:annels?)?|feed|flv|h26[45]|)"
      R"(hevc|hls|image|index|isapi|jpe?g|live|m3u8|main|media|mjpe?g|mkv|mp4|mpeg|onvif|picture|png|)"
      R"(preview|profile|realmonitor|sdp|snap(?:shot)?|still|stream(?:ing)?|sub|track|ts|unicast|video){0,6}$)";
  const size_t query = std::min(path.find('?'), path.size());
  for (size_t start = 1; start < query;) {
    const size_t end = std::min(path.find('/', start), query);
    if (!matches(kPlain, path.substr(start, end - start))) return start;
    start = end + 1;
  }
  return query;
}

}  // namespace

UserInfo::UserInfo(const std::string& text) : user(text.substr(0, text.find(':'))) {
  if (user.size() < text.size()) password = text.substr(user.size() + 1);
}

std::string unescaped(const std::string& text) {
  g_autofree gchar* plain = g_uri_unescape_string(text.c_str(), nullptr);
  return plain != nullptr ? plain : text;
}

std::string scheme_of(const std::string& address) {
  return matches("^[a-z][a-z0-9+.-]*://", address) ? g_uri_peek_scheme(address.c_str()) : "";
}

/// A password may hold any of @ / ? and so may a path, so each @ is tried.
std::optional<size_t> find_host(const std::string& rest) {
  const size_t first_end = rest.find_first_of("/?");
  const size_t last_at = rest.rfind('@');
  if (last_at == kNone || last_at < first_end) return last_at + 1;
  const bool password_may_go_on = rest.find(':') < first_end;
  std::vector<size_t> names;
  std::vector<size_t> numbers;
  for (size_t start = 0; start <= last_at + 1; ++start) {
    if ((start > 0 && rest[start - 1] != '@') || (start > first_end && !password_may_go_on)) continue;
    const std::string host = rest.substr(start, rest.find_first_of("/?", start) - start);
    if (matches(R"(^(\d+(\.\d+){3}|\[[^@\]]+\]|localhost)(:\d+)?$)", host)) {
      numbers.push_back(start);
    } else if (matches(R"(^[\w.-]+(:\d+)?$)", host)) {
      names.push_back(start);
    }
  }
  const std::vector<size_t>& readings = numbers.empty() ? names : numbers;
  return readings.size() == 1 ? std::optional(readings.front()) : std::nullopt;
}

std::string read_secret(const std::string& path) {
  std::string text = read_file(path, kLongestSecret);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text.erase(text.find_last_not_of("\r\n") + 1);
}

std::string read_password(const std::string& path) {
  std::string text = read_secret(path);
  text.erase(0, text.find_first_not_of("\r\n"));
  if (text.empty() || text.find_first_of(std::string_view("\r\n\0", 3)) != kNone)
    fail(Cause::bad_setting, "{} must hold the password alone, on one line of UTF-8", path);
  return text;
}

std::string shown_form(const std::string& given) {
  const std::string scheme = scheme_of(given);
  if (scheme == "file") return given;
  if (scheme.empty()) {
    // An address with a mistake at its start is taken for a path.
    const bool mistyped = matches("^[^/]*:(/|.*@)", given) && !g_file_test(given.c_str(), G_FILE_TEST_EXISTS);
    return mistyped ? kMask : given;
  }
  const std::string rest = given.substr(scheme.size() + 3);
  const std::optional<size_t> host = find_host(rest);
  if (!host) return scheme + "://" + kMask;
  const std::string uri = scheme + "://" + rest.substr(*host);
  const std::string hidden = hidden_end(uri);
  return uri.substr(0, uri.size() - hidden.size()) + (hidden.empty() || hidden[0] == '?' ? "" : kMask);
}

std::string hidden_end(const std::string& uri) {
  const std::string scheme = scheme_of(uri);
  if (scheme == "v4l2" || scheme.starts_with("mqtt") || scheme.starts_with("kafka"))
    return uri.substr(std::min(uri.find('?'), uri.size()));
  const size_t path = std::min(uri.find_first_of("/?", scheme.size() + 3), uri.size());
  return uri.substr(path + plain_length(uri.substr(path)));
}

void mask_addresses(std::string& text) {
  for (size_t mark = 0; (mark = text.find("://", mark)) != kNone;) {
    size_t start = mark;
    while (start > 0 && g_ascii_isalnum(text[start - 1])) --start;
    const size_t length = text.find_first_of(" \n", mark) - start;
    const std::string plain = shown_form(text.substr(start, length));
    text.replace(start, length, plain);
    mark = start + plain.size();
  }
}

void mask(std::string& text, const std::string& secret, bool whole_words) {
  for (size_t at = 0; !secret.empty() && (at = text.find(secret, at)) != kNone;) {
    const bool in_word =
        (at > 0 && g_ascii_isalnum(text[at - 1])) || g_ascii_isalnum(text[at + secret.size()]);
    const bool kept = whole_words && in_word;
    if (!kept) text.replace(at, secret.size(), kMask);
    at += kept ? 1 : std::string_view(kMask).size();
  }
}

}  // namespace sluice
