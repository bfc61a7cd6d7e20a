#include "pipelines/cli/model_setup.hpp"

#include <charconv>
#include <cmath>
#include <random>

#include "core/base/error.hpp"
#include "core/base/parse.hpp"
#include "core/graph/interpret.hpp"
#include "core/media/audio/examples.hpp"
#include "core/media/catalogue/resolve.hpp"
#include "core/program/target.hpp"
#include "core/runtime/failover/device_list.hpp"
#include "devices/registry.hpp"
#include "pipelines/cli/npy.hpp"
#include "pipelines/cli/progress.hpp"

namespace sluice::cli {
namespace {

/// Floats and bytes are noise. Other integers are sizes, indices or flags, for which 1 is the safest guess.
Tensor invent(const Type& type, std::mt19937& random) {
  const Tensor values({Element::f32, type.shape});
  const bool bytes = type.element == Element::u8 || type.element == Element::i8;
  std::uniform_real_distribution<float> noise(0, bytes ? 128 : 1);
  for (float& value : values.as<float>()) value = bytes || is_float(type.element) ? noise(random) : 1;
  return values.cast(type.element);
}

Tensor read_input(const Declared& declared, const std::string& path,
                  const std::optional<std::string>& shape) {
  Tensor tensor = read_npy(path);
  Type wanted = declared.type;
  if (tensor.element() == Element::f16 && wanted.element == Element::f32) tensor = tensor.cast(Element::f32);
  if (shape || !declared.has_shape) wanted.shape = shape ? parse_shape(*shape) : tensor.shape();
  require(conforms(tensor.type(), wanted), "input '{}' must be {}, but {} holds {}", declared.name,
          to_string(wanted), path, to_string(tensor.type()));
  return tensor;
}

}  // namespace

void print_warnings(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) fmt::print(stderr, "sluice: warning: {}\n", warning);
}

Shape parse_shape(const std::string& text) {
  Shape shape;
  const char* end = text.data() + text.size();
  for (const char* next = text.data(); next != end;) {
    int64_t size = -1;
    next = std::from_chars(next, end, size).ptr;
    require(size >= 0 && (next == end || (*next == 'x' && next + 1 != end)),
            "the shape '{}' is not like 1x3x320x320", text);
    if (next != end) ++next;
    shape.push_back(size);
  }
  return shape;
}

std::vector<std::optional<std::string>> by_input(const Signature& signature,
                                                 const std::vector<std::string>& settings) {
  const std::vector<Declared>& inputs = signature.inputs;
  std::vector<std::optional<std::string>> values(inputs.size());
  std::vector<std::string> names;
  for (const Declared& input : inputs) names.push_back(fmt::format("'{}'", input.name));
  for (const std::string& setting : settings) {
    const auto is_named = [&](const Declared& one) { return setting.starts_with(one.name + '='); };
    size_t input = std::ranges::find_if(inputs, is_named) - inputs.begin();
    const bool named = input < inputs.size();
    require(named || (inputs.size() == 1 && setting.find('=') == std::string::npos),
            "'{}' names no input of the model, which has {}", setting,
            names.empty() ? "none" : joined(names));
    if (!named) input = 0;
    require(!values[input], "input '{}' is given twice", inputs[input].name);
    values[input] = setting.substr(named ? inputs[input].name.size() + 1 : 0);
  }
  return values;
}

float parse_factor(const std::string& text) {
  const float factor = parse_number<float>(text).value_or(0);
  require(factor >= 1e-20F && factor <= 1e20F, "the scale factor '{}' is not a number from 1e-20 to 1e20",
          text);
  return factor;
}

ModelSetup::ModelSetup(const ModelArguments& arguments, Missing missing)
    : model(resolve_model(arguments.model)),
      device(open_device(arguments.device)),
      failover_messages(watch_device(
          device, [](const DeviceEvent& event) { fmt::print(stderr, "sluice: {}\n", event.text); })),
      options(arguments.options) {
  for (const std::string& warning : model.signature().warnings)
    print_warnings({model.path() + ": " + warning});
  options.precision = parse_precision(arguments.precision);
  if (missing == Missing::invent) {
    try {
      described =
          describe_model(model, {.description = arguments.description, .input_size = arguments.input_size},
                         open_device("cpu"));
    } catch (const Error& error) {
      if (!arguments.description.empty() || !arguments.input_size.empty()) throw;
      why_not_described = error.what();
    }
  }

  const Signature& signature = model.signature();
  const auto files = by_input(signature, arguments.inputs);
  const auto shapes = by_input(signature, arguments.shapes);
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): the same data on every run
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const Declared& declared = signature.inputs[i];
    const std::optional<std::string>& file = files[i];
    const std::optional<std::string>& shape = shapes[i];
    const bool is_state = i + signature.state.size() >= signature.inputs.size();
    require(file || is_state || missing == Missing::invent,
            "input '{0}' ({1}) was not given: add --input {0}=FILE.npy", declared.name,
            to_string(declared.type));
    // An audio model's settings, such as its rate, are as its description gives them.
    const Tensor setting =
        described && described->audio && !shape ? described->inputs.inputs[i].value : Tensor();
    if (file) {
      inputs.push_back(read_input(declared, *file, shape));
    } else if (setting) {
      inputs.push_back(setting);
    } else {
      const Type type{declared.type.element, shape ? parse_shape(*shape) : default_shape(i, arguments.batch)};
      inputs.push_back(is_state ? Tensor(type) : invent(type, random));
    }
    invented_.push_back(!file && !is_state && !setting);
    specialisation.inputs.push_back({inputs.back().shape()});
  }

  for (const std::optional<std::string>& factor : by_input(signature, arguments.scales))
    options.scaling.factors.push_back(factor ? parse_factor(*factor) : 0);
  options.scaling = model.scaling_for(options.scaling);
  // Scales depend on the state and the features, so such a device is shown the model as the elements run it.
  if (device->target().quantises && described && described->audio && arguments.shapes.empty() &&
      arguments.inputs.empty() && arguments.batch == 0) {
    specialisation = described->inputs;
    options.scaling =
        scaling_for(find_audio_recipe(model, {.description = arguments.description}), options.scaling);
  }
}

void ModelSetup::fit_scales() {
  if (!device->target().quantises || !options.scaling.ranges.empty()) return;
  Example example;
  bool suits = true;
  for (size_t i = 0; i < inputs.size(); ++i) {
    float peak = 0;
    for (const float x : example.emplace_back(inputs[i].to_floats())) peak = std::max(peak, std::abs(x));
    const bool is_assumed = options.scaling.factors[i] == 0 && is_float(inputs[i].element());
    if (is_assumed && peak != 0 && (peak > 1 || peak < 1.0F / 16)) suits = false;
  }
  if (!suits && options.scaling.examples.empty()) options.scaling.examples = {example};
}

Shape ModelSetup::default_shape(size_t input, int64_t batch) const {
  const Declared& declared = model.signature().inputs[input];
  const bool is_described = described && (!described->audio || model.saved_shapes().empty());
  Shape shape = is_described                    ? described->inputs.inputs[input].shape
                : !model.saved_shapes().empty() ? model.saved_shapes()[input]
                                                : declared.type.shape;
  const bool known = declared.has_shape || !shape.empty();
  if (!shape.empty() && shape[0] == kDynamic) shape[0] = 1;
  // A recurrent state has its layers first.
  const Shape& open = declared.type.shape;
  const bool is_second = open.size() > 1 && open[0] > 1 && open[1] == kDynamic && shape.at(1) == 1;
  if (!shape.empty() && batch > 0) shape[is_second ? 1 : 0] = batch;
  require(known && is_static(shape), "{0}: input '{1}' is {2}: give its sizes with --shape {1}=AxBx...{3}",
          model.path(), declared.name, declared.has_shape ? to_string(declared.type) : "of unknown shape",
          why_not_described.empty()
              ? ""
              : " No description gives them: " + why_not_described.substr(0, why_not_described.find('\n')));
  return shape;
}

void ModelSetup::with_needed_values(const std::function<void()>& action) {
  while (true) {
    try {
      return action();
    } catch (const NeedsValues& needs) {
      bool progress = false;
      for (const size_t input : needs.inputs) {
        Tensor& bound = specialisation.inputs.at(input).value;
        if (bound) continue;
        progress = true;
        bound = inputs[input];
        if (!invented_[input]) continue;
        fmt::print(stderr,
                   "sluice: the program depends on input '{0}', which was made up; give it with --input "
                   "{0}=FILE.npy\n",
                   model.signature().inputs[input].name);
      }
      require(progress, "{}: a shape cannot be worked out even from the inputs' values", model.path());
    }
  }
}

std::shared_ptr<const Executable> ModelSetup::compile() {
  const Progress progress("compiling " + model.path());
  std::shared_ptr<const Executable> executable;
  with_needed_values([&] { executable = model.compile(specialisation, device, options); });
  return executable;
}

}  // namespace sluice::cli
