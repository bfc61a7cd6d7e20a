#pragma once

#include "core/compiler/quantise/calibration.hpp"

// Chooses how the values of a calibrated graph are held in bytes. Each channel gets a scale of its own where
// it is computed, and keeps it through concats, shuffles, pools and the like, so that none of those has to
// rescale anything. Channels that meet in one tensor share a zero point, since a layer pads with one byte.

namespace sluice {

class ChannelScales {
 public:
  /// `observed` has the ranges of the values that layers read.
  ChannelScales(const Graph& graph, const ValueMap<const LayerRanges*>& observed);

  /// Whether the value is to exist in bytes.
  [[nodiscard]] bool has(ValueId value) const { return static_cast<bool>(channels_[value]); }
  /// Whether those come from quantising it, and not from running its op on its operands' bytes.
  [[nodiscard]] bool is_source(ValueId value) const { return is_source_[value]; }
  /// Whether its bytes cover all that it held, and its scales vary along axis 1 at most.
  [[nodiscard]] bool is_covered(ValueId value) const;
  /// One, or one for each index on axis 1.
  [[nodiscard]] std::vector<float> scales(ValueId value) const;
  [[nodiscard]] uint8_t zero(ValueId value) const;

 private:
  struct Channel {
    size_t source = 0;
    float low = 0;
    float high = 0;
    bool is_covered = false;  // some layer saw all of it
    float scale = 1;
  };

  struct Source {
    Interval channels;
    size_t joined = 0;  // another with the same zero point, or itself
    bool is_picture = false;
    uint8_t zero = 0;
  };

  void add_source(ValueId value, const Shape& shape, bool is_picture);
  void observe(ValueId value, const LayerRanges& ranges, bool covers);
  [[nodiscard]] size_t root_of(ValueId value) const;
  [[nodiscard]] size_t root_of(size_t source) const;
  void choose_scales();

  ValueMap<Tensor> channels_;  // for each value, its elements' numbers in `all_`, as i32 that broadcast to it
  ValueMap<bool> is_source_;
  ValueMap<bool> is_observed_;
  std::vector<Channel> all_;
  std::vector<Source> sources_;
};

}  // namespace sluice
