#include "core/media/descriptions/state_table.hpp"

#include <algorithm>

#include "core/media/decoders/decoder.hpp"

namespace sluice {

size_t port_named(const Description& description, std::string_view key, std::span<const Declared> ports,
                  const std::string& name) {
  const auto found = std::ranges::find(ports, name, &Declared::name);
  if (found == ports.end())
    description.refuse(key, fmt::format("names \"{}\", which is not among {}", name, to_string(ports)));
  return static_cast<size_t>(found - ports.begin());
}

std::vector<StatePorts> read_state(Description& description, const Signature& signature) {
  std::vector<StatePorts> state;
  if (description.has("state.inputs") || description.has("state.outputs")) {
    const Description::Texts inputs = description.texts("state.inputs");
    const Description::Texts outputs = description.texts("state.outputs");
    if (inputs.size() != outputs.size()) {
      description.refuse("state.outputs", fmt::format("has {} names for the {} of state.inputs",
                                                      outputs.size(), inputs.size()));
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (std::ranges::count(inputs, inputs[i]) > 1)
        description.refuse("state.inputs", fmt::format("names \"{}\" twice", inputs[i]));
      state.push_back({port_named(description, "state.inputs", signature.inputs, inputs[i]),
                       port_named(description, "state.outputs", signature.outputs, outputs[i])});
    }
  }
  for (const StatePorts& own : signature.state) {
    if (std::ranges::count(state, own.input, &StatePorts::input) == 0) state.push_back(own);
  }
  return state;
}

}  // namespace sluice
