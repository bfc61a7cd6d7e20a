#pragma once

/* Reads and adds Sluice's results on a GstBuffer. Link with `pkg-config --cflags --libs sluice-meta`.
 *
 * Positions are in the frame's pixels, and times in seconds. A const pointer lasts as long as what it was got
 * from, and until that is changed: copy it to keep it. A function that takes an index gives NULL or FALSE
 * past the end. Any out parameter may be NULL. */

#include <gst/gst.h>

G_BEGIN_DECLS

#pragma GCC visibility push(default)

typedef struct SluiceResults SluiceResults;
typedef struct SluiceObject SluiceObject;
typedef struct SluiceAttribute SluiceAttribute;
typedef struct SluiceTensor SluiceTensor;
typedef struct SluiceMask SluiceMask;
typedef struct SluiceClassMask SluiceClassMask;
typedef struct SluiceMap SluiceMap;
typedef struct SluiceWindow SluiceWindow;

/* All are boxed types. Copies share their tensors' and masks' data. */
GType sluice_results_get_type(void);
GType sluice_object_get_type(void);
GType sluice_attribute_get_type(void);
GType sluice_tensor_get_type(void);
GType sluice_mask_get_type(void);
GType sluice_class_mask_get_type(void);
GType sluice_map_get_type(void);
GType sluice_window_get_type(void);

/* Buffers */

/**
 * sluice_buffer_get_results:
 * Returns: (transfer none) (nullable): NULL if no element has seen the frame
 */
const SluiceResults* sluice_buffer_get_results(GstBuffer* buffer);

/**
 * sluice_buffer_get_window:
 * Returns: (transfer none) (nullable): one of the windows that an audio buffer completes
 */
const SluiceWindow* sluice_buffer_get_window(GstBuffer* buffer, guint index);

/**
 * sluice_buffer_add_results:
 * @buffer: a writable buffer
 * @additions: objects are appended; attributes and tensors replace those of their names
 * @parent: the index of the object to add them to, or -1 for the frame
 *
 * Each object also gets a GstVideoRegionOfInterestMeta. On failure, nothing is changed.
 */
gboolean sluice_buffer_add_results(GstBuffer* buffer, const SluiceResults* additions, gint parent,
                                   GError** error);

/**
 * sluice_probe_add_results:
 * @info: of a buffer probe
 *
 * The same for the buffer that is passing a pad, which is made writable without copying its pixels.
 */
gboolean sluice_probe_add_results(GstPadProbeInfo* info, const SluiceResults* additions, gint parent,
                                  GError** error);

/* A frame's results */

SluiceResults* sluice_results_new(void);
SluiceResults* sluice_results_copy(const SluiceResults* self);
void sluice_results_free(SluiceResults* self);

/**
 * sluice_results_is_inferred:
 * Returns: FALSE if an element skipped the frame
 */
gboolean sluice_results_is_inferred(const SluiceResults* self);

/**
 * sluice_results_get_object:
 * Returns: (transfer none) (nullable):
 */
const SluiceObject* sluice_results_get_object(const SluiceResults* self, guint index);

/**
 * sluice_results_get_attribute:
 * Returns: (transfer none) (nullable):
 */
const SluiceAttribute* sluice_results_get_attribute(const SluiceResults* self, guint index);

/**
 * sluice_results_get_class_mask:
 * Returns: (transfer none) (nullable):
 */
const SluiceClassMask* sluice_results_get_class_mask(const SluiceResults* self, guint index);

/**
 * sluice_results_get_map:
 * Returns: (transfer none) (nullable):
 */
const SluiceMap* sluice_results_get_map(const SluiceResults* self, guint index);

/**
 * sluice_results_get_tensor:
 * Returns: (transfer none) (nullable):
 */
const SluiceTensor* sluice_results_get_tensor(const SluiceResults* self, guint index);

/**
 * sluice_results_get_event:
 * Returns: (transfer full) (nullable): a "sluice-event" with the strings "type", "zone" and "label", the
 * guint64 "track", and where they apply the strings "direction" and "reason", the doubles "seconds" and
 * "ago", and the guint64 "count"
 */
GstStructure* sluice_results_get_event(const SluiceResults* self, guint index);

/**
 * sluice_results_get_count:
 * Returns: (transfer full) (nullable): a "sluice-count" with the string "zone" and the guint64s "in", "out"
 * and "inside"
 */
GstStructure* sluice_results_get_count(const SluiceResults* self, guint index);

/* These copy what they are given. */
void sluice_results_add_object(SluiceResults* self, const SluiceObject* object);
void sluice_results_add_attribute(SluiceResults* self, const SluiceAttribute* attribute);
void sluice_results_add_tensor(SluiceResults* self, const SluiceTensor* tensor);
void sluice_results_add_event(SluiceResults* self, const gchar* type, const gchar* zone, guint64 track,
                              const gchar* label);

/* Objects */

SluiceObject* sluice_object_new(const gchar* label, gint label_id, gfloat confidence, gfloat x, gfloat y,
                                gfloat w, gfloat h);
SluiceObject* sluice_object_copy(const SluiceObject* self);
void sluice_object_free(SluiceObject* self);

const gchar* sluice_object_get_label(const SluiceObject* self);
gint sluice_object_get_label_id(const SluiceObject* self);
gfloat sluice_object_get_confidence(const SluiceObject* self);

/**
 * sluice_object_get_track:
 * Returns: from 1, or 0 if it has none
 */
guint64 sluice_object_get_track(const SluiceObject* self);

/**
 * sluice_object_is_predicted:
 * Returns: whether the tracker carried it here, unseen in this frame
 */
gboolean sluice_object_is_predicted(const SluiceObject* self);

/**
 * sluice_object_get_box:
 * @x: (out) (optional):
 * @y: (out) (optional):
 * @w: (out) (optional):
 * @h: (out) (optional):
 */
void sluice_object_get_box(const SluiceObject* self, gfloat* x, gfloat* y, gfloat* w, gfloat* h);

/**
 * sluice_object_get_rotated:
 * @centre_x: (out) (optional):
 * @centre_y: (out) (optional):
 * @w: (out) (optional):
 * @h: (out) (optional):
 * @degrees: (out) (optional): clockwise
 * Returns: whether its box is rotated
 */
gboolean sluice_object_get_rotated(const SluiceObject* self, gfloat* centre_x, gfloat* centre_y, gfloat* w,
                                   gfloat* h, gfloat* degrees);

/**
 * sluice_object_get_keypoint:
 * @x: (out) (optional):
 * @y: (out) (optional):
 * @confidence: (out) (optional):
 */
gboolean sluice_object_get_keypoint(const SluiceObject* self, guint index, gfloat* x, gfloat* y,
                                    gfloat* confidence);

/**
 * sluice_object_get_keypoint_z:
 * @z: (out) (optional): its depth, in the same unit as x, growing away from the camera
 * Returns: whether there is such a keypoint, and it has a depth
 */
gboolean sluice_object_get_keypoint_z(const SluiceObject* self, guint index, gfloat* z);

/**
 * sluice_object_get_mask:
 * Returns: (transfer none) (nullable): a cell of 128 or more is part of the object
 */
const SluiceMask* sluice_object_get_mask(const SluiceObject* self);

/**
 * sluice_object_get_child:
 * Returns: (transfer none) (nullable):
 */
const SluiceObject* sluice_object_get_child(const SluiceObject* self, guint index);

/**
 * sluice_object_get_attribute:
 * Returns: (transfer none) (nullable):
 */
const SluiceAttribute* sluice_object_get_attribute(const SluiceObject* self, guint index);

/**
 * sluice_object_get_class_mask:
 * Returns: (transfer none) (nullable):
 */
const SluiceClassMask* sluice_object_get_class_mask(const SluiceObject* self, guint index);

/**
 * sluice_object_get_tensor:
 * Returns: (transfer none) (nullable):
 */
const SluiceTensor* sluice_object_get_tensor(const SluiceObject* self, guint index);

/* These copy what they are given. */
void sluice_object_set_track(SluiceObject* self, guint64 track);
void sluice_object_set_mask(SluiceObject* self, const SluiceMask* mask);
void sluice_object_add_keypoint(SluiceObject* self, gfloat x, gfloat y, gfloat confidence);
void sluice_object_add_keypoint_3d(SluiceObject* self, gfloat x, gfloat y, gfloat z, gfloat confidence);
void sluice_object_add_child(SluiceObject* self, const SluiceObject* child);
void sluice_object_add_attribute(SluiceObject* self, const SluiceAttribute* attribute);

/* Attributes: what one head of a model says of an object or a frame */

SluiceAttribute* sluice_attribute_new_label(const gchar* name, const gchar* label, gint label_id,
                                            gfloat confidence);
SluiceAttribute* sluice_attribute_new_text(const gchar* name, const gchar* text, gfloat confidence);

/**
 * sluice_attribute_new_vector:
 * @values: (array length=count):
 */
SluiceAttribute* sluice_attribute_new_vector(const gchar* name, const gfloat* values, gsize count);
SluiceAttribute* sluice_attribute_copy(const SluiceAttribute* self);
void sluice_attribute_free(SluiceAttribute* self);

const gchar* sluice_attribute_get_name(const SluiceAttribute* self);

/**
 * sluice_attribute_get_text:
 * Returns: the label, or the text that was read; empty for a vector
 */
const gchar* sluice_attribute_get_text(const SluiceAttribute* self);

/**
 * sluice_attribute_get_label_id:
 * Returns: -1 if it is not a label
 */
gint sluice_attribute_get_label_id(const SluiceAttribute* self);
gfloat sluice_attribute_get_confidence(const SluiceAttribute* self);

/**
 * sluice_attribute_get_runner_up:
 * @label_id: (out) (optional):
 * @confidence: (out) (optional):
 * Returns: (nullable): its label
 */
const gchar* sluice_attribute_get_runner_up(const SluiceAttribute* self, guint index, gint* label_id,
                                            gfloat* confidence);

/**
 * sluice_attribute_get_values:
 * @count: (out):
 * Returns: (array length=count) (transfer none): of a vector
 */
const gfloat* sluice_attribute_get_values(const SluiceAttribute* self, gsize* count);

/* Tensors */

/**
 * sluice_tensor_new:
 * @element: "f32", "f16", "bf16", "f64", "i8", "u8"... "u64" or "bool"
 * @shape: (array length=rank):
 * @data: (array length=size): row-major; it is copied
 */
SluiceTensor* sluice_tensor_new(const gchar* name, const gchar* element, const gint64* shape, gsize rank,
                                const guint8* data, gsize size, GError** error);
SluiceTensor* sluice_tensor_copy(const SluiceTensor* self);
void sluice_tensor_free(SluiceTensor* self);

const gchar* sluice_tensor_get_name(const SluiceTensor* self);
const gchar* sluice_tensor_get_element(const SluiceTensor* self);

/**
 * sluice_tensor_get_shape:
 * @rank: (out):
 * Returns: (array length=rank) (transfer none):
 */
const gint64* sluice_tensor_get_shape(const SluiceTensor* self, gsize* rank);

/**
 * sluice_tensor_get_data:
 * @size: (out) (optional): in bytes
 * Returns: (type gsize): row-major; bindings get its address
 */
gconstpointer sluice_tensor_get_data(const SluiceTensor* self, gsize* size);

/* Masks: grids of bytes, stretched over an area of the frame */

/**
 * sluice_mask_new:
 * @cells: (array length=size): row by row; they are copied
 */
SluiceMask* sluice_mask_new(gfloat x, gfloat y, gfloat w, gfloat h, gint columns, const guint8* cells,
                            gsize size, GError** error);
SluiceMask* sluice_mask_copy(const SluiceMask* self);
void sluice_mask_free(SluiceMask* self);

/**
 * sluice_mask_get_area:
 * @x: (out) (optional):
 * @y: (out) (optional):
 * @w: (out) (optional):
 * @h: (out) (optional):
 */
void sluice_mask_get_area(const SluiceMask* self, gfloat* x, gfloat* y, gfloat* w, gfloat* h);

/**
 * sluice_mask_get_cells:
 * @rows: (out) (optional):
 * @columns: (out) (optional):
 * Returns: (type gsize): a byte a cell, row by row; bindings get its address
 */
gconstpointer sluice_mask_get_cells(const SluiceMask* self, gint* rows, gint* columns);

SluiceClassMask* sluice_class_mask_copy(const SluiceClassMask* self);
void sluice_class_mask_free(SluiceClassMask* self);

const gchar* sluice_class_mask_get_name(const SluiceClassMask* self);

/**
 * sluice_class_mask_get_mask:
 * Returns: (transfer none): each cell is a class number
 */
const SluiceMask* sluice_class_mask_get_mask(const SluiceClassMask* self);

/**
 * sluice_class_mask_get_label:
 * Returns: (nullable): that of a class number
 */
const gchar* sluice_class_mask_get_label(const SluiceClassMask* self, guint index);

/* Maps of depth or flow */

SluiceMap* sluice_map_copy(const SluiceMap* self);
void sluice_map_free(SluiceMap* self);

/* "depth", "inverse-depth" or "flow" */
const gchar* sluice_map_get_name(const SluiceMap* self);

/**
 * sluice_map_get_area:
 * @x: (out) (optional):
 * @y: (out) (optional):
 * @w: (out) (optional):
 * @h: (out) (optional):
 */
void sluice_map_get_area(const SluiceMap* self, gfloat* x, gfloat* y, gfloat* w, gfloat* h);

/**
 * sluice_map_get_cells:
 * @rows: (out) (optional):
 * @columns: (out) (optional):
 * @channels: (out) (optional):
 * Returns: (type gsize): floats, row by row, with a cell's channels together; bindings get their address
 */
gconstpointer sluice_map_get_cells(const SluiceMap* self, gint* rows, gint* columns, gint* channels);

/* Windows of audio */

SluiceWindow* sluice_window_copy(const SluiceWindow* self);
void sluice_window_free(SluiceWindow* self);

gdouble sluice_window_get_start(const SluiceWindow* self);
gdouble sluice_window_get_end(const SluiceWindow* self);

/**
 * sluice_window_get_score:
 * @label_id: (out) (optional):
 * @score: (out) (optional):
 * Returns: (nullable): its label
 */
const gchar* sluice_window_get_score(const SluiceWindow* self, guint index, gint* label_id, gfloat* score);

/**
 * sluice_window_get_event:
 * Returns: (transfer full) (nullable): a sound that has ended, as a "sluice-event" with the string "type" and
 * the doubles "start", "end" and "confidence"
 */
GstStructure* sluice_window_get_event(const SluiceWindow* self, guint index);

#pragma GCC visibility pop

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SluiceResults, sluice_results_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SluiceObject, sluice_object_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SluiceAttribute, sluice_attribute_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SluiceTensor, sluice_tensor_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SluiceMask, sluice_mask_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SluiceClassMask, sluice_class_mask_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SluiceMap, sluice_map_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SluiceWindow, sluice_window_free)

G_END_DECLS
