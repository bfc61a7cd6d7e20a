#include "core/media/decoders/dense/field_map.hpp"

#include <algorithm>
#include <sstream>

#include "core/base/text.hpp"

namespace sluice::dense {
namespace {

constexpr std::string_view kKey = "detect.fields";
constexpr size_t kMaxEntries = 16;
/// In the order of `Field`.
constexpr std::array<std::string_view, kFields> kNames{"centre",    "size", "objectness", "scores",
                                                       "keypoints", "mask", "angle",      "skip"};

/// The words may have commas between them.
std::vector<Field> parse_fields(const Description& description, std::string text) {
  std::ranges::replace(text, ',', ' ');
  std::istringstream words(text);
  std::vector<Field> fields;
  for (std::string word; words >> word;) {
    const auto* name =
        std::ranges::find_if(kNames, [&](std::string_view one) { return equal_ignoring_case(one, word); });
    if (name != kNames.end()) {
      fields.push_back(static_cast<Field>(name - kNames.begin()));
    } else if (equal_ignoring_case(word, "box")) {
      fields.insert(fields.end(), {Field::centre, Field::size});
    } else {
      description.refuse(kKey, fmt::format("has \"{}\", which is none of box, {}", word,
                                           joined(Description::Texts(kNames.begin(), kNames.end()))));
    }
  }
  if (fields.empty()) description.refuse(kKey, "has an empty text");
  return fields;
}

}  // namespace

FieldList::FieldList(Description& description) {
  const Description::Texts texts = description.texts(kKey, {"box scores"});
  if (texts.size() > kMaxEntries) description.refuse(kKey, fmt::format("has over {} texts", kMaxEntries));
  const Description::Texts outputs =
      description.texts("detect.outputs", Description::Texts(texts.size(), "*"));
  if (outputs.size() != texts.size()) {
    description.refuse("detect.outputs",
                       fmt::format("has {} names, but needs one for each of the {} texts of detect.fields",
                                   outputs.size(), texts.size()));
  }
  FieldWidths seen;
  for (size_t i = 0; i < texts.size(); ++i) {
    entries_.push_back({texts[i], outputs[i], parse_fields(description, texts[i])});
    for (const Field field : entries_.back().fields) {
      if (++seen[field] > 1 && field != Field::skip)
        description.refuse(
            kKey, fmt::format("has a second {} in \"{}\"",
                              field <= Field::size ? "box" : kNames[static_cast<size_t>(field)], texts[i]));
    }
  }
  if (!has(Field::centre) || !has(Field::size) || !has(Field::scores))
    description.refuse(kKey, "needs scores, and a box or its centre and size");
}

bool FieldList::has(Field field) const {
  return std::ranges::any_of(entries_,
                             [&](const Entry& entry) { return std::ranges::count(entry.fields, field) > 0; });
}

FieldMap::FieldMap(const FieldList& list, FieldWidths widths, const Anchors& anchors, Layout layout,
                   const DecoderInputs& model) {
  std::vector<Wanted> wanted;
  for (const FieldList::Entry& entry : list.entries()) {
    Wanted& one = wanted.emplace_back(Wanted{entry.text, entry.output});
    for (const Field field : entry.fields) {
      one.values += widths[field];
      one.has_classes |= field == Field::scores;
    }
  }
  const OutputMatch match = match_outputs(wanted, anchors.levels(), layout, model);
  levels_ = match.levels;
  widths[Field::scores] += match.classes;
  for (size_t index = 0; index < wanted.size(); ++index) {
    std::vector<Block> next = match.blocks[index];
    for (const Field field : list.entries()[index].fields) {
      widths_[field] = widths[field];
      blocks_[static_cast<size_t>(field)] = next;
      for (Block& block : next) block.start += widths[field] * block.steps.value;
    }
  }
}

int64_t FieldMap::row_of(const Site& site) const {
  return levels_[site.level].first + site.cell * levels_[site.level].anchors + site.anchor;
}

Site FieldMap::site_of(int64_t row) const {
  int index = static_cast<int>(levels_.size()) - 1;
  while (levels_[index].first > row) --index;
  const Level& level = levels_[index];
  return {index, static_cast<int>((row - level.first) % level.anchors), (row - level.first) / level.anchors};
}

Rows::Rows(const FieldMap& map, Tensors outputs, int picture) : map_(&map), outputs_(outputs.size()) {
  for (size_t field = 0; field < kFields; ++field) {
    for (const Block& block : map.blocks(static_cast<Field>(field))) {
      if (outputs_[block.output]) continue;
      const Tensor& output = outputs[block.output];
      outputs_[block.output] = block.has_batch_axis ? OutputValues(output, picture) : OutputValues(output);
      if (!block.open_axis) continue;
      const int64_t rows = output.shape()[*block.open_axis];
      require(open_rows_.value_or(rows) == rows, "the model gave {} boxes but {} rows of {}",
              open_rows_.value_or(rows), rows, kNames[field]);
      open_rows_ = rows;
    }
  }
}

FieldValues Rows::of(Field field, int level) const {
  const Block& block = map_->blocks(field)[level];
  return {*outputs_[block.output], block.start, block.steps};
}

std::vector<float> Rows::all(Field field, const Site& site) const {
  std::vector<float> values(map_->width(field));
  for (size_t i = 0; i < values.size(); ++i) values[i] = at(field, site, static_cast<int64_t>(i));
  return values;
}

}  // namespace sluice::dense
