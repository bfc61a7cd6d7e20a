#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "core/frame/image.hpp"
#include "core/media/gallery/listing.hpp"
#include "core/media/gallery/portraits.hpp"

namespace sluice {

/// Gives the picture in a file, or throws.
using PictureReader = std::function<Image(const std::string& path)>;

/// Who is who, for all the streams of a process that have the same embedder and folder. A thread of its own
/// embeds the folder's pictures, and then follows their changes. Thread-safe.
class Gallery {
 public:
  /// Without a folder, there are only strangers. Fails if it cannot be read.
  static std::shared_ptr<Gallery> of(const std::string& folder,
                                     const std::shared_ptr<const Analyser>& embedder,
                                     const std::vector<std::string>& classes, PictureReader read);

  Gallery(std::string folder, std::shared_ptr<const Analyser> embedder, std::vector<std::string> classes,
          PictureReader read);

  /// Waits until the pictures have been embedded, for which the first caller's stages are used, or until
  /// `is_wanted` says no. It obeys `Cancellable`.
  bool await(std::span<const Stage> stages, const std::function<bool()>& is_wanted);

  bool has_names();
  /// The highest cosine with a picture of the folder.
  float best_match(const Embedding& embedding);
  /// As `Identities` does.
  Attribute identify(const Embedding& embedding, const std::string& label, const Matching& matching,
                     TrackIdentity* track, std::vector<int>& taken);
  /// Those that nobody has taken yet.
  std::vector<std::string> take_warnings();

 private:
  using Files = std::map<std::string, GalleryFile>;

  struct Portrait {
    GalleryFile file;
    Embedding embedding;  ///< empty if the file gave none
  };

  void follow(const Portraits& portraits, const std::stop_token& stop);
  void update(const Files& files, const Files& settled, const Portraits& portraits,
              const std::stop_token& stop);
  void warn(std::string warning);

  const std::string folder_;
  const std::shared_ptr<const Analyser> embedder_;
  const std::vector<std::string> classes_;
  const PictureReader read_;
  std::map<std::string, Portrait> portraits_;  ///< the thread's

  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool ready_;
  Identities identities_;
  std::vector<std::string> warnings_;
  std::jthread thread_;
};

}  // namespace sluice
