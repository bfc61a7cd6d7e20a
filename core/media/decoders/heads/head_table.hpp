#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/media/decoders/heads/head.hpp"

// What the heads of [classify] share. Each is made from one table, by a function that classify.cpp lists.

namespace sluice {

/// One table of the description: [classify], or [classify.NAME] for each of several heads.
struct HeadTable {
  const HeadInputs& inputs;
  std::string path;

  [[nodiscard]] std::string key(std::string_view name) const { return fmt::format("{}.{}", path, name); }
  [[nodiscard]] bool has(std::string_view name) const { return inputs.description.has(key(name)); }
  /// Empty for [classify].
  [[nodiscard]] std::string own_name() const {
    return path.substr(std::min(path.find('.'), path.size() - 1) + 1);
  }

  /// As in a description's file.
  [[nodiscard]] std::string heading() const { return fmt::format("[{}]", path); }

  /// Refuses any key but these and "decoder".
  void allow_only(std::vector<std::string_view> keys) const {
    keys.insert(keys.begin(), "decoder");
    inputs.description.allow_only(path, keys);
  }

  /// Of the attribute.
  [[nodiscard]] std::string name(const std::string& fallback) const {
    return inputs.description.text(key("name"), own_name().empty() ? fallback : own_name());
  }

  [[nodiscard]] float threshold(double fallback = 0) const {
    return read_share(inputs.description, key("threshold"), inputs.reading.threshold, fallback);
  }

  /// Whether "activation" says that the head's confidences need a sigmoid.
  [[nodiscard]] bool has_logits() const {
    return inputs.description.flag(key("activation"), "none", "sigmoid");
  }

  /// The position of the output that a key names. It holds floats, and starts with the batch axis.
  [[nodiscard]] size_t output(std::string_view name, const std::string& fallback) const {
    const DecoderInputs& model = inputs.model;
    const size_t position = model.output(inputs.description.text(key(name), fallback));
    if (!model.is_fixed_batch(model.outputs[position].type.shape))
      model.misfit(position, fmt::format("[{},values...]", model.batch));
    return position;
  }

  /// The same for the key "output".
  [[nodiscard]] size_t output() const {
    return output("output", own_name().empty() ? inputs.model.outputs.at(0).name : own_name());
  }

  /// The shape of one picture's part of an output, without the axes of size 1.
  [[nodiscard]] Shape sizes_of(size_t position) const {
    Shape sizes = inputs.model.outputs[position].type.shape;
    sizes.erase(sizes.begin());
    std::erase(sizes, 1);
    return sizes;
  }
};

std::unique_ptr<const Head> label_head(const HeadTable& table);
std::unique_ptr<const Head> text_head(const HeadTable& table);
std::unique_ptr<const Head> embedding_head(const HeadTable& table);
std::unique_ptr<const Head> value_head(const HeadTable& table);
std::unique_ptr<const Head> landmark_head(const HeadTable& table);
std::unique_ptr<const Head> heat_map_head(const HeadTable& table);
std::unique_ptr<const Head> simcc_head(const HeadTable& table);
/// Reads `others` only where the model says that its subject is in the picture.
std::unique_ptr<const Head> presence_head(const HeadTable& table, Heads others);

}  // namespace sluice
