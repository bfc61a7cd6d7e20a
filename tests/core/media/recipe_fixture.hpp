#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include "core/base/file.hpp"
#include "core/media/video/recipe/recipe.hpp"

namespace sluice::test {

inline Declared floats(std::string name, Shape shape) {
  return {std::move(name), {Element::f32, std::move(shape)}};
}

/// A model that is only a signature, in a folder of its own.
class RecipeTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override {
    for (const std::string& path : written_) unlink(path.c_str());
    rmdir(folder_.c_str());
  }

  void declare(Shape input, std::vector<Declared> outputs) {
    model_.signature.inputs = {floats("picture", std::move(input))};
    model_.signature.outputs = std::move(outputs);
  }
  void declare_yolox(int classes) { declare({1, 3, 64, 96}, {floats("out", {1, 126, 5 + classes})}); }
  void declare_boxes(int rows, int columns) {
    declare({1, 3, 100, 200}, {floats("boxes", {1, rows, 4}), floats("scores", {1, rows, columns})});
  }
  void declare_ultraface() { declare_boxes(25 * 13 * 3 + 13 * 7 * 2 + 7 * 4 * 2 + 4 * 2 * 3, 2); }
  void declare_yunet() {
    declare({1, 3, 32, 32}, {});
    for (const auto& [name, columns] : {std::pair{"cls", 1}, {"obj", 1}, {"bbox", 4}, {"kps", 10}}) {
      for (const int stride : {8, 16, 32}) {
        model_.signature.outputs.push_back(
            floats(fmt::format("{}_{}", name, stride), {1, 1024 / stride / stride, columns}));
      }
    }
  }

  std::string write(const std::string& name, std::string_view text) {
    write_file(written_.emplace_back(folder_ + "/" + name), text);
    return written_.back();
  }

  Recipe find(const std::string& description = "", const std::string& labels = "") {
    model_.path = folder_ + "/model.onnx";
    reading_.description = description;
    reading_.labels_file = labels;
    return find_recipe(model_, reading_);
  }

  /// What decoding these values throws.
  std::string failure(const std::vector<std::vector<float>>& values) {
    const Recipe recipe = find();
    try {
      decode(recipe, values);
    } catch (const Error& error) {
      return error.what();
    }
    return "decoded";
  }

  std::string refusal(const std::string& labels = "") {
    try {
      find("", labels);
    } catch (const Error& error) {
      return error.what();
    }
    return "accepted";
  }

  /// Each output starts with the given values and goes on with zeros, unless its first size is open. The
  /// frame has the model's size.
  static Findings decode(const Recipe& recipe, const std::vector<std::vector<float>>& values,
                         int picture = 0) {
    std::vector<Tensor> outputs;
    for (const Type& type : recipe.output_types) {
      std::vector<float> all = values.at(outputs.size());
      Shape shape = type.shape;
      if (shape[0] == kDynamic) shape[0] = std::ssize(all) / element_count(std::span(shape).subspan(1));
      all.resize(element_count(shape));
      outputs.push_back(Tensor::floats(shape, all).cast(type.element));
    }
    const Rect whole{0, 0, recipe.input.width(), recipe.input.height()};
    return recipe.decode(outputs, picture, {{whole.width, whole.height}, whole, whole});
  }

  /// "label confidence x y w h"
  static std::vector<std::string> summary(const Findings& detections) {
    std::vector<std::string> lines;
    for (const Object& o : detections.objects) {
      lines.push_back(fmt::format("{} {:.2f} {:.0f} {:.0f} {:.0f} {:.0f}", o.label, o.confidence, o.box.x,
                                  o.box.y, o.box.w, o.box.h));
    }
    return lines;
  }

  static Description settings(const Recipe& recipe) { return Description::parse(recipe.toml, "in force"); }
  static Labels labels_of(const Recipe& recipe) { return settings(recipe).texts("detect.labels"); }
  static double number_of(const Recipe& recipe, std::string_view key) {
    return settings(recipe).number(key, -1, 0, 1e9);
  }

  Reading reading_;
  std::string folder_ = testing::TempDir() + "sluice-recipe-XXXXXX";
  std::vector<std::string> written_;
  ModelOutline model_{.output_types = [this](const Specialisation&) {
    Types types;
    for (const Declared& output : model_.signature.outputs) types.push_back(output.type);
    return types;
  }};
};

}  // namespace sluice::test
