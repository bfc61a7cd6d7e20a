#pragma once

#include "core/compiler/specialisation.hpp"
#include "core/media/descriptions/state_table.hpp"

// What an audio description says of a model's inputs and outputs.

namespace sluice {

/// The input that takes the audio: the one named, or else the only one that is neither state nor constant.
size_t read_audio_input(Description& description, const Signature& signature,
                        const std::vector<StatePorts>& state);

/// The output that `key` names, or else the first that is not state.
size_t read_output(Description& description, const std::string& key, const Signature& signature,
                   const std::vector<StatePorts>& state);

/// The shape of the audio input, given the sizes of the features.
Shape read_audio_shape(Description& description, const Declared& input, const Shape& features);

/// For an input that is not the audio: its shape if it is state, and else its value from [constants].
InputBinding read_binding(Description& description, const Declared& input, bool is_state);

}  // namespace sluice
