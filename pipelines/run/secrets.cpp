#include "pipelines/run/secrets.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "elements/base/handles.hpp"
#include "elements/base/login.hpp"

namespace sluice::run {
namespace {

constexpr size_t kNone = std::string::npos;
/// A shorter secret is hidden only after the text that it follows in the file, or a 1 would hide every 1.
constexpr size_t kShortestAlone = 4;
/// A part of a path or query that is this long may be a key.
constexpr size_t kShortestKey = 8;

/// Texts that must not be shown, each with what is shown in its place.
class Replacements {
 public:
  /// Never destroyed, since other threads may log while the process exits.
  static Replacements& instance() {
    static Replacements& all = *new Replacements;
    return all;
  }

  void add(const std::string& text, const std::string& shown) {
    const std::scoped_lock lock(mutex_);
    if (text.size() >= kShortestAlone) shown_.emplace(text, shown);
  }

  std::string apply(std::string_view text) const {
    const std::scoped_lock lock(mutex_);
    std::string result;
    while (!text.empty()) {
      const auto found = longest_at_start(text);
      result += found == shown_.end() ? text.substr(0, 1) : std::string_view(found->second);
      text.remove_prefix(found == shown_.end() ? 1 : found->first.size());
    }
    return result;
  }

 private:
  using Map = std::map<std::string, std::string, std::less<>>;

  /// In sorted order a text's prefixes come before it, so thousands of secrets cost only a few comparisons.
  Map::const_iterator longest_at_start(std::string_view text) const {
    while (text.size() >= kShortestAlone) {
      auto before = shown_.upper_bound(text);
      if (before == shown_.begin()) break;
      --before;
      if (text.starts_with(before->first)) return before;
      text = text.substr(0, std::ranges::mismatch(text, before->first).in1 - text.begin());
    }
    return shown_.end();
  }

  mutable std::mutex mutex_;
  Map shown_;
};

/// `before` is the text that the secret follows.
void hide(const std::string& secret, const std::string& shown, const std::string& before = {}) {
  if (secret.empty()) return;
  const size_t needed = kShortestAlone - std::min(kShortestAlone, secret.size());
  const std::string context = before.substr(before.size() - std::min(before.size(), needed));
  Replacements::instance().add(context + secret, context + shown);
}

/// Elements show parts of an address both as they are written and as they are meant.
void hide_encoded(const std::string& secret, const std::string& shown, const std::string& before = {}) {
  hide(secret, shown, before);
  hide(unescaped(secret), shown, before);
}

/// For a value that holds several parts of an address, from its login or host on. Only the host may be shown.
void hide_all_but_host(const std::string& value, const std::string& shown) {
  const size_t host = value.rfind('@', value.find('/')) + 1;
  if (host > 0) {
    const UserInfo login(value.substr(0, host - 1));
    hide_encoded(login.user, shown);
    hide_encoded(login.password.value_or(""), shown);
  }
  const size_t path = std::min(value.find_first_of("/?", host), value.size());
  const size_t query = std::min(value.find('?', path), value.size());
  if (query > path + 1)
    Replacements::instance().add(value.substr(host, query - host),
                                 value.substr(host, path + 1 - host) + shown);
  hide_encoded(value.substr(query), shown);
  for (size_t start = path, end = 0; start < value.size(); start = end + 1) {
    end = std::min(value.find_first_of("/?&;=", start), value.size());
    if (end - start >= kShortestKey) hide_encoded(value.substr(start, end - start), shown);
  }
}

std::string value_of(const std::string& name) {
  constexpr std::string_view kFile = "file:";
  if (name.starts_with(kFile)) {
    const std::string path = name.substr(kFile.size());
    std::string text = read_secret(path);
    require(is_utf8(text) && text.find('\0') == kNone, "{} is not UTF-8 text", path);
    return text;
  }
  // Anything else may be a password that happens to hold ${.
  require(!name.empty() && std::ranges::all_of(name, [](char c) { return g_ascii_isalnum(c) || c == '_'; }),
          "write ${{NAME}} for a variable, ${{file:PATH}} for a file, or $${{ for ${{ itself");
  const char* value = std::getenv(name.c_str());
  require(value != nullptr, "the environment variable {} is not set", name);
  return value;
}

/// Whether the rest of an address has an @ before its path. A variable's name may hold either.
bool login_goes_on(std::string_view rest) {
  size_t at = 0;
  while ((at = rest.find_first_of("/@$", at)) != kNone && rest[at] == '$')
    at = rest.substr(at).starts_with("${") ? rest.find('}', at) : at + 1;
  return at != kNone && rest[at] == '@';
}

/// Such as cam/live?channel=1, which is meant as it is.
bool is_path_and_query(const std::string& value) {
  return g_regex_match_simple(R"(^(?=.*(/|\?.+=))([-\w.~!$&'()*+,;=:/?]|%[[:xdigit:]]{2})*\z)", value.c_str(),
                              G_REGEX_RAW, G_REGEX_MATCH_DEFAULT) != FALSE;
}

/// The punctuation that is left as it is in a value between these two texts, of which `before` starts after
/// the ://. It is as much as the place allows, since some cameras decode nothing. Null for the host's place.
const char* allowed_between(std::string_view before, std::string_view after) {
  if (before.find('/') == kNone && login_goes_on(after)) return "";
  if (before.find_first_of("/?") == kNone) return nullptr;
  if (before.find('?') == kNone) return before.starts_with('/') ? "!$&'()*+,;=:/" : "!$&'()*+,;=:";
  const bool after_name = before[before.find_last_of("?&=")] == '=';
  return after_name ? "!$'()*,:/" : "!$'()*,:/&=";
}

/// What stands in an address for a variable, which is hidden from now on.
std::string for_address(const std::string& value, const std::string& shown, const std::string& before,
                        std::string_view after) {
  if (before.find("://") == kNone) {
    const size_t scheme_end = value.find("://");
    scheme_end == kNone ? hide(value, shown, before) : hide_all_but_host(value.substr(scheme_end + 3), shown);
    return value;
  }
  const std::string since_scheme = before.substr(before.find("://") + 3);
  const char* allowed = allowed_between(since_scheme, after);
  if (allowed == nullptr) {
    hide_all_but_host(value, shown);
    return value;
  }
  const bool whole_path = since_scheme.ends_with('/') &&
                          since_scheme.find_first_of("/?") == since_scheme.size() - 1 &&
                          (after.empty() || after.starts_with('?'));
  if (whole_path && is_path_and_query(value)) {
    hide_encoded(value, shown, before);
    hide_all_but_host(since_scheme + value, shown);
    return value;
  }
  std::string encoded = gst::take_string(g_uri_escape_string(value.c_str(), allowed, FALSE));
  hide_encoded(encoded, shown, before);
  return encoded;
}

}  // namespace

std::string with_secrets(const std::string& text, TextKind kind) {
  std::string filled;
  size_t done = 0;
  for (size_t at = 0; (at = text.find("${", done)) != kNone;) {
    filled += text.substr(done, at - done);
    if (at > done && text[at - 1] == '$') {
      filled += '{';
      done = at + 2;
      continue;
    }
    const size_t end = text.find('}', at);
    require(end != kNone, "a ${{ is not closed; write $${{ for ${{ itself");
    done = end + 1;
    const std::string value = value_of(text.substr(at + 2, end - at - 2));
    const std::string shown = text.substr(at, done - at);
    if (kind == TextKind::secret) hide(value, shown, filled);
    filled += kind == TextKind::address ? for_address(value, shown, filled, text.substr(done)) : value;
  }
  return filled + text.substr(done);
}

std::string without_secrets(std::string_view text) { return Replacements::instance().apply(text); }

}  // namespace sluice::run
