#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace sluice {

/// The constants of compiled programs, each held once. A constant is known by the digest of its bytes as the
/// kernel reads them, so programs share all that they pack alike, whatever their batch, shape or mode. A
/// large one is a file in the cache, mapped read-only, so processes share it too. Nothing may write to a
/// constant.
///
/// These functions are the hooks that `write_blob` and `read_blob` take. An object serves one blob, and holds
/// the constants that the blob names until it has been read.
class Weights {
 public:
  /// What a blob holds in place of a constant: the digest of a large one, which is put in the cache if that
  /// can be written, or a small one itself.
  std::string store(std::string_view data);

  /// The memory for what `store` gave. Fails if the constant's file is missing or damaged. Thread-safe.
  static std::shared_ptr<std::byte> load(std::string_view stored, size_t bytes);
  /// The same for a blob from elsewhere, which must hold all its constants itself.
  static std::shared_ptr<std::byte> share(std::string_view data, size_t bytes);

  /// Removes the files that were used least recently, if the cache has grown too large.
  static void trim();

 private:
  std::vector<std::shared_ptr<std::byte>> held_;
};

}  // namespace sluice
