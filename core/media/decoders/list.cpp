// A model that picks its own objects, by NMS or by rank, and lists each with its class number. The columns of
// one table may be spread over several outputs.

#include <algorithm>
#include <optional>

#include "core/base/text.hpp"
#include "core/media/decoders/decoder.hpp"
#include "core/media/decoders/value_checks.hpp"
#include "core/media/descriptions/labels/labels.hpp"

namespace sluice {
namespace {

enum Field : uint8_t { x1, y1, x2, y2, cx, cy, w, h, score, class_id, picture_id, skip, kFields };
constexpr std::array<std::string_view, kFields> kFieldNames{"x1", "y1", "x2",    "y2",    "cx",      "cy",
                                                            "w",  "h",  "score", "class", "picture", "skip"};

class ListDecoder final : public Decoder {
 public:
  ListDecoder(Description& description, const DecoderInputs& model)
      : unit_(read_box_unit(description, model, false)),
        side_(std::max(model.width, model.height)),
        extras_(read_extras(description, model)) {
    for (const std::string& name : description.texts("detect.outputs", {model.outputs.at(0).name})) {
      parts_.push_back({model.any_output(name)});
    }
    named_ = read_columns(description);
    measure_parts(model);
    if (description.has("detect.count")) {
      count_ = model.any_output(description.text("detect.count", ""));
      const Type& type = model.outputs[*count_].type;
      if (!type.is_static() || type.count() != model.batch) model.misfit(*count_, "one number a picture");
    }
  }

  [[nodiscard]] int classes() const override { return 0; }
  [[nodiscard]] Extras extras() const override { return extras_; }

  void find(Tensors outputs, int picture, Candidates& candidates) const override {
    const std::vector<Tensor> table = table_of(outputs, picture);
    for (const int64_t row : rows_of(outputs, table, picture)) {
      const auto field = [&](Field which) { return cell(table, row, *columns_[which]); };
      if (!candidates.passes(field(score))) continue;
      const float id = columns_[class_id] ? field(class_id) : 0;
      if (!candidates.check(id)) continue;
      require(id >= 0 && id < kMaxLabels && id == std::floor(id),
              "the model gave {} as a class number, so detect.columns of its description is not its own", id);
      const std::array box{field(box_[0]), field(box_[1]), field(box_[2]), field(box_[3])};
      candidates.add({edges_of(format_, unit_, box), field(score), static_cast<int>(id), row,
                      extras_.kind == Extras::Kind::angle ? cell(table, row, named_) : 0});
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
    return !sample.empty();
  }

  [[nodiscard]] std::vector<float> extra_values(Tensors outputs, int picture, int64_t row) const override {
    const std::vector<Tensor> table = table_of(outputs, picture);
    std::vector<float> extra;
    for (int i = 0; i < extras_.values; ++i) extra.push_back(cell(table, row, named_ + i));
    return extra;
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
    Description::Texts names(named_, "\"skip\"");
    for (size_t field = 0; field < kFields; ++field) {
      const auto* change =
          std::ranges::find(changes, static_cast<Field>(field), &std::pair<Field, Field>::first);
      if (columns_[field])
        names[*columns_[field]] =
            fmt::format("\"{}\"", kFieldNames[change != changes.end() ? size_t{change->second} : field]);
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

  int64_t read_columns(Description& description) {
    const Description::Texts names =
        description.texts("detect.columns", {"x1", "y1", "x2", "y2", "score", "class"});
    for (size_t column = 0; column < names.size(); ++column) {
      const auto* known = std::find_if(kFieldNames.begin(), kFieldNames.end(), [&](std::string_view name) {
        return equal_ignoring_case(name, trimmed(names[column]));
      });
      const auto field = static_cast<size_t>(known - kFieldNames.begin());
      if (field == kFields || (field != skip && columns_[field])) {
        description.refuse("detect.columns",
                           fmt::format("has \"{}\", but takes at most one each of {}", names[column],
                                       joined(Description::Texts(kFieldNames.begin(), kFieldNames.end()))));
      }
      columns_[field] = static_cast<int64_t>(column);
    }
    const auto has = [&](Field a, Field b) { return columns_[a] && columns_[b]; };
    if (has(x1, y1)) {
      format_ = has(x2, y2) ? BoxFormat::xyxy : BoxFormat::xywh;
      box_ = has(x2, y2) ? std::array{x1, y1, x2, y2} : std::array{x1, y1, w, h};
    }
    if (!has(box_[0], box_[1]) || !has(box_[2], box_[3]) || !columns_[score]) {
      description.refuse("detect.columns", "needs score, and x1, y1, x2, y2 or x1, y1, w, h or cx, cy, w, h");
    }
    return std::ssize(names);
  }

  /// An output of one axis fewer than the others is one column.
  void measure_parts(const DecoderInputs& model) {
    size_t rank = 2;
    for (const Part& part : parts_) rank = std::max(rank, model.outputs[part.output].type.rank());
    has_batch_axis_ = rank > 2 && !columns_[picture_id];
    const int64_t needed = named_ + extras_.values;
    int64_t total = 0;
    for (Part& part : parts_) {
      const Shape& shape = model.outputs[part.output].type.shape;
      if (shape.size() == rank) part.columns = shape.back();
      total += part.columns;
      const bool tells_pictures_apart = has_batch_axis_ ? !shape.empty() && shape[0] == model.batch
                                                        : model.batch == 1 || columns_[picture_id];
      if (shape.size() + 1 < rank || part.columns < 1 || !tells_pictures_apart ||
          (&part == &parts_.back() && total != needed)) {
        model.misfit(part.output, fmt::format("[{},objects,{}]{}", model.batch, needed,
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

  Keypoint unit_;
  int side_;
  Extras extras_;
  std::vector<Part> parts_;
  std::array<std::optional<int64_t>, kFields> columns_;
  BoxFormat format_ = BoxFormat::cxcywh;
  std::array<Field, 4> box_{cx, cy, w, h};  ///< the fields that make a box of that format
  int64_t named_ = 0;                       ///< the columns before the extras
  std::optional<size_t> count_;
  bool has_batch_axis_ = true;
};

}  // namespace

DecoderKind list_decoder() {
  return {
      "list",
      {"outputs", "columns", "count", "box-units", "extras", "keypoints", "keypoint-values", "prototypes"},
      make_decoder<ListDecoder>};
}

}  // namespace sluice
