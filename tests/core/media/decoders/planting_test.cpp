// For random choices, an encoder that shares nothing with the decoder plants objects in outputs of any
// layout, name and order. They must come back, and no value check may object.

#include <fmt/ranges.h>

#include <cmath>
#include <map>
#include <numeric>
#include <random>

#include "core/base/text.hpp"
#include "tests/core/media/recipe_fixture.hpp"

namespace sluice::test {
namespace {

using Values = std::vector<float>;
using Words = std::vector<std::string>;
using Pair = std::array<float, 2>;
using Row = std::map<std::string, Values>;  ///< by field

constexpr int kBins = 7;
constexpr int kPoints = 3;

float logit(float share) { return std::log(share / (1 - share)); }

struct Prior {
  size_t level = 0;
  int row = 0;
  int column = 0;
  int anchor = 0;
  Pair point{};
  Pair size{};
  Pair cell{};
};

struct Stride {
  int stride = 0;
  int rows = 0;
  int columns = 0;
  int anchors = 0;
};

struct Planted {
  int class_id = 0;
  float score = 0;
  Pair centre{};
  Pair size{};
  std::vector<Pair> points;
};

/// A made-up model: its description, and its outputs for two pictures or one.
class MadeUpHead {
 public:
  explicit MadeUpHead(unsigned seed) : random_(seed) {
    choose_anchors();
    choose_codings();
    std::vector<std::vector<Row>> pictures;
    for (int picture = 0; picture < batch; ++picture) pictures.push_back(plant());
    write_outputs(pictures);
  }

 private:
  std::mt19937 random_;

 public:
  std::array<int, 2> input{one_of({136, 160, 200}), one_of({72, 88, 112})};
  int batch = one_of({1, 1, 2});
  std::string toml = "[detect]\ndecoder = 'dense'\nsuppression = 'none'\n";
  std::vector<Declared> outputs;
  std::vector<Tensor> tensors;
  std::vector<Planted> planted;  ///< in the last picture, by falling score

 private:
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  bool coin() { return random_() % 2 == 0; }
  float uniform(float least, float most) {
    return least + (most - least) * static_cast<float>(random_() % 10007) / 10007;
  }
  template <class T>
  void shuffle(std::vector<T>& items) {
    for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[random_() % i]);
  }
  std::string choose(std::string_view key, std::initializer_list<const char*> words) {
    const char* word = one_of(words);
    toml += fmt::format("{} = '{}'\n", key, word);
    return word;
  }

  void choose_anchors() {
    coding_ =
        choose("box-coding", {"decoded", "offsets", "linear", "distances", "yolov3", "yolov5", "fastestdet"});
    const std::string kind = choose("anchors", {"cells", "sizes", "squares"});
    const std::string origin = choose("origin", {"middle", "corner", "centre"});
    const bool is_even = choose("cell-spacing", {"stride", "even"}) == "even";
    const auto strides = one_of<std::vector<int>>({{8}, {8, 16}, {8, 16, 32}, {32, 16, 8}});
    std::vector<int> counts;
    Values sizes;
    for (const int stride : strides) {
      const auto cells = [&](int side) { return static_cast<int>(std::ceil(1.0 * side / stride)); };
      const Stride level{stride, cells(input[1]), cells(input[0]), counts.emplace_back(one_of({1, 2}))};
      const auto side = static_cast<float>(stride);
      const Pair cell =
          is_even ? Pair{1.0F * input[0] / level.columns, 1.0F * input[1] / level.rows} : Pair{side, side};
      std::vector<Pair> shapes(level.anchors, cell);
      for (Pair& shape : shapes) {
        if (kind != "cells") shape.fill(sizes.emplace_back(std::round(uniform(10, 24))));
        if (kind == "sizes") shape[1] = sizes.emplace_back(std::round(uniform(10, 24)));
      }
      const auto place = [&](int index, float pitch) {
        return (static_cast<float>(index) + (origin == "corner" ? 0 : 0.5F)) * pitch -
               (origin == "centre" ? 0.5F : 0);
      };
      for (int row = 0; row < level.rows; ++row) {
        for (int column = 0; column < level.columns; ++column) {
          for (int anchor = 0; anchor < level.anchors; ++anchor)
            priors_.push_back({levels_.size(),
                               row,
                               column,
                               anchor,
                               {place(column, cell[0]), place(row, cell[1])},
                               shapes[anchor],
                               cell});
        }
      }
      levels_.push_back(level);
    }
    toml += fmt::format("strides = {}\nanchors-per-cell = {}\n", strides, counts);
    if (!sizes.empty()) toml += fmt::format("anchor-sizes = {}\n", sizes);
    by_anchor_ =
        std::ranges::max(counts) > 1 && choose("anchor-order", {"by-cell", "by-anchor"}) == "by-anchor";
  }

  void choose_codings() {
    const bool is_squashed = coding_.starts_with("yolo") || coding_ == "fastestdet";
    format_ = coding_ == "decoded"
                  ? choose("box-format", {"xyxy", "xywh", "cxcywh", "yxyx", "yxhw", "cycxhw"})
              : coding_ == "distances" ? choose("box-format", {"xyxy", "yxyx"})
                                       : choose("box-format", {"cxcywh", "cycxhw"});
    has_bins_ = coding_ == "distances" && coin();
    if (has_bins_) toml += fmt::format("bins = {}\n", kBins);
    if (!is_squashed && !has_bins_)
      units_ = coding_ == "decoded" ? choose("box-units", {"pixels", "fraction"})
                                    : choose("box-units", {"pixels", "fraction", "cells", "anchors"});
    if (is_squashed || has_bins_) box_logits_ = choose("box-activation", {"on", "off"}) == "on";
    if (coding_ == "offsets") toml += "variances = [0.1, 0.2]\n";
    if (coding_ == "yolov3") toml += "centre-scale = 1.2\n";

    has_objectness_ = coin();
    activation_ = choose("activation", {"none", "sigmoid", "softmax"});
    background_ = activation_ == "softmax" ? choose("background", {"first", "last"})
                                           : choose("background", {"none", "first", "last"});
    if (has_objectness_) {
      objectness_logits_ = choose("objectness-activation", {"none", "sigmoid"}) == "sigmoid";
      toml += "score-powers = [0.5, 2]\n";
    }
    if (coin()) return;
    point_origin_ = choose("keypoint-origin", {"input", "anchor", "box"});
    point_units_ = choose("keypoint-units", {"pixels", "fraction", "cells", "anchors", "box"});
    toml += fmt::format("keypoints = {}\nkeypoint-fields = ['y', 'visibility', 'x']\nkeypoint-scale = 2\n",
                        kPoints);
    if (point_origin_ == "anchor") toml += "keypoint-shift = -0.5\n";
  }

  [[nodiscard]] float unit(const std::string& units, const Prior& prior, const Planted& object,
                           int axis) const {
    const std::map<std::string, float> all{{"pixels", 1},
                                           {"fraction", static_cast<float>(input[axis])},
                                           {"cells", prior.cell[axis]},
                                           {"anchors", prior.size[axis]},
                                           {"box", object.size[axis]}};
    return all.at(units);
  }

  /// The two values of a box along one axis.
  [[nodiscard]] Pair encode_box(const Planted& object, const Prior& prior, int axis) const {
    const float centre = object.centre[axis];
    const float size = object.size[axis];
    const float offset = centre - prior.point[axis];
    const float in_cells = offset / prior.cell[axis];
    const float u = unit(units_, prior, object, axis);
    const auto raw = [&](float share) { return box_logits_ ? logit(share) : share; };
    if (coding_ == "offsets") return {10 * offset / u, 5 * std::log(size / u)};
    if (coding_ == "linear") return {offset / u, size / u};
    if (coding_ == "distances") return {(size / 2 - offset) / u, (size / 2 + offset) / u};
    if (coding_ == "yolov3") return {raw(in_cells / 1.2F + 0.5F), std::log(size / u)};
    if (coding_ == "yolov5") return {raw(in_cells / 2 + 0.5F), raw(std::sqrt(size / u) / 2)};
    if (coding_ == "fastestdet")
      return {box_logits_ ? std::atanh(in_cells) : in_cells, raw(size / static_cast<float>(input[axis]))};
    if (format_[0] == 'c') return {centre / u, size / u};
    return {(centre - size / 2) / u, (format_.find('w') != std::string::npos ? size : centre + size / 2) / u};
  }

  void append_side(Values& values, float value) const {
    if (!has_bins_) return values.push_back(value);
    for (int bin = 0; bin < kBins; ++bin) {
      const float share = std::max(1 - std::abs(static_cast<float>(bin) - value), 1e-9F);
      values.push_back(box_logits_ ? std::log(share) + 3 : share);
    }
  }

  Row encode(const Planted& object, const Prior& prior) {
    Row row{{"skip", {uniform(-50, 50)}}};
    for (const int axis : format_.find('y') < format_.find('x') ? std::array{1, 0} : std::array{0, 1}) {
      const Pair values = encode_box(object, prior, axis);
      append_side(row["centre"], values[0]);
      append_side(row["size"], values[1]);
    }
    // With an objectness, 0.95 squared of the confidence comes from the class.
    const float best = has_objectness_ ? 0.95F : object.score;
    const float objectness = std::pow(object.score / best / best, 2.0F);
    row["objectness"] = {objectness_logits_ ? logit(objectness) : objectness};
    Values& scores = row["scores"] = Values(classes_, 1e-4F);
    scores[object.class_id] = best;
    const float rest = 1 - std::reduce(scores.begin(), scores.end());
    if (background_ != "none") scores.insert(background_ == "first" ? scores.begin() : scores.end(), rest);
    for (float& score : scores)
      score = activation_ == "none" ? score : activation_ == "sigmoid" ? logit(score) : std::log(score) + 4;
    for (const Pair& point : object.points) {
      const auto value = [&](int axis) {
        const float start = point_origin_ == "input" ? 0
                            : point_origin_ == "box" ? object.centre[axis] - object.size[axis] / 2
                                                     : prior.point[axis] - prior.cell[axis] / 2;
        return (point[axis] - start) / unit(point_units_, prior, object, axis) / 2;
      };
      row["keypoints"].insert(row["keypoints"].end(), {value(1), logit(0.75F), value(0)});
    }
    return row;
  }

  /// Every row has a faint object, as a trained head gives them, and a few have a sure one.
  std::vector<Row> plant() {
    planted.clear();
    std::vector<Row> rows;
    for (const Prior& prior : priors_) {
      Planted object{static_cast<int>(random_() % classes_), uniform(0.01F, 0.05F)};
      bool is_inside = true;
      for (const int axis : {0, 1}) {
        object.size[axis] = prior.size[axis] * uniform(0.8F, 1.8F);
        object.centre[axis] =
            prior.point[axis] + std::min(prior.cell[axis], prior.size[axis]) * uniform(-0.39F, 0.39F);
        is_inside &= object.centre[axis] > object.size[axis] &&
                     object.centre[axis] + object.size[axis] < static_cast<float>(input[axis]);
      }
      for (int point = 0; point < kPoints && !point_origin_.empty(); ++point)
        object.points.push_back({object.centre[0] + uniform(-3, 3), object.centre[1] + uniform(-3, 3)});
      if (is_inside && planted.size() < 12 && (planted.empty() || random_() % 16 == 0)) {
        object.score = 0.88F - 0.03F * static_cast<float>(planted.size());
        planted.push_back(object);
      }
      rows.push_back(encode(object, prior));
    }
    return rows;
  }

  void write_outputs(const std::vector<std::vector<Row>>& pictures) {
    Words fields{"centre", "size", "scores"};
    if (has_objectness_) fields.emplace_back("objectness");
    if (!point_origin_.empty()) fields.emplace_back("keypoints");
    if (coin()) fields.emplace_back("skip");
    shuffle(fields);
    std::vector<Words> groups;
    for (const std::string& field : fields)
      (groups.empty() || coin() ? groups.emplace_back() : groups.back()).push_back(field);

    const bool are_named = coin();
    Words texts;
    Words names;
    for (const Words& group : groups) {
      texts.push_back(joined(group, " "));
      const bool is_joined = random_() % 3 == 0;
      names.push_back(is_joined ? group[0] : group[0] + "_{stride}");
      const std::string form =
          is_joined ? one_of({"nv", "vn"}) : one_of({"nv", "vn", "hwav", "hw(av)", "ahwv", "avhw", "(av)hw"});
      for (size_t level = 0; level < (is_joined ? 1 : levels_.size()); ++level) {
        add_output(is_joined ? group[0] : fmt::format("{}_{}", group[0], levels_[level].stride), group, form,
                   is_joined ? std::nullopt : std::optional(level), pictures);
      }
    }
    toml += fmt::format("fields = {}\n", texts);
    if (!are_named) return;
    toml += fmt::format("outputs = {}\n", names);
    std::ranges::reverse(outputs);
    std::ranges::reverse(tensors);
  }

  /// `form` names the axes. Each value is given its index along each, and then all are sorted by those.
  void add_output(const std::string& name, const Words& group, const std::string& form,
                  std::optional<size_t> level, const std::vector<std::vector<Row>>& pictures) {
    std::string axes = form;
    std::erase_if(axes, [](char axis) { return axis == '(' || axis == ')'; });
    if (axes.find('n') != std::string::npos) axes.replace(axes.find('n'), 1, by_anchor_ ? "lahw" : "lhwa");
    std::vector<std::pair<int64_t, float>> sorted;
    int64_t rows = 0;
    int64_t width = 0;
    for (size_t index = 0; index < priors_.size(); ++index) {
      const Prior& prior = priors_[index];
      if (level.value_or(prior.level) != prior.level) continue;
      ++rows;
      for (int picture = 0; picture < batch; ++picture) {
        width = 0;
        for (const std::string& field : group) {
          for (const float value : pictures[picture][index].at(field)) {
            const std::array<int64_t, 5> indices{static_cast<int64_t>(prior.level), prior.row, prior.column,
                                                 prior.anchor, width++};
            int64_t key = picture;
            for (const char axis : axes) key = 128 * key + indices[std::string_view("lhwav").find(axis)];
            sorted.emplace_back(key, value);
          }
        }
      }
    }
    std::ranges::sort(sorted);
    const auto [stride, h, w, a] = levels_[level.value_or(0)];
    const std::map<std::string, Shape> shapes{{"nv", {rows, width}},        {"vn", {width, rows}},
                                              {"hwav", {h, w, a, width}},   {"hw(av)", {h, w, a * width}},
                                              {"ahwv", {a, h, w, width}},   {"avhw", {a, width, h, w}},
                                              {"(av)hw", {a * width, h, w}}};
    Shape shape = shapes.at(form);
    if (has_batch_axis_) shape.insert(shape.begin(), batch);
    Values values;
    for (const auto& [key, value] : sorted) values.push_back(value);
    outputs.push_back(floats(name, shape));
    tensors.push_back(Tensor::floats(shape, values));
  }

  std::vector<Stride> levels_;
  std::vector<Prior> priors_;
  int classes_ = one_of({1, 2, 4, 19});
  bool has_batch_axis_ = batch > 1 || coin();
  std::string coding_;
  std::string format_;
  std::string units_ = "anchors";
  std::string activation_;
  std::string background_;
  std::string point_origin_;  ///< empty without keypoints
  std::string point_units_;
  bool by_anchor_ = false;
  bool has_bins_ = false;
  bool box_logits_ = false;
  bool has_objectness_ = false;
  bool objectness_logits_ = false;
};

void expect_same(const Object& found, const Planted& planted) {
  constexpr float kPixels = 0.01F;
  EXPECT_EQ(found.label_id, planted.class_id);
  EXPECT_NEAR(found.confidence, planted.score, 1e-4);
  EXPECT_NEAR(found.box.x + found.box.w / 2, planted.centre[0], kPixels);
  EXPECT_NEAR(found.box.y + found.box.h / 2, planted.centre[1], kPixels);
  EXPECT_NEAR(found.box.w, planted.size[0], kPixels);
  EXPECT_NEAR(found.box.h, planted.size[1], kPixels);
  ASSERT_EQ(found.keypoints.size(), planted.points.size());
  for (size_t i = 0; i < planted.points.size(); ++i) {
    EXPECT_NEAR(found.keypoints[i].x, planted.points[i][0], kPixels);
    EXPECT_NEAR(found.keypoints[i].y, planted.points[i][1], kPixels);
    EXPECT_NEAR(found.keypoints[i].confidence, 0.75F, 1e-4);
  }
}

using Planting = RecipeTest;

TEST_F(Planting, ObjectsComeBackWhateverTheChoices) {
  constexpr unsigned kSeeds = 120;
  unsigned ambiguous = 0;
  for (unsigned seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    const MadeUpHead head(seed);
    SCOPED_TRACE(fmt::format("seed {}, {}x{}: {}\n{}", seed, head.input[0], head.input[1],
                             to_string(head.outputs), head.toml));
    declare({head.batch, 3, head.input[1], head.input[0]}, head.outputs);
    write("model.toml", head.toml);
    if (refusal().find("more than one layout") != std::string::npos) {
      ++ambiguous;
      continue;
    }
    // The description in force must say all that the written one does.
    const Recipe recipe = find(write("in-force.toml", find().toml));
    const Rect whole{0, 0, head.input[0], head.input[1]};
    const Findings found =
        recipe.decode(head.tensors, head.batch - 1, {{whole.width, whole.height}, whole, whole});
    EXPECT_FALSE(found.non_finite);
    ASSERT_FALSE(head.planted.empty());
    ASSERT_EQ(found.objects.size(), head.planted.size());
    for (size_t i = 0; i < head.planted.size(); ++i) expect_same(found.objects[i], head.planted[i]);
  }
  EXPECT_LT(ambiguous, kSeeds / 20);
}

}  // namespace
}  // namespace sluice::test
