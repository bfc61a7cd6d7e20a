// How an AsyncElement agrees on caps and buffer pools with its neighbours.

#include <gst/video/video.h>

#include <algorithm>

#include "elements/base/async_element.hpp"

namespace sluice::gst {
namespace {

using PoolPtr = ObjectPtr<GstBufferPool>;

/// One of the pools that an allocation query lists. `pool` may be null; a `most` of 0 sets no limit.
struct PoolEntry {
  PoolEntry(GstQuery* query, guint index) {
    GstBufferPool* given = nullptr;
    gst_query_parse_nth_allocation_pool(query, index, &given, &size, &least, &most);
    pool.reset(given);
  }

  PoolPtr pool;
  guint size = 0;
  guint least = 0;
  guint most = 0;
};

GstCaps* caps_of(GstQuery* allocation) {
  GstCaps* caps = nullptr;
  gst_query_parse_allocation(allocation, &caps, nullptr);
  return caps;
}

/// 0 unless the caps are those of raw video.
guint frame_size(GstCaps* caps) {
  GstVideoInfo info;
  const bool is_video =
      caps != nullptr && gst_structure_has_name(gst_caps_get_structure(caps, 0), "video/x-raw");
  return is_video && gst_video_info_from_caps(&info, caps) ? static_cast<guint>(info.size) : 0;
}

/// Asks for `count` buffers on top of downstream's. Getting fewer costs only speed.
void reserve_buffers(GstQuery* query, guint count) {
  const guint size = frame_size(caps_of(query));
  if (gst_query_get_n_allocation_pools(query) == 0 && size > 0)
    gst_query_add_allocation_pool(query, nullptr, size, 0, 0);
  for (guint index = 0; index < gst_query_get_n_allocation_pools(query); ++index) {
    const auto [pool, offered_size, least, most] = PoolEntry(query, index);
    gst_query_set_nth_allocation_pool(query, index, pool.get(), offered_size,
                                      most == 0 ? least + count : std::min(least + count, most), most);
  }
}

/// False if the pool cannot give such buffers as the query describes.
bool configure(const PoolEntry& entry, GstQuery* query) {
  GstBufferPool* pool = entry.pool.get();
  GstStructure* config = gst_buffer_pool_get_config(pool);
  gst_buffer_pool_config_set_params(config, caps_of(query), entry.size, entry.least, entry.most);
  if (gst_query_get_n_allocation_params(query) > 0) {
    GstAllocator* allocator = nullptr;
    GstAllocationParams params;
    gst_query_parse_nth_allocation_param(query, 0, &allocator, &params);
    gst_buffer_pool_config_set_allocator(config, ObjectPtr<GstAllocator>(allocator).get(), &params);
  }
  if (gst_query_find_allocation_meta(query, GST_VIDEO_META_API_TYPE, nullptr))
    gst_buffer_pool_config_add_option(config, GST_BUFFER_POOL_OPTION_VIDEO_META);
  if (gst_buffer_pool_set_config(pool, config)) return true;
  // A pool that refuses leaves its own proposal in its configuration.
  config = gst_buffer_pool_get_config(pool);
  const bool fits =
      gst_buffer_pool_config_validate_params(config, caps_of(query), entry.size, entry.least, entry.most);
  return gst_buffer_pool_set_config(pool, config) && fits;
}

}  // namespace

bool AsyncElement::propose_allocation(GstQuery* query) {
  // In place, buffers go on as they came, so which metas they may carry is for downstream alone to say.
  const bool answered = is_in_place() && Element::sink_query(query);
  reserve_buffers(query, static_cast<guint>(window_));
  return answered || !source_is_flushing();
}

CapsPtr AsyncElement::fixate_caps(GstCaps* /*incaps*/, CapsPtr outcaps) {
  return CapsPtr(gst_caps_fixate(outcaps.release()));
}

void AsyncElement::decide_allocation(GstQuery* query) {
  reserve_buffers(query, static_cast<guint>(window_));
  if (gst_query_get_n_allocation_pools(query) == 0) return;
  PoolEntry entry(query, 0);
  const guint size = frame_size(caps_of(query));
  entry.size = std::max(entry.size, size);
  if (!entry.pool || !configure(entry, query)) {
    entry.pool.reset(size > 0 ? gst_video_buffer_pool_new() : gst_buffer_pool_new());
    require(configure(entry, query), "cannot configure a pool of buffers of {} bytes", entry.size);
  }
  gst_query_set_nth_allocation_pool(query, 0, entry.pool.get(), entry.size, entry.least, entry.most);
}

/// Buffers in flight first leave as they were planned. Until this succeeds, each new buffer tries again.
bool AsyncElement::negotiate(GstCaps* incaps) {
  reconfigure_ = negotiated_ = false;
  if (incaps == nullptr || !drain()) return false;
  const CapsPtr own(gst_pad_get_pad_template_caps(source_pad()));
  const CapsPtr possible = intersect(transform_caps(GST_PAD_SINK, incaps).get(), own.get());
  CapsPtr outcaps =
      intersect(CapsPtr(gst_pad_peer_query_caps(source_pad(), possible.get())).get(), possible.get());
  if (gst_caps_is_empty(outcaps.get())) {
    GST_WARNING_OBJECT(element(), "downstream takes none of %" GST_PTR_FORMAT,
                       static_cast<void*>(possible.get()));
    return false;
  }
  outcaps = fixate_caps(incaps, std::move(outcaps));
  set_caps(incaps, outcaps.get());
  const CapsPtr current(gst_pad_get_current_caps(source_pad()));
  const bool same = current && gst_caps_is_equal(current.get(), outcaps.get());
  if (!same && !gst_pad_push_event(source_pad(), gst_event_new_caps(outcaps.get()))) return false;

  replace_pool(nullptr);  // downstream may offer the same one again, which cannot be configured while active
  const QueryPtr query(gst_query_new_allocation(outcaps.get(), TRUE));
  gst_pad_peer_query(source_pad(), query.get());  // no answer leaves the choice to this element
  decide_allocation(query.get());
  PoolPtr pool = gst_query_get_n_allocation_pools(query.get()) > 0 ? PoolEntry(query.get(), 0).pool : nullptr;
  GST_INFO_OBJECT(element(), "sends %" GST_PTR_FORMAT " from pool %" GST_PTR_FORMAT,
                  static_cast<void*>(outcaps.get()), static_cast<void*>(pool.get()));
  require(!pool || gst_buffer_pool_set_active(pool.get(), TRUE), "cannot allocate the output buffers");
  replace_pool(std::move(pool));
  negotiated_ = true;
  return true;
}

/// Deactivating the old pool frees a thread that waits for one of its buffers. A flush leaves none active.
void AsyncElement::replace_pool(PoolPtr pool) {
  Lock lock(mutex_);
  if (!pool || !flushing_) pool_.swap(pool);
  lock.unlock();
  if (pool) gst_buffer_pool_set_active(pool.get(), FALSE);
}

BufferPtr AsyncElement::prepare_output_buffer(GstBuffer* input) {
  Lock lock(mutex_);
  if (flushing_) return nullptr;
  require(pool_ != nullptr, "no pool of output buffers was negotiated");
  const PoolPtr pool(GST_BUFFER_POOL(gst_object_ref(pool_.get())));
  lock.unlock();
  GstBuffer* output = nullptr;
  const GstFlowReturn flow = gst_buffer_pool_acquire_buffer(pool.get(), &output, nullptr);
  if (flow == GST_FLOW_FLUSHING) return nullptr;
  require(flow == GST_FLOW_OK, "the pool gave no output buffer: {}", gst_flow_get_name(flow));
  gst_buffer_copy_into(output, input,
                       static_cast<GstBufferCopyFlags>(GST_BUFFER_COPY_FLAGS | GST_BUFFER_COPY_TIMESTAMPS), 0,
                       -1);
  gpointer state = nullptr;
  while (GstMeta* meta = gst_buffer_iterate_meta(input, &state)) {
    GstMetaTransformCopy whole{FALSE, 0, G_MAXSIZE};
    if (gst_meta_api_type_get_tags(meta->info->api) == nullptr && meta->info->transform_func != nullptr)
      meta->info->transform_func(output, meta, input, _gst_meta_transform_copy, &whole);
  }
  return BufferPtr(output);
}

}  // namespace sluice::gst
