// Each of the C API's types is one of Sluice's own structs under another name.

#include <gst/video/video.h>

#include <cmath>

#include "core/base/error.hpp"
#include "core/graph/type.hpp"
#include "core/media/results/validation.hpp"
#include "elements/meta/audio_meta.hpp"
#include "elements/meta/events.hpp"
#include "elements/meta/regions.hpp"
#include "elements/meta/results_meta.hpp"
#include "sluice/meta.h"

using namespace sluice;

// NOLINTBEGIN(bugprone-casting-through-void): of G_DEFINE_BOXED_TYPE
#define BOXED(Name, name, Native)                                                                            \
  [[maybe_unused]] static const Native& unwrap(const Name* self) {                                           \
    return *reinterpret_cast<const Native*>(self);                                                           \
  }                                                                                                          \
  [[maybe_unused]] static Native& unwrap(Name* self) { return *reinterpret_cast<Native*>(self); }            \
  static const Name* transfer_none(const Native* self) { return reinterpret_cast<const Name*>(self); }       \
  static Name* transfer_full(Native value) { return reinterpret_cast<Name*>(new Native(std::move(value))); } \
  Name* name##_copy(const Name* self) { return self != nullptr ? transfer_full(unwrap(self)) : nullptr; }    \
  void name##_free(Name* self) { delete reinterpret_cast<Native*>(self); }                                   \
  static Name* name##_duplicate(Name* self) { return name##_copy(self); }                                    \
  G_DEFINE_BOXED_TYPE(Name, name, name##_duplicate, name##_free)

BOXED(SluiceResults, sluice_results, FrameResults)
BOXED(SluiceObject, sluice_object, Object)
BOXED(SluiceAttribute, sluice_attribute, Attribute)
BOXED(SluiceTensor, sluice_tensor, RawTensor)
BOXED(SluiceMask, sluice_mask, Mask)
BOXED(SluiceClassMask, sluice_class_mask, ClassMask)
BOXED(SluiceMap, sluice_map, DenseMap)
BOXED(SluiceWindow, sluice_window, AudioWindow)
// NOLINTEND(bugprone-casting-through-void)

// As in GLib, a null argument is logged as the caller's mistake, and the call gives nothing.
#define NEEDS(condition) g_return_val_if_fail(condition, 0)

namespace {

template <class T>
const T* item(const std::vector<T>& list, guint index) {
  return index < list.size() ? &list[index] : nullptr;
}

template <class T>
void set_out(T* place, std::type_identity_t<T> value) {
  if (place != nullptr) *place = value;
}

void set_out(const Box& box, gfloat* x, gfloat* y, gfloat* w, gfloat* h) {
  set_out(x, box.x);
  set_out(y, box.y);
  set_out(w, box.w);
  set_out(h, box.h);
}

const gchar* set_out(const Guess* guess, gint* label_id, gfloat* confidence) {
  if (guess == nullptr) return nullptr;
  set_out(label_id, guess->label_id);
  set_out(confidence, guess->confidence);
  return guess->label.c_str();
}

/// Returns the result of `action`. If that throws, sets `error` and returns null or FALSE.
template <class Action>
auto translate_exceptions(GError** error, const Action& action) -> decltype(action()) {
  try {
    return action();
  } catch (const std::exception& failure) {
    g_set_error_literal(error, GST_CORE_ERROR, GST_CORE_ERROR_FAILED, failure.what());
    return {};
  }
}

}  // namespace

const SluiceResults* sluice_buffer_get_results(GstBuffer* buffer) {
  NEEDS(GST_IS_BUFFER(buffer));
  return transfer_none(find_results(buffer));
}

const SluiceWindow* sluice_buffer_get_window(GstBuffer* buffer, guint index) {
  NEEDS(GST_IS_BUFFER(buffer));
  const AudioResults* audio = find_audio_results(buffer);
  return audio != nullptr ? transfer_none(item(audio->windows, index)) : nullptr;
}

gboolean sluice_buffer_add_results(GstBuffer* buffer, const SluiceResults* additions, gint parent,
                                   GError** error) {
  NEEDS(GST_IS_BUFFER(buffer) && additions);
  return translate_exceptions(error, [&]() -> gboolean {
    require(gst_buffer_is_writable(buffer),
            "the buffer is not writable: in a pad probe, use sluice_probe_add_results");
    const FrameResults& more = unwrap(additions);
    for (const Object& object : more.objects) validate(object);
    validate(more.attributes);
    const FrameResults* earlier = find_results(buffer);
    FrameResults all = earlier != nullptr ? *earlier : FrameResults{gst::objects_of_regions(buffer)};
    require(parent >= -1 && parent < std::ssize(all.objects),
            "the frame has {} object(s), so none of index {}", all.objects.size(), parent);
    Object* owner = parent >= 0 ? &all.objects[static_cast<size_t>(parent)] : nullptr;
    gst::RegionWriter(buffer).add(more.objects, owner);
    std::ranges::copy(more.objects, std::back_inserter(owner != nullptr ? owner->children : all.objects));
    owner != nullptr ? merge_kinds(*owner, more) : merge_kinds(all, more);
    all.open_ended = true;
    all.events.insert(all.events.end(), more.events.begin(), more.events.end());
    set_results(buffer, std::move(all));
    return TRUE;
  });
}

gboolean sluice_probe_add_results(GstPadProbeInfo* info, const SluiceResults* additions, gint parent,
                                  GError** error) {
  NEEDS(info && GST_IS_BUFFER(info->data));
  info->data = gst_buffer_make_writable(GST_BUFFER_CAST(info->data));
  return sluice_buffer_add_results(GST_BUFFER_CAST(info->data), additions, parent, error);
}

/// Defines a function that gives one value of `self`, which `value` sees unwrapped as `it`.
#define GETTER(Result, function, Self, value) \
  Result function(const Self* self) {         \
    NEEDS(self);                              \
    const auto& it = unwrap(self);            \
    return value;                             \
  }

#define ITEM(Item, function, Self, list)                  \
  const Item* function(const Self* self, guint index) {   \
    NEEDS(self);                                          \
    return transfer_none(item(unwrap(self).list, index)); \
  }

GETTER(gboolean, sluice_results_is_inferred, SluiceResults, it.inferred)
ITEM(SluiceObject, sluice_results_get_object, SluiceResults, objects)
ITEM(SluiceAttribute, sluice_results_get_attribute, SluiceResults, attributes)
ITEM(SluiceClassMask, sluice_results_get_class_mask, SluiceResults, class_masks)
ITEM(SluiceMap, sluice_results_get_map, SluiceResults, maps)
ITEM(SluiceTensor, sluice_results_get_tensor, SluiceResults, tensors)

GETTER(const gchar*, sluice_object_get_label, SluiceObject, it.label.c_str())
GETTER(gint, sluice_object_get_label_id, SluiceObject, it.label_id)
GETTER(gfloat, sluice_object_get_confidence, SluiceObject, it.confidence)
GETTER(guint64, sluice_object_get_track, SluiceObject, it.track)
GETTER(gboolean, sluice_object_is_predicted, SluiceObject, it.predicted)
GETTER(const SluiceMask*, sluice_object_get_mask, SluiceObject, it.mask ? transfer_none(&*it.mask) : nullptr)
ITEM(SluiceObject, sluice_object_get_child, SluiceObject, children)
ITEM(SluiceAttribute, sluice_object_get_attribute, SluiceObject, attributes)
ITEM(SluiceClassMask, sluice_object_get_class_mask, SluiceObject, class_masks)
ITEM(SluiceTensor, sluice_object_get_tensor, SluiceObject, tensors)

GETTER(const gchar*, sluice_attribute_get_name, SluiceAttribute, it.name.c_str())
GETTER(const gchar*, sluice_attribute_get_text, SluiceAttribute, it.text.c_str())
GETTER(gint, sluice_attribute_get_label_id, SluiceAttribute,
       it.kind == Attribute::Kind::label ? it.label_id : -1)
GETTER(gfloat, sluice_attribute_get_confidence, SluiceAttribute, it.confidence)

GETTER(const gchar*, sluice_tensor_get_name, SluiceTensor, it.name.c_str())
GETTER(const gchar*, sluice_tensor_get_element, SluiceTensor, it.type.c_str())

GETTER(const gchar*, sluice_class_mask_get_name, SluiceClassMask, it.name.c_str())
GETTER(const SluiceMask*, sluice_class_mask_get_mask, SluiceClassMask, transfer_none(&it.mask))

GETTER(const gchar*, sluice_map_get_name, SluiceMap, it.name.c_str())

GETTER(gdouble, sluice_window_get_start, SluiceWindow, it.start)
GETTER(gdouble, sluice_window_get_end, SluiceWindow, it.end)

SluiceResults* sluice_results_new() { return transfer_full(FrameResults()); }

GstStructure* sluice_results_get_event(const SluiceResults* self, guint index) {
  NEEDS(self);
  const ZoneEvent* event = item(unwrap(self).events, index);
  return event != nullptr ? structure_of(*event) : nullptr;
}

GstStructure* sluice_results_get_count(const SluiceResults* self, guint index) {
  NEEDS(self);
  const ZoneCount* count = item(unwrap(self).counts, index);
  if (count == nullptr) return nullptr;
  return gst_structure_new("sluice-count", "zone", G_TYPE_STRING, count->name.c_str(), "in", G_TYPE_UINT64,
                           guint64{count->in}, "out", G_TYPE_UINT64, guint64{count->out}, "inside",
                           G_TYPE_UINT64, guint64{count->inside}, nullptr);
}

void sluice_results_add_object(SluiceResults* self, const SluiceObject* object) {
  g_return_if_fail(self && object);
  unwrap(self).objects.push_back(unwrap(object));
}

void sluice_results_add_attribute(SluiceResults* self, const SluiceAttribute* attribute) {
  g_return_if_fail(self && attribute);
  set_named(unwrap(self).attributes, unwrap(attribute));
}

void sluice_results_add_tensor(SluiceResults* self, const SluiceTensor* tensor) {
  g_return_if_fail(self && tensor);
  set_named(unwrap(self).tensors, unwrap(tensor));
}

void sluice_results_add_event(SluiceResults* self, const gchar* type, const gchar* zone, guint64 track,
                              const gchar* label) {
  g_return_if_fail(self && type && zone && label);
  unwrap(self).events.push_back({type, zone, track, label});
}

SluiceObject* sluice_object_new(const gchar* label, gint label_id, gfloat confidence, gfloat x, gfloat y,
                                gfloat w, gfloat h) {
  NEEDS(label);
  return transfer_full(Object{label, label_id, confidence, {x, y, w, h}});
}

void sluice_object_get_box(const SluiceObject* self, gfloat* x, gfloat* y, gfloat* w, gfloat* h) {
  g_return_if_fail(self);
  set_out(unwrap(self).box, x, y, w, h);
}

gboolean sluice_object_get_rotated(const SluiceObject* self, gfloat* centre_x, gfloat* centre_y, gfloat* w,
                                   gfloat* h, gfloat* degrees) {
  NEEDS(self);
  const std::optional<RotatedBox>& box = unwrap(self).rotated;
  if (!box) return FALSE;
  set_out({box->centre_x, box->centre_y, box->w, box->h}, centre_x, centre_y, w, h);
  set_out(degrees, box->degrees);
  return TRUE;
}

gboolean sluice_object_get_keypoint(const SluiceObject* self, guint index, gfloat* x, gfloat* y,
                                    gfloat* confidence) {
  NEEDS(self);
  const Keypoint* point = item(unwrap(self).keypoints, index);
  if (point == nullptr) return FALSE;
  set_out(x, point->x);
  set_out(y, point->y);
  set_out(confidence, point->confidence);
  return TRUE;
}

gboolean sluice_object_get_keypoint_z(const SluiceObject* self, guint index, gfloat* z) {
  NEEDS(self);
  const Keypoint* point = item(unwrap(self).keypoints, index);
  if (point == nullptr || !point->z) return FALSE;
  set_out(z, *point->z);
  return TRUE;
}

void sluice_object_set_track(SluiceObject* self, guint64 track) {
  g_return_if_fail(self);
  unwrap(self).track = track;
}

void sluice_object_set_mask(SluiceObject* self, const SluiceMask* mask) {
  g_return_if_fail(self && mask);
  unwrap(self).mask = unwrap(mask);
}

void sluice_object_add_keypoint(SluiceObject* self, gfloat x, gfloat y, gfloat confidence) {
  g_return_if_fail(self);
  unwrap(self).keypoints.push_back({x, y, confidence});
}

void sluice_object_add_keypoint_3d(SluiceObject* self, gfloat x, gfloat y, gfloat z, gfloat confidence) {
  g_return_if_fail(self);
  unwrap(self).keypoints.push_back({x, y, confidence, z});
}

void sluice_object_add_child(SluiceObject* self, const SluiceObject* child) {
  g_return_if_fail(self && child);
  Object copy = unwrap(child);  // which may be `self`
  unwrap(self).children.push_back(std::move(copy));
}

void sluice_object_add_attribute(SluiceObject* self, const SluiceAttribute* attribute) {
  g_return_if_fail(self && attribute);
  set_named(unwrap(self).attributes, unwrap(attribute));
}

SluiceAttribute* sluice_attribute_new_label(const gchar* name, const gchar* label, gint label_id,
                                            gfloat confidence) {
  NEEDS(name && label);
  return transfer_full(Attribute{name, Attribute::Kind::label, label, label_id, confidence});
}

SluiceAttribute* sluice_attribute_new_text(const gchar* name, const gchar* text, gfloat confidence) {
  NEEDS(name && text);
  return transfer_full(Attribute{name, Attribute::Kind::text, text, 0, confidence});
}

SluiceAttribute* sluice_attribute_new_vector(const gchar* name, const gfloat* values, gsize count) {
  NEEDS(name && (values || count == 0));
  return transfer_full(
      Attribute{.name = name, .kind = Attribute::Kind::vector, .values = {values, values + count}});
}

const gchar* sluice_attribute_get_runner_up(const SluiceAttribute* self, guint index, gint* label_id,
                                            gfloat* confidence) {
  NEEDS(self);
  return set_out(item(unwrap(self).runners_up, index), label_id, confidence);
}

const gfloat* sluice_attribute_get_values(const SluiceAttribute* self, gsize* count) {
  NEEDS(self);
  set_out(count, unwrap(self).values.size());
  return unwrap(self).values.data();
}

SluiceTensor* sluice_tensor_new(const gchar* name, const gchar* element, const gint64* shape, gsize rank,
                                const guint8* data, gsize size, GError** error) {
  NEEDS(name && element && (shape || rank == 0) && (data || size == 0));
  return translate_exceptions(error, [&] {
    Type type{{}, {shape, shape + rank}};
    while (name_of(type.element) != element) {
      require(type.element != last_value(Element{}), "\"{}\" is not an element type, such as f32 or u8",
              element);
      type.element = static_cast<Element>(static_cast<int>(type.element) + 1);
    }
    require(type.is_static(), "a tensor cannot have the shape {}", to_string(type.shape));
    check_limits(type);
    require(type.bytes() == size, "{} takes {} bytes, not {}", to_string(type), type.bytes(), size);
    const auto* bytes = reinterpret_cast<const std::byte*>(data);
    return transfer_full(RawTensor{name, element, type.shape, share(std::vector(bytes, bytes + size))});
  });
}

const gint64* sluice_tensor_get_shape(const SluiceTensor* self, gsize* rank) {
  NEEDS(self);
  set_out(rank, unwrap(self).shape.size());
  return unwrap(self).shape.data();
}

gconstpointer sluice_tensor_get_data(const SluiceTensor* self, gsize* size) {
  NEEDS(self);
  set_out(size, unwrap(self).data->size());
  return unwrap(self).data->data();
}

SluiceMask* sluice_mask_new(gfloat x, gfloat y, gfloat w, gfloat h, gint columns, const guint8* cells,
                            gsize size, GError** error) {
  NEEDS(cells || size == 0);
  return translate_exceptions(error, [&] {
    constexpr gsize kMaxCells = gsize{1} << 28U;
    validate(Box{x, y, w, h});
    require(columns > 0 && size > 0 && size <= kMaxCells && size % static_cast<gsize>(columns) == 0,
            "{} cells do not make rows of {}, or are more than {}", size, columns, kMaxCells);
    return transfer_full(Mask{
        {x, y, w, h}, columns, static_cast<int>(size) / columns, share(std::vector(cells, cells + size))});
  });
}

void sluice_mask_get_area(const SluiceMask* self, gfloat* x, gfloat* y, gfloat* w, gfloat* h) {
  g_return_if_fail(self);
  set_out(unwrap(self).area, x, y, w, h);
}

gconstpointer sluice_mask_get_cells(const SluiceMask* self, gint* rows, gint* columns) {
  NEEDS(self);
  set_out(rows, unwrap(self).rows);
  set_out(columns, unwrap(self).columns);
  return unwrap(self).cells->data();
}

const gchar* sluice_class_mask_get_label(const SluiceClassMask* self, guint index) {
  NEEDS(self);
  const std::string* label = unwrap(self).labels ? item(*unwrap(self).labels, index) : nullptr;
  return label != nullptr ? label->c_str() : nullptr;
}

void sluice_map_get_area(const SluiceMap* self, gfloat* x, gfloat* y, gfloat* w, gfloat* h) {
  g_return_if_fail(self);
  set_out(unwrap(self).area, x, y, w, h);
}

gconstpointer sluice_map_get_cells(const SluiceMap* self, gint* rows, gint* columns, gint* channels) {
  NEEDS(self);
  set_out(rows, unwrap(self).rows);
  set_out(columns, unwrap(self).columns);
  set_out(channels, unwrap(self).channels);
  return unwrap(self).values->data();
}

const gchar* sluice_window_get_score(const SluiceWindow* self, guint index, gint* label_id, gfloat* score) {
  NEEDS(self);
  return set_out(item(unwrap(self).scores, index), label_id, score);
}

GstStructure* sluice_window_get_event(const SluiceWindow* self, guint index) {
  NEEDS(self);
  const AudioEvent* event = item(unwrap(self).events, index);
  return event != nullptr ? structure_of(*event) : nullptr;
}
