// A model that picks its own objects, by NMS or by rank, and lists each with its class number. The columns of
// one table may be spread over several outputs.

#include <algorithm>
#include <optional>

#include "core/base/text.hpp"
#include "core/media/decoders/decoder.hpp"
#include "core/media/decoders/extras.hpp"
#include "core/media/decoders/keypoint_fields.hpp"
#include "core/media/decoders/value_checks.hpp"
#include "core/media/descriptions/labels/labels.hpp"

namespace sluice {
namespace {

enum Field : uint8_t { x1, y1, x2, y2, cx, cy, w, h, score, class_id, picture_id, points, skip, kFields };
constexpr std::array<std::string_view, kFields> kFieldNames{
    "x1", "y1", "x2", "y2", "cx", "cy", "w", "h", "score", "class", "picture", "keypoints", "skip"};

/// In the pixels of the model's input.
Keypoint read_unit(Description& description, std::string_view key, const DecoderInputs& model) {
  if (!description.flag(key, "pixels", "fraction")) return {1, 1};
  return {static_cast<float>(model.width), static_cast<float>(model.height)};
}

class ListDecoder final : public Decoder {
 public:
  ListDecoder(Description& description, const DecoderInputs& model)
      : unit_(read_unit(description, "detect.box-units", model)), side_(std::max(model.width, model.height)) {
    read_columns(description, model);
    if (description.has("detect.count")) {
      count_ = model.any_output(description.text("detect.count", ""));
      const Type& type = model.outputs[*count_].type;
      if (!type.is_static() || type.count() != model.batch) model.misfit(*count_, "one number a picture");
    }
    for (const std::string& name : description.texts("detect.outputs", {usual_output(model, extras_)})) {
      parts_.push_back({model.any_output(name)});
    }
    measure_parts(model);
  }

  [[nodiscard]] int classes() const override { return 0; }
  [[nodiscard]] bool rotates() const override { return extras_ == Extras::angle; }
  [[nodiscard]] std::optional<Prototypes> prototypes() const override { return prototypes_; }

  void find(Tensors outputs, int picture, Candidates& candidates) const override {
    const std::vector<Tensor> table = table_of(outputs, picture);
    for (const int64_t row : rows_of(outputs, table, picture)) {
      const auto field = [&](Field which) { return cell(table, row, *columns_[which]); };
      if (!candidates.passes(field(score))) continue;
      const float id = columns_[class_id] ? field(class_id) : 0;
      if (!candidates.check(id)) continue;
      require(id >= 0 && id < kMaxLabels && id == std::floor(id),
              "the model gave {} as a class number, so detect.columns of its description is not its own", id);
      candidates.add({edges(table, row), field(score), static_cast<int>(id), row,
                      rotates() ? cell(table, row, named_) : 0});
    }
  }

  [[nodiscard]] bool check(Tensors outputs, int picture) const override {
    using Row = RowSample::Row;
    const std::vector<Tensor> table = table_of(outputs, picture);
    const std::vector<int64_t> rows = rows_of(outputs, table, picture);
    const bool as_corners = format_ == BoxFormat::xyxy;
    const std::array fields{box_[0], box_[1], box_[2], box_[3], score, class_id};
    const RowSample sample(std::ssize(rows), fields.size(), [&](int64_t row, int64_t field) {
      return columns_[fields[field]] ? cell(table, rows[row], *columns_[fields[field]]) : 0;
    });
    const auto odd = std::ranges::find_if(sample.rows(), [](const Row& row) { return !is_whole(row[5]); });
    if (odd != sample.rows().end()) contradict_columns(sample, table, rows[odd->index], (*odd)[5]);
    if (sample.are_offsets()) contradict_undecoded();
    if (as_corners && sample.are_sizes()) {
      const std::string columns = columns_remedy({{x1, cx}, {y1, cy}, {x2, w}, {y2, h}});
      if (!is_plain() || !sample.are_fractions(side_))
        throw Contradiction("its boxes are not corners", {columns});
      throw Contradiction("its boxes are centres and sizes, in fractions",
                          {"# As the whole file, for Ultralytics' RT-DETR:\nfamily = \"yolo-rt-detr\"",
                           "# For any other:\n" + columns + "\nbox-units = \"fraction\""});
    }
    if (!as_corners && sample.are_corners())
      throw Contradiction("its boxes are corners", {columns_remedy({{cx, x1}, {cy, y1}, {w, x2}, {h, y2}})});
    check_box_units(sample, unit_.x > 1, side_);
    if (!rows.empty() && columns_[points] && point_unit_.x == 1)
      check_keypoint_units(point_fields_.read(cells(table, rows[0], *columns_[points], point_values_)),
                           edges(table, rows[0]));
    return !sample.empty();
  }

  [[nodiscard]] std::optional<std::vector<Keypoint>> keypoints(Tensors outputs, int picture,
                                                               const Candidate& found) const override {
    if (!columns_[points]) return std::vector<Keypoint>();
    const std::vector<float> values =
        cells(table_of(outputs, picture), found.row, *columns_[points], point_values_);
    return all_finite(values) ? std::optional(point_fields_.read(values, point_unit_)) : std::nullopt;
  }

  [[nodiscard]] std::vector<float> mask_weights(Tensors outputs, int picture,
                                                const Candidate& found) const override {
    return cells(table_of(outputs, picture), found.row, named_, prototypes_->count);
  }

 private:
  struct Part {
    size_t output = 0;
    int64_t columns = 1;
  };

  /// The rows that hold an object of this picture.
  [[nodiscard]] std::vector<int64_t> rows_of(Tensors outputs, const std::vector<Tensor>& table,
                                             int picture) const {
    int64_t length = table[0].count() / parts_[0].columns;
    if (count_) length = std::min(length, outputs[*count_].to_ints().at(static_cast<size_t>(picture)));
    std::vector<int64_t> rows;
    for (int64_t row = 0; row < length; ++row) {
      const float owner =
          columns_[picture_id] ? cell(table, row, *columns_[picture_id]) : static_cast<float>(picture);
      if (owner < 0) break;
      // Lists of a fixed length are filled up with zeros.
      const float confidence = cell(table, row, *columns_[score]);
      if (owner == static_cast<float>(picture) && (confidence > 0 || !std::isfinite(confidence)))
        rows.push_back(row);
    }
    return rows;
  }

  /// One output of six columns, which is also the shape of some heads that are no list.
  [[nodiscard]] bool is_plain() const {
    return parts_.size() == 1 && parts_[0].columns == 6 && has_batch_axis_;
  }

  /// The columns as they are described, but for these pairs of an old field and a new one.
  [[nodiscard]] std::string columns_remedy(std::initializer_list<std::pair<Field, Field>> changes) const {
    Description::Texts names;
    for (const Field field : order_) {
      const auto* change = std::ranges::find(changes, field, &std::pair<Field, Field>::first);
      names.push_back(fmt::format("\"{}\"", kFieldNames[change != changes.end() ? change->second : field]));
    }
    return fmt::format("[detect]\ncolumns = [{}]", joined(names));
  }

  /// For a class number, `id` in `row`, that is not whole.
  [[noreturn]] void contradict_columns(const RowSample& sample, const std::vector<Tensor>& table, int64_t row,
                                       float id) const {
    using Row = RowSample::Row;
    const std::string finding = fmt::format("it gave {} as a class number", id);
    const auto each = [&](const RowSample::Test& test) { return std::ranges::all_of(sample.rows(), test); };
    if (each([](const Row& one) { return is_whole(one[4]) && is_probability(one[5]); }))
      throw Contradiction(finding, {columns_remedy({{score, class_id}, {class_id, score}})});
    if (is_plain() &&
        sample.all([](const Row& one) { return is_probability(one[4]) && is_probability(one[5]); })) {
      if (sample.are_fractions(side_))
        throw Contradiction(finding, {"# As the whole file, for Ultralytics' RT-DETR with two "
                                      "classes:\nfamily = \"yolo-rt-detr-scores\""});
      throw Contradiction(finding,
                          {"# As the whole file, for a YOLOv5 or YOLOv7 with one class:\nfamily = \"yolov5\"",
                           "# As the whole file, for a YOLOv8 or later with two classes:\nfamily = "
                           "\"yolov8\"\n[detect]\nlayout = \"by-row\""});
    }
    Description::Texts values;
    for (int64_t column = 0; column < named_; ++column)
      values.push_back(fmt::format("{:g}", cell(table, row, column)));
    throw Contradiction(fmt::format("{}, in the row [{}]. List what each of these is in detect.columns",
                                    finding, joined(values)));
  }

  void read_columns(Description& description, const DecoderInputs& model) {
    extras_ = read_extras(description, model);
    const Description::Texts names =
        description.texts("detect.columns", {"x1", "y1", "x2", "y2", "score", "class"});
    for (const std::string& written : names) {
      const auto* known = std::find_if(kFieldNames.begin(), kFieldNames.end(), [&](std::string_view name) {
        return equal_ignoring_case(name, trimmed(written));
      });
      const auto field = static_cast<size_t>(known - kFieldNames.begin());
      if (field == kFields || (field != skip && columns_[field])) {
        description.refuse("detect.columns",
                           fmt::format("has \"{}\", but takes at most one each of {}", written,
                                       joined(Description::Texts(kFieldNames.begin(), kFieldNames.end()))));
      }
      order_.push_back(static_cast<Field>(field));
      columns_[field] = named_;
      named_ += field == points ? read_points(description, model) : 1;
    }
    width_ = named_ + (extras_ == Extras::angle ? 1 : 0);
    if (extras_ == Extras::keypoints && !columns_[points]) {
      columns_[points] = named_;
      width_ += read_points(description, model);
    }
    if (extras_ == Extras::mask) {
      prototypes_ = read_prototypes(description, model);
      width_ += prototypes_->count;
    }
    const auto has = [&](Field a, Field b) { return columns_[a] && columns_[b]; };
    if (has(x1, y1)) {
      format_ = has(x2, y2) ? BoxFormat::xyxy : BoxFormat::xywh;
      box_ = has(x2, y2) ? std::array{x1, y1, x2, y2} : std::array{x1, y1, w, h};
    }
    if (!has(box_[0], box_[1]) || !has(box_[2], box_[3]) || !columns_[score]) {
      description.refuse("detect.columns", "needs score, and x1, y1, x2, y2 or x1, y1, w, h or cx, cy, w, h");
    }
  }

  /// Gives the number of columns that the keypoints take.
  int read_points(Description& description, const DecoderInputs& model) {
    point_fields_ = KeypointFields(description, "detect", 3);
    point_unit_ = read_unit(description, "detect.keypoint-units", model);
    return point_values_ = read_keypoint_count(description) * point_fields_.size();
  }

  /// An output of one axis fewer than the others is one column.
  void measure_parts(const DecoderInputs& model) {
    size_t rank = 2;
    for (const Part& part : parts_) rank = std::max(rank, model.outputs[part.output].type.rank());
    has_batch_axis_ = rank > 2 && !columns_[picture_id];
    int64_t total = 0;
    for (Part& part : parts_) {
      const Shape& shape = model.outputs[part.output].type.shape;
      if (shape.size() == rank) part.columns = shape.back();
      total += part.columns;
      const bool tells_pictures_apart = has_batch_axis_ ? !shape.empty() && shape[0] == model.batch
                                                        : model.batch == 1 || columns_[picture_id];
      if (shape.size() + 1 < rank || part.columns < 1 || !tells_pictures_apart ||
          (&part == &parts_.back() && total != width_)) {
        model.misfit(part.output, fmt::format("[{},objects,{}]{}", model.batch, width_,
                                              parts_.size() > 1 ? " from its outputs together" : ""));
      }
    }
  }

  [[nodiscard]] std::vector<Tensor> table_of(Tensors outputs, int picture) const {
    std::vector<Tensor> table;
    for (const Part& part : parts_) {
      const Tensor& output = outputs[part.output];
      table.push_back((has_batch_axis_ ? output.row(picture) : output).cast(Element::f32));
      require(table.back().count() / part.columns == table[0].count() / parts_[0].columns,
              "the model's outputs list different numbers of objects: {} and {}", to_string(table[0].shape()),
              to_string(table.back().shape()));
    }
    return table;
  }

  [[nodiscard]] float cell(const std::vector<Tensor>& table, int64_t row, int64_t column) const {
    size_t part = 0;
    while (column >= parts_[part].columns) column -= parts_[part++].columns;
    return table[part].as<float>()[row * parts_[part].columns + column];
  }

  [[nodiscard]] std::vector<float> cells(const std::vector<Tensor>& table, int64_t row, int64_t first,
                                         int count) const {
    std::vector<float> values;
    for (int i = 0; i < count; ++i) values.push_back(cell(table, row, first + i));
    return values;
  }

  [[nodiscard]] Edges edges(const std::vector<Tensor>& table, int64_t row) const {
    const auto value = [&](int index) { return cell(table, row, *columns_[box_[index]]); };
    return edges_of(format_, unit_, {value(0), value(1), value(2), value(3)});
  }

  Keypoint unit_;
  int side_;
  Extras extras_ = Extras::none;
  std::optional<Prototypes> prototypes_;
  KeypointFields point_fields_;
  Keypoint point_unit_;
  int point_values_ = 0;
  std::vector<Field> order_;  ///< as described
  std::vector<Part> parts_;
  std::array<std::optional<int64_t>, kFields> columns_;
  BoxFormat format_ = BoxFormat::cxcywh;
  std::array<Field, 4> box_{cx, cy, w, h};  ///< the fields that make a box of that format
  int64_t named_ = 0;                       ///< the columns before the extras
  int64_t width_ = 0;                       ///< all columns
  std::optional<size_t> count_;
  bool has_batch_axis_ = true;
};

}  // namespace

DecoderKind list_decoder() {
  return {"list",
          {"outputs", "columns", "count", "box-units", "extras", "keypoints", "keypoint-values",
           "keypoint-fields", "keypoint-units", "z-scale", "prototypes"},
          [](Description& description, const DecoderInputs& model) {
            return std::make_unique<ListDecoder>(description, model);
          }};
}

}  // namespace sluice
