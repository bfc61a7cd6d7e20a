#include "core/media/decoders/dense/dense_decoder.hpp"

#include "core/media/decoders/extras.hpp"

namespace sluice::dense {
namespace {

class DenseDecoder final : public Decoder {
 public:
  DenseDecoder(Choices head, Checks checks) : head_(std::move(head)), checks_(checks) {}

  [[nodiscard]] int classes() const override { return head_.classes(); }
  [[nodiscard]] bool has_leading_background() const override { return head_.scoring.first_class() == 1; }
  [[nodiscard]] bool rotates() const override { return head_.fields.width(Field::angle) > 0; }
  [[nodiscard]] std::optional<Prototypes> prototypes() const override { return head_.prototypes; }

  void find(Tensors outputs, int picture, Candidates& candidates) const override {
    const Rows rows(head_.fields, outputs, picture);
    const std::vector<Hit> hits = head_.scoring.find(rows, candidates);
    if (checks_.every_frame != nullptr) checks_.every_frame(head_, rows, hits);
    for (const Hit& hit : hits) candidates.add(head_.candidate(rows, hit));
  }

  [[nodiscard]] bool check(Tensors outputs, int picture) const override {
    return checks_.first_frames(head_, Rows(head_.fields, outputs, picture));
  }

  [[nodiscard]] Gate gate(float threshold) const override {
    const Scoring& scoring = head_.scoring;
    if (!scoring.has_objectness && scoring.activation == Scoring::Activation::softmax) return {};
    const Field deciding = scoring.has_objectness ? Field::objectness : Field::scores;
    Gate gate{{}, scoring.least_value(threshold)};
    for (const Field field : {Field::centre, Field::size, Field::objectness, Field::scores, Field::keypoints,
                              Field::mask, Field::angle}) {
      // A peak is told by its neighbours' scores.
      if (field == Field::scores && field != deciding && scoring.peak_reach > 0) continue;
      const int skipped = field == Field::scores && field == deciding ? scoring.first_class() : 0;
      const int values = field == Field::scores && field == deciding ? classes() : head_.fields.width(field);
      int64_t first_cell = 0;
      for (const Level* level = head_.fields.levels().data();
           const Block& block : head_.fields.blocks(field)) {
        if (block.open_axis) return {};
        gate.blocks.push_back({field == deciding,
                               static_cast<uint32_t>(block.output),
                               first_cell,
                               block.start + skipped * block.steps.value,
                               {level->grid.cells(), level->anchors, values},
                               {block.steps.cell, block.steps.anchor, block.steps.value}});
        first_cell += level++->grid.cells();
      }
    }
    return gate;
  }

  [[nodiscard]] std::optional<std::vector<Keypoint>> keypoints(Tensors outputs, int picture,
                                                               const Candidate& found) const override {
    if (head_.points.count == 0) return std::vector<Keypoint>();
    const Site site = head_.fields.site_of(found.row);
    const std::vector<float> values = Rows(head_.fields, outputs, picture).all(Field::keypoints, site);
    if (!all_finite(values)) return std::nullopt;
    return head_.points.decode(values, head_.anchors.at(site), found.edges);
  }

  [[nodiscard]] std::vector<float> mask_weights(Tensors outputs, int picture,
                                                const Candidate& found) const override {
    return Rows(head_.fields, outputs, picture).all(Field::mask, head_.fields.site_of(found.row));
  }

 private:
  Choices head_;
  Checks checks_;
};

}  // namespace

Choices Choices::read(Description& description, const DecoderInputs& model) {
  const FieldList list(description);
  const BoxCoding::Kind kind = BoxCoding::read_kind(description);
  Anchors anchors(description, model, kind != BoxCoding::Kind::decoded);
  const Layout layout = Layout::read(description, anchors);
  BoxCoding box = BoxCoding::read(description, kind, list, anchors);
  const Scoring scoring = Scoring::read(description, list, anchors);
  KeypointCoding points;
  if (list.has(Field::keypoints)) points = KeypointCoding::read(description, box, anchors);
  std::optional<Prototypes> prototypes;
  if (list.has(Field::mask)) {
    std::vector<Grid> grids;
    for (const Level& level : anchors.levels()) grids.push_back(level.grid);
    prototypes = read_prototypes(description, model, grids);
  }

  FieldWidths widths;
  widths[Field::centre] = widths[Field::size] = 2 * box.bins;
  widths[Field::objectness] = widths[Field::angle] = widths[Field::skip] = 1;
  widths[Field::scores] = scoring.backgrounds();
  widths[Field::keypoints] = points.width();
  widths[Field::mask] = prototypes ? prototypes->count : 0;
  FieldMap fields(list, widths, anchors, layout, model);
  return {std::move(anchors), std::move(fields), scoring, std::move(box), std::move(points), prototypes};
}

Candidate Choices::candidate(const Rows& rows, const Hit& hit) const {
  Candidate found = box.decode(rows, hit.site, anchors.at(hit.site));
  found.score = hit.score;
  found.class_id = hit.class_id;
  found.row = fields.row_of(hit.site);
  return found;
}

std::unique_ptr<const Decoder> make_decoder(Choices head, Checks checks) {
  return std::make_unique<DenseDecoder>(std::move(head), checks);
}

}  // namespace sluice::dense
