#include "core/media/video/recipe/starting_point.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/text.hpp"

namespace sluice {
namespace {

using Outputs = std::vector<Declared>;
using Texts = Description::Texts;

std::string in_quotes(const std::string& name) { return fmt::format("{:?}", name); }

bool has_word(const Declared& port, std::string_view word) {
  return port.name.find(word) != std::string::npos;
}

std::string constant_for(const Declared& input) {
  const Shape& shape = input.type.shape;
  const int64_t count = shape.empty() ? 1 : shape.back();
  if (count == 2 && (has_word(input, "size") || has_word(input, "shape"))) return R"("height-width")";
  constexpr int64_t kMostShown = 16;
  return "[" + joined(Texts(count < 1 || count > kMostShown ? 2 : count, "1")) + "]";
}

/// Detectors with a row for each cell or anchor of three strides are YOLO's kin, and trained on letterboxes.
bool has_yolo_grid(const DecoderInputs& model) {
  int64_t cells = 0;
  for (const int stride : {8, 16, 32}) cells += Grid::over(model.width, model.height, stride).cells();
  const Shape& shape = model.outputs[0].type.shape;
  return shape.size() == 3 &&
         std::ranges::any_of(shape, [&](int64_t size) { return size == cells || size == 3 * cells; });
}

int64_t last_size(const Declared& output) { return output.type.rank() < 2 ? 1 : output.type.shape.back(); }

std::string boxes_table(const Declared& boxes, const Declared& scores) {
  return fmt::format(R"([detect]
decoder = "boxes"
boxes = {}
scores = {}
box-format = "xyxy"     # or "xywh", "cxcywh"
box-units = "fraction"  # or "pixels"
activation = "none"     # or "sigmoid", "softmax"
background = "none"     # or "first", "last"
)",
                     in_quotes(boxes.name), in_quotes(scores.name));
}

/// A list whose widest output holds the boxes, and whose others hold a score, a class or the number of rows.
std::string list_table(Outputs outputs, int64_t batch) {
  std::string count;
  const auto counter = std::ranges::find_if(outputs, [&](const Declared& output) {
    return output.type.is_static() && output.type.count() == batch;
  });
  if (counter != outputs.end() && outputs.size() > 1) {
    count = fmt::format("count = {}\n", in_quotes(counter->name));
    outputs.erase(counter);
  }
  size_t rank = 2;
  for (const Declared& output : outputs) rank = std::max(rank, output.type.rank());
  const auto columns_in = [&](const Declared& output) {
    return output.type.rank() == rank ? last_size(output) : 1;
  };
  std::ranges::stable_sort(outputs, {}, [&](const Declared& output) {
    const bool is_class =
        !is_float(output.type.element) || has_word(output, "class") || has_word(output, "label");
    return std::pair(-columns_in(output), is_class);
  });
  Texts names;
  int64_t total = 0;
  for (const Declared& output : outputs) {
    names.push_back(in_quotes(output.name));
    total += columns_in(output);
  }
  const std::string box = R"("x1", "y1", "x2", "y2")";
  std::string columns = box + (total == 5 ? R"(, "score")" : R"(, "score", "class")");
  // As PaddleDetection, OpenVINO and YOLOv7 order them.
  if (total == 6 && outputs.size() == 1 && !count.empty()) columns = R"("class", "score", )" + box;
  if (total == 7)
    columns = rank == 4 ? R"("picture", "class", "score", )" + box
                        : R"("picture", )" + box + R"(, "class", "score")";
  if (total == 7 && rank == 3) return {};  // more likely a YOLO
  return fmt::format(R"([detect]
decoder = "list"
outputs = [{}]
columns = [{}]
{}box-units = "pixels"    # or "fraction"
)",
                     joined(names), columns, count);
}

std::string yolo_table(const Declared& output) {
  const Shape& shape = output.type.shape;
  if (shape.size() != 3) return {};
  const bool by_row = shape[1] > shape[2];
  return fmt::format(R"([detect]
decoder = "yolo"
output = {}
layout = "{}"
objectness = "{}"     # "first" if one comes before the class scores, as in YOLOv5; else "none"
box-units = "pixels"    # or "fraction"
)",
                     in_quotes(output.name), by_row ? "by-row" : "by-column",
                     by_row && shape[2] != 84 ? "first" : "none");
}

Texts detect_tables(const DecoderInputs& model) {
  const Outputs& outputs = model.outputs;
  Texts tables;
  if (outputs.size() == 2) {
    const size_t boxes =
        last_size(outputs[1]) == 4 && (last_size(outputs[0]) != 4 || has_word(outputs[1], "box")) ? 1 : 0;
    tables.push_back(boxes_table(outputs[boxes], outputs[1 - boxes]));
  }
  tables.push_back(list_table(outputs, model.batch));
  tables.push_back(yolo_table(outputs[0]));
  return tables;
}

/// Empty for an output that is a picture or a table.
std::string classify_keys(const Declared& output, const DecoderInputs& model) {
  Shape sizes = output.type.shape;
  if (!sizes.empty()) sizes.erase(sizes.begin());
  std::erase(sizes, 1);
  if (sizes.empty()) return R"(decoder = "values"      # or "labels", with activation = "none" or "sigmoid")";
  if (sizes.size() == 1)
    return "decoder = \"labels\"      # or \"embedding\", \"landmarks\", \"values\"\n# labels = [\"first\", "
           "\"second\"]";
  if (sizes.size() > 2 || (output.type.rank() > 3 && sizes[1] > 3)) return {};
  if (sizes[1] <= 3)
    return fmt::format("decoder = \"landmarks\"   # x, then y\nkeypoint-values = {}", sizes[1]);
  if (model.outputs.size() > 1 || model.width < 2 * model.height) return {};
  return "decoder = \"text\"        # with resize = \"fit-height\"; or \"values\"\n"
         "labels-file = \"characters.txt\"  # which you write, with one character a line";
}

Texts classify_tables(const DecoderInputs& model) {
  Texts heads;
  for (const Declared& output : model.outputs) {
    const std::string keys = classify_keys(output, model);
    if (keys.empty()) return {};
    heads.push_back(fmt::format("[classify{}]\noutput = {}\n{}\n",
                                model.outputs.size() == 1 ? "" : fmt::format(".head-{}", heads.size() + 1),
                                in_quotes(output.name), keys));
  }
  return {joined(heads, "\n")};
}

Texts segment_tables(const DecoderInputs& model) {
  const Declared& output = model.outputs[0];
  // Any table could pass for one plane of a mask, but a plane has about the proportions of the input.
  const Shape& shape = output.type.shape;
  if (shape.size() == 3 && (shape[1] * model.width > 2 * shape[2] * model.height ||
                            shape[2] * model.height > 2 * shape[1] * model.width))
    return {};
  return {
      fmt::format("[segment]\ndecoder = \"{}\"      # \"scores\" for each class, or the \"classes\" "
                  "themselves\noutput = {}\n",
                  is_float(output.type.element) ? "scores" : "classes", in_quotes(output.name))};
}

Texts transform_tables(const DecoderInputs& model) {
  const std::string output = fmt::format("output = {}\n", in_quotes(model.outputs[0].name));
  return {
      "[transform]\ndecoder = \"picture\"     # or, for one plane, \"depth\" or \"inverse-depth\"\n" + output,
      "[transform]\ndecoder = \"flow\"\n" + output,
      "[transform]\ndecoder = \"inverse-depth\"  # or \"depth\", if it grows with distance\n" + output,
      "[transform]\ndecoder = \"picture\"\nfit = \"resize\"\n" + output};
}

/// The first table for the task that reads the model's outputs; empty if there is none.
std::string table_for(Task task, Fitter& fitter, const std::string& input, const DecoderInputs& model) {
  // An output of the first one's shape is taken for a second head that only helped in training.
  const auto is_auxiliary = [&](const Declared& output) { return output.type == model.outputs[0].type; };
  for (const std::string& table : likely_tables(task, model)) {
    try {
      Attempt attempt = fitter.prepare(Description::parse(input + table, "the starting point"));
      fitter.try_heads(task, attempt);
      if (task == Task::segment || std::ranges::all_of(attempt.unread_outputs(), is_auxiliary)) return table;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next may fit
    }
  }
  return {};
}

}  // namespace

std::string input_tables(const std::vector<Declared>& inputs, bool is_letterboxed) {
  const std::string_view resize =
      is_letterboxed
          ? "resize = \"letterbox\"    # or \"letterbox-top-left\", \"stretch\"\npad = 114"
          : R"(resize = "stretch"      # or "crop", "letterbox", "letterbox-top-left", "fit-height")";
  const OpenSides open = open_sides(inputs);
  const Shape& shape = inputs[picture_input_of(inputs)].type.shape;
  const bool is_grey =
      shape.size() == 4 && shape[1] != 3 && shape[3] != 3 && (shape[1] == 1 || shape[3] == 1);
  std::string text = fmt::format(R"([input]
{}{}{}
range = [0, 1]          # the values of black and white; mean and std may follow
{})",
                                 open.width ? "width = 640\n" : "", open.height ? "height = 640\n" : "",
                                 resize, is_grey ? "" : "# channels = \"bgr\"      # if not RGB\n");
  if (inputs.size() > 1)
    text += "\n[constants]             # numbers, \"width-height\" or \"height-width\"\n";
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i != picture_input_of(inputs))
      text += fmt::format("{} = {}\n", in_quotes(inputs[i].name), constant_for(inputs[i]));
  }
  return text;
}

std::vector<std::string> likely_tables(Task task, const DecoderInputs& model) {
  Texts tables = task == Task::detect     ? detect_tables(model)
                 : task == Task::classify ? classify_tables(model)
                 : task == Task::segment  ? segment_tables(model)
                                          : transform_tables(model);
  std::erase(tables, "");
  return tables;
}

std::string starting_point(Fitter& fitter, std::optional<Task> task, const std::string& where) {
  std::string input = input_tables(fitter.model().signature.inputs, false);
  DecoderInputs model;
  try {
    model = fitter.prepare(Description::parse(input, "the starting point")).model;
  } catch (const Misfit& misfit) {
    fitter.require_importable();
    return fmt::format("It cannot be fed without a description in {}: {}", where, misfit.what());
  }
  if (has_yolo_grid(model)) input = input_tables(fitter.model().signature.inputs, true);
  std::string request = fmt::format(
      "Describe it in {}, starting from this. Only the model's own demo or paper can tell whether its input "
      "is right:\n\n{}",
      where, input);
  if (task == Task::infer) return request;
  for (const Task tried : {Task::detect, Task::classify, Task::segment, Task::transform}) {
    if (task.value_or(tried) != tried) continue;
    const std::string table = table_for(tried, fitter, input, model);
    if (!table.empty()) return fmt::format("{}\n{}", request, table);
  }
  return fmt::format("No decoder{} reads all of these outputs. sluiceinfer gives them as they are.",
                     task ? fmt::format(" of sluice{}", table_of(*task)) : "");
}

}  // namespace sluice
