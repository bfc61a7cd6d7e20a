#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "core/media/decoders/heads/head_table.hpp"

namespace sluice {

/// A model that finds a pixel means its middle, which is this far from the corner that positions count from.
inline constexpr float kPixelMiddle = 0.5F;

/// A head that gives one subject's keypoints. It chooses among them, and maps them back to the frame.
class KeypointHead : public Head {
 public:
  void read(Tensors outputs, int picture, const Sampling& sampling, Findings& findings) const final;
  /// On a whole frame, the points are given an object of their own.
  [[nodiscard]] SharedList<ClassName> classes() const final { return class_names({kLandmarks}); }

 protected:
  /// `keys` are those beside the ones that this class reads.
  KeypointHead(const HeadTable& table, std::vector<std::string_view> keys);
  /// Reads "keypoints" and "positions". To be called once the outputs have shown how many points they hold.
  void choose_among(const HeadTable& table, int64_t points);
  /// The number of points that are wanted.
  [[nodiscard]] int count() const { return count_; }

  /// The first `count()` points, in the pixels of the model's input. Nothing if a value was not finite.
  [[nodiscard]] virtual std::optional<std::vector<Keypoint>> locate(Tensors outputs, int picture) const = 0;

 private:
  void place(const std::vector<Keypoint>& points, std::vector<Keypoint>& all) const;

  float threshold_ = 0;
  int count_ = 0;
  std::vector<size_t> positions_;  ///< of its points among other heads'; empty if they follow those
};

}  // namespace sluice
