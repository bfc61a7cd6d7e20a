#pragma once

#include <map>
#include <memory>
#include <mutex>

namespace sluice {

/// One instance for each key, which lives for as long as someone holds it. Thread-safe.
template <class Key, class T>
class SharedInstances {
 public:
  /// The instance for `key`, or else the one that `make` gives. Those who ask for the same key meanwhile wait
  /// for it; other keys are not held up.
  template <class Make>
  std::shared_ptr<T> get(const Key& key, const Make& make) {
    const std::shared_ptr<Entry> entry = entry_for(key);
    const std::scoped_lock lock(entry->making);
    std::shared_ptr<T> instance = entry->instance.lock();
    if (!instance) entry->instance = instance = make();
    return instance;
  }

 private:
  struct Entry {
    std::mutex making;
    std::weak_ptr<T> instance;
  };

  std::shared_ptr<Entry> entry_for(const Key& key) {
    const std::scoped_lock lock(mutex_);
    // Sweeping only when the map has doubled keeps the cost of a call constant.
    if (entries_.size() > 2 * kept_) {
      std::erase_if(entries_, [](const auto& item) {
        if (item.second.use_count() != 1) return false;
        const std::scoped_lock idle(item.second->making);
        return item.second->instance.expired();
      });
      kept_ = entries_.size();
    }
    std::shared_ptr<Entry>& entry = entries_[key];
    if (!entry) entry = std::make_shared<Entry>();
    return entry;
  }

  std::mutex mutex_;
  std::map<Key, std::shared_ptr<Entry>> entries_;
  size_t kept_ = 0;  ///< by the last sweep
};

}  // namespace sluice
