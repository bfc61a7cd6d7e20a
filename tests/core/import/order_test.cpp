#include "core/import/order.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "core/base/error.hpp"

namespace sluice::importing {
namespace {

using Nodes = std::vector<size_t>;

Nodes order_of(const std::vector<Nodes>& producers, const Nodes& roots) {
  return needed_in_order(
      producers.size(), roots, [&](size_t node) { return producers[node]; },
      [](size_t node) { return fmt::format("node {}", node); });
}

void visit(const std::vector<Nodes>& producers, size_t node, Nodes& order) {
  if (std::ranges::count(order, node) != 0) return;
  for (const size_t producer : producers[node]) visit(producers, producer, order);
  order.push_back(node);
}

TEST(ImportOrder, IsThatOfARecursiveWalkOnRandomGraphs) {
  constexpr size_t kCount = 30;
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    Nodes numbers(kCount);
    std::iota(numbers.begin(), numbers.end(), 0);
    std::shuffle(numbers.begin(), numbers.end(), random);
    std::vector<Nodes> producers(kCount);
    for (size_t i = 1; i < kCount; ++i) {
      for (size_t left = random() % 4; left > 0; --left)
        producers[numbers[i]].push_back(numbers[random() % i]);
    }
    const Nodes roots{random() % kCount, random() % kCount, random() % kCount};
    Nodes expected;
    for (const size_t root : roots) visit(producers, root, expected);
    ASSERT_EQ(order_of(producers, roots), expected) << "seed " << seed;
  }
}

TEST(ImportOrder, OnlyACycleThatIsNeededFails) {
  const std::vector<Nodes> producers{{}, {0, 2}, {3}, {2}};
  EXPECT_EQ(order_of(producers, {0}), Nodes{0});
  EXPECT_THAT([&] { order_of(producers, {1}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("a cycle through node 2")));
}

}  // namespace
}  // namespace sluice::importing
