#pragma once

#include <mutex>

#include "core/media/decoders/heads/output_picture.hpp"
#include "core/media/video/model_sizes.hpp"

namespace sluice {

class ModelProbe;

/// What a model that gives pictures is shown of a frame, and how its outputs become the new one. Thread-safe.
class Transformer {
 public:
  struct Tile {
    Sampling picture;
    Rect kept;  ///< of the frame: the part whose output is taken from this tile
  };

  struct Plan {
    std::vector<Tile> tiles;
    std::optional<Engine> engine;  ///< if they are not of the described size
    std::string warning;
  };

  /// Tries the model, and fails if it gives no picture. The recipe must outlive this. On a GPU, which pays
  /// for each run, tiles are made larger.
  Transformer(const Recipe& recipe, ModelProbe& probe, std::shared_ptr<const ModelSizes> sizes, bool on_gpu);

  /// The output's pixels to one of the frame's, each way.
  [[nodiscard]] int scale() const { return output_.scale; }
  /// Whether a grey frame may come out in colour.
  [[nodiscard]] bool gives_colour() const {
    return output_.channels == 3 || output_.kind != OutputPicture::Kind::picture;
  }
  /// How frames are cut, in words.
  [[nodiscard]] std::string summary() const;

  /// Fails on a frame whose output would be too large.
  [[nodiscard]] Plan plan(const Frame& frame) const;
  /// `findings` are the heads' for that row. The canvas is mapped for writing, and `scale` times the frame's
  /// size.
  void paint(Tensors outputs, int row, const Tile& tile, const Frame& canvas, Findings& findings) const;

 private:
  using Size = std::pair<int, int>;

  [[nodiscard]] bool runs_at(Size size) const;
  [[nodiscard]] Size choose_tile(Size frame) const;

  const Recipe& recipe_;
  const OutputPicture& output_;
  std::shared_ptr<const ModelSizes> sizes_;
  Size described_;
  Size largest_;  ///< tile
  int overlap_ = 0;
  bool is_local_ = true;  ///< the model looks no further than `overlap_`
  mutable std::mutex mutex_;
  mutable std::pair<Size, Size> last_choice_;  ///< a frame's size, and its tiles'
};

}  // namespace sluice
