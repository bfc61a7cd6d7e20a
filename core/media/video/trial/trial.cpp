#include "core/media/video/trial/trial.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "core/media/video/model_probe.hpp"
#include "core/media/video/recipe/family_choice.hpp"
#include "core/media/video/recipe/starting_point.hpp"
#include "core/media/video/trial/conventions.hpp"
#include "core/media/video/trial/plausibility.hpp"

namespace sluice {
namespace {

using Outputs = std::vector<Tensor>;

/// Weak results count too, or the moved views would lose those near a threshold.
constexpr float kLeastConfidence = 0.2F;
constexpr double kLeastScore = 0.02;
constexpr size_t kMostRanked = 6;
/// So that the ranking also shows other ways to read the outputs.
constexpr int kMostForOneHead = 3;
/// A shipped description that fits has more for it than a few pictures can say against it.
constexpr double kShippedFavour = 1.15;

/// A way to read the model's outputs that fits their shapes.
struct Reader {
  Convention convention;
  Heads heads;
  bool is_shipped = false;
};

struct Entry {
  double score = 0;
  Convention input;
  std::string input_toml;
  const Reader* reader = nullptr;
};

Views<Findings> read_views(const Heads& heads, const Views<Sampling>& views, const Views<Outputs>& outputs) {
  const auto read = [&](const Sampling& view, const Outputs& values) {
    Findings findings;
    for (const auto& head : heads) head->read(values, 0, view, findings);
    return findings;
  };
  for (const auto& head : heads) static_cast<void>(head->check(outputs.plain, 0));
  return {read(views.plain, outputs.plain),
          {read(views.moved[0], outputs.moved[0]), read(views.moved[1], outputs.moved[1])},
          read(views.blank, outputs.blank)};
}

/// The model runs once for each input and view, and every reader is tried on those outputs.
class Search {
 public:
  Search(const Model& model, const Reading& reading, const std::shared_ptr<Device>& device,
         std::span<const Frame> pictures)
      : probe_(model, device, {}),
        outline_(probe_.outline()),
        fitter_(outline_),
        pictures_(pictures),
        path_(find_description(model.path(), reading.description)),
        known_(path_.empty() ? Description{} : Description::read(path_)),
        hints_(read_hints(outline_.signature, model.path(), known_)) {
    require(!describes_audio(known_, outline_.signature), "{} is a model for audio", model.path());
    impose_input_size(known_, reading.input_size);
    shipped_ = find_shipped();
    known_.suggest(hints_.settings);
    base_ = shipped_.value_or(Convention{
        "", Description::parse(input_tables(outline_.signature.inputs, false), "the first guess")});
    first_ = in_context(model.path(), [&] { return fitter_.prepare(with_known(base_)); });
    find_readers();
  }

  Trial run() {
    if (shipped_) try_input(*shipped_);
    const Conventions resizes = resize_conventions();
    const Conventions levels = level_conventions();
    const Convention* best = levels.data();
    for (double best_score = 0; const Convention& one : levels) {
      const double score = try_input(combined(one, resizes[0]));
      if (score > best_score) best = &one;
      best_score = std::max(best_score, score);
    }
    for (const Convention& resize : resizes) try_input(combined(*best, resize));
    return {static_cast<int>(entries_.size()), ranking(), path_};
  }

 private:
  [[nodiscard]] std::optional<Convention> find_shipped() {
    try {
      const Family* family = known_.has("family")
                                 ? &named_family(known_)
                                 : choose_family(fitter_, known_, hints_, {}, std::nullopt).family;
      if (family != nullptr) return Convention{fmt::format("as {}", family->name), family->description()};
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): several fit, or the values rule them all out
    }
    return std::nullopt;
  }

  [[nodiscard]] Description with_known(const Convention& convention) const {
    return combined({"", known_}, convention).keys;
  }

  /// The heads, and the TOML of their tables. Throws if they do not explain the outputs.
  [[nodiscard]] std::pair<Heads, std::string> make_heads(const Convention& head, const Reading& reading,
                                                         bool may_leave_outputs) const {
    std::vector<std::string> notes;
    LabelSource labels({}, std::filesystem::path(path_).parent_path(), hints_.labels, notes);
    Attempt attempt = first_;
    attempt.description = with_known(head);
    Heads heads = fitter_.make_heads(*task_of(head.keys), attempt, reading, labels);
    require(may_leave_outputs || attempt.unread_outputs().empty(), "it leaves outputs unread");
    return {std::move(heads), attempt.description.to_toml()};
  }

  /// False if the head does not fit.
  bool add_reader(const Convention& head, bool is_shipped) {
    const std::optional<Task> task = task_of(head.keys);
    if (!task || task_of(known_).value_or(*task) != *task) return false;
    try {
      const bool is_known = is_shipped || task_of(known_).has_value();
      auto [heads, toml] = make_heads(head, {.threshold = kLeastConfidence, .top = kLabelsJudged}, is_known);
      if (seen_.insert(toml).second) readers_.push_back({head, std::move(heads), is_shipped});
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  void find_readers() {
    if (shipped_) add_reader(*shipped_, true);
    for (const Convention& head : head_conventions(first_.model)) {
      if (!add_reader(head, false)) continue;
      for (const Convention& variant : variants_of(head)) add_reader(variant, false);
    }
    require(!readers_.empty(), Cause::bad_model,
            "{}: no decoder reads a model with {}. sluiceinfer gives its outputs as they are", outline_.path,
            fitter_.declared_ports());
  }

  /// Gives the best score of any reader.
  double try_input(const Convention& input) {
    Attempt attempt;
    try {
      attempt = fitter_.prepare(with_known(combined(input, base_)));
    } catch (const Error&) {
      return 0;  // grey for a model of three channels, or the reverse
    }
    const std::string toml = attempt.description.to_toml();
    if (const auto tried = best_scores_.find(toml); tried != best_scores_.end()) return tried->second;

    const size_t first = entries_.size();
    // A crop would blind a detector or a segmenter to the picture's sides.
    const bool crops = attempt.input.resize == Resize::crop && !known_.has("input.resize");
    for (const Reader& reader : readers_) {
      if (!crops || task_of(reader.convention.keys) == Task::classify)
        entries_.push_back({0, input, toml, &reader});
    }
    if (entries_.size() == first) return 0;
    const std::span<Entry> added = std::span(entries_).subspan(first);
    for (const Frame& picture : pictures_) judge(attempt.input, picture, added);
    if (shipped_ && first == 0 && added[0].reader->is_shipped) added[0].score *= kShippedFavour;
    return best_scores_[toml] = std::ranges::max(added, {}, &Entry::score).score;
  }

  void judge(const PictureInput& input, const Frame& picture, std::span<Entry> entries) {
    const Views<Sampling> views = views_of(picture, input);
    const auto run = [&](const Sampling& view) { return probe_.run(input, view); };
    const Views<Outputs> outputs{
        run(views.plain), {run(views.moved[0]), run(views.moved[1])}, run(views.blank)};
    if (std::ranges::equal(outputs.plain, outputs.blank, {}, &Tensor::bytes, &Tensor::bytes)) return;
    for (Entry& entry : entries) {
      if (entry.score < 0) continue;
      try {
        const Views<Findings> findings = read_views(entry.reader->heads, views, outputs);
        entry.score += plausibility(findings, picture) / static_cast<double>(pictures_.size());
      } catch (const Error&) {
        entry.score = -1;  // the values contradict it
      }
    }
  }

  [[nodiscard]] std::string head_toml(const Reader& reader) const {
    // A head that is borrowed from a family says nothing of the classes, but 80 of them are likely COCO's.
    const Convention coco{"", family_called("coco").description()};
    const bool is_borrowed = !reader.is_shipped && task_of(reader.convention.keys) == Task::detect;
    return make_heads(is_borrowed ? combined(coco, reader.convention) : reader.convention, {}, true).second;
  }

  std::vector<RankedDescription> ranking() {
    std::ranges::stable_sort(entries_, std::greater(), &Entry::score);
    std::vector<RankedDescription> ranked;
    std::map<const Reader*, int> shown;
    for (const Entry& entry : entries_) {
      if (entry.score < std::max(entries_[0].score / 4, kLeastScore) || ranked.size() == kMostRanked) break;
      if (++shown[entry.reader] > kMostForOneHead) continue;
      ranked.push_back({std::min(entry.score, 1.0), entry.input.title, entry.reader->convention.title,
                        entry.input_toml + "\n" + head_toml(*entry.reader)});
    }
    return ranked;
  }

  ModelProbe probe_;
  ModelOutline outline_;
  Fitter fitter_;
  std::span<const Frame> pictures_;
  std::string path_;   // of the user's description; empty if there is none
  Description known_;  // its keys, then the metadata's
  Hints hints_;
  std::optional<Convention> shipped_;
  Convention base_;  // gives the size and the other inputs, which stay the same throughout
  Attempt first_;
  std::set<std::string> seen_;  // the readers' TOML
  std::vector<Reader> readers_;
  std::map<std::string, double> best_scores_;  // by the input's TOML
  std::vector<Entry> entries_;
};

}  // namespace

Trial try_descriptions(const Model& model, const Reading& reading, const std::shared_ptr<Device>& device,
                       std::span<const Frame> pictures) {
  return Search(model, reading, device, pictures).run();
}

}  // namespace sluice
