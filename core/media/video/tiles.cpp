#include "core/media/video/tiles.hpp"

#include <algorithm>
#include <bitset>
#include <cmath>
#include <tuple>
#include <utility>

#include "core/base/error.hpp"
#include "core/base/parse.hpp"
#include "core/base/text.hpp"
#include "core/frame/sample.hpp"
#include "core/media/results/geometry.hpp"

namespace sluice {
namespace {

/// The least intersection over union at which two views saw the same object. It is low because small boxes
/// are inexact, and may be since the most alike are paired first.
constexpr float kSameObject = 0.3F;
/// The share of an object that may lie outside a view that still counts as showing all of it.
constexpr float kOverhang = 0.02F;
/// Only this many, the best, are merged, since in a crowd the cost grows with the square of their number.
constexpr size_t kMaxPieces = 8192;

/// Of `count` equal spans that cover `size` pixels from `begin`.
std::vector<Interval> spans(int begin, int size, int count, double overlap) {
  count = std::min(count, size);
  const int side = std::min(static_cast<int>(std::ceil(size / (count - (count - 1) * overlap))), size);
  std::vector<Interval> all;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t start = begin + i * (size - side) / std::max(count - 1, 1);
    all.push_back({start, start + side});
  }
  return all;
}

float area(const Box& box) { return box.w * box.h; }

Box around(const Box& a, const Box& b) {
  const float x = std::min(a.x, b.x);
  const float y = std::min(a.y, b.y);
  return {x, y, std::max(a.x + a.w, b.x + b.w) - x, std::max(a.y + a.h, b.y + b.h) - y};
}

/// An object as one view saw it. Pieces of the same object are joined into a group, led by one of them.
struct Piece {
  Object* object = nullptr;
  Box view;
  std::bitset<Tiling::kMaxSide * Tiling::kMaxSide + 1> views;  ///< of a leader: those of its group
  size_t leader = 0;
};

float likeness(const Piece& a, const Piece& b) {
  if (a.object->label_id != b.object->label_id) return 0;
  const float shared = area(intersection(a.object->box, b.object->box));
  if (shared <= 0) return 0;
  return shared /
         (area(intersection(a.object->box, b.view)) + area(intersection(b.object->box, a.view)) - shared);
}

size_t leader_of(const std::vector<Piece>& pieces, size_t piece) {
  while (pieces[piece].leader != piece) piece = pieces[piece].leader;
  return piece;
}

/// The most alike first. What one view told apart stays apart.
void group(std::vector<Piece>& pieces) {
  std::vector<std::tuple<float, size_t, size_t>> pairs;
  for (size_t a = 0; a < pieces.size(); ++a) {
    pieces[a].leader = a;
    for (size_t b = 0; b < a; ++b) {
      const float alike = likeness(pieces[a], pieces[b]);
      if (alike > kSameObject) pairs.emplace_back(-alike, b, a);
    }
  }
  std::sort(pairs.begin(), pairs.end());
  for (const auto& [rank, one, other] : pairs) {
    const auto [a, b] = std::minmax({leader_of(pieces, one), leader_of(pieces, other)});
    if ((pieces[a].views & pieces[b].views).any()) continue;
    pieces[a].views |= pieces[b].views;
    pieces[b].leader = a;
  }
}

/// A model often makes a second, poor box of what little it sees at a tile's edge. Such a piece is left alone
/// by `group`, ends at a seam, and lies mostly within a better object.
bool is_scrap(const Piece& piece, const Box& region, const std::vector<Object>& better) {
  const Box& box = piece.object->box;
  const float x = piece.view.w * kOverhang;
  const float y = piece.view.h * kOverhang;
  const Box grown = intersection({box.x - x, box.y - y, box.w + 2 * x, box.h + 2 * y}, region);
  if (area(intersection(grown, piece.view)) >= area(grown) * 0.9999F) return false;
  return std::any_of(better.begin(), better.end(), [&](const Object& other) {
    return other.label_id == piece.object->label_id && area(intersection(box, other.box)) > area(box) / 2;
  });
}

/// `members` are by falling confidence.
Object whole_of(const std::vector<const Piece*>& members) {
  Box bounds = members[0]->object->box;
  for (const Piece* piece : members) bounds = around(bounds, piece->object->box);
  for (const Piece* piece : members) {
    if (area(intersection(bounds, piece->view)) >= area(bounds) * (1 - kOverhang))
      return std::move(*piece->object);
  }
  Object joined = std::move(*members[0]->object);
  joined.box = bounds;
  if (std::exchange(joined.rotated, std::nullopt)) joined.keypoints.clear();  // a piece's corners
  return joined;
}

}  // namespace

Tiling Tiling::parse(std::string_view text, double overlap) {
  text = trimmed(text);
  if (text.empty()) return {1, 1, overlap};
  if (equal_ignoring_case(text, "auto")) return {0, 0, overlap};
  const auto side = [&](std::string_view digits) {
    const int count = parse_number<int>(digits).value_or(0);
    require(count >= 1 && count <= kMaxSide,
            "tiles is \"{}\": it must be COLUMNSxROWS such as 3x2, one number for both, each from 1 to {}, "
            "or auto",
            text, kMaxSide);
    return count;
  };
  const size_t cross = text.find_first_of("xX");
  return {side(trimmed(text.substr(0, cross))), side(trimmed(text.substr(cross + 1))), overlap};
}

std::vector<Rect> Tiling::views(const Frame& frame, const Rect& region, int model_width,
                                int model_height) const {
  const bool turned = turn_of(frame.orientation).swap_axes;
  const auto count = [&](int chosen, int size, int model_size) {
    if (chosen > 0) return chosen;
    const double needed = std::round((1.0 * size / model_size - overlap) / (1 - overlap));
    return static_cast<int>(std::clamp<double>(needed, 1, kMaxSide));
  };
  const int across = count(turned ? rows : columns, region.width, turned ? model_height : model_width);
  const int down = count(turned ? columns : rows, region.height, turned ? model_width : model_height);
  std::vector<Rect> all;
  for (const Interval& y : spans(region.y, region.height, down, overlap)) {
    for (const Interval& x : spans(region.x, region.width, across, overlap)) {
      all.push_back({static_cast<int>(x.begin), static_cast<int>(y.begin), static_cast<int>(x.end - x.begin),
                     static_cast<int>(y.end - y.begin)});
    }
  }
  if (all.size() != 1) all.push_back(region);
  return all;
}

std::vector<Object> merge_views(std::span<TileView> views) {
  std::vector<Piece> pieces;
  for (size_t view = 0; view < views.size(); ++view) {
    for (Object& object : views[view].objects) {
      // One that lies in a tile's padding shows nothing that could be matched.
      if (area(object.box) > 0) pieces.emplace_back(Piece{&object, box_of(views[view].area)}).views.set(view);
    }
  }
  std::stable_sort(pieces.begin(), pieces.end(), [](const Piece& a, const Piece& b) {
    return a.object->confidence > b.object->confidence;
  });
  pieces.resize(std::min(pieces.size(), kMaxPieces));
  group(pieces);

  std::vector<std::vector<const Piece*>> groups(pieces.size());
  for (size_t piece = 0; piece < pieces.size(); ++piece)
    groups[leader_of(pieces, piece)].push_back(&pieces[piece]);
  std::vector<Object> merged;
  for (const auto& members : groups) {
    if (members.empty() || (members.size() == 1 && is_scrap(*members[0], box_of(views.back().area), merged)))
      continue;
    const float confidence = members[0]->object->confidence;
    merged.push_back(whole_of(members));
    merged.back().confidence = confidence;
  }
  return merged;
}

}  // namespace sluice
