#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/half.hpp"
#include "core/graph/op.hpp"
#include "core/import/source.hpp"
#include "core/media/decoders/candidates.hpp"
#include "core/media/descriptions/description.hpp"
#include "core/program/score_gate.hpp"

// A decoder defines a DecoderKind, which decoder_list.cpp lists. Most heads need no new one: see dense/.

namespace sluice {

/// One picture's part of an output of f32, f16 or bf16, read in place.
class OutputValues {
 public:
  OutputValues(const Tensor& output, int picture);
  /// For an output without a batch axis.
  explicit OutputValues(const Tensor& output) : data_(output.data()), element_(output.element()) {}

  [[nodiscard]] float operator[](int64_t index) const {
    if (element_ == Element::f32) return reinterpret_cast<const float*>(data_)[index];
    const uint16_t bits = reinterpret_cast<const uint16_t*>(data_)[index];
    return element_ == Element::f16 ? f16_to_float(bits) : bf16_to_float(bits);
  }

  /// A quick test: true only if these values are all finite and below `bound`.
  [[nodiscard]] bool are_below(float bound, int64_t offset, int count) const;

 private:
  const std::byte* data_;
  Element element_;
};

struct BestClass {
  int id = 0;
  float value = 0;
};

/// The first largest of `classes` values from `offset`, `step` apart; or the first that is not finite.
BestClass best_class(const OutputValues& values, int64_t offset, int classes, int64_t step = 1);

inline float sigmoid(float logit) { return 1 / (1 + std::exp(-logit)); }
/// In place. There is at least one value.
void softmax(std::span<float> values);
bool all_finite(std::span<const float> values);

/// The output whose planes an object's mask is a weighted sum of.
struct Prototypes {
  size_t output = 0;
  int count = 0;
  int rows = 0;
  int columns = 0;
  bool channels_last = false;
};

/// What lets a model leave out the cells that cannot reach a threshold.
struct Gate {
  ScoreGate blocks;
  float least_score = -INFINITY;  ///< as the outputs have it
};

/// Turns a model's outputs into candidate objects. Immutable.
class Decoder {
 public:
  virtual ~Decoder() = default;

  /// Not counting a background class; 0 if the outputs do not show how many there are.
  [[nodiscard]] virtual int classes() const = 0;
  /// The model scores a background class before the others, so lists of its labels may start with one.
  [[nodiscard]] virtual bool has_leading_background() const { return false; }
  /// The outputs have the types that the decoder was made for, but for the batch size.
  virtual void find(Tensors outputs, int picture, Candidates& candidates) const = 0;
  /// Throws Contradiction if the values follow another convention. False if there were none to judge by.
  [[nodiscard]] virtual bool check(Tensors /*outputs*/, int /*picture*/) const { return true; }
  /// What `find` and the rest then read of one picture. `check` may read anything.
  [[nodiscard]] virtual Gate gate(float /*threshold*/) const { return {}; }

  // What a model says of an object beside its box and class is asked for only once the object is kept.

  /// Whether candidates are lines of text, from a map that is read at whatever size it has.
  [[nodiscard]] virtual bool finds_lines() const { return false; }
  /// Whether candidates have an angle.
  [[nodiscard]] virtual bool rotates() const { return false; }
  /// In the pixels of the model's input. Nothing if one of their values is not finite.
  [[nodiscard]] virtual std::optional<std::vector<Keypoint>> keypoints(Tensors /*outputs*/, int /*picture*/,
                                                                       const Candidate& /*found*/) const {
    return std::vector<Keypoint>();
  }
  /// Nothing if objects have no masks.
  [[nodiscard]] virtual std::optional<Prototypes> prototypes() const { return std::nullopt; }
  /// One for each prototype.
  [[nodiscard]] virtual std::vector<float> mask_weights(Tensors /*outputs*/, int /*picture*/,
                                                        const Candidate& /*found*/) const {
    return {};
  }
};

/// The model that a decoder is made for.
struct DecoderInputs {
  std::vector<Declared> outputs;  ///< with the types they have for this batch and size
  int64_t batch = 1;
  int width = 0;
  int height = 0;
  /// The positions that were asked for by name, and so are the outputs that a description explains.
  mutable std::vector<size_t> claimed;
  std::vector<size_t> state;  ///< these count as claimed

  /// The positions of the outputs that `name` can mean: the one so called, or the second for "#2", or else
  /// those that fit it as a wildcard, which a space and a wildcard for the shape may follow.
  [[nodiscard]] std::vector<size_t> named(std::string_view name) const;
  [[nodiscard]] bool is_claimed(size_t output) const;
  /// Claims the first of those, passing over any that are claimed if there are several. Throws Misfit if
  /// there is none or it holds no floats.
  [[nodiscard]] size_t output(std::string_view name) const;
  /// The same for an output of any element type.
  [[nodiscard]] size_t any_output(std::string_view name) const;
  /// Whether the shape is static, is not empty, and starts with the batch axis.
  [[nodiscard]] bool is_fixed_batch(const Shape& shape) const;
  /// Throws a Misfit that sets `needed` against the shape of an output.
  [[noreturn]] void misfit(size_t output, std::string_view needed) const;
};

/// "images f32[1,3,416,416], ..."
std::string to_string(std::span<const Declared> tensors);

/// The cells that cover a model's input at one stride, in rows.
struct Grid {
  int stride = 0;
  int columns = 0;
  int rows = 0;

  static Grid over(int width, int height, int stride) {
    return {stride, (width + stride - 1) / stride, (height + stride - 1) / stride};
  }

  [[nodiscard]] int64_t cells() const { return int64_t{columns} * rows; }
};

enum class BoxFormat : uint8_t { xyxy, xywh, cxcywh };

/// From a box's four values, which count in `unit`.
Edges edges_of(BoxFormat format, Keypoint unit, const std::array<float, 4>& box);

struct DecoderKind {
  std::string_view name;
  std::vector<std::string_view> keys;  ///< in [detect], beside those that all decoders have
  /// Throws Misfit if the outputs are not what this decoder reads.
  std::function<std::unique_ptr<const Decoder>(Description& description, const DecoderInputs& model)> make;
};

/// Sluice's own, then those that were added.
std::vector<DecoderKind> decoder_kinds();

/// For the whole process, in place of any that was added under that name. Its `make` keeps its name and keys
/// alive. Thread-safe.
void add_decoder_kind(DecoderKind kind);

}  // namespace sluice
