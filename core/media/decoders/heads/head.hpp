#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/media/decoders/decoder.hpp"
#include "core/media/descriptions/labels/label_source.hpp"
#include "core/media/results/findings.hpp"

namespace sluice {

struct OutputPicture;

/// Reads one kind of result from a model's outputs. Immutable.
class Head {
 public:
  virtual ~Head() = default;
  /// Adds what the model says of picture `picture` of a run. The outputs have the types that the head was
  /// made for, but for the batch size, and the sampling is not empty.
  virtual void read(Tensors outputs, int picture, const Sampling& sampling, Findings& findings) const = 0;
  /// Throws Contradiction if the values are not as described. False if there were none to judge by.
  [[nodiscard]] virtual bool check(Tensors /*outputs*/, int /*picture*/) const { return true; }
  /// Whether it also reads the outputs that the model gives for a wider input.
  [[nodiscard]] virtual bool takes_any_width() const { return false; }
  /// The same for an input of any width and height.
  [[nodiscard]] virtual bool takes_any_size() const { return false; }
  /// Whether its objects are lines of text, which are given in reading order.
  [[nodiscard]] virtual bool finds_lines() const { return false; }
  /// The name of the embedding that it gives; empty if there is none.
  [[nodiscard]] virtual std::string embedding() const { return {}; }
  /// Null unless the model's output is to be shown as video.
  [[nodiscard]] virtual const OutputPicture* output_picture() const { return nullptr; }
  /// The least confidence of the objects that it adds.
  [[nodiscard]] virtual float least_confidence() const { return 0; }
  /// What `read` can do without.
  [[nodiscard]] virtual Gate gate() const { return {}; }
  /// The classes of the objects and masks that it can add; null if they are not known.
  [[nodiscard]] virtual SharedList<ClassName> classes() const { return share<ClassName>({}); }
};

using Heads = std::vector<std::unique_ptr<const Head>>;

/// What heads are made from. Their makers throw Misfit if the outputs are not what is described.
struct HeadInputs {
  Description& description;
  const DecoderInputs& model;
  const Reading& reading;
  LabelSource& labels;
  std::string model_name;  ///< for results that the description does not name
};

Heads detect_heads(const HeadInputs& inputs);
Heads classify_heads(const HeadInputs& inputs);
Heads segment_heads(const HeadInputs& inputs);
Heads transform_heads(const HeadInputs& inputs);

/// The user's choice if there is one, or else the description's value, from 0 to 1.
inline float read_share(Description& description, const std::string& key, std::optional<float> chosen,
                        double fallback) {
  const auto described = static_cast<float>(description.number(key, fallback, 0, 1));
  const float share = chosen.value_or(described);
  require(share >= 0 && share <= 1, "{} must be from 0 to 1, not {}", key.substr(key.rfind('.') + 1), share);
  return share;
}

/// Those of the labels that are `wanted`; all if that is empty.
inline SharedList<ClassName> class_names(const Labels& labels, const std::vector<bool>& wanted = {}) {
  std::vector<ClassName> names;
  for (size_t id = 0; id < labels.size(); ++id) {
    if (wanted.empty() || wanted[id]) names.push_back({labels[id], static_cast<int>(id)});
  }
  return share(std::move(names));
}

}  // namespace sluice
