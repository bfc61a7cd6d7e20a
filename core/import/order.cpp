#include "core/import/order.hpp"

#include <cstdint>

#include "core/base/error.hpp"

namespace sluice::importing {

// Depth first, on a stack of its own: a chain of nodes may be of any length.
std::vector<size_t> needed_in_order(size_t count, const std::vector<size_t>& roots,
                                    const std::function<std::vector<size_t>(size_t)>& producers,
                                    const std::function<std::string(size_t)>& describe) {
  enum class Mark : uint8_t { unseen, open, placed };
  std::vector<Mark> marks(count, Mark::unseen);
  std::vector<size_t> order;
  std::vector<size_t> stack(roots.rbegin(), roots.rend());
  while (!stack.empty()) {
    const size_t node = stack.back();
    if (marks[node] != Mark::unseen) {
      if (marks[node] == Mark::open) order.push_back(node);
      marks[node] = Mark::placed;
      stack.pop_back();
      continue;
    }
    // An open node stays on the stack, below its producers, until they are placed.
    marks[node] = Mark::open;
    const std::vector<size_t> needs = producers(node);
    for (const size_t producer : needs) {
      if (marks[producer] == Mark::open) fail("the graph has a cycle through {}", describe(producer));
    }
    stack.insert(stack.end(), needs.rbegin(), needs.rend());
  }
  return order;
}

}  // namespace sluice::importing
