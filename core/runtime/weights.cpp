#include "core/runtime/weights.hpp"

#include "core/base/error.hpp"
#include "core/base/hash.hpp"
#include "core/base/shared_instances.hpp"
#include "core/graph/tensor.hpp"
#include "core/runtime/compile_cache.hpp"

namespace sluice {
namespace {

using Memory = std::shared_ptr<std::byte>;

constexpr std::string_view kFolder = "weights";
constexpr size_t kMaxFiles = 8192;
/// A smaller constant is not worth a file and a mapping.
constexpr size_t kMinFileBytes = 64 << 10;
/// Zeros that end each file, so that loading a whole vector at a constant's end stays inside the mapping.
constexpr size_t kPaddingBytes = kAlignment;

/// The constant that some program of this process holds, or else the one that `make` gives.
Memory shared(std::string_view name, size_t bytes, const std::function<Memory()>& make) {
  static SharedInstances<std::pair<std::string, size_t>, std::byte> constants;
  return constants.get({std::string(name), bytes}, make);
}

Memory copy_of(std::string_view data) {
  Memory memory = allocate_aligned(data.size());
  data.copy(reinterpret_cast<char*>(memory.get()), data.size());
  return memory;
}

Memory map_checked(const std::string& name, size_t bytes) {
  const InputFile file = open_cache_file(kFolder, name);
  require(file.size() == bytes + kPaddingBytes, "the cached weights {} have the wrong size", name);
  Memory memory = file.map();
  require(digest({reinterpret_cast<const char*>(memory.get()), bytes}) == name,
          "the cached weights {} are damaged", name);
  return memory;
}

/// Maps the constant's file, after writing it if need be. Gives a copy if the cache cannot take it.
Memory map_or_copy(const std::string& name, std::string_view data) {
  try {
    return map_checked(name, data.size());
  } catch (const Error& error) {
    // Of processes that start together, all take the first file to be finished, and so share its pages.
    write_cache_file(kFolder, name, std::string(data).append(kPaddingBytes, '\0'),
                     error.cause() == Cause::not_found ? IfPresent::keep : IfPresent::replace);
  }
  try {
    return map_checked(name, data.size());
  } catch (const Error&) {
    return copy_of(data);
  }
}

}  // namespace

std::string Weights::store(std::string_view data) {
  if (data.size() < kMinFileBytes) return std::string(data);
  std::string name = digest(data);
  // Even if this process has the constant, its file may have gone since, and the next process needs it.
  Memory memory = map_or_copy(name, data);
  held_.push_back(shared(name, data.size(), [&] { return std::move(memory); }));
  return name;
}

Memory Weights::load(std::string_view stored, size_t bytes) {
  if (bytes < kMinFileBytes) return share(stored, bytes);
  return shared(stored, bytes, [&] { return map_checked(std::string(stored), bytes); });
}

Memory Weights::share(std::string_view data, size_t bytes) {
  require(data.size() == bytes, "a stored tensor's size does not match its shape");
  return shared(digest(data), bytes, [&] { return copy_of(data); });
}

void Weights::trim() { trim_cache(kFolder, kMaxFiles); }

}  // namespace sluice
