#pragma once

#include <map>
#include <optional>

#include "core/base/descriptor.hpp"
#include "elements/publish/brokers/spool.hpp"

namespace sluice::brokers {

/// Whether a payload is still one JSON object. SQLite has no checksums, so this is what shows damage to it.
bool is_intact(const Message& message);

/// The records that are still whole in a damaged spool and its write-ahead log, which are not changed.
///
/// SQLite reads nothing past a bad header or a bad page of the tree. So this looks at every page by itself,
/// by the layout in https://www.sqlite.org/fileformat2.html.
class Salvage {
 public:
  Salvage(const std::string& path, const Heartbeat& heartbeat);

  /// As `Spool::read`, but the numbers may have gaps.
  [[nodiscard]] std::vector<Message> read(uint64_t after, size_t most_bytes) const;

 private:
  struct Cell {
    uint64_t page = 0;
    size_t offset = 0;
  };

  void scan(size_t page_size, const Heartbeat& heartbeat);
  void read_log();
  /// Empty if it cannot be read.
  [[nodiscard]] std::string page(uint64_t number) const;
  [[nodiscard]] std::optional<Message> message_at(std::string_view leaf, size_t offset) const;

  Descriptor database_;
  Descriptor log_;
  size_t page_size_ = 0;
  uint64_t pages_ = 0;
  std::map<uint64_t, off_t> logged_;  ///< by page: where the log has its newest version
  std::map<uint64_t, Cell> cells_;    ///< by record
};

}  // namespace sluice::brokers
