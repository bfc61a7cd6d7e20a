#include "core/media/video/recipe/recipe.hpp"

#include <algorithm>
#include <filesystem>

#include "core/base/text.hpp"
#include "core/media/video/recipe/family_choice.hpp"
#include "core/media/video/recipe/starting_point.hpp"

namespace sluice {
namespace {

bool is_in(std::string_view table, Task task) { return table.substr(0, table.find('.')) == table_of(task); }

[[noreturn]] void refuse_values(const Contradiction& found, const std::string& model,
                                const std::string& description) {
  if (found.remedies.empty())
    fail(Cause::bad_model, "{} is not what its description says: {}.", model, found.what());
  fail(Cause::bad_model, "{} is not what its description says: {}. Set {} in {}:\n\n{}\n", model,
       found.what(), found.remedies.size() == 1 ? "this" : "one of these", description,
       joined(found.remedies, "\n\n"));
}

/// The heads check their own keys.
void check_tables(const Description& description) {
  constexpr std::array<std::string_view, 2> kTopKeys{"family", "locale"};
  description.allow_only("", kTopKeys);
  description.allow_only("input", kPictureInputKeys);
  description.allow_only("state", std::to_array<std::string_view>({"inputs", "outputs"}));
  description.allow_only("track", std::to_array<std::string_view>({"smoothing"}));
  description.allow_only("gallery", std::to_array<std::string_view>({"threshold"}));
  constexpr auto kShared = std::to_array<std::string_view>(
      {"", "input", "crop", "clip", "state", "constants", "track", "gallery"});
  const std::optional<Task> task = task_of(description);
  for (const std::string& table : description.tables()) {
    const bool is_head = task && (*task == Task::classify ? is_in(table, *task) : table == table_of(*task));
    if (is_head || std::ranges::count(kShared, table) != 0) continue;
    description.refuse(table + "." + description.names_in(table).at(0),
                       "is unknown; the tables are [input], [crop], [clip], [state], [constants], [track], "
                       "[gallery], and one of [detect], "
                       "[classify] (or [classify.NAME] for each head), [segment] and [transform]");
  }
}

/// Nearly every embedder of 112x112 pictures is for faces, and is far less sure of one that is not aligned.
/// It gets that for objects with five keypoints, unless its description says how to crop.
void align_faces(Attempt& chosen, const Heads& heads, std::vector<std::string>& notes) {
  constexpr int kSide = 112;
  Description& description = chosen.description;
  if (chosen.input.width() != kSide || chosen.input.height() != kSide ||
      !description.names_in("crop").empty() || heads.size() != 1 || heads[0]->embedding().empty())
    return;
  description.suggest(family_called("arcface").description().only(
      "crop", std::to_array<std::string_view>({"shape", "template"})));
  description.suggest("crop.otherwise", "box", "Sluice");
  chosen.input.crop = read_crop(description);
  notes.emplace_back("objects with five keypoints are taken for faces, and aligned");
}

/// Copies each output's part for the picture, or all of an output that has no batch axis.
class RawHead final : public Head {
 public:
  explicit RawHead(DecoderInputs model) : model_(std::move(model)) {}

  void read(Tensors outputs, int picture, const Sampling& /*sampling*/, Findings& findings) const override {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (model_.is_claimed(i)) continue;
      const Shape& described = model_.outputs[i].type.shape;
      const Tensor part =
          !described.empty() && described[0] == model_.batch ? outputs[i].row(picture) : outputs[i];
      findings.tensors.push_back({model_.outputs[i].name, std::string(name_of(part.element())), part.shape(),
                                  share(std::vector(part.data(), part.data() + part.type().bytes()))});
    }
  }

 private:
  DecoderInputs model_;
};

/// Works out one model's recipe.
class RecipeFinder {
 public:
  RecipeFinder(const ModelOutline& model, const Reading& reading)
      : model_(model),
        reading_(reading),
        fitter_(model),
        path_(find_description(model.path, reading.description)),
        where_(path_.empty() ? usual_description(model.path) : path_),
        given_(path_.empty() ? Description{} : Description::read(path_)),
        hints_(read_hints(model.signature, model.path, given_)) {
    require(!model.signature.inputs.empty() && !model.signature.outputs.empty(), Cause::bad_model,
            "{}: a model for video has an input for the picture and an output; this one has {}", model.path,
            fitter_.declared_ports());
    require(!describes_audio(given_, model.signature),
            "{} is a model for audio: use sluiceaudiodetect or sluiceaudiofilter", model.path);
    check_tables(given_);
    describes_input_ = !given_.names_in("input").empty();
    impose_input_size(given_, reading.input_size);
  }

  Recipe find() {
    const FamilyChoice choice = choose();
    const Family* family = choice.family;
    const std::optional<Task> task = family != nullptr ? task_of(family->description()) : task_of(given_);
    check_task(task, family != nullptr ? model_.path : path_);
    if (family != nullptr && task && task_of(given_).value_or(*task) != *task) {
      fail("{} has a [{}] table, but {} is of the family \"{}\", which has [{}]", path_,
           table_of(*task_of(given_)), model_.path, family->name, table_of(*task));
    }

    Recipe recipe{.model_path = model_.path, .description_path = where_};
    recipe.task =
        reading_.task == Task::infer ? Task::infer : task.value_or(reading_.task.value_or(Task::detect));
    std::vector<std::string>& notes = recipe.assumptions;
    if (!path_.empty()) notes.push_back("the description is " + path_);
    if (family != nullptr) {
      notes.push_back(fmt::format("{} the shipped description \"{}\"{}",
                                  path_.empty() ? "the description is" : "the rest is from", family->name,
                                  choice.basis));
    }
    try {
      Description settings = given_;
      settings.suggest(hints_.settings);
      settings.suggest(choice.settled);
      if (family != nullptr) settings.suggest(family_settings(*family, model_.signature.inputs));
      recipe.settings = settings;
      recipe.is_by_shapes = !choice.basis.empty() && hints_.families.empty() && path_.empty();
      Attempt chosen = fitter_.prepare(std::move(settings));
      recipe.warnings = warnings(choice, chosen.description);
      if (fitter_.is_size_open() && recipe.task != Task::transform) {
        notes.push_back(
            fmt::format("{}, and runs at {}x{}", kOpenSizeNote, chosen.model.width, chosen.model.height));
      }
      LabelSource labels(reading_.labels_file, std::filesystem::path(path_).parent_path(), hints_.labels,
                         notes);
      if (recipe.task == Task::infer) {
        recipe.heads.push_back(std::make_unique<RawHead>(chosen.model));
      } else {
        recipe.heads = fitter_.make_heads(recipe.task, chosen, reading_, labels);
      }
      labels.check_file_use();
      align_faces(chosen, recipe.heads, notes);
      const auto read_optional = [&](std::string_view key, float& value) {
        if (chosen.description.has(key)) value = static_cast<float>(chosen.description.number(key, 0, 0, 1));
      };
      read_optional("track.smoothing", recipe.smoothing);
      read_optional("gallery.threshold", recipe.match_threshold);
      if (family == nullptr && !chosen.description.defaults_taken().empty()) {
        notes.push_back("assumed " + joined(chosen.description.defaults_taken(), "; "));
      }
      recipe.toml = chosen.description.to_toml();
      recipe.input = std::move(chosen.input);
      recipe.output_types = std::move(chosen.output_types);
      return recipe;
    } catch (const Misfit& misfit) {
      if (path_.empty()) refuse_unknown(family != nullptr ? fmt::format("  {}\n", misfit.what()) : "");
      fail(Cause::bad_model, "{} does not fit {}: {}. The model has {}", path_, model_.path, misfit.what(),
           fitter_.declared_ports());
    }
  }

 private:
  void check_task(std::optional<Task> task, const std::string& subject) const {
    if (!task || reading_.task.value_or(*task) == *task || reading_.task == Task::infer) return;
    fail("{} is for sluice{}, not sluice{}", subject, table_of(*task), table_of(*reading_.task));
  }

  /// A description that names its decoders needs no family.
  [[nodiscard]] bool stands_alone() const {
    const Description::Texts tables = given_.tables();
    return std::any_of(tables.begin(), tables.end(), [&](const std::string& table) {
      return table != "constants" && given_.has(table + ".decoder");
    });
  }

  /// Gives no family if the user's description, or the defaults, must do.
  FamilyChoice choose() {
    if (given_.has("family")) return {&named_family(given_)};
    if (stands_alone()) return {};
    FamilyChoice choice;
    try {
      choice = choose_family(fitter_, given_, hints_, where_, reading_.task);
    } catch (const Contradiction& found) {
      refuse_values(found, model_.path, where_);
    }
    // Only detectors have no decoder that serves most models.
    const std::optional<Task> task = reading_.task ? reading_.task : task_of(given_);
    const bool has_defaults =
        task == Task::infer || (!path_.empty() && task.value_or(Task::detect) != Task::detect);
    if (choice.family == nullptr && !has_defaults) refuse_unknown(choice.reasons);
    return choice;
  }

  /// Whether the user or the model's metadata has set the pixels' values, with none left to a family's guess.
  [[nodiscard]] bool is_input_known(const Family& family) const {
    constexpr std::array<std::string_view, 4> kKeys{"input.channels", "input.range", "input.mean",
                                                    "input.std"};
    const Description guessed = family.description();
    const auto is_set = [&](std::string_view key) { return given_.has(key) || hints_.settings.has(key); };
    return std::ranges::any_of(kKeys, is_set) &&
           std::ranges::all_of(kKeys, [&](std::string_view key) { return is_set(key) || !guessed.has(key); });
  }

  /// Nothing shows a wrong input but poor results. Only [input] and [constants] of `chosen` have been read.
  [[nodiscard]] std::vector<std::string> warnings(const FamilyChoice& choice,
                                                  const Description& chosen) const {
    std::vector<std::string> all = hints_.warnings;
    if (!choice.anchor_warning.empty() && reading_.task != Task::infer) all.push_back(choice.anchor_warning);
    std::string guess;
    if (!choice.doubt.empty() && !is_input_known(*choice.family)) {
      guess = fmt::format("{} is taken for the shipped description \"{}\" by its shapes alone. {}",
                          model_.path, choice.family->name, choice.doubt);
    } else if (choice.family == nullptr && !describes_input_ && !hints_.settings.has("input.range")) {
      guess = fmt::format("Nothing says how {} wants its pictures, and many models want values from 0 to 1.",
                          model_.path);
    }
    if (guess.empty()) return all;
    const std::string toml = chosen.to_toml();
    all.push_back(
        fmt::format("{} It is fed as below, and its results are wrong if it was trained otherwise. To end "
                    "this warning, put "
                    "these lines in {} and correct them if need be:\n\n{}",
                    guess, where_, toml.substr(0, toml.find("\n["))));
    return all;
  }

  [[noreturn]] void refuse_unknown(const std::string& reasons) {
    fitter_.require_importable();
    const std::string advice =
        starting_point(fitter_, reading_.task ? reading_.task : task_of(given_), where_);
    fail(Cause::bad_model,
         "{}: no shipped description fits a model with {}\n{}To search for one, run `sluice inspect MODEL "
         "--try PICTURE`.\n{}",
         model_.path, fitter_.declared_ports(), reasons, advice);
  }

  const ModelOutline& model_;
  const Reading& reading_;
  Fitter fitter_;
  std::string path_;   // of the user's description; empty if there is none
  std::string where_;  // that, or where one would be found
  Description given_;
  bool describes_input_ = false;  // the user's own file has an [input] table
  Hints hints_;
};

}  // namespace

Findings Recipe::decode(Tensors outputs, int picture, const Sampling& sampling) const {
  require(outputs.size() == output_types.size(), "the model gave {} outputs, not {}", outputs.size(),
          output_types.size());
  Findings findings;
  if (sampling.source.width <= 0 || sampling.source.height <= 0) return findings;
  try {
    const auto agrees = [&](const auto& head) { return head->check(outputs, picture); };
    if (*checks_left > 0 && std::ranges::all_of(heads, agrees)) --*checks_left;
    for (const auto& head : heads) head->read(outputs, picture, sampling, findings);
  } catch (const Contradiction& found) {
    refuse_values(found, model_path, description_path);
  }
  if (input.clips_keypoints) {
    clip_to(sampling.source, findings.keypoints);
    for (Object& object : findings.objects) clip_to(sampling.source, object.keypoints);
  }
  return findings;
}

Recipe find_recipe(const ModelOutline& model, const Reading& reading) {
  // What is not the model's fault lies in the description, the labels or the options.
  Recipe recipe = with_cause(Cause::bad_setting, [&] { return RecipeFinder(model, reading).find(); });
  if (recipe.heads.size() == 1 && !recipe.input.is_temporal()) recipe.input.gate = recipe.heads[0]->gate();
  return recipe;
}

}  // namespace sluice
