#include "core/media/starting_point.hpp"

#include "core/base/error.hpp"
#include "core/media/picture_input.hpp"

namespace sluice {
namespace {

std::string detect_table(const std::vector<Declared>& outputs) {
  if (outputs.size() != 2) {
    return fmt::format(R"([detect]
decoder = "list"        # or "boxes", "nanodet", "yolo", "yolox", "yunet", which have other keys
outputs = ["{}"]
columns = ["x1", "y1", "x2", "y2", "score", "class"]
box-units = "pixels"    # or "fraction"
)",
                       outputs[0].name);
  }
  const bool boxes_last = outputs[1].type.rank() == 3 && outputs[1].type.shape[2] == 4;
  return fmt::format(R"([detect]
decoder = "boxes"       # or "list", "nanodet", "yolo", "yolox", "yunet", which have other keys
boxes = "{}"
scores = "{}"
box-format = "xyxy"     # or "xywh", "cxcywh"
box-units = "fraction"  # or "pixels"
activation = "none"     # or "sigmoid", "softmax"
background = "none"     # or "first", "last"
)",
                     outputs[boxes_last ? 1 : 0].name, outputs[boxes_last ? 0 : 1].name);
}

std::string classify_tables(const std::vector<Declared>& outputs) {
  std::string tables;
  for (size_t i = 0; i < outputs.size(); ++i) {
    tables += fmt::format(R"({}[classify{}]
decoder = "labels"      # or "text", "landmarks", "embedding", "values"
output = "{}"
# labels = ["first", "second"]
)",
                          i == 0 ? "" : "\n", outputs.size() == 1 ? "" : fmt::format(".head-{}", i + 1),
                          outputs[i].name);
  }
  return tables;
}

}  // namespace

std::string starting_point(Task task, const Signature& signature, bool is_size_open) {
  std::string text = fmt::format(R"([input]
{}resize = "stretch"      # or "crop", "letterbox", "letterbox-top-left", "fit-height"
range = [0, 1]          # the values of black and white; mean and std may follow
# channels = "bgr"      # if not RGB

)",
                                 is_size_open ? "width = 640\nheight = 640\n" : "");
  if (signature.inputs.size() > 1) {
    text += "[constants]             # numbers, \"width-height\" or \"height-width\"\n";
    for (size_t i = 0; i < signature.inputs.size(); ++i) {
      if (i != picture_input_of(signature.inputs))
        text += fmt::format("\"{}\" = [1, 1]\n", signature.inputs[i].name);
    }
    text += "\n";
  }
  if (task == Task::detect) text += detect_table(signature.outputs);
  if (task == Task::classify) text += classify_tables(signature.outputs);
  if (task == Task::segment) {
    text += fmt::format("[segment]\ndecoder = \"scores\"      # or \"classes\"\noutput = \"{}\"\n",
                        signature.outputs[0].name);
  }
  return text;
}

}  // namespace sluice
