#include "core/media/video/recipe/fitter.hpp"

#include <algorithm>
#include <filesystem>

#include "core/graph/interpret.hpp"
#include "core/media/descriptions/state_table.hpp"

namespace sluice {
namespace {

/// In the order of Task.
constexpr std::array kHeadMakers{detect_heads, classify_heads, segment_heads, transform_heads};

}  // namespace

std::string_view table_of(Task task) { return name_of(task); }

std::optional<Task> task_of(const Description& description) {
  for (const std::string& table : description.tables()) {
    for (const Task task : std::span(kTasks).first(kHeadMakers.size())) {
      if (table.substr(0, table.find('.')) == table_of(task)) return task;
    }
  }
  return std::nullopt;
}

std::vector<Declared> Attempt::unread_outputs() const {
  std::vector<Declared> unread;
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    if (!model.is_claimed(i)) unread.push_back(model.outputs[i]);
  }
  return unread;
}

bool Fitter::is_size_open() const {
  const Declared& input = model_.signature.inputs[picture_input_of(model_.signature.inputs)];
  return !input.has_shape || (input.type.rank() >= 3 && !is_static(std::span(input.type.shape).subspan(1)));
}

std::string Fitter::declared_ports() const {
  return fmt::format("inputs {} and outputs {}", to_string(model_.signature.inputs),
                     to_string(model_.signature.outputs));
}

/// Importing a large model takes a while, and most families ask about the same size.
const Types& Fitter::output_types(const Specialisation& inputs) {
  std::vector<Shape> shapes;
  for (const InputBinding& input : inputs.inputs) shapes.push_back(input.shape);
  for (const auto& [tried, types] : imported_) {
    if (tried == shapes) return types;
  }
  return imported_.emplace_back(shapes, model_.output_types(inputs)).second;
}

Attempt Fitter::prepare(Description description) {
  Attempt result{std::move(description)};
  PictureInput& input = result.input =
      read_picture_input(result.description, model_.signature.inputs, model_.check_size,
                         read_state(result.description, model_.signature));
  try {
    result.output_types = output_types(input.specialisation(input.batch()));
    // State of open size is given as a single zero, which the model spreads, and comes back at its real size.
    for (const StatePorts& ports : input.state) {
      const Type& given_back = result.output_types[ports.output];
      if (given_back.is_static() && conforms(given_back, model_.signature.inputs[ports.input].type))
        input.others[ports.input].shape = given_back.shape;
    }
    result.output_types = output_types(input.specialisation(input.batch()));
  } catch (const Error& error) {
    if (!is_size_open() || error.cause() == Cause::cannot_read) throw;
    import_error_ = error.what();
    throw Misfit(fmt::format("at {}x{}: {}", input.width(), input.height(), error.what()));
  }
  result.model = {{}, input.batch(), input.width(), input.height()};
  for (const Type& type : result.output_types) {
    result.model.outputs.push_back({model_.signature.outputs.at(result.model.outputs.size()).name, type});
  }
  for (const StatePorts& ports : input.state) result.model.state.push_back(ports.output);
  return result;
}

ModelPorts Fitter::ports(const Attempt& attempt) const {
  const PictureInput& input = attempt.input;
  ModelPorts ports{model_.signature.inputs, attempt.model.outputs, input.width(), input.height()};
  const Specialisation bound = input.specialisation(input.batch());
  for (size_t i = 0; i < ports.inputs.size(); ++i) ports.inputs[i].type.shape = bound.inputs[i].shape;
  return ports;
}

Heads Fitter::make_heads(Task task, Attempt& attempt, const Reading& reading, LabelSource& labels) const {
  return kHeadMakers.at(static_cast<size_t>(task))(
      {attempt.description, attempt.model, reading, labels, std::filesystem::path(model_.path).stem()});
}

Heads Fitter::try_heads(Task task, Attempt& attempt) const {
  LabelSource none;
  return make_heads(task, attempt, {}, none);
}

std::optional<Contradiction> Fitter::probe(const Attempt& attempt, const Heads& heads) const {
  if (!model_.run) return std::nullopt;
  const std::vector<Tensor> outputs = model_.run(attempt.input);
  try {
    for (const auto& head : heads) static_cast<void>(head->check(outputs, 0));
  } catch (const Contradiction& contradiction) {
    return contradiction;
  }
  return std::nullopt;
}

void Fitter::require_importable() const {
  if (imported_.empty() && !import_error_.empty()) throw Error(import_error_, Cause::bad_model);
}

}  // namespace sluice
