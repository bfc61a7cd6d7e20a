#pragma once

#include <functional>
#include <string>
#include <vector>

namespace sluice::importing {

/// Of the nodes 0 to `count` - 1, those that `roots` need, each after its `producers`. The order depends only
/// on how the nodes connect. Fails on a cycle, naming a node of it with `describe`.
std::vector<size_t> needed_in_order(size_t count, const std::vector<size_t>& roots,
                                    const std::function<std::vector<size_t>(size_t)>& producers,
                                    const std::function<std::string(size_t)>& describe);

}  // namespace sluice::importing
