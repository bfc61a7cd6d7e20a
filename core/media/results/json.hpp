#pragma once

#include <fmt/core.h>

#include <string>

#include "core/media/results/values.hpp"

// The pieces of JSON that records are written with.

namespace sluice::record_json {

/// Invalid UTF-8 becomes U+FFFD.
std::string quote(const std::string& text);
/// With at most `decimals` decimals, and at least one. NaN and infinity become null.
std::string number(double value, int decimals);
std::string base64(const std::vector<std::byte>& bytes);

std::string box_keys(const Box& box);
std::string label_keys(const std::string& label, int id, float confidence);
/// The cells as pairs of a value and how many times it repeats. `shift` drops low bits of each first.
std::string mask_keys(const Mask& mask, int shift);

/// What `show` gives for each item, separated by commas.
template <class List, class Show>
std::string listed(const List& list, Show show) {
  std::string text;
  for (const auto& item : list) {
    if (!text.empty()) text += ',';
    text += show(item);
  }
  return text;
}

/// `,"key":[...]`, or nothing if the list is empty.
template <class List, class Show>
std::string optional_list(std::string_view key, const List& list, Show item) {
  return list.empty() ? "" : fmt::format(R"(,"{}":[{}])", key, listed(list, item));
}

}  // namespace sluice::record_json
