#include "core/media/decoders/dense/output_match.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/media/descriptions/labels/labels.hpp"

namespace sluice::dense {
namespace {

/// Stands in for a number of rows that is known only at run time. A prime, so no other axes multiply to it.
constexpr int64_t kOpenRows = 2'147'483'647;
constexpr int kAllLevels = -1;

/// An output that was found for one of the wanted, at one level or for all.
struct Pick {
  size_t wanted = 0;
  int level = kAllLevels;
  size_t output = 0;
  std::vector<Arrangement> ways;

  [[nodiscard]] bool is_settled() const {
    return std::ranges::all_of(ways, [&](const Arrangement& way) { return way.steps == ways[0].steps; });
  }
};

std::string replaced(std::string text, std::string_view word, int number) {
  const size_t position = text.find(word);
  return position == std::string::npos ? text : text.replace(position, word.size(), std::to_string(number));
}

int64_t product(const Shape& shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

class Matcher {
 public:
  Matcher(std::span<const Wanted> wanted, std::vector<Level> levels, Layout layout,
          const DecoderInputs& model)
      : wanted_(wanted), levels_(std::move(levels)), layout_(layout), model_(model) {}

  OutputMatch match() {
    // A name that means one output goes before the wildcards that might take it.
    std::vector<size_t> order(wanted_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_partition(order, [&](size_t index) { return !is_wildcard(index); });
    count_classes(order);
    // Now that all widths are known, each takes the first outputs of its width.
    for (const size_t index : order) take(index);
    OutputMatch result{levels_, std::vector<std::vector<Block>>(wanted_.size()), classes_};
    for (Pick& pick : picks_) {
      settle(pick);
      add_blocks(pick, result.blocks[pick.wanted]);
    }
    return result;
  }

 private:
  [[nodiscard]] const Shape& shape_of(size_t output) const { return model_.outputs[output].type.shape; }

  [[nodiscard]] bool has_batch_axis(size_t output) const {
    return shape_of(output).size() > 1 && shape_of(output)[0] == model_.batch;
  }

  /// One picture's part, without axes of size 1. Nothing if that cannot hold rows.
  [[nodiscard]] std::optional<Shape> body_of(size_t output) const {
    const Shape& shape = shape_of(output);
    if (!has_batch_axis(output) && model_.batch != 1) return std::nullopt;
    Shape body = squeezed(Shape(shape.begin() + (has_batch_axis(output) ? 1 : 0), shape.end()));
    if (!body.empty() && body[0] == kDynamic && layout_.values != Layout::Values::by_column)
      body[0] = kOpenRows;
    return std::ranges::all_of(body, [](int64_t size) { return size > 0; }) ? std::optional(body)
                                                                            : std::nullopt;
  }

  [[nodiscard]] Level level_at(int level) const {
    return level == kAllLevels ? Level::line(levels_.back().end()) : levels_[level];
  }

  [[nodiscard]] std::string name_at(size_t index, int level) const {
    if (level == kAllLevels) return wanted_[index].name;
    return replaced(replaced(wanted_[index].name, "{stride}", levels_[level].grid.stride), "{level}", level);
  }

  [[nodiscard]] bool is_wildcard(size_t index) const { return model_.named(wanted_[index].name).size() > 1; }

  /// The outputs of that name that are still to be had.
  [[nodiscard]] std::vector<size_t> free_outputs(size_t index, int level) const {
    std::vector<size_t> outputs = model_.named(name_at(index, level));
    std::erase_if(outputs, [&](size_t output) { return model_.is_claimed(output); });
    return outputs;
  }

  /// Class scores may be any number of values, so they are counted in an output that the others leave.
  void count_classes(const std::vector<size_t>& order) {
    const std::vector<size_t> claimed = model_.claimed;
    const size_t scores = std::ranges::find(wanted_, true, &Wanted::has_classes) - wanted_.begin();
    for (const size_t index : order) {
      if (index == scores) continue;
      if (levels_.empty()) count_rows(index);
      if (is_wildcard(scores)) take(index);
    }
    classes_ = classes_in(scores);
    model_.claimed = claimed;
    picks_.clear();
  }

  /// The first output that fits says how many there are, and those of the other levels must agree.
  int classes_in(size_t index) {
    if (levels_.empty()) count_rows(index);
    furthest_level_ = 0;
    for (const int first : {kAllLevels, 0}) {
      for (const size_t output : free_outputs(index, first)) {
        const std::optional<Shape> body = body_of(output);
        const int64_t values = body ? product(*body) / level_at(first).rows() : 0;
        const int64_t classes = values - wanted_[index].values;
        if (classes >= 1 && classes <= kMaxLabels && !find(index, first, values).empty())
          return static_cast<int>(classes);
      }
    }
    refuse(index);
  }

  /// Claims one output for all levels or one for each, whichever the model lists first.
  void take(size_t index) {
    furthest_level_ = 0;
    const int64_t values = wanted_[index].values + (wanted_[index].has_classes ? classes_ : 0);
    const std::vector<Pick> joined = find(index, kAllLevels, values);
    const std::vector<Pick> apart = find(index, 0, values);
    if (joined.empty() && apart.empty()) refuse(index);
    const bool is_apart = joined.empty() || (!apart.empty() && apart[0].output <= joined[0].output);
    for (const Pick& pick : is_apart ? apart : joined) {
      static_cast<void>(model_.output(model_.outputs[pick.output].name));
      picks_.push_back(pick);
    }
  }

  /// One output for all levels, or one for each if `first` is 0. Empty unless all are found.
  std::vector<Pick> find(size_t index, int first, int64_t values) {
    std::vector<Pick> found;
    const int end = first == kAllLevels ? 0 : static_cast<int>(levels_.size());
    for (int level = first; level < end; ++level) {
      const std::vector<size_t> outputs = free_outputs(index, level);
      const auto ways_of = [&](size_t output) {
        const std::optional<Shape> body = body_of(output);
        const bool is_free = std::ranges::count(found, output, &Pick::output) == 0;
        return body && is_free ? arrangements(*body, level_at(level), values, layout_)
                               : std::vector<Arrangement>();
      };
      const auto output = std::ranges::find_if(outputs, [&](size_t one) { return !ways_of(one).empty(); });
      if (output == outputs.end()) {
        furthest_level_ = std::max(furthest_level_, level);
        return {};
      }
      found.push_back({index, level, *output, ways_of(*output)});
    }
    return found;
  }

  /// Without anchors, the first output that is looked for says how many rows there are.
  void count_rows(size_t index) {
    const Wanted& wanted = wanted_[index];
    if (wanted.has_classes && layout_.values == Layout::Values::any) {
      throw Misfit(
          fmt::format("nothing says which axis of \"{}\" counts the rows: set detect.layout to \"by-row\" or "
                      "\"by-column\", or give detect.strides",
                      wanted.fields));
    }
    for (const size_t output : free_outputs(index, kAllLevels)) {
      const std::optional<Shape> body = body_of(output);
      if (!body || (wanted.has_classes && body->size() > 2)) continue;
      const int64_t count = product(*body);
      int64_t values = wanted.values;
      if (wanted.has_classes && !body->empty())
        values = layout_.values == Layout::Values::by_row ? body->back() : body->front();
      if (values == 0 || (wanted.has_classes && values <= wanted.values)) continue;
      if (count < values || arrangements(*body, Level::line(count / values), values, layout_).empty())
        continue;
      levels_ = {Level::line(count / values)};
      return;
    }
    refuse(index);
  }

  /// A shape that can be read in several ways follows the others: first those of the same fields.
  void settle(Pick& pick) const {
    for (const bool is_same : {true, false}) {
      for (const Pick& other : picks_) {
        if (pick.is_settled() || !other.is_settled() || (other.wanted == pick.wanted) != is_same) continue;
        std::vector<Arrangement> shared = pick.ways;
        std::erase_if(shared, [&](const Arrangement& way) {
          return std::ranges::count(other.ways, way.form, &Arrangement::form) == 0;
        });
        if (!shared.empty()) pick.ways = shared;
      }
    }
    if (pick.is_settled()) return;
    throw Misfit(fmt::format(
        "output {} can hold \"{}\" in more than one layout{}",
        to_string(std::span(&model_.outputs[pick.output], 1)), wanted_[pick.wanted].fields,
        layout_.values == Layout::Values::any ? R"(: set detect.layout to "by-row" or "by-column")" : ""));
  }

  void add_blocks(const Pick& pick, std::vector<Block>& blocks) const {
    const Shape& shape = shape_of(pick.output);
    const Steps steps = pick.ways[0].steps;
    Block block{pick.output, has_batch_axis(pick.output), std::nullopt, 0, steps};
    if (!is_static(shape)) block.open_axis = std::ranges::find(shape, kDynamic) - shape.begin();
    if (pick.level != kAllLevels) return blocks.push_back(block);
    for (const Level& level : levels_) {
      block.start = level.first * steps.cell;
      block.steps = steps_along(level, steps.cell, steps.value, layout_);
      blocks.push_back(block);
    }
  }

  /// Such as "[1,8400,5+classes]".
  [[nodiscard]] std::string usual_shape(const Wanted& wanted, int level) const {
    const int64_t count = levels_.empty() ? kOpenRows : level_at(level).rows();
    const std::string rows = count == kOpenRows ? "candidates" : std::to_string(count);
    const std::string values = !wanted.has_classes  ? std::to_string(wanted.values)
                               : wanted.values == 0 ? "classes"
                                                    : fmt::format("{}+classes", wanted.values);
    if (layout_.values == Layout::Values::by_column)
      return fmt::format("[{},{},{}]", model_.batch, values, rows);
    return fmt::format("[{},{},{}]", model_.batch, rows, values);
  }

  [[noreturn]] void refuse(size_t index) const {
    const Wanted& wanted = wanted_[index];
    const bool names_levels = !levels_.empty() && name_at(index, 0) != wanted.name;
    const int level = names_levels ? furthest_level_ : kAllLevels;
    const std::string name = name_at(index, level);
    const std::vector<size_t> named = model_.named(name);
    if (named.empty()) throw Misfit(fmt::format("the model has no output \"{}\"", name));

    std::string needed = fmt::format("{} for \"{}\"", usual_shape(wanted, level), wanted.fields);
    if (named.size() == 1 && !model_.is_claimed(named[0])) model_.misfit(named[0], needed);
    if (levels_.size() > 1 && !names_levels) {
      const auto& [grid, anchors, first] = levels_[furthest_level_];
      needed += fmt::format(
          ", or an output for each of detect.strides, such as {} for the {}x{} cells of stride {}",
          usual_shape(wanted, furthest_level_), grid.columns, grid.rows, grid.stride);
    }
    std::vector<Declared> left;
    for (const size_t output : free_outputs(index, level)) left.push_back(model_.outputs[output]);
    throw Misfit(
        fmt::format("for a {}x{} input, detect.fields needs {}, but the outputs that are left are {}",
                    model_.width, model_.height, needed, left.empty() ? "none" : to_string(left)));
  }

  std::span<const Wanted> wanted_;
  std::vector<Level> levels_;
  Layout layout_;
  const DecoderInputs& model_;
  std::vector<Pick> picks_;
  int classes_ = 0;
  int furthest_level_ = 0;  ///< at which the search for the latest of the wanted failed
};

}  // namespace

OutputMatch match_outputs(std::span<const Wanted> wanted, std::vector<Level> levels, Layout layout,
                          const DecoderInputs& model) {
  return Matcher(wanted, std::move(levels), layout, model).match();
}

}  // namespace sluice::dense
