#include "core/program/memory_plan.hpp"

#include <algorithm>
#include <numeric>

#include "core/program/band.hpp"

namespace sluice {
namespace {

// A block alive beside more blocks than this gets memory of its own, which keeps planning near linear.
constexpr size_t kMaxNeighbours = 1024;
constexpr uint64_t kUnplaced = UINT64_MAX;

struct Block {
  uint32_t storage = 0;
  uint64_t bytes = 0;
  size_t first = 0;  // the commands between which it is alive, inclusive
  size_t last = 0;
  bool exclusive = false;
  std::vector<uint32_t> neighbours;
};

/// In the order of first use.
std::vector<Block> find_blocks(const Program& program) {
  std::vector<Block> blocks;
  std::vector<size_t> block_of(program.storages.size(), SIZE_MAX);
  const auto touch = [&](const std::vector<View>& views, size_t time) {
    for (const View& view : views) {
      const Storage& storage = program.storages[view.storage];
      if (storage.space != Space::arena || storage.bytes == 0) continue;
      if (block_of[view.storage] == SIZE_MAX) {
        block_of[view.storage] = blocks.size();
        blocks.push_back({view.storage, (storage.bytes + kAlignment - 1) / kAlignment * kAlignment, time});
      }
      blocks[block_of[view.storage]].last = time;
    }
  };
  const std::vector<size_t> times = start_times(program);
  for (size_t index = 0; index < program.commands.size(); ++index) {
    touch(program.commands[index].inputs, times[index]);
    touch(program.commands[index].outputs, times[index]);
  }
  touch(program.outputs, program.commands.size());
  return blocks;
}

void build_interference_graph(std::vector<Block>& blocks) {
  std::vector<size_t> firsts;
  std::vector<size_t> lasts;
  for (const Block& block : blocks) {
    firsts.push_back(block.first);
    lasts.push_back(block.last);
  }
  std::ranges::sort(lasts);
  std::vector<uint32_t> alive;
  for (uint32_t index = 0; index < blocks.size(); ++index) {
    Block& block = blocks[index];
    const auto begun = std::ranges::upper_bound(firsts, block.last) - firsts.begin();
    const auto ended = std::ranges::lower_bound(lasts, block.first) - lasts.begin();
    block.exclusive = static_cast<size_t>(begun - ended) > kMaxNeighbours;
    if (block.exclusive) continue;
    std::erase_if(alive, [&](uint32_t other) { return blocks[other].last < block.first; });
    block.neighbours = alive;
    for (const uint32_t other : alive) blocks[other].neighbours.push_back(index);
    alive.push_back(index);
  }
}

uint64_t peak_alive(const std::vector<Block>& blocks, size_t commands) {
  std::vector<int64_t> change(commands + 2, 0);
  for (const Block& block : blocks) {
    change[block.first] += static_cast<int64_t>(block.bytes);
    change[block.last + 1] -= static_cast<int64_t>(block.bytes);
  }
  std::partial_sum(change.begin(), change.end(), change.begin());
  return static_cast<uint64_t>(std::ranges::max(change));
}

struct Plan {
  std::vector<uint64_t> offsets;
  uint64_t bytes = 0;
};

/// Places the blocks in `order`, each in the tightest gap between its neighbours, or above them.
Plan best_fit(const std::vector<Block>& blocks, const std::vector<uint32_t>& order) {
  Plan plan{std::vector<uint64_t>(blocks.size(), kUnplaced)};
  std::vector<std::pair<uint64_t, uint64_t>> taken;
  for (const uint32_t index : order) {
    const Block& block = blocks[index];
    if (block.exclusive) continue;
    taken.clear();
    for (const uint32_t other : block.neighbours) {
      if (plan.offsets[other] != kUnplaced) taken.emplace_back(plan.offsets[other], blocks[other].bytes);
    }
    std::ranges::sort(taken);
    uint64_t top = 0;
    uint64_t best = kUnplaced;
    uint64_t best_gap = UINT64_MAX;
    for (const auto& [offset, bytes] : taken) {
      if (offset >= top + block.bytes && offset - top < best_gap) {
        best = top;
        best_gap = offset - top;
      }
      top = std::max(top, offset + bytes);
    }
    plan.offsets[index] = std::min(best, top);
    plan.bytes = std::max(plan.bytes, plan.offsets[index] + block.bytes);
  }
  for (size_t index = 0; index < blocks.size(); ++index) {
    if (!blocks[index].exclusive) continue;
    plan.offsets[index] = plan.bytes;
    plan.bytes += blocks[index].bytes;
  }
  return plan;
}

/// Largest first. While that wastes memory, the block that ends highest is given first pick instead.
Plan search(const std::vector<Block>& blocks, uint64_t lower_bound) {
  constexpr int kRetries = 12;
  std::vector<uint32_t> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](uint32_t a, uint32_t b) { return blocks[a].bytes > blocks[b].bytes; });
  Plan best = best_fit(blocks, order);
  Plan latest = best;
  for (int retry = 0; retry < kRetries && best.bytes > lower_bound + lower_bound / 32; ++retry) {
    const auto highest = std::ranges::find_if(
        order, [&](uint32_t index) { return latest.offsets[index] + blocks[index].bytes == latest.bytes; });
    if (blocks[*highest].exclusive) break;
    std::rotate(order.begin(), highest, highest + 1);
    latest = best_fit(blocks, order);
    if (latest.bytes < best.bytes) best = latest;
  }
  return best;
}

}  // namespace

void plan_memory(Program& program) {
  std::vector<Block> blocks = find_blocks(program);
  build_interference_graph(blocks);
  program.arena_lower_bound = peak_alive(blocks, program.commands.size());
  const Plan plan = search(blocks, program.arena_lower_bound);
  program.arena_bytes = plan.bytes;
  for (size_t index = 0; index < blocks.size(); ++index) {
    program.storages[blocks[index].storage].position = plan.offsets[index];
  }
}

}  // namespace sluice
