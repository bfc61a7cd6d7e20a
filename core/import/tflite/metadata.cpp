#include "core/import/tflite/metadata.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "core/base/zip.hpp"
#include "core/import/tflite/metadata_generated.h"
#include "core/import/tflite/model.hpp"

namespace sluice::tflite {
namespace {

constexpr uint64_t kMaxPackedBytes = 16 << 20;  // of all the files that are read, together
constexpr size_t kMaxEntries = 4096;
constexpr size_t kMaxEntryBytes = 64 << 20;  // of all together; tables may share one large list
constexpr std::array<std::string_view, 2> kUltralyticsFiles{"metadata.json", "temp_meta.txt"};

/// A FlatBuffer that lies within another. It is copied, since it need not be aligned there.
template <class Root>
class Nested {
 public:
  Nested(std::string_view bytes, const char* identifier, std::string_view name) : bytes_(bytes) {
    require(bytes_.size() < FLATBUFFERS_MAX_BUFFER_SIZE &&
                flatbuffers::Verifier(reinterpret_cast<const uint8_t*>(bytes_.data()), bytes_.size())
                    .VerifyBuffer<Root>(identifier),
            "the model's {} is cut short or damaged; download the model again, or write its metadata again",
            name);
  }
  const Root* operator->() const { return flatbuffers::GetRoot<Root>(bytes_.data()); }

 private:
  std::string bytes_;
};

template <class T>
std::vector<const T*> tables_of(const Tables<T>* list) {
  return list == nullptr ? std::vector<const T*>() : std::vector<const T*>(list->begin(), list->end());
}

std::string words_of(const flatbuffers::Vector<float>* list) {
  return list == nullptr ? "" : fmt::to_string(fmt::join(std::vector(list->begin(), list->end()), " "));
}

/// `order` has the column of the left side (or the centre's x), then those of the other three values.
std::string box_columns(const described::Boxes& boxes) {
  using Names = std::array<std::string_view, 4>;
  const Names names = boxes.type() == described::BoxType::CENTER       ? Names{"cx", "cy", "w", "h"}
                      : boxes.type() == described::BoxType::UPPER_LEFT ? Names{"x1", "y1", "w", "h"}
                                                                       : Names{"x1", "y1", "x2", "y2"};
  const Ints usual{0, 1, 2, 3};
  const Ints order = count_of(boxes.order()) > 0 ? ints_of(boxes.order()) : usual;
  require(std::ranges::is_permutation(order, usual),
          "the model's metadata gives a box's values an order that is not one of 0, 1, 2 and 3");
  Names columns;
  for (size_t i = 0; i < names.size(); ++i) columns.at(order[i]) = names.at(i);
  return fmt::to_string(fmt::join(columns, " "));
}

class MetadataReader {
 public:
  explicit MetadataReader(const Model& model) : model_(model), main_(model.subgraph(0)) {}

  std::vector<MetadataEntry> read() {
    for (const schema::Metadata* entry : tables_of(model_.root().metadata())) {
      if (text_of(entry->name()) != "TFLITE_METADATA") continue;
      const Nested<described::Model> root(model_.buffer(entry->buffer()), described::ModelIdentifier(),
                                          "TFLITE_METADATA");
      if (count_of(root->subgraphs()) > 0) read_subgraph(*root->subgraphs()->Get(0));
      break;
    }
    read_producers();
    if (std::ranges::any_of(tables_of(main_.tensors()), &schema::Tensor::is_variable))
      add("tflite/variable-tensors", true);
    read_files();
    return std::move(entries_);
  }

 private:
  template <class Value>
  void add(std::string key, const Value& value) {
    const MetadataEntry& entry = entries_.emplace_back(MetadataEntry{std::move(key), fmt::to_string(value)});
    bytes_ += entry.key.size() + entry.value.size();
    require(entries_.size() <= kMaxEntries && bytes_ <= kMaxEntryBytes,
            "the model's metadata has over {} entries, or over {} MiB", kMaxEntries, kMaxEntryBytes >> 20);
  }

  void read_subgraph(const described::SubGraph& subgraph) {
    read_ports("input", subgraph.inputs(), count_of(main_.inputs()));
    read_ports("output", subgraph.outputs(), count_of(main_.outputs()));
    for (const described::Custom* custom : tables_of(subgraph.custom())) {
      if (custom->data() == nullptr) continue;
      const std::string name = text_of(custom->name());
      const std::string_view data(reinterpret_cast<const char*>(custom->data()->data()),
                                  custom->data()->size());
      if (name == "DETECTOR_METADATA") read_detector({data, nullptr, name});
      if (name == "SEGMENTER_METADATA") {
        const Nested<described::Segmenter> segmenter(data, nullptr, name);
        add("tflite/segmenter/activation", EnumNameActivation(segmenter->activation()));
      }
    }
  }

  void read_ports(std::string_view side, const Tables<described::Port>* ports, size_t count) {
    require(count_of(ports) == 0 || count_of(ports) == count,
            "the model has {} {}s, but its metadata describes {}; it may be another model's", count, side,
            count_of(ports));
    for (size_t i = 0; i < count_of(ports); ++i) {
      const described::Port& port = *ports->Get(i);
      const std::string prefix = fmt::format("tflite/{}/{}/", side, i);
      add(prefix + "name", text_of(port.name()));
      if (port.content() != nullptr) read_content(prefix, *port.content());
      for (const described::ProcessUnit* unit : tables_of(port.process_units())) read_step(prefix, *unit);
      for (const described::File* file : tables_of(port.files())) {
        if (file->type() != described::FileType::AXIS_LABELS &&
            file->type() != described::FileType::VALUE_LABELS)
          continue;
        add(prefix + "labels/" + text_of(file->locale()), text_of(file->name()));
        wanted_files_.insert(text_of(file->name()));
      }
    }
  }

  void read_content(const std::string& prefix, const described::Content& content) {
    if (const described::Image* image = content.properties_as_Image()) {
      add(prefix + "content", "image");
      add(prefix + "colour-space", EnumNameColourSpace(image->colour_space()));
      if (const described::Size* size = image->default_size())
        add(prefix + "size", fmt::format("{} {}", size->width(), size->height()));
    } else if (const described::Boxes* boxes = content.properties_as_Boxes()) {
      add(prefix + "content", "boxes");
      if (boxes->type() == described::BoxType::UNKNOWN) return;
      add(prefix + "box-columns", box_columns(*boxes));
      add(prefix + "box-units", boxes->units() == described::BoxUnits::PIXEL ? "pixels" : "fraction");
    } else if (const described::Audio* audio = content.properties_as_Audio()) {
      add(prefix + "content", "audio");
      add(prefix + "sample-rate", audio->sample_rate());
      add(prefix + "channels", audio->channels());
    }
  }

  void read_step(const std::string& prefix, const described::ProcessUnit& unit) {
    if (const described::Normalisation* normalisation = unit.step_as_Normalisation()) {
      add(prefix + "mean", words_of(normalisation->mean()));
      add(prefix + "std", words_of(normalisation->deviation()));
    }
    if (const described::Threshold* threshold = unit.step_as_Threshold())
      add(prefix + "threshold", threshold->score());
    if (unit.step_as_Calibration() != nullptr) add(prefix + "calibrated", true);
  }

  void read_detector(const Nested<described::Detector>& detector) {
    const described::Decoding* how = detector->decoding();
    require(how != nullptr && detector->anchors() != nullptr && detector->anchors()->fixed() != nullptr,
            "the model's DETECTOR_METADATA lacks its anchors or its decoding options");
    std::vector<float> anchors;
    for (const described::Anchor* anchor : tables_of(detector->anchors()->fixed()->anchors()))
      anchors.insert(anchors.end(), {anchor->x(), anchor->y(), anchor->width(), anchor->height()});
    add("tflite/detector/anchors", fmt::join(anchors, " "));
    add("tflite/detector/scales",
        fmt::format("{} {} {} {}", how->x_scale(), how->y_scale(), how->w_scale(), how->h_scale()));
    add("tflite/detector/row", fmt::format("{} {} {} {}", how->coordinates(), how->keypoint_offset(),
                                           how->keypoints(), how->keypoint_values()));
    add("tflite/detector/exponential-sizes", how->exponential_sizes());
    add("tflite/detector/sigmoid-scores", how->sigmoid_scores());
  }

  /// Looks through the ops that only change how a result is stored.
  void read_producers() {
    std::map<int64_t, std::pair<std::string, size_t>> made_by;
    for (const schema::Operator* op : tables_of(main_.operators())) {
      const std::string type = model_.type_of(*op);
      const bool passes_on =
          type == "QUANTIZE" || type == "DEQUANTIZE" || type == "RESHAPE" || type == "SQUEEZE";
      for (size_t i = 0; i < count_of(op->outputs()); ++i) {
        made_by[op->outputs()->Get(i)] =
            passes_on && count_of(op->inputs()) > 0 ? made_by[op->inputs()->Get(0)] : std::pair(type, i);
      }
    }
    for (size_t i = 0; i < count_of(main_.outputs()); ++i) {
      const auto& [type, result] = made_by[main_.outputs()->Get(i)];
      add(fmt::format("tflite/output/{}/made-by", i), type);
      add(fmt::format("tflite/output/{}/result", i), result);
    }
  }

  /// A model runs without its files, so a failure is kept for whoever needs one. Most models have no archive.
  void read_files() {
    std::vector<MetadataEntry> files;
    std::string failure = "it is not in the zip archive at the end of the model's file";
    try {
      const ZipArchive archive = ZipArchive::of_bytes(model_.contents());
      uint64_t room = kMaxPackedBytes;
      for (const std::string& name : archive.names()) {
        const bool is_labels = wanted_files_.contains(name);
        if (!is_labels && std::ranges::count(kUltralyticsFiles, name) == 0) continue;
        const std::string text = archive.read(name, room);
        room -= text.size();
        if (is_labels) files.push_back({"tflite/file/" + name, text});
        if (std::ranges::count(kUltralyticsFiles, name) != 0) files.push_back({name, text});
        wanted_files_.erase(name);
      }
    } catch (const Error& error) {
      failure = error.what();
    }
    for (const MetadataEntry& file : files) add(file.key, file.value);
    for (const std::string& name : wanted_files_) add("tflite/unreadable/" + name, failure);
  }

  const Model& model_;
  const schema::SubGraph& main_;
  std::vector<MetadataEntry> entries_;
  size_t bytes_ = 0;
  std::set<std::string> wanted_files_;
};

}  // namespace

std::vector<MetadataEntry> read_metadata(const Model& model) { return MetadataReader(model).read(); }

}  // namespace sluice::tflite
