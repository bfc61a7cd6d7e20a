#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct zip;

namespace sluice {

/// Reads a zip archive, which may be damaged or hostile. Nothing is written to disk. Not thread-safe.
class ZipArchive {
 public:
  /// The bytes must outlive the archive.
  static ZipArchive of_bytes(std::string_view bytes);
  static ZipArchive of_file(const std::string& path);

  [[nodiscard]] std::vector<std::string> names() const;
  /// Unpacks a member piece by piece. Fails if it is absent, damaged, or longer than `limit` bytes.
  void read(const std::string& name, uint64_t limit,
            const std::function<void(std::string_view)>& receive) const;
  [[nodiscard]] std::string read(const std::string& name, uint64_t limit) const;

 private:
  explicit ZipArchive(zip* archive);

  std::unique_ptr<zip, void (*)(zip*)> archive_;
};

}  // namespace sluice
