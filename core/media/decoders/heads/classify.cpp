// Makes the heads of [classify], which speak of a whole picture.

#include <algorithm>
#include <array>
#include <utility>

#include "core/media/decoders/heads/head_table.hpp"

namespace sluice {
namespace {

/// The last is made apart, since it holds the other heads.
constexpr std::array<std::string_view, 8> kDecoderNames{"labels", "text",      "landmarks", "heat-maps",
                                                        "simcc",  "embedding", "values",    "presence"};
constexpr std::array kMakers{label_head, text_head,      landmark_head, heat_map_head,
                             simcc_head, embedding_head, value_head};

Description::Texts table_paths(const Description& description) {
  Description::Texts paths = description.tables();
  std::erase_if(paths, [](const std::string& path) { return !path.starts_with("classify."); });
  if (paths.empty()) return {"classify"};
  for (const std::string& name : description.names_in("classify")) {
    if (!description.states("classify." + name)) continue;
    description.refuse("classify." + name, fmt::format("belongs in a head's table, such as [{}]", paths[0]));
  }
  // A head with positions corrects the keypoints of the others, so it is read after them.
  std::ranges::stable_partition(
      paths, [&](const std::string& path) { return !description.has(path + ".positions"); });
  return paths;
}

}  // namespace

Heads classify_heads(const HeadInputs& inputs) {
  Heads heads;
  std::vector<HeadTable> presences;
  for (const std::string& path : table_paths(inputs.description)) {
    const HeadTable table{inputs, path};
    const size_t decoder = inputs.description.choice(table.key("decoder"), kDecoderNames, 0);
    if (decoder < kMakers.size()) {
      heads.push_back(kMakers[decoder](table));
    } else {
      presences.push_back(table);
    }
  }
  for (const HeadTable& table : presences) {
    auto gate = presence_head(table, std::exchange(heads, {}));
    heads.push_back(std::move(gate));
  }
  return heads;
}

}  // namespace sluice
