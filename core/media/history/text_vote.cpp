#include "core/media/history/text_vote.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace sluice {
namespace {

constexpr size_t kMostTallies = 16;
/// A reading this sure, that is unlike the winner, is of another text.
constexpr float kSure = 0.9F;

/// Levenshtein's, over characters of UTF-8, as a share of the longer text.
double edit_distance(const std::string& first, const std::string& second) {
  const auto characters_of = [](const std::string& text) {
    std::vector<uint32_t> characters;
    for (const unsigned char byte : text) {
      if ((byte & 0xC0U) != 0x80 || characters.empty()) characters.push_back(0);
      characters.back() = characters.back() << 8U | byte;
    }
    return characters;
  };
  const std::vector<uint32_t> a = characters_of(first);
  const std::vector<uint32_t> b = characters_of(second);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const uint32_t character : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j)
      diagonal = std::exchange(
          row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + (character == b[j - 1] ? 0 : 1)}));
  }
  return static_cast<double>(row.back()) / static_cast<double>(std::max({a.size(), b.size(), size_t{1}}));
}

}  // namespace

void TextVote::settle(Attribute& reading, unsigned half_life) {
  if (reading.confidence >= kSure && !tallies_.empty() && edit_distance(reading.text, tallies_[0].text) > 0.5)
    tallies_.clear();
  for (Tally& tally : tallies_) tally.votes *= std::exp2(-1.0 / half_life);
  auto own = std::ranges::find(tallies_, reading.text, &Tally::text);
  if (own == tallies_.end()) {
    if (tallies_.size() == kMostTallies) tallies_.pop_back();
    own = tallies_.insert(tallies_.end(), {reading.text});
  }
  // By the odds, so that a few sharp readings outweigh many blurred ones. No text at all has a small vote.
  const double confidence = std::clamp<double>(reading.confidence, 0.5, 0.99);
  own->votes += confidence / (1 - confidence);
  own->confidence = std::max(own->confidence, reading.confidence);
  std::ranges::stable_sort(tallies_, std::greater(), &Tally::votes);
  reading.text = tallies_[0].text;
  reading.confidence = tallies_[0].confidence;
}

}  // namespace sluice
