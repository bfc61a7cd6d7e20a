#pragma once

#include "core/media/gallery/identities.hpp"
#include "core/media/video/analyser.hpp"

namespace sluice {

/// Embeds a gallery's pictures as a stream's frames are: through the same detector, and the same crop.
class Portraits {
 public:
  /// `stages` are those before the embedder, which runs on objects of `classes`, or else on whole frames.
  /// Fails if it needs keypoints and none of them is a detector of those.
  Portraits(std::shared_ptr<const Analyser> embedder, std::span<const Stage> stages,
            std::vector<std::string> classes);

  /// Fails unless the picture shows just one such object.
  [[nodiscard]] Embedding embed(const Frame& picture) const;

 private:
  [[nodiscard]] Object subject_in(const Frame& picture) const;

  std::shared_ptr<const Analyser> embedder_;
  std::shared_ptr<const Analyser> detector_;
  std::vector<std::shared_ptr<const Analyser>> landmarkers_;  ///< the later stages that give keypoints
  std::vector<std::string> classes_;
};

}  // namespace sluice
