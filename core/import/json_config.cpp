#include "core/import/json_config.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <span>
#include <utility>

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace sluice {
namespace {

using Json = nlohmann::json;

/// The items of a list, or else the value itself.
std::span<const Json> items_of(const Json& value) {
  return value.is_array() ? std::span(value.get_ref<const Json::array_t&>()) : std::span(&value, 1);
}

}  // namespace

JsonConfig::JsonConfig(std::string_view text, const std::string& name) {
  require(is_utf8(text) && text.find('\0') == std::string_view::npos, "{} is not UTF-8 text", name);
  try {
    auto value = std::make_shared<const Json>(Json::parse(text, nullptr, true, /*ignore_comments=*/true));
    require(value->is_object(), "{} is not a JSON object", name);
    objects_.push_back({std::move(value), name + ": "});
  } catch (const Json::exception& error) {
    constexpr size_t kMostShown = 200;
    const std::string_view cause = error.what();
    fail("{} is not valid JSON: {}", name, cause.substr(cause.find(' ') + 1, kMostShown));
  }
}

JsonConfig JsonConfig::over(const JsonConfig& defaults) const {
  JsonConfig both = *this;
  both.objects_.insert(both.objects_.end(), defaults.objects_.begin(), defaults.objects_.end());
  return both;
}

JsonConfig::Place JsonConfig::find(std::string_view key) const {
  for (const auto& [object, name] : objects_) {
    const auto found = object->find(key);
    if (found != object->end() && !found->is_null()) return {{object, &*found}, name + std::string(key)};
  }
  return {nullptr, (objects_.empty() ? "" : objects_[0].name) + std::string(key)};
}

std::vector<std::string> JsonConfig::keys() const {
  std::vector<std::string> all;
  for (const Place& place : objects_) {
    for (const auto& item : place.value->items()) {
      if (!item.value().is_null()) all.push_back(item.key());
    }
  }
  return all;
}

bool JsonConfig::is_object(std::string_view key) const { return has(key) && find(key).value->is_object(); }

JsonConfig JsonConfig::object(std::string_view key) const {
  JsonConfig inner;
  if (!has(key)) return inner;
  if (!is_object(key)) refuse(key, "must be an object");
  inner.objects_.push_back(find(key));
  inner.objects_[0].name += '.';
  return inner;
}

bool JsonConfig::flag(std::string_view key, bool fallback) const {
  const auto value = find(key).value;
  if (value && !value->is_boolean()) refuse(key, "must be true or false");
  return value ? value->get<bool>() : fallback;
}

std::string JsonConfig::text(std::string_view key, const std::string& fallback) const {
  const auto value = find(key).value;
  if (value && !value->is_string()) refuse(key, "must be text");
  return value ? value->get<std::string>() : fallback;
}

std::vector<std::string> JsonConfig::texts(std::string_view key) const {
  const auto value = find(key).value;
  std::vector<std::string> all;
  if (!value) return all;
  for (const Json& item : items_of(*value)) {
    if (!item.is_string()) refuse(key, "must be a list of texts");
    all.push_back(item.get<std::string>());
  }
  return all;
}

double JsonConfig::number(std::string_view key, double fallback) const {
  const auto value = find(key).value;
  if (value && !value->is_number()) refuse(key, "must be a number");
  return value ? value->get<double>() : fallback;
}

std::vector<double> JsonConfig::numbers(std::string_view key, const std::vector<double>& fallback) const {
  const auto value = find(key).value;
  if (!value) return fallback;
  const std::span<const Json> items = items_of(*value);
  if (!std::ranges::all_of(items, &Json::is_number)) refuse(key, "must be a number or a list of numbers");
  std::vector<double> all;
  for (const Json& item : items) all.push_back(item.get<double>());
  return all;
}

std::vector<int64_t> JsonConfig::counts(std::string_view key) const {
  std::vector<int64_t> all;
  for (const double value : numbers(key)) {
    if (value < 1 || value > kMaxCount || value != std::floor(value))
      refuse(key, fmt::format("must be a whole number from 1 to {}", kMaxCount));
    all.push_back(static_cast<int64_t>(value));
  }
  return all;
}

int64_t JsonConfig::count(std::string_view key, int64_t fallback) const {
  const std::vector<int64_t> all = counts(key);
  if (all.size() > 1) refuse(key, "must be one number");
  return all.empty() ? fallback : all[0];
}

void JsonConfig::refuse(std::string_view key, std::string_view problem) const {
  fail("{} {}", find(key).name, problem);
}

}  // namespace sluice
