#include "core/media/video/trial/conventions.hpp"

#include <algorithm>
#include <array>

#include "core/base/text.hpp"
#include "core/media/descriptions/families.hpp"
#include "core/media/video/recipe/starting_point.hpp"

namespace sluice {
namespace {

using Numbers = Description::Numbers;
using Texts = Description::Texts;
using Settings = std::vector<std::pair<std::string_view, Description::Value>>;

Convention convention(std::string title, std::string_view table, const Settings& settings) {
  Convention made{std::move(title)};
  for (const auto& [name, value] : settings)
    made.keys.suggest(fmt::format("{}.{}", table, name), value, "a usual convention");
  return made;
}

Convention detect(std::string title, const Settings& settings) {
  return convention(std::move(title), "detect", settings);
}

/// One for each value of a key.
Conventions choices(std::string_view key, const Texts& values) {
  Conventions all;
  for (const std::string& value : values) all.push_back(detect(value, {{key, value}}));
  return all;
}

Conventions product(const Conventions& firsts, const Conventions& seconds) {
  Conventions all;
  for (const Convention& first : firsts) {
    for (const Convention& second : seconds) all.push_back(combined(first, second));
  }
  return all;
}

void append(Conventions& list, const Conventions& more) { list.insert(list.end(), more.begin(), more.end()); }

std::string text_of(Description keys, std::string_view key) { return keys.text(key, ""); }

/// What the rows of a dense head may hold, and in which outputs.
Conventions field_conventions() {
  Conventions all;
  const auto add = [&](const Texts& fields, const Settings& more = {}) {
    all.push_back(combined(detect(joined(fields, " + "), {{"decoder", "dense"}, {"fields", fields}}),
                           detect("", more)));
  };
  for (const Texts& fields : std::vector<Texts>{{"box scores"},
                                                {"scores box"},
                                                {"box objectness scores"},
                                                {"objectness box scores"},
                                                {"box", "scores"},
                                                {"scores", "box"},
                                                {"box", "objectness scores"},
                                                {"box", "objectness", "scores"},
                                                {"box", "scores", "skip"}})
    add(fields);
  for (const Texts& fields : std::vector<Texts>{{"box scores keypoints"},
                                                {"box objectness keypoints scores"},
                                                {"box scores", "keypoints"},
                                                {"box", "scores", "keypoints"},
                                                {"box", "objectness", "scores", "keypoints"}}) {
    add(fields, {{"keypoints", 5.0}, {"keypoint-values", 2.0}});
    add(fields, {{"keypoints", 17.0}, {"keypoint-values", 3.0}});
  }
  return all;
}

/// The codings of boxes that need no sizes of anchors, each on the usual grids.
Conventions anchor_free_conventions() {
  Conventions grids;
  for (const Numbers& strides : std::vector<Numbers>{{8, 16, 32},
                                                     {8, 16, 32, 64},
                                                     {4, 8, 16, 32},
                                                     {8, 16, 32, 64, 128},
                                                     {16, 32},
                                                     {4},
                                                     {8},
                                                     {16},
                                                     {32}}) {
    for (const double anchors : {1, 2})
      grids.push_back(detect("", {{"strides", strides}, {"anchors-per-cell", anchors}}));
  }
  Conventions codings = choices("box-coding", {"offsets", "linear", "distances"});
  for (const double bins : {8, 16, 17})
    codings.push_back(detect("histograms", {{"box-coding", "distances"}, {"bins", bins}}));
  return product(codings, grids);
}

/// A shipped dense head, whatever the model calls its outputs. Such heads know the sizes of anchors.
Conventions shipped_dense_heads() {
  Conventions all;
  for (const Family& family : families()) {
    Description keys = family.description();
    if (!keys.has("detect.fields")) continue;
    const Texts any(keys.texts("detect.fields").size(), "*");
    all.push_back(combined(detect(fmt::format("as {}", family.name), {{"outputs", any}}), {"", keys}));
  }
  return all;
}

Conventions score_variants() {
  Conventions all;
  for (const std::string activation : {"none", "sigmoid", "softmax"}) {
    const std::string title = activation == "none" ? "" : activation;
    append(all, product({detect(title, {{"activation", activation}})},
                        {detect("", {{"background", "none"}}),
                         detect("background first", {{"background", "first"}}),
                         detect("background last", {{"background", "last"}})}));
  }
  return all;
}

Conventions box_units() { return choices("box-units", {"pixels", "fraction"}); }

/// Each order of a box, a score and a class.
Conventions column_variants(const Texts& columns) {
  const auto has = [&](const char* name) { return std::ranges::count(columns, name) != 0; };
  Conventions all;
  for (const Texts& box : std::vector<Texts>{{"x1", "y1", "x2", "y2"},
                                             {"y1", "x1", "y2", "x2"},
                                             {"cx", "cy", "w", "h"},
                                             {"x1", "y1", "w", "h"}}) {
    std::vector<Texts> parts{box, {"score"}};
    if (has("class")) parts.push_back({"class"});
    std::ranges::sort(parts);
    do {
      Texts order(has("picture") ? 1 : 0, "picture");
      for (const Texts& part : parts) order.insert(order.end(), part.begin(), part.end());
      all.push_back(detect(joined(order, " "), {{"columns", order}}));
    } while (std::ranges::next_permutation(parts).found);
  }
  return all;
}

}  // namespace

Convention combined(const Convention& first, const Convention& second) {
  const bool has_both = !first.title.empty() && !second.title.empty();
  Convention both{first.title + (has_both ? ", " : "") + second.title};
  both.keys.suggest(first.keys);
  both.keys.suggest(second.keys);
  return both;
}

Conventions level_conventions() {
  const auto levels = [](std::string title, const Numbers& range, const Numbers& mean,
                         const Numbers& deviation) {
    return convention(std::move(title), "input", {{"range", range}, {"mean", mean}, {"std", deviation}});
  };
  const auto channels = [](std::string title, const char* order) {
    return convention(std::move(title), "input", {{"channels", order}});
  };
  const Convention rgb = channels("RGB", "rgb");
  const Convention bgr = channels("BGR", "bgr");
  Conventions all = product({rgb, bgr, channels("grey", "gray")},
                            {levels("0 to 1", {0, 1}, {0}, {1}), levels("0 to 255", {0, 255}, {0}, {1}),
                             levels("-1 to 1", {-1, 1}, {0}, {1})});
  all.push_back(
      combined(rgb, levels("ImageNet's mean", {0, 1}, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225})));
  all.push_back(
      combined(bgr, levels("ImageNet's mean", {0, 1}, {0.406, 0.456, 0.485}, {0.225, 0.224, 0.229})));
  all.push_back(combined(bgr, levels("Caffe's mean", {0, 255}, {104, 117, 123}, {1})));
  return all;
}

Conventions resize_conventions() {
  return {convention("stretch", "input", {{"resize", "stretch"}}),
          convention("letterbox", "input", {{"resize", "letterbox"}, {"pad", 114.0}}),
          convention("crop", "input", {{"resize", "crop"}, {"crop-share", 0.875}})};
}

Conventions head_conventions(const DecoderInputs& model) {
  Conventions all;
  for (const Task task : {Task::detect, Task::classify, Task::segment}) {
    for (const std::string& table : likely_tables(task, model)) {
      Convention& head = all.emplace_back();
      head.keys.suggest(Description::parse(table, "a usual convention"));
      const Texts tables = head.keys.tables();
      head.title = text_of(head.keys, tables.at(0) + ".decoder");
    }
  }
  append(all, shipped_dense_heads());
  append(all, product(field_conventions(), {detect("", {{"box-coding", "decoded"}})}));
  append(all, product(field_conventions(), anchor_free_conventions()));
  return all;
}

Conventions variants_of(const Convention& head) {
  const std::string decoder = text_of(head.keys, "detect.decoder");
  Conventions changes{{}};
  if (decoder == "list") {
    changes = product(column_variants(Description(head.keys).texts("detect.columns")), box_units());
  } else if (!decoder.empty()) {
    const std::string coding = text_of(head.keys, "detect.box-coding");
    const Conventions boxes =
        coding.empty() || coding == "decoded"
            ? product(choices("box-format", {"xyxy", "cxcywh", "xywh", "yxyx"}), box_units())
        : head.keys.has("detect.anchors") ? Conventions{{}}
                                          : choices("origin", {"middle", "corner"});
    changes = product(boxes, score_variants());
  }
  Conventions all;
  for (const Convention& change : changes) {
    all.push_back(combined(change, head));
    all.back().title = combined({head.title}, {change.title}).title;
  }
  return all;
}

}  // namespace sluice
