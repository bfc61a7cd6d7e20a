#include "core/media/recipe.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "core/media/literal.hpp"
#include "core/media/text.hpp"

namespace sluice {
namespace {

struct Family {
  std::string_view name;
  std::string_view toml;

  [[nodiscard]] Description description() const {
    return Description::parse(toml, fmt::format("the shipped description \"{}\"", name));
  }
};

constexpr std::array kFamilies{
#include "core/media/descriptions/shipped.inc"
};

template <class Item>
const Item& choose(Description& description, std::string_view key, std::span<const Item> items) {
  std::vector<std::string_view> names;
  for (const Item& item : items) names.push_back(item.name);
  return items[description.choice(key, names, 0)];
}

void check_keys(const Description& description, std::span<const DecoderKind> decoders) {
  std::vector<std::string_view> keys{"family",           "detect.decoder",
                                     "detect.threshold", "detect.iou-threshold",
                                     "detect.labels",    "detect.labels-file"};
  keys.insert(keys.begin() + 1, kPictureInputKeys.begin(), kPictureInputKeys.end());
  for (const DecoderKind& decoder : decoders) {
    for (const std::string_view key : decoder.keys) {
      if (std::find(keys.begin(), keys.end(), key) == keys.end()) keys.push_back(key);
    }
  }
  description.allow_only(keys);
}

/// Works out one model's recipe.
class RecipeFinder {
 public:
  RecipeFinder(const ModelOutline& model, const std::string& description_path, std::string labels_file)
      : model_(model), path_(description_path), labels_file_(std::move(labels_file)) {
    if (path_.empty()) path_ = beside_model();
    if (!path_.empty()) given_ = Description::read(path_);
    check_keys(given_, decoder_kinds());
    if (given_.has("detect.labels") && given_.has("detect.labels-file")) {
      given_.refuse("detect.labels-file", "cannot be given together with detect.labels");
    }
    suggest_exported_size();
  }

  Recipe find() {
    const Signature& signature = model_.signature;
    require(signature.inputs.size() == 1 && !signature.outputs.empty(),
            "{}: a detector has one input, the picture, and at least one output; this model has {}",
            model_.path, ports());
    const bool is_named = given_.has("family") || given_.has("detect.decoder");
    Attempt chosen = is_named ? as_described() : match_family();

    Recipe& recipe = chosen.recipe;
    Description& description = chosen.description;
    if (!path_.empty()) recipe.assumptions.push_back("the description is " + path_);
    if (!chosen.family.empty()) {
      recipe.assumptions.push_back(fmt::format(
          "{} the shipped description \"{}\"{}", path_.empty() ? "the description is" : "the rest is from",
          chosen.family, is_named ? "" : ", which fits the model's inputs and outputs"));
    }
    if (is_size_open()) {
      recipe.assumptions.push_back(fmt::format("the model leaves its size open, and runs at {}x{}",
                                               recipe.input.width(), recipe.input.height()));
    }
    recipe.threshold = static_cast<float>(description.number("detect.threshold", 0.5, 0, 1));
    recipe.iou_threshold = static_cast<float>(description.number("detect.iou-threshold", 0.45, 0, 1));
    if (chosen.family.empty() && !description.defaults_taken().empty()) {
      recipe.assumptions.push_back("assumed " + joined(description.defaults_taken(), "; "));
    }
    find_labels(description, recipe);
    description.settle("detect.labels", recipe.labels);
    recipe.toml = description.to_toml();
    return std::move(recipe);
  }

 private:
  struct Attempt {
    std::string_view family;
    Description description;
    Recipe recipe;
  };

  [[nodiscard]] std::string usual_path() const {
    return std::filesystem::path(model_.path).replace_extension(".toml");
  }

  /// "yard.toml" or "yard.onnx.toml" for "yard.onnx"; empty if neither is there.
  [[nodiscard]] std::string beside_model() const {
    std::error_code error;
    for (const std::string& path : {usual_path(), model_.path + ".toml"}) {
      if (std::filesystem::exists(path, error)) return path;
    }
    return {};
  }

  [[nodiscard]] std::string ports() const {
    return fmt::format("inputs {} and outputs {}", to_string(model_.signature.inputs),
                       to_string(model_.signature.outputs));
  }

  [[nodiscard]] const std::string* metadata(std::string_view key) const {
    for (const MetadataEntry& entry : model_.signature.metadata) {
      if (entry.key == key) return &entry.value;
    }
    return nullptr;
  }

  [[nodiscard]] bool is_size_open() const {
    const Declared& input = model_.signature.inputs[0];
    return !input.has_shape || (input.type.rank() == 4 && !is_static(std::span(input.type.shape).subspan(1)));
  }

  /// Ultralytics records "[height, width]".
  void suggest_exported_size() {
    const std::string* size = metadata("imgsz");
    if (size == nullptr || model_.signature.inputs.empty() || !is_size_open()) return;
    if (given_.has("input.width") && given_.has("input.height")) return;
    const std::string origin = model_.path + ": metadata \"imgsz\"";
    const auto sides = in_context(origin, [&] { return parse_literal(*size).values; });
    require(sides.size() == 2, "{} is not [height, width]", origin);
    given_.suggest("input.height", std::strtod(sides[0].c_str(), nullptr), origin);
    given_.suggest("input.width", std::strtod(sides[1].c_str(), nullptr), origin);
  }

  /// Importing a large model takes a while, and most families ask about the same size.
  const Types& output_types(const PictureInput& input) {
    const Specialisation inputs = input.specialisation(input.batch());
    if (inputs.inputs[0].shape != probed_shape_) {
      probed_types_ = model_.output_types(inputs);
      probed_shape_ = inputs.inputs[0].shape;
    }
    return probed_types_;
  }

  Attempt attempt(const Family* family) {
    Attempt result{family != nullptr ? family->name : "", given_};
    Description& description = result.description;
    Recipe& recipe = result.recipe;
    if (family != nullptr) description.suggest(family->description());
    recipe.input = read_picture_input(description, model_.signature.inputs[0]);
    const DecoderKind& kind = choose(description, "detect.decoder", decoder_kinds());

    try {
      recipe.output_types = output_types(recipe.input);
    } catch (const Error& error) {
      if (!is_size_open()) throw;
      import_error_ = error.what();
      throw Misfit(fmt::format("at {}x{}: {}", recipe.input.width(), recipe.input.height(), error.what()));
    }
    DecoderInputs decoded{{}, recipe.input.batch(), recipe.input.width(), recipe.input.height()};
    for (size_t i = 0; i < recipe.output_types.size(); ++i) {
      decoded.outputs.push_back({model_.signature.outputs.at(i).name, recipe.output_types[i]});
    }
    recipe.decoder = kind.make(description, decoded);
    check_keys(description, {&kind, 1});
    require(recipe.decoder->classes() <= kMaxLabels, "{} has {} classes; the limit is {}", model_.path,
            recipe.decoder->classes(), kMaxLabels);
    return result;
  }

  Attempt as_described() {
    Description scratch = given_;
    try {
      return attempt(given_.has("family") ? &choose<Family>(scratch, "family", kFamilies) : nullptr);
    } catch (const Misfit& misfit) {
      fail("{} does not fit {}: {}. The model has {}", path_, model_.path, misfit.what(), ports());
    }
  }

  Attempt match_family() {
    std::vector<Attempt> fitting;
    std::vector<std::string> names;
    std::string reasons;
    for (const Family& family : kFamilies) {
      try {
        Attempt tried = attempt(&family);
        const int classes = tried.recipe.decoder->classes();
        const int needed = family.description().integer("match.classes", classes, 1, kMaxLabels);
        if (classes != needed) throw Misfit(fmt::format("the model has {} classes, not {}", classes, needed));
        fitting.push_back(std::move(tried));
        names.emplace_back(family.name);
      } catch (const Misfit& misfit) {
        reasons += fmt::format("  {}: {}\n", family.name, misfit.what());
      }
    }
    if (fitting.size() == 1) return std::move(fitting[0]);
    const std::string file = path_.empty() ? usual_path() : path_;
    if (!fitting.empty()) {
      fail(
          "{}: several shipped descriptions fit ({}). Name one on the first line of {}:\n\nfamily = \"{}\"\n",
          model_.path, joined(names), file, names[0]);
    }
    if (probed_shape_.empty() && !import_error_.empty()) throw Error(import_error_);
    fail("{}: no shipped description fits a model with {}\n{}Describe it in {}, starting from this:\n\n{}",
         model_.path, ports(), reasons, file, starting_point());
  }

  [[nodiscard]] std::string starting_point() const {
    std::string boxes = "boxes";
    std::string scores = "scores";
    const auto& outputs = model_.signature.outputs;
    if (outputs.size() == 2) {
      const bool boxes_last = outputs[1].type.rank() == 3 && outputs[1].type.shape[2] == 4;
      boxes = outputs[boxes_last ? 1 : 0].name;
      scores = outputs[boxes_last ? 0 : 1].name;
    }
    return fmt::format(R"([input]
{}resize = "stretch"      # or "crop", "letterbox", "letterbox-top-left"
range = [0, 1]          # the values of black and white; mean and std may follow
# channels = "bgr"      # if not RGB

[detect]
decoder = "boxes"       # or "yolox", "yunet"
boxes = "{}"
scores = "{}"
box-format = "xyxy"     # or "xywh", "cxcywh"
box-units = "fraction"  # or "pixels"
activation = "none"     # or "sigmoid", "softmax"
background = "none"     # or "first", "last"
)",
                       is_size_open() ? "width = 640\nheight = 640\n" : "", boxes, scores);
  }

  void find_labels(Description& description, Recipe& recipe) {
    const auto classes = static_cast<size_t>(recipe.decoder->classes());
    std::string source = labels_file_;
    if (source.empty() && given_.has("detect.labels-file")) {
      source = std::filesystem::path(path_).parent_path() / given_.text("detect.labels-file", "");
    }
    Labels& labels = recipe.labels;
    const std::string* names = metadata("names");
    if (!source.empty()) {
      labels = read_labels(source, classes);
    } else if (names != nullptr && !given_.has("detect.labels")) {
      source = fmt::format("the metadata \"names\" of {}", model_.path);
      labels = in_context(source, [&] { return parse_labels(*names, classes); });
    } else if (description.has("detect.labels")) {
      labels = description.texts("detect.labels");
      // A family's labels are those of its published weights, not of every model retrained from them.
      if (given_.has("detect.labels") || labels.size() == classes)
        source = description.origin("detect.labels");
    }
    if (source.empty()) {
      labels = numbers_as_labels(classes);
      recipe.assumptions.push_back(
          fmt::format("the {} classes have no labels, so they go by number", classes));
      return;
    }
    if (labels.size() == classes + 1 && recipe.decoder->has_leading_background())
      labels.erase(labels.begin());
    require(labels.size() == classes, "{} has {} labels, but the model has {} classes", source, labels.size(),
            classes);
    recipe.assumptions.push_back("the labels are from " + source);
  }

  const ModelOutline& model_;
  std::string path_;  // of the user's description; empty if there is none
  std::string labels_file_;
  Description given_;
  Shape probed_shape_;
  Types probed_types_;
  std::string import_error_;
};

}  // namespace

Detections Recipe::decode(Tensors outputs, int picture, const Sampling& sampling,
                          const std::vector<bool>& wanted) const {
  require(outputs.size() == output_types.size(), "the model gave {} outputs, not {}", outputs.size(),
          output_types.size());
  Detections detections;
  if (sampling.source.width <= 0 || sampling.source.height <= 0) return detections;
  Candidates candidates(threshold, wanted);
  decoder->find(outputs, picture, candidates);
  for (const Candidate& found : candidates.suppress(iou_threshold)) {
    std::vector<Keypoint> points = decoder->keypoints(outputs, picture, found.row);
    const auto is_finite = [&](const Keypoint& point) {
      return candidates.check(point.x) && candidates.check(point.y);
    };
    if (!std::all_of(points.begin(), points.end(), is_finite)) points.clear();
    for (Keypoint& point : points) point = to_stored(point, sampling);
    detections.objects.push_back({.label = labels[static_cast<size_t>(found.class_id)],
                                  .label_id = found.class_id,
                                  .confidence = found.score,
                                  .box = to_stored(found.edges, sampling),
                                  .keypoints = std::move(points)});
  }
  detections.non_finite = candidates.saw_non_finite();
  return detections;
}

Recipe find_recipe(const ModelOutline& model, const std::string& description_path,
                   const std::string& labels_file) {
  return RecipeFinder(model, description_path, labels_file).find();
}

}  // namespace sluice
