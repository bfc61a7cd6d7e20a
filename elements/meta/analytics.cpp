#include "elements/meta/analytics.hpp"

#if SLUICE_ANALYTICS

#define GST_USE_UNSTABLE_API
#include <gst/analytics/analytics.h>
#include <gst/video/video.h>

#include <array>
#include <cmath>
#include <numbers>
#include <optional>
#include <utility>

namespace sluice {
namespace {

int whole(float position) { return static_cast<int>(std::lround(position)); }

GstVideoRectangle whole(const Box& box) {
  return {whole(box.x), whole(box.y), whole(box.x + box.w) - whole(box.x),
          whole(box.y + box.h) - whole(box.y)};
}

#if GST_CHECK_VERSION(1, 26, 0)

/// Shares the list's memory.
template <class T>
GstBuffer* wrap(const SharedList<T>& list) {
  if (list->empty()) return gst_buffer_new();
  const size_t size = list->size() * sizeof(T);
  return gst_buffer_new_wrapped_full(GST_MEMORY_FLAG_READONLY, const_cast<T*>(list->data()), size, 0, size,
                                     new SharedList<T>(list),
                                     [](gpointer held) { delete static_cast<SharedList<T>*>(held); });
}

/// Null for a tensor that GstTensor cannot hold: there, a size of 0 means an unknown size.
GstTensor* tensor_of(const RawTensor& tensor) {
  static constexpr std::array<std::pair<std::string_view, GstTensorDataType>, 13> kTypes{
      {{"f32", GST_TENSOR_DATA_TYPE_FLOAT32},
       {"f16", GST_TENSOR_DATA_TYPE_FLOAT16},
       {"bf16", GST_TENSOR_DATA_TYPE_BFLOAT16},
       {"f64", GST_TENSOR_DATA_TYPE_FLOAT64},
       {"i8", GST_TENSOR_DATA_TYPE_INT8},
       {"u8", GST_TENSOR_DATA_TYPE_UINT8},
       {"i16", GST_TENSOR_DATA_TYPE_INT16},
       {"u16", GST_TENSOR_DATA_TYPE_UINT16},
       {"i32", GST_TENSOR_DATA_TYPE_INT32},
       {"u32", GST_TENSOR_DATA_TYPE_UINT32},
       {"i64", GST_TENSOR_DATA_TYPE_INT64},
       {"u64", GST_TENSOR_DATA_TYPE_UINT64},
       {"bool", GST_TENSOR_DATA_TYPE_UINT8}}};
  const auto* type = std::ranges::find_if(kTypes, [&](const auto& one) { return one.first == tensor.type; });
  if (type == kTypes.end()) return nullptr;
  std::vector<gsize> sizes(std::max<size_t>(tensor.shape.size(), 1), 1);  // a scalar has one axis there
  std::ranges::copy(tensor.shape, sizes.begin());
  if (tensor.data->empty()) return nullptr;
  return gst_tensor_new_simple(g_quark_from_string(tensor.name.c_str()), type->second, wrap(tensor.data),
                               GST_TENSOR_DIM_ORDER_ROW_MAJOR, sizes.size(), sizes.data());
}

void add_tensors(GstBuffer* buffer, const std::vector<RawTensor>& before,
                 const std::vector<RawTensor>& after) {
  for (const RawTensor& tensor : after) {
    const RawTensor* old = find_named(before, tensor.name);
    GstTensor* made = old == nullptr || old->data != tensor.data ? tensor_of(tensor) : nullptr;
    if (made == nullptr) continue;
    GstTensorMeta* meta = gst_buffer_get_tensor_meta(buffer);
    if (meta == nullptr) meta = gst_buffer_add_tensor_meta(buffer);
    meta->tensors = g_renew(GstTensor*, meta->tensors, meta->num_tensors + 1);
    meta->tensors[meta->num_tensors++] = made;
  }
}

#endif

class Relations {
 public:
  explicit Relations(GstBuffer* buffer)
      : meta_(gst_buffer_get_analytics_relation_meta(buffer)), time_(buffer->pts) {
    if (meta_ == nullptr) meta_ = gst_buffer_add_analytics_relation_meta(buffer);
  }

  /// Of a frame or an object. Text is left out: a class is a GQuark, and those are never freed.
  template <class Owner>
  void add_findings(const Owner& before, const Owner& after, std::optional<guint> owner) {
    for (const Attribute& attribute : after.attributes) {
      const Attribute* old = find_named(before.attributes, attribute.name);
      if (attribute.kind != Attribute::Kind::label || (old != nullptr && old->text == attribute.text))
        continue;
      std::vector<Guess> guesses{{attribute.text, attribute.label_id, attribute.confidence}};
      guesses.insert(guesses.end(), attribute.runners_up.begin(), attribute.runners_up.end());
      relate(owner, add_classes(guesses));
    }
#if GST_CHECK_VERSION(1, 26, 0)
    for (const ClassMask& classes : after.class_masks) {
      const ClassMask* old = find_named(before.class_masks, classes.name);
      if (old == nullptr || old->mask.cells != classes.mask.cells) relate(owner, add_class_mask(classes));
    }
#endif
  }

  /// Elements append objects, and the tracker also drops and relabels some. None reorders them or alters a
  /// box.
  void add_objects(const std::vector<Object>& before, const std::vector<Object>& after,
                   std::vector<AnalyticsIds>& ids, std::optional<guint> parent) {
    std::vector<AnalyticsIds> old_ids = std::exchange(ids, std::vector<AnalyticsIds>(after.size()));
    const auto known = before.begin() + std::min(std::ssize(before), std::ssize(old_ids));
    auto next = before.begin();
    const Object nothing;
    for (size_t index = 0; index < after.size(); ++index) {
      const Object& object = after[index];
      const auto same = std::find_if(next, known, [&](const Object& one) {
        return one.confidence == object.confidence && one.box.x == object.box.x &&
               one.box.y == object.box.y && one.box.w == object.box.w && one.box.h == object.box.h;
      });
      const bool is_new = same == known;
      ids[index] =
          is_new ? AnalyticsIds{add_object(object, parent)} : std::move(old_ids[same - before.begin()]);
      if (!is_new) next = same + 1;
      const Object& old = is_new ? nothing : *same;
      const guint id = ids[index].id;
      if (object.track != 0 && object.track != old.track) relate(id, add_track(object));
      add_findings(old, object, id);
      add_objects(old.children, object.children, ids[index].children, id);
    }
  }

 private:
  void relate(std::optional<guint> owner, guint id) {
    if (owner) gst_analytics_relation_meta_set_relation(meta_, GST_ANALYTICS_REL_TYPE_RELATE_TO, *owner, id);
  }

  guint add_box(const Object& object) {
    const GQuark label = g_quark_from_string(object.label.c_str());
    GstAnalyticsODMtd made{};
#if GST_CHECK_VERSION(1, 26, 0)
    if (const std::optional<RotatedBox>& turned = object.rotated) {
      const auto [x, y, w, h] = whole(
          Box{turned->centre_x - turned->w / 2, turned->centre_y - turned->h / 2, turned->w, turned->h});
      const float turns = turned->degrees / 360;
      gst_analytics_relation_meta_add_oriented_od_mtd(
          meta_, label, x, y, w, h, (turns - std::floor(turns)) * 2 * std::numbers::pi_v<float>,
          object.confidence, &made);
      return made.id;
    }
#endif
    const auto [x, y, w, h] = whole(object.box);
    gst_analytics_relation_meta_add_od_mtd(meta_, label, x, y, w, h, object.confidence, &made);
    return made.id;
  }

  guint add_object(const Object& object, std::optional<guint> parent) {
    const guint id = add_box(object);
    if (parent) {
      gst_analytics_relation_meta_set_relation(meta_, GST_ANALYTICS_REL_TYPE_CONTAIN, *parent, id);
      gst_analytics_relation_meta_set_relation(meta_, GST_ANALYTICS_REL_TYPE_IS_PART_OF, id, *parent);
    }
#if GST_CHECK_VERSION(1, 26, 0)
    if (object.mask) {
      Mask mask = *object.mask;
      std::vector<uint8_t> cells = *mask.cells;
      for (uint8_t& cell : cells) cell /= 128;
      mask.cells = share(std::move(cells));
      relate(id, add_mask(mask, GST_SEGMENTATION_TYPE_INSTANCE, {0, 1}));
    }
#endif
    return id;
  }

  guint add_track(const Object& object) {
    GstAnalyticsTrackingMtd made{};
    gst_analytics_relation_meta_add_tracking_mtd(meta_, object.track, GST_CLOCK_TIME_NONE, &made);
    if (!object.predicted) gst_analytics_tracking_mtd_update_last_seen(&made, time_);
    return made.id;
  }

  guint add_classes(const std::vector<Guess>& guesses) {
    std::vector<gfloat> levels;
    std::vector<GQuark> labels;
    for (const Guess& guess : guesses) {
      levels.push_back(guess.confidence);
      labels.push_back(g_quark_from_string(guess.label.c_str()));
    }
    GstAnalyticsClsMtd made{};
    gst_analytics_relation_meta_add_cls_mtd(meta_, guesses.size(), levels.data(), labels.data(), &made);
    return made.id;
  }

#if GST_CHECK_VERSION(1, 26, 0)
  guint add_mask(const Mask& mask, GstSegmentationType type, std::vector<guint> regions) {
    GstBuffer* cells = wrap(mask.cells);
    std::array<gsize, GST_VIDEO_MAX_PLANES> offsets{};
    std::array<gint, GST_VIDEO_MAX_PLANES> strides{mask.columns};
    gst_buffer_add_video_meta_full(cells, GST_VIDEO_FRAME_FLAG_NONE, GST_VIDEO_FORMAT_GRAY8, mask.columns,
                                   mask.rows, 1, offsets.data(), strides.data());
    const auto [x, y, w, h] = whole(mask.area);
    GstAnalyticsSegmentationMtd made{};
    gst_analytics_relation_meta_add_segmentation_mtd(meta_, cells, type, regions.size(), regions.data(), x, y,
                                                     w, h, &made);
    return made.id;
  }

  guint add_class_mask(const ClassMask& classes) {
    constexpr float kUndefined = -1;
    std::vector<guint> regions;
    std::vector<Guess> guesses;
    for (const MaskClass& one : classes.present()) {
      regions.push_back(static_cast<guint>(one.label_id));
      guesses.push_back({one.label, one.label_id, kUndefined});
    }
    const guint id = add_mask(classes.mask, GST_SEGMENTATION_TYPE_SEMANTIC, regions);
    const guint names = add_classes(guesses);
    gst_analytics_relation_meta_set_relation(
        meta_,
        static_cast<GstAnalyticsRelTypes>(GST_ANALYTICS_REL_TYPE_RELATE_TO | GST_ANALYTICS_REL_TYPE_N_TO_N),
        id, names);
    return id;
  }
#endif

  GstAnalyticsRelationMeta* meta_;
  GstClockTime time_;
};

}  // namespace

void add_analytics(GstBuffer* buffer, const FrameResults& before, const FrameResults& after,
                   AnalyticsIds& ids) {
  const FrameResults nothing;
  // An element on the way may have dropped one meta and kept the other.
  const FrameResults& mirrored = gst_buffer_get_analytics_relation_meta(buffer) != nullptr ? before : nothing;
  Relations relations(buffer);
  relations.add_objects(mirrored.objects, after.objects, ids.children, std::nullopt);
  relations.add_findings(mirrored, after, std::nullopt);
#if GST_CHECK_VERSION(1, 26, 0)
  add_tensors(buffer, gst_buffer_get_tensor_meta(buffer) != nullptr ? before.tensors : nothing.tensors,
              after.tensors);
#endif
}

void remove_analytics(GstBuffer* buffer) {
  if (GstAnalyticsRelationMeta* meta = gst_buffer_get_analytics_relation_meta(buffer))
    gst_buffer_remove_meta(buffer, reinterpret_cast<GstMeta*>(meta));
}

}  // namespace sluice

#endif
