#pragma once

#include "core/import/source.hpp"
#include "core/media/descriptions/description.hpp"

namespace sluice {

/// The position of the port that `key` gave this name for. Refuses the key if there is none.
size_t port_named(const Description& description, std::string_view key, std::span<const Declared> ports,
                  const std::string& name);

/// The pairs of the [state] table, then the model's own variables.
std::vector<StatePorts> read_state(Description& description, const Signature& signature);

}  // namespace sluice
