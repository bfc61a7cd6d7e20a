#include "core/media/gallery/gallery.hpp"

#include <pthread.h>

#include <filesystem>

#include "core/base/cancel.hpp"
#include "core/base/shared_instances.hpp"
#include "core/base/text.hpp"

namespace sluice {
namespace {

using namespace std::chrono_literals;

/// A file is read once it has stayed the same for this long, so not while it is being written.
constexpr auto kLookEvery = 1s;
constexpr size_t kMostWarnings = 20;

}  // namespace

std::shared_ptr<Gallery> Gallery::of(const std::string& folder,
                                     const std::shared_ptr<const Analyser>& embedder,
                                     const std::vector<std::string>& classes, PictureReader read) {
  static SharedInstances<std::array<std::string, 3>, Gallery> all;
  std::string path;
  if (!folder.empty()) {
    list_gallery(folder);
    // Links are not followed, since pointing one elsewhere is a way to change a gallery.
    path = (std::filesystem::absolute(folder) / "").lexically_normal().parent_path();
  }
  return all.get({path, embedder->digest(), joined(classes)},
                 [&] { return std::make_shared<Gallery>(path, embedder, classes, std::move(read)); });
}

Gallery::Gallery(std::string folder, std::shared_ptr<const Analyser> embedder,
                 std::vector<std::string> classes, PictureReader read)
    : folder_(std::move(folder)),
      embedder_(std::move(embedder)),
      classes_(std::move(classes)),
      read_(std::move(read)),
      ready_(folder_.empty()) {}

bool Gallery::await(std::span<const Stage> stages, const std::function<bool()>& is_wanted) {
  std::unique_lock lock(mutex_);
  if (!ready_ && !thread_.joinable()) {
    thread_ = std::jthread([this, portraits = Portraits(embedder_, stages, classes_)](
                               const std::stop_token& stop) { follow(portraits, stop); });
  }
  while (!changed_.wait_for(lock, 50ms, [&] { return ready_; })) {
    lock.unlock();
    Cancellable::check();
    if (!is_wanted()) return false;
    lock.lock();
  }
  return true;
}

void Gallery::follow(const Portraits& portraits, const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "sluice-gallery");
  std::optional<Files> before;
  std::string trouble;
  while (!stop.stop_requested()) {
    try {
      const Files files = list_gallery(folder_);
      update(files, before.value_or(files), portraits, stop);
      before = files;
      trouble.clear();
    } catch (const std::exception& error) {
      if (std::exchange(trouble, error.what()) != error.what())
        warn(fmt::format("The gallery stays as it was: {}.", trouble));
    }
    std::unique_lock lock(mutex_);
    ready_ = true;
    changed_.notify_all();
    changed_.wait_for(lock, stop, kLookEvery, [] { return false; });
  }
}

void Gallery::update(const Files& files, const Files& settled, const Portraits& portraits,
                     const std::stop_token& stop) {
  bool changed =
      std::erase_if(portraits_, [&](const auto& entry) { return !files.contains(entry.first); }) > 0;
  for (const auto& [path, file] : files) {
    if (stop.stop_requested()) return;
    const bool is_settled = settled.contains(path) && settled.at(path) == file;
    if (!is_settled || (portraits_.contains(path) && portraits_[path].file == file)) continue;
    Portrait& portrait = portraits_[path] = {file};
    changed = true;
    try {
      const Image image = read_(path);
      in_context(path, [&] { portrait.embedding = portraits.embed(image.frame()); });
    } catch (const std::exception& error) {
      const std::string_view reason = error.what();
      warn(fmt::format("A picture of the gallery is left out: {}{}", reason,
                       reason.ends_with('.') ? "" : "."));
    }
  }
  std::unique_lock lock(mutex_);
  if (!changed && ready_) return;
  lock.unlock();
  std::map<std::string, std::vector<Embedding>> known;
  for (const auto& [path, portrait] : portraits_) {
    if (!portrait.embedding.empty()) known[portrait.file.name].push_back(portrait.embedding);
  }
  if (known.empty()) {
    const std::string advice =
        fmt::format(" Put each one's pictures in a folder of their name, as in {}/NAME/1.jpg.", folder_);
    warn(fmt::format("The gallery {} has no picture that can be used, so nobody is known.{}", folder_,
                     files.empty() ? advice : ""));
  }
  lock.lock();
  identities_.set_known(std::move(known));
}

void Gallery::warn(std::string warning) {
  const std::scoped_lock lock(mutex_);
  if (warnings_.size() == kMostWarnings)
    warning = fmt::format("More pictures of the gallery {} are left out.", folder_);
  if (warnings_.size() <= kMostWarnings) warnings_.push_back(std::move(warning));
}

bool Gallery::has_names() {
  const std::scoped_lock lock(mutex_);
  return identities_.has_names();
}

float Gallery::best_match(const Embedding& embedding) {
  const std::scoped_lock lock(mutex_);
  return identities_.best_known(embedding).confidence;
}

Attribute Gallery::identify(const Embedding& embedding, const std::string& label, const Matching& matching,
                            TrackIdentity* track, std::vector<int>& taken) {
  const std::scoped_lock lock(mutex_);
  return identities_.identify(embedding, label, matching, track, taken, Identities::Clock::now());
}

std::vector<std::string> Gallery::take_warnings() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(warnings_, {});
}

}  // namespace sluice
