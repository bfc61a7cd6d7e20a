#include "pipelines/run/recording/catalogue.hpp"

#include <algorithm>
#include <utility>

namespace sluice::run {
namespace {

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

}  // namespace

void Catalogue::resize(const std::string& path, uint64_t size) {
  const uint64_t growth = size - std::exchange(sizes_[path], size);
  bytes_ += growth;
  (is_kept(path) ? kept_bytes_ : cameras_[folder_of(path)].bytes) += growth;
  growing_.insert(path);
}

void Catalogue::close(const std::string& path, uint64_t size) {
  resize(path, size);
  growing_.erase(path);
  if (!is_kept(path)) cameras_[folder_of(path)].closed.push_back(path);
}

void Catalogue::withdraw(const std::string& path) {
  const auto camera = cameras_.find(folder_of(path));
  Holding& holding = camera->second;
  holding.bytes -= sizes_.at(path);
  if (!growing_.contains(path)) holding.closed.erase(std::ranges::find(holding.closed, path));
  if (holding.bytes == 0 && holding.closed.empty()) cameras_.erase(camera);
}

void Catalogue::erase(const std::string& path) {
  withdraw(path);
  bytes_ -= sizes_.extract(path).mapped();
}

void Catalogue::set_undeletable(const std::string& path) {
  withdraw(path);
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

void Catalogue::set_kept(const std::string& path, bool kept) {
  if (kept == is_kept(path)) return;
  const uint64_t size = sizes_.at(path);
  if (kept) {
    retry_undeletable();
    withdraw(path);
    kept_.insert(path);
    kept_bytes_ += size;
    return;
  }
  kept_.erase(path);
  kept_bytes_ -= size;
  Holding& holding = cameras_[folder_of(path)];
  holding.bytes += size;
  const auto is_later = [&](const std::string& other) { return other > path; };
  if (!growing_.contains(path)) holding.closed.insert(std::ranges::find_if(holding.closed, is_later), path);
}

std::vector<std::string> Catalogue::older_than(const std::string& time) const {
  std::vector<std::string> paths;
  for (const auto& [folder, holding] : cameras_) {
    for (const std::string& path : holding.closed) {
      if (std::string_view(path).substr(folder.size()) < time) paths.push_back(path);
    }
  }
  return paths;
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

std::optional<Catalogue::Entry> Catalogue::find(const std::string& path) const {
  return has(path) ? std::optional(Entry{path, sizes_.at(path), is_kept(path)}) : std::nullopt;
}

/// A name begins with its time, so the map has them in order.
std::vector<Catalogue::Entry> Catalogue::list(const std::string& prefix, const std::string& before,
                                              bool only_kept, size_t most) const {
  const std::string end = prefix + '\xFF';  // which UTF-8 never holds
  std::vector<Entry> entries;
  auto file = sizes_.lower_bound(before.empty() ? end : std::min(before, end));
  while (file != sizes_.begin() && entries.size() < most) {
    --file;
    if (!file->first.starts_with(prefix)) break;
    const bool kept = is_kept(file->first);
    if (kept || !only_kept) entries.push_back({file->first, file->second, kept});
  }
  return entries;
}

}  // namespace sluice::run
