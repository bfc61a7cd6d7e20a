#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/base/half.hpp"
#include "core/graph/op.hpp"
#include "core/import/source.hpp"
#include "core/media/decoders/candidates.hpp"
#include "core/media/descriptions/description.hpp"

// A decoder is one file in this folder that defines a DecoderKind, listed in decoder_list.cpp.

namespace sluice {

/// One picture's part of an output of f32, f16 or bf16, read in place.
class OutputValues {
 public:
  OutputValues(const Tensor& output, int picture);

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

/// What a model says of each object beside its box and class.
struct Extras {
  enum class Kind : uint8_t { none, keypoints, mask, angle };

  Kind kind = Kind::none;
  int values = 0;           ///< for each object
  int keypoint_values = 2;  ///< x and y in the pixels of the model's input, then perhaps a confidence
  size_t prototypes = 0;    ///< the output [batch,values,rows,columns] that a mask's values weigh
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
  [[nodiscard]] virtual Extras extras() const { return {}; }
  /// The keypoints or mask weights of the candidate with this `row`.
  [[nodiscard]] virtual std::vector<float> extra_values(Tensors /*outputs*/, int /*picture*/,
                                                        int64_t /*row*/) const {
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

  /// The position of the output of that name. Throws Misfit if there is none or it holds no floats.
  [[nodiscard]] size_t output(std::string_view name) const;
  /// The same, but the output must also have this shape.
  [[nodiscard]] size_t output(std::string_view name, const Shape& needed) const;
  /// The same for an output of any element type and shape.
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
  int64_t first = 0;  ///< the number of its first cell, where the cells of all strides are counted together

  static Grid over(int width, int height, int stride) {
    return {stride, (width + stride - 1) / stride, (height + stride - 1) / stride};
  }

  [[nodiscard]] int64_t cells() const { return int64_t{columns} * rows; }
  [[nodiscard]] int64_t end() const { return first + cells(); }
  /// The point that lies (x, y) cells from the corner of `cell`.
  [[nodiscard]] Keypoint point(int64_t cell, float x, float y) const;
  /// From four values at `offset`: the centre, as for `point`, and the logarithms of the sizes in cells.
  [[nodiscard]] Edges box(int64_t cell, const OutputValues& values, int64_t offset) const;
};

/// One for each of "detect.strides", so at least one.
std::vector<Grid> read_grids(Description& description, const DecoderInputs& model);

/// From "detect.extras" and the keys that go with it.
Extras read_extras(Description& description, const DecoderInputs& model);

/// The size, in the pixels of the model's input, of a box's unit: "detect.box-units".
Keypoint read_box_unit(Description& description, const DecoderInputs& model, bool fraction_by_default);

enum class BoxFormat : uint8_t { xyxy, xywh, cxcywh };

/// From "detect.box-format".
BoxFormat read_box_format(Description& description, BoxFormat fallback);
/// From a box's four values, which count in `unit`.
Edges edges_of(BoxFormat format, Keypoint unit, const std::array<float, 4>& box);

struct DecoderKind {
  std::string_view name;
  std::vector<std::string_view> keys;  ///< in [detect], beside those that all decoders have
  /// Throws Misfit if the outputs are not what this decoder reads.
  std::function<std::unique_ptr<const Decoder>(Description& description, const DecoderInputs& model)> make;
};

template <class T>
std::unique_ptr<const Decoder> make_decoder(Description& description, const DecoderInputs& model) {
  return std::make_unique<T>(description, model);
}

/// Sluice's own, then those that were added.
std::vector<DecoderKind> decoder_kinds();

/// For the whole process, in place of any that was added under that name. Its `make` keeps its name and keys
/// alive. Thread-safe.
void add_decoder_kind(DecoderKind kind);

}  // namespace sluice
