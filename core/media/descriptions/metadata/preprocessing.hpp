#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/import/json_config.hpp"

namespace sluice {

/// How a publisher's own code prepares a picture, in the terms of a description's [input].
struct Preprocessing {
  int64_t width = 0;
  int64_t height = 0;
  std::string resize = "stretch";
  double crop_share = 1;
  std::string crop_rounding;
  std::string filter;
  bool is_bgr = false;
  std::vector<double> range{0, 1};
  std::vector<double> mean{0};
  std::vector<double> deviation{1};

  /// Something that the publisher's code does and these settings do not.
  struct Difference {
    std::string text;
    std::string key;  ///< of [input]: a user who sets it has decided the matter
  };
  std::vector<Difference> differences;

  void differs(std::string_view text, std::string_view key) {
    Difference& difference = differences.emplace_back();
    difference.text = text;
    difference.key = key;
  }
};

/// That of transformers' image processor with these `settings`, which may be empty. Empty if they are, and
/// `model_type` has no known class either.
std::optional<Preprocessing> transformers_preprocessing(const JsonConfig& settings,
                                                        const std::string& model_type);

/// That of timm, for a `pretrained_cfg`.
Preprocessing timm_preprocessing(const JsonConfig& settings);

}  // namespace sluice
