#pragma once

#include <string>
#include <vector>

#include "core/media/decoders/decoder.hpp"

// The usual ways to feed a model and to read it.

namespace sluice {

/// Some keys of a description, and a few words for them.
struct Convention {
  std::string title;
  Description keys;
};
using Conventions = std::vector<Convention>;

/// The keys of both. Where they differ, `first` has its way.
Convention combined(const Convention& first, const Convention& second);

/// The order of the channels, and the values of their levels.
Conventions level_conventions();
/// The first suits any model well enough to find its levels.
Conventions resize_conventions();

/// Heads that might read these outputs. Most do not even fit their shapes.
Conventions head_conventions(const DecoderInputs& model);
/// A head that fits, and its kin that read the same shapes otherwise. Some may be the same.
Conventions variants_of(const Convention& head);

}  // namespace sluice
