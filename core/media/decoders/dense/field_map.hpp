#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/media/decoders/dense/output_match.hpp"

namespace sluice::dense {

/// What a row can hold. A description's "box" is `centre` and then `size`, whatever its four values mean.
enum class Field : uint8_t { centre, size, objectness, scores, keypoints, mask, angle, skip };
constexpr size_t kFields = 8;

/// A number for each field.
class FieldWidths {
 public:
  int& operator[](Field field) { return widths_[static_cast<size_t>(field)]; }
  int operator[](Field field) const { return widths_[static_cast<size_t>(field)]; }

 private:
  std::array<int, kFields> widths_{};
};

/// "detect.fields" and "detect.outputs", as they are written.
class FieldList {
 public:
  struct Entry {
    std::string text;
    std::string output;
    std::vector<Field> fields;
  };

  explicit FieldList(Description& description);

  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  [[nodiscard]] bool has(Field field) const;

 private:
  std::vector<Entry> entries_;
};

/// Which output holds each field of each level, and where. Immutable.
class FieldMap {
 public:
  /// `widths` has the number of values of each field. That of the scores is the least, not counting classes.
  FieldMap(const FieldList& list, FieldWidths widths, const Anchors& anchors, Layout layout,
           const DecoderInputs& model);

  /// If a block has an `open_axis`, there is one level, and only `Rows` knows its length.
  [[nodiscard]] const std::vector<Level>& levels() const { return levels_; }
  /// The number of its values in a row; 0 if rows do not have it.
  [[nodiscard]] int width(Field field) const { return widths_[field]; }
  /// By level, each starting at the field's first value; empty if rows do not have it.
  [[nodiscard]] const std::vector<Block>& blocks(Field field) const {
    return blocks_[static_cast<size_t>(field)];
  }

  /// Rows are numbered by level, then cell, then anchor.
  [[nodiscard]] int64_t row_of(const Site& site) const;
  [[nodiscard]] Site site_of(int64_t row) const;

 private:
  std::vector<Level> levels_;
  FieldWidths widths_;
  std::array<std::vector<Block>, kFields> blocks_;
};

/// One field of one level, in one picture.
struct FieldValues {
  OutputValues values;
  int64_t start = 0;
  Steps steps;

  [[nodiscard]] int64_t offset(int anchor, int64_t cell) const {
    return start + anchor * steps.anchor + cell * steps.cell;
  }
  [[nodiscard]] float at(int anchor, int64_t cell, int64_t index = 0) const {
    return values[offset(anchor, cell) + index * steps.value];
  }
};

/// One picture's rows, read in place. The map and the outputs outlive this.
class Rows {
 public:
  Rows(const FieldMap& map, Tensors outputs, int picture);

  [[nodiscard]] const FieldMap& map() const { return *map_; }
  [[nodiscard]] int64_t count() const { return open_rows_.value_or(map_->levels().back().end()); }
  [[nodiscard]] int64_t cells(int level) const {
    return open_rows_.value_or(map_->levels()[level].grid.cells());
  }

  [[nodiscard]] FieldValues of(Field field, int level) const;
  [[nodiscard]] float at(Field field, const Site& site, int64_t index = 0) const {
    return of(field, site.level).at(site.anchor, site.cell, index);
  }
  [[nodiscard]] std::vector<float> all(Field field, const Site& site) const;

 private:
  const FieldMap* map_;
  std::vector<std::optional<OutputValues>> outputs_;
  std::optional<int64_t> open_rows_;
};

}  // namespace sluice::dense
