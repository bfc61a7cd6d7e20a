#include "core/import/fourier.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/graph/ops/indexing.hpp"
#include "core/graph/ops/support.hpp"
#include "core/import/formulas.hpp"

namespace sluice::importing {
namespace {

using namespace ops;

constexpr int64_t kMaxLength = 65536;
constexpr int64_t kMaxMatrixEntries = int64_t{4096} * 4096;
constexpr int64_t kLeastSplitLength = 128;  // below this, one product is faster than two

/// `count` points of a signal or a spectrum, `step` apart, with the number of parts that each has.
struct Points {
  int64_t count = 0;
  int64_t parts = 2;
  int64_t step = 1;
  int64_t first = 0;
};

/// Makes the matrices of one transform from its roots of unity.
class Matrices {
 public:
  explicit Matrices(const Transform& how) {
    const double turn = (how.inverse ? 2 : -2) * std::numbers::pi;
    for (int64_t step = 0; step < how.length; ++step) {
      const double angle = turn * static_cast<double>(step) / static_cast<double>(how.length);
      const bool is_on_axis = 4 * step % how.length == 0;
      cosines_.push_back(is_on_axis ? std::round(std::cos(angle)) : std::cos(angle));
      sines_.push_back(is_on_axis ? std::round(std::sin(angle)) : std::sin(angle));
    }
  }

  /// Its rows run over (part, point) of `from`, and its columns over those of `to`. It is a constant
  /// of the element type of `like`.
  [[nodiscard]] Expr between(const Points& from, const Points& to, Expr like) const {
    Tensor matrix({Element::f64, {from.count * from.parts, to.parts * to.count}});
    auto entry = matrix.as<double>().begin();
    for (int64_t row = 0; row < from.count * from.parts; ++row) {
      const int64_t point = from.first + row % from.count * from.step;
      const int64_t part = row / from.count;
      for (int64_t result_part = 0; result_part < to.parts; ++result_part) {
        for (int64_t result = 0; result < to.count; ++result) {
          const int64_t step = point * (to.first + result * to.step) % std::ssize(sines_);
          *entry++ = part == result_part ? cosines_[step] : part == 0 ? sines_[step] : -sines_[step];
        }
      }
    }
    return like.with(matrix.cast(like.element()));
  }

 private:
  std::vector<double> cosines_;
  std::vector<double> sines_;
};

/// The length of the first of two stages: the largest factor up to the square root. 1 for a single stage.
int64_t first_stage_length(int64_t length) {
  auto factor = static_cast<int64_t>(std::sqrt(static_cast<double>(length)));
  while (length % factor != 0) --factor;
  return length >= kLeastSplitLength ? factor : 1;
}

/// An inverse transform's factor for each point, as [points, 1].
Tensor inverse_gains(const Transform& how, int64_t points) {
  Tensor gains({Element::f64, {points, 1}});
  for (int64_t point = 0; point < points; ++point) {
    const bool stands_for_two = how.gives_real() && point != 0 && 2 * point != how.length;
    gains.as<double>()[point] = (stands_for_two ? 2 : 1) / static_cast<double>(how.length);
  }
  return gains;
}

// Both of these take [rows, points, parts] to [parts, rows, points].

Expr in_one_stage(Expr x, const Transform& how, const Points& results) {
  const Expr matrix = Matrices(how).between({x.size(1), x.size(2)}, results, x);
  const Expr y = matmul(reshape(swap_axes(x, 1, 2), {x.size(0), matrix.size(0)}), matrix);
  return swap_axes(reshape(y, {x.size(0), results.parts, results.count}), 0, 1);
}

/// One step of Cooley and Tukey's method, for a length of n1 * n2: n2 transforms of length n1, then n1 of
/// length n2. Each of the latter has its own matrix, which holds the twiddle factors too.
Expr in_two_stages(Expr x, const Transform& how, const Points& results, int64_t n1) {
  const Matrices matrices(how);
  const int64_t n2 = how.length / n1;
  const int64_t rows = x.size(0);
  const int64_t parts = x.size(2);
  const int64_t blocks = std::max<int64_t>((x.size(1) + n2 - 1) / n2, 1);
  x = reshape(pad(x, {0, 0, 0}, {0, blocks * n2 - x.size(1), 0}), {rows, blocks, n2, parts});
  x = reshape(transpose(x, {0, 3, 1, 2}), {rows, parts * blocks, n2});
  const Expr first = reshape(matrices.between({blocks, parts, n2}, {n1}, x), {parts * blocks, 2, n1});
  x = matmul(reshape(swap_axes(first, 0, 2), {n1 * 2, parts * blocks}), x);
  x = swap_axes(reshape(x, {rows, n1, 2 * n2}), 0, 1);

  const int64_t each = (results.count + n1 - 1) / n1;
  Exprs second;
  for (int64_t start = 0; start < n1; ++start)
    second.push_back(unsqueeze(matrices.between({n2}, {each, results.parts, n1, start}, x), {0}));
  x = reshape(matmul(x, concat(second, 0)), {n1, rows, results.parts, each});
  x = reshape(transpose(x, {2, 1, 3, 0}), {results.parts, rows, each * n1});
  return slice(x, 2, 0, results.count);
}

}  // namespace

Expr fourier_transform(Expr x, int64_t axis, const Transform& how) {
  require(how.length >= 1 && how.length <= kMaxLength,
          "a transform of length {} is not supported; the limit is {}", how.length, kMaxLength);
  const int64_t n1 = first_stage_length(how.length);
  require(how.length / n1 * how.length <= kMaxMatrixEntries,
          "a transform of length {} is not supported: one so long must have two factors of like size",
          how.length);
  axis = x.axis(axis);
  require(axis != x.rank() - 1, "the last axis holds real and imaginary parts");
  x = swap_axes(x, axis, -2);
  const Shape outer = axes_between(known_shape(x), 0, x.axis(-2));
  const int64_t parts = x.size(-1);
  require(parts == 1 || parts == 2, "the last axis has size {}, not 1 for real or 2 for complex", parts);

  const int64_t points = std::min(x.size(-2), how.gives_real() ? how.half() : how.length);
  const Points results{how.onesided && !how.inverse ? how.half() : how.length, how.gives_real() ? 1 : 2};
  x = slice(x, -2, 0, points);
  // A point is its own spectrum. TensorFlow spells every transform as one of two axes, the first of length 1.
  if (how.length == 1 && points == 1 && parts == results.parts) return swap_axes(x, axis, -2);
  x = reshape(x, {element_count(outer), points, parts});
  if (how.inverse) x = x * x.with(inverse_gains(how, points).cast(x.element()));
  x = n1 == 1 ? in_one_stage(x, how, results) : in_two_stages(x, how, results, n1);
  return swap_axes(reshape(transpose(x, {1, 2, 0}), joined(outer, {results.count, results.parts})), axis, -2);
}

Expr split_into_frames(Expr signal, int64_t axis, int64_t length, int64_t step) {
  const int64_t samples = known_shape(signal)[signal.axis(axis)];
  require(step >= 1 && length >= 1 && length <= samples, "frames of {} in steps of {} do not fit {} samples",
          length, step, samples);
  const Expr starts = arange(signal, (samples - length) / step + 1) * static_cast<double>(step);
  return gather(signal, unsqueeze(starts, {1}) + arange(signal, length), axis);
}

}  // namespace sluice::importing
