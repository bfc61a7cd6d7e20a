#include "pipelines/run/recording/catalogue.hpp"

#include <utility>

namespace sluice::run {
namespace {

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

}  // namespace

void Catalogue::resize(const std::string& path, uint64_t size) {
  const uint64_t growth = size - std::exchange(sizes_[path], size);
  bytes_ += growth;
  cameras_[folder_of(path)].bytes += growth;
}

void Catalogue::close(const std::string& path, uint64_t size) {
  resize(path, size);
  cameras_[folder_of(path)].closed.push_back(path);
}

void Catalogue::take_oldest(const std::string& path) {
  const auto camera = cameras_.find(folder_of(path));
  Holding& holding = camera->second;
  holding.bytes -= sizes_.at(path);
  holding.closed.pop_front();
  if (holding.bytes == 0 && holding.closed.empty()) cameras_.erase(camera);
}

void Catalogue::erase(const std::string& path) {
  take_oldest(path);
  bytes_ -= sizes_.extract(path).mapped();
}

void Catalogue::set_undeletable(const std::string& path) {
  take_oldest(path);
  undeletable_bytes_ += sizes_.at(path);
  undeletable_.push_back(path);
}

void Catalogue::retry_undeletable() {
  for (; !undeletable_.empty(); undeletable_.pop_back()) {
    Holding& holding = cameras_[folder_of(undeletable_.back())];
    holding.bytes += sizes_.at(undeletable_.back());
    holding.closed.push_front(undeletable_.back());
  }
  undeletable_bytes_ = 0;
}

std::optional<std::string> Catalogue::next_to_delete(const std::string& path, uint64_t growth) const {
  const std::string writer = folder_of(path);
  const size_t count = cameras_.size() + (path.empty() || cameras_.contains(writer) ? 0 : 1);
  const uint64_t total = bytes_ - undeletable_bytes_ + growth;
  // Cameras with at least the average come first, and of those the one that is left with the most.
  const Holding* chosen = nullptr;
  std::pair<bool, uint64_t> best;
  for (const auto& [folder, holding] : cameras_) {
    const bool own = !path.empty() && folder == writer;
    const uint64_t held = holding.bytes + (own ? growth : 0);
    const bool rich = held >= total / count;
    if (holding.closed.empty() || !(own || rich)) continue;
    const std::pair rank(rich, held - sizes_.at(holding.closed.front()));
    if (chosen != nullptr && rank <= best) continue;
    chosen = &holding;
    best = rank;
  }
  return chosen != nullptr ? std::optional(chosen->closed.front()) : std::nullopt;
}

/// A name begins with its time, so the map has them in order.
std::vector<std::string> Catalogue::latest(const std::string& folder, size_t most) const {
  constexpr char kAfterSlash = '/' + 1;
  const auto first = sizes_.lower_bound(folder + '/');
  std::vector<std::string> paths;
  for (auto file = sizes_.lower_bound(folder + kAfterSlash); file != first && paths.size() < most;)
    paths.push_back((--file)->first);
  return paths;
}

}  // namespace sluice::run
