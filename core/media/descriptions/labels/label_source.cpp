#include "core/media/descriptions/labels/label_source.hpp"

namespace sluice {

LabelSource::LabelSource(std::string file, std::string folder, std::function<Found()> metadata,
                         std::vector<std::string>& assumptions)
    : file_(std::move(file)),
      folder_(std::move(folder)),
      metadata_(std::move(metadata)),
      assumptions_(&assumptions) {}

LabelSource::Found LabelSource::find(Description& description, const std::string& table, size_t classes,
                                     const std::function<Labels(const std::string&)>& read) {
  const std::string list_key = table + ".labels";
  const std::string file_key = table + ".labels-file";
  ++heads_;
  if (description.states(list_key) && description.has(file_key)) {
    description.refuse(file_key, "cannot be given together with " + list_key);
  }
  if (!file_.empty()) return {read(file_), file_};
  if (description.has(file_key)) {
    const std::string name = Description(description).text(file_key, "");
    const std::string path = name.starts_with('/') || folder_.empty() ? name : folder_ + "/" + name;
    return {read(path), path};
  }
  if (description.states(list_key)) return {description.texts(list_key), description.origin(list_key)};
  // A model's metadata does not say which of several heads it names.
  Found found = table.find('.') == std::string::npos ? metadata_() : Found{};
  if (!found.origin.empty() || !description.has(list_key)) return found;
  // A family's labels are those of its published weights, not of every model retrained from them.
  const Labels shipped = Description(description).texts(list_key);
  const bool fits = shipped.size() == std::max<size_t>(classes, 1);  // a list does not say how many it has
  return fits ? Found{shipped, description.origin(list_key)} : Found{};
}

Labels LabelSource::labels(Description& description, const std::string& table, size_t classes,
                           bool leading_background) {
  if (classes > kMaxLabels)
    throw Misfit(fmt::format("it has {} classes; the limit is {}", classes, kMaxLabels));
  if (assumptions_ == nullptr) return {};
  KnownClasses known{classes};
  const std::string first_key = table + ".first-class";
  if (description.has(first_key)) known.first_class = description.integer(first_key, 0, 0, 1);
  if (description.has(table + ".labels") && !description.states(table + ".labels"))
    known.usual_count = Description(description).texts(table + ".labels").size();
  Found found =
      find(description, table, classes, [&](const std::string& path) { return read_labels(path, known); });
  Labels& labels = found.labels;
  if (found.origin.empty()) {
    assumptions_->push_back(fmt::format("the {}classes of [{}] have no labels, so they go by number",
                                        classes == 0 ? "" : fmt::format("{} ", classes), table));
    return numbers_as_labels(classes);
  }
  if (labels.size() == classes + 1 && leading_background) labels.erase(labels.begin());
  require(labels.size() == classes || (classes == 0 && !labels.empty()),
          "{} has {} labels, but the model has {} classes", found.origin, labels.size(),
          classes == 0 ? "one or more" : std::to_string(classes));
  assumptions_->push_back("the labels are from " + found.origin);
  description.settle(table + ".labels", labels);
  return std::move(labels);
}

Labels LabelSource::characters(Description& description, const std::string& table, size_t classes) {
  if (assumptions_ == nullptr) return {};
  Found found = find(description, table, classes, read_characters);
  Labels& characters = found.labels;
  require(!found.origin.empty(),
          "the model reads {} characters but does not say which: give them in a labels-file, one a line",
          classes);
  const size_t given = characters.size();
  if (given + 1 == classes) characters.emplace_back(" ");
  require(characters.size() == classes, "{} has {} characters, but the model reads {} beside its blank",
          found.origin, given, classes);
  assumptions_->push_back("the characters are from " + found.origin);
  description.settle(table + ".labels", characters);
  return std::move(characters);
}

void LabelSource::check_file_use() const {
  if (file_.empty()) return;
  require(heads_ > 0, "{} was given as labels-file, but the model's results have no labels", file_);
  require(heads_ == 1, "the model has {} heads with labels, so give each its own in the description, not {}",
          heads_, file_);
}

}  // namespace sluice
