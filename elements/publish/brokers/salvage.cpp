#include "elements/publish/brokers/salvage.hpp"

#include <glib.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <nlohmann/json.hpp>

namespace sluice::brokers {
namespace {

constexpr size_t kUsualPageSize = 4096;
constexpr char kTableLeaf = 0x0D;
constexpr size_t kLeafHeader = 8;
constexpr size_t kLogHeader = 32;
constexpr size_t kFrameHeader = 24;

/// Big-endian. Bytes past the end count as absent.
uint64_t integer_at(std::string_view bytes, size_t offset, size_t size) {
  uint64_t value = 0;
  for (const char byte : bytes.substr(std::min(offset, bytes.size()), size))
    value = value << 8U | static_cast<unsigned char>(byte);
  return value;
}

/// Takes one of SQLite's variable-length integers off the front.
uint64_t take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int index = 0; !bytes.empty(); ++index) {
    const auto byte = static_cast<unsigned char>(bytes.front());
    bytes.remove_prefix(1);
    if (index == 8) return value << 8U | byte;
    value = value << 7U | (byte & 0x7FU);
    if (byte < 0x80) break;
  }
  return value;
}

/// How much of a row is on its own page. The rest is on a chain of overflow pages.
size_t local_size(uint64_t row_size, size_t page_size) {
  const size_t most = page_size - 35;
  if (row_size <= most) return row_size;
  const size_t least = (page_size - 12) * 32 / 255 - 23;
  const size_t fitted = least + (row_size - least) % (page_size - 4);
  return fitted <= most ? fitted : least;
}

/// A row is the size of its header, the types of its three columns, and their bytes. The number's type is
/// NULL, since the cell has it.
std::optional<Message> message_in(uint64_t number, std::string_view row) {
  std::string_view rest = row;
  const uint64_t header = take_varint(rest);
  const uint64_t number_type = take_varint(rest);
  const uint64_t stream_type = take_varint(rest);
  const uint64_t payload_type = take_varint(rest);
  if (header != row.size() - rest.size() || number_type != 0 || stream_type < 12 || payload_type < 12)
    return std::nullopt;
  const uint64_t stream_size = (stream_type - 12) / 2;
  if (stream_size + (payload_type - 12) / 2 != rest.size()) return std::nullopt;
  Message message{number, std::string(rest.substr(0, stream_size)), std::string(rest.substr(stream_size))};
  if (!is_intact(message)) return std::nullopt;
  return message;
}

}  // namespace

bool is_intact(const Message& message) {
  return message.payload.ends_with('}') && nlohmann::json::accept(message.payload);
}

Salvage::Salvage(const std::string& path, const Heartbeat& heartbeat)
    : database_(Descriptor::open_to_read(path)) {
  if (!database_) fail("cannot read {}: {}", path, g_strerror(errno));
  log_ = Descriptor::open_to_read(path + "-wal");
  scan(kUsualPageSize, heartbeat);
  // The header may be what is damaged, so its page size comes second.
  const uint64_t field = integer_at(database_.read(16, 2), 0, 2);
  const size_t stated = field == 1 ? 65536 : field;
  if (stated == kUsualPageSize || stated < 512 || !std::has_single_bit(stated)) return;
  const size_t found = cells_.size();
  scan(stated, heartbeat);
  if (cells_.size() < found) scan(kUsualPageSize, heartbeat);
}

void Salvage::scan(size_t page_size, const Heartbeat& heartbeat) {
  page_size_ = page_size;
  pages_ = (database_.size() + page_size - 1) / page_size;
  cells_.clear();
  read_log();
  // The first page holds the schema.
  for (uint64_t number = 2; number <= pages_; ++number) {
    heartbeat();
    const std::string leaf = page(number);
    if (leaf.empty() || leaf[0] != kTableLeaf) continue;
    const size_t count = std::min<size_t>(integer_at(leaf, 3, 2), (page_size - kLeafHeader) / 2);
    for (size_t index = 0; index < count; ++index) {
      const size_t offset = integer_at(leaf, kLeafHeader + 2 * index, 2);
      if (const auto message = message_at(leaf, offset)) cells_[message->number] = {number, offset};
    }
  }
}

/// A frame is a page's number, the database's size if it ends a transaction, a salt, a checksum and the page.
/// Frames with another salt than the first are left from before the log was last restarted.
void Salvage::read_log() {
  logged_.clear();
  const uint64_t size = log_.size();
  const uint64_t most_pages = pages_ + size / page_size_;
  const std::string first_salt = log_.read(kLogHeader + 8, 8);
  const std::string header_salt = log_.read(16, 8);
  std::map<uint64_t, off_t> uncommitted;
  for (uint64_t at = kLogHeader; at + kFrameHeader + page_size_ <= size; at += kFrameHeader + page_size_) {
    const std::string frame = log_.read(static_cast<off_t>(at), kFrameHeader);
    if (frame.empty() || (frame.substr(8, 8) != first_salt && frame.substr(8, 8) != header_salt)) continue;
    uncommitted[integer_at(frame, 0, 4)] = static_cast<off_t>(at + kFrameHeader);
    const uint64_t pages = integer_at(frame, 4, 4);
    if (pages == 0) continue;
    for (const auto& [number, offset] : std::exchange(uncommitted, {})) logged_[number] = offset;
    pages_ = std::min(pages, most_pages);
  }
}

std::string Salvage::page(uint64_t number) const {
  if (number == 0 || number > pages_) return {};
  const auto logged = logged_.find(number);
  if (logged != logged_.end()) return log_.read(logged->second, page_size_);
  return database_.read(static_cast<off_t>((number - 1) * page_size_), page_size_);
}

/// A cell is the row's size, its number, its first bytes and, if there are more, the page that they go on in.
std::optional<Message> Salvage::message_at(std::string_view leaf, size_t offset) const {
  std::string_view cell = leaf.substr(std::min(offset, leaf.size()));
  const uint64_t size = take_varint(cell);
  const uint64_t number = take_varint(cell);
  const size_t local = local_size(size, page_size_);
  if (number == 0 || size > pages_ * page_size_ || local > cell.size()) return std::nullopt;
  std::string row(cell.substr(0, local));
  for (uint64_t next = integer_at(cell, local, 4); row.size() < size;) {
    const std::string overflow = page(next);
    if (overflow.empty()) return std::nullopt;
    row.append(overflow, 4, size - row.size());
    next = integer_at(overflow, 0, 4);
  }
  return message_in(number, row);
}

std::vector<Message> Salvage::read(uint64_t after, size_t most_bytes) const {
  std::vector<Message> messages;
  size_t bytes = 0;
  for (auto cell = cells_.upper_bound(after); cell != cells_.end() && bytes < most_bytes; ++cell) {
    if (auto message = message_at(page(cell->second.page), cell->second.offset))
      bytes += messages.emplace_back(std::move(*message)).size();
  }
  return messages;
}

}  // namespace sluice::brokers
