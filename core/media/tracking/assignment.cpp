// The Hungarian method by shortest augmenting paths (Dijkstra's search, with potentials), on a sparse graph.
// Each row also has a dummy column of its own, with an affinity of 0, that stands for leaving it unmatched.

#include "core/media/tracking/assignment.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <queue>

namespace sluice {
namespace {

constexpr size_t kNone = std::numeric_limits<size_t>::max();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

class Hungarian {
 public:
  explicit Hungarian(std::span<const Pairing> pairs) {
    for (auto first = pairs.begin(); first != pairs.end();) {
      const auto end =
          std::find_if(first, pairs.end(), [&](const Pairing& p) { return p.row != first->row; });
      rows_.push_back({{first, end}});
      first = end;
    }
    for (const Pairing& pair : pairs) real_columns_ = std::max(real_columns_, pair.column + 1);
    columns_.resize(real_columns_ + rows_.size());
  }

  std::vector<Pairing> solve() {
    for (size_t row = 0; row < rows_.size(); ++row) augment(row);
    std::vector<Pairing> chosen;
    for (const Row& row : rows_) {
      const auto found = std::ranges::find(row.pairs, row.column, &Pairing::column);
      if (found != row.pairs.end()) chosen.push_back(*found);
    }
    return chosen;
  }

 private:
  struct Row {
    std::span<const Pairing> pairs;
    size_t column = kNone;
    double affinity = 0;
  };

  struct Column {
    size_t row = kNone;
    double potential = 0;
    // Of the current search.
    double distance = kInfinity;
    bool settled = false;
    size_t from = kNone;
    double affinity = 0;
  };

  void relax_row(size_t row, double distance) {
    const auto relax = [&](size_t index, double affinity) {
      Column& column = columns_[index];
      const double total = distance - affinity + column.potential;
      if (column.settled || total >= column.distance) return;
      if (column.distance == kInfinity) reached_.push_back(index);
      column = {column.row, column.potential, total, false, row, affinity};
      queue_.emplace(total, index);
    };
    for (const Pairing& pair : rows_[row].pairs) relax(pair.column, pair.affinity);
    relax(real_columns_ + row, 0);
  }

  /// Assigns `row` a column, and reassigns earlier rows where that raises the total.
  void augment(size_t row) {
    relax_row(row, 0);
    size_t end = kNone;
    while (end == kNone) {
      const size_t index = queue_.top().second;
      queue_.pop();
      Column& column = columns_[index];
      if (column.settled) continue;
      column.settled = true;
      if (column.row == kNone) {
        end = index;
      } else {
        relax_row(column.row, column.distance + rows_[column.row].affinity - column.potential);
      }
    }
    const double length = columns_[end].distance;
    for (size_t index = end; index != kNone;) {
      Column& column = columns_[index];
      column.row = column.from;
      rows_[column.row].affinity = column.affinity;
      std::swap(rows_[column.row].column, index);
    }
    for (const size_t index : reached_) {
      Column& column = columns_[index];
      column = {column.row, column.potential + (column.settled ? length - column.distance : 0)};
    }
    reached_.clear();
    while (!queue_.empty()) queue_.pop();
  }

  using Step = std::pair<double, size_t>;

  std::vector<Row> rows_;
  std::vector<Column> columns_;
  size_t real_columns_ = 0;
  std::vector<size_t> reached_;
  std::priority_queue<Step, std::vector<Step>, std::greater<>> queue_;
};

}  // namespace

std::vector<Pairing> hungarian(std::span<const Pairing> pairs) { return Hungarian(pairs).solve(); }

}  // namespace sluice
