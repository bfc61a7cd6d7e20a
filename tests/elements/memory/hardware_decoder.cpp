// The plugin of `standindec`, which decodes H.264 in software and behaves as a hardware decoder does. It has
// FFmpeg's rank, as NVDEC has. SLUICE_TEST_MEMORY says what it gives if downstream takes that:
//   CUDAMemory          GStreamer's own CUDA memory, as from nvh264dec
//   VAMemory, DMABuf    file descriptors with padded rows, from a pool of only as many as downstream asks for
// It fails after as many frames as the file `decoder` says, in the folder that SLUICE_TEST_FAULTS names.
// With a file `slow-plugin` there, it also fails for two seconds after it has been registered, as NVDEC does.

#include <dlfcn.h>
#include <gst/allocators/allocators.h>
#include <gst/video/video.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <string>

namespace {

constexpr int kMapCuda = GST_MAP_FLAG_LAST << 1;
constexpr const char* kGlLibrary = "libgstgl-1.0.so.0";
constexpr guint kPadding = 48;

struct Decoder {
  GstBin bin;
  GstPad* source;
  GstPad* decoded;  // takes the software decoder's frames
  GObject* cuda;
  GObject* display;  // NVDEC opens one for GL, whatever it is to give
  GObject* gl;
  GstBufferPool* pool;
  GstVideoInfo info;
  guint frames;
};

std::atomic<bool> plugin_is_ready = false;

std::ifstream fault(const std::string& name) {
  return std::ifstream(g_getenv("SLUICE_TEST_FAULTS") + ("/" + name));
}

std::string memory_kind() { return g_getenv("SLUICE_TEST_MEMORY"); }

template <class Function>
Function* from_library(const char* name, const char* library = "libgstcuda-1.0.so.0") {
  return reinterpret_cast<Function*>(dlsym(dlopen(library, RTLD_NOW), name));
}

GstElementClass* parent_class() { return static_cast<GstElementClass*>(g_type_class_peek(GST_TYPE_BIN)); }

Decoder& decoder_of(GstPad* pad) { return *static_cast<Decoder*>(gst_pad_get_element_private(pad)); }

void replace_pool(Decoder& self, GstBufferPool* pool) {
  if (self.pool != nullptr) gst_buffer_pool_set_active(self.pool, FALSE);
  gst_clear_object(&self.pool);
  self.pool = pool;
}

GstBufferPool* pool_of_descriptors(const GstVideoInfo& info) {
  static const GType type = g_type_register_static_simple(
      GST_TYPE_BUFFER_POOL, "StandInPool", sizeof(GstBufferPoolClass),
      [](gpointer pool_class, gpointer /*data*/) {
        static_cast<GstBufferPoolClass*>(pool_class)->alloc_buffer = [](GstBufferPool* pool,
                                                                        GstBuffer** buffer,
                                                                        GstBufferPoolAcquireParams* /*how*/) {
          const auto& padded = *static_cast<GstVideoInfo*>(g_object_get_data(G_OBJECT(pool), "info"));
          const int descriptor = memfd_create("frame", MFD_CLOEXEC);
          if (ftruncate(descriptor, static_cast<off_t>(padded.size)) != 0) return GST_FLOW_ERROR;
          g_autoptr(GstAllocator) allocator = gst_dmabuf_allocator_new();
          *buffer = gst_buffer_new();
          gst_buffer_append_memory(*buffer, gst_dmabuf_allocator_alloc(allocator, descriptor, padded.size));
          gst_buffer_add_video_meta_full(*buffer, GST_VIDEO_FRAME_FLAG_NONE, padded.finfo->format,
                                         padded.width, padded.height, 2, const_cast<gsize*>(padded.offset),
                                         const_cast<gint*>(padded.stride));
          return GST_FLOW_OK;
        };
      },
      sizeof(GstBufferPool), nullptr, GTypeFlags{});
  auto* pool = static_cast<GstBufferPool*>(gst_object_ref_sink(g_object_new(type, nullptr)));
  g_object_set_data_full(G_OBJECT(pool), "info", g_memdup2(&info, sizeof info), g_free);
  return pool;
}

bool negotiate(Decoder& self, GstCaps* decoded) {
  gst_video_info_from_caps(&self.info, decoded);
  const std::string feature = "memory:" + memory_kind();
  g_autoptr(GstCaps) allowed = gst_pad_get_allowed_caps(self.source);
  g_autoptr(GstCaps) caps = gst_caps_copy(decoded);
  gst_caps_set_features_simple(caps, gst_caps_features_from_string(feature.c_str()));
  replace_pool(self, nullptr);
  if (allowed == nullptr || gst_caps_can_intersect(allowed, caps) == FALSE)
    return gst_pad_push_event(self.source, gst_event_new_caps(decoded)) != FALSE;

  gst_pad_push_event(self.source, gst_event_new_caps(caps));
  g_autoptr(GstQuery) query = gst_query_new_allocation(caps, TRUE);
  gst_pad_peer_query(self.source, query);
  guint least = 0;
  if (gst_query_get_n_allocation_pools(query) > 0)
    gst_query_parse_nth_allocation_pool(query, 0, nullptr, nullptr, &least, nullptr);
  GstVideoInfo padded = self.info;
  GstVideoAlignment alignment{.padding_right = kPadding};
  gst_video_info_align(&padded, &alignment);
  replace_pool(self, self.cuda != nullptr
                         ? from_library<GstBufferPool*(GObject*)>("gst_cuda_buffer_pool_new")(self.cuda)
                         : pool_of_descriptors(padded));
  GstStructure* config = gst_buffer_pool_get_config(self.pool);
  gst_buffer_pool_config_set_params(config, caps, padded.size, 0, self.cuda != nullptr ? 0 : least + 1);
  gst_buffer_pool_config_add_option(config, GST_BUFFER_POOL_OPTION_VIDEO_META);
  return gst_buffer_pool_set_config(self.pool, config) != FALSE &&
         gst_buffer_pool_set_active(self.pool, TRUE) != FALSE;
}

gboolean on_event(GstPad* pad, GstObject* /*parent*/, GstEvent* event) {
  if (GST_EVENT_TYPE(event) != GST_EVENT_CAPS) return gst_pad_push_event(decoder_of(pad).source, event);
  g_autoptr(GstEvent) owned = event;
  GstCaps* caps = nullptr;
  gst_event_parse_caps(owned, &caps);
  return gboolean{negotiate(decoder_of(pad), caps)};
}

GstFlowReturn on_frame(GstPad* pad, GstObject* /*parent*/, GstBuffer* buffer) {
  Decoder& self = decoder_of(pad);
  g_autoptr(GstBuffer) decoded = buffer;
  if (guint limit = 0; !plugin_is_ready || (fault("decoder") >> limit && self.frames++ >= limit))
    return GST_FLOW_ERROR;
  if (self.pool == nullptr) return gst_pad_push(self.source, gst_buffer_ref(decoded));

  GstBuffer* surface = nullptr;
  if (const GstFlowReturn flow = gst_buffer_pool_acquire_buffer(self.pool, &surface, nullptr);
      flow != GST_FLOW_OK)
    return flow;
  GstVideoFrame from;
  GstVideoFrame to;
  gst_video_frame_map(&from, &self.info, decoded, GST_MAP_READ);
  gst_video_frame_map(&to, &self.info, surface,
                      static_cast<GstMapFlags>(GST_MAP_WRITE | (self.cuda != nullptr ? kMapCuda : 0)));
  for (int plane = 0; self.cuda != nullptr && plane < 2; ++plane)
    to.data[plane] = from_library<void*(void*)>("stand_in_contents", "libcuda.so.1")(to.data[plane]);
  gst_video_frame_copy(&to, &from);
  gst_video_frame_unmap(&to);
  gst_video_frame_unmap(&from);
  gst_buffer_copy_into(surface, decoded,
                       static_cast<GstBufferCopyFlags>(GST_BUFFER_COPY_FLAGS | GST_BUFFER_COPY_TIMESTAMPS), 0,
                       -1);
  gpointer state = nullptr;
  while (const auto* meta = reinterpret_cast<GstReferenceTimestampMeta*>(
             gst_buffer_iterate_meta_filtered(decoded, &state, GST_REFERENCE_TIMESTAMP_META_API_TYPE)))
    gst_buffer_add_reference_timestamp_meta(surface, meta->reference, meta->timestamp, meta->duration);
  // With no delay, NVDEC still refers to the frame that it pushes.
  g_autoptr(GstBuffer) kept = fault("no-delay") ? gst_buffer_ref(surface) : nullptr;
  return gst_pad_push(self.source, surface);
}

GstStateChangeReturn change_state(GstElement* element, GstStateChange change) {
  auto& self = *reinterpret_cast<Decoder*>(element);
  if (change == GST_STATE_CHANGE_NULL_TO_READY && memory_kind() == "CUDAMemory") {
    from_library<gboolean()>("gst_cuda_load_library")();
    from_library<void()>("gst_cuda_memory_init_once")();
    from_library<gboolean(GstElement*, gint, GObject**)>("gst_cuda_ensure_element_context")(element, 0,
                                                                                            &self.cuda);
    from_library<gboolean(gpointer, GObject**, GObject**)>("gst_gl_ensure_element_data", kGlLibrary)(
        element, &self.display, &self.gl);
  }
  if (change == GST_STATE_CHANGE_PAUSED_TO_READY && self.pool != nullptr)
    gst_buffer_pool_set_flushing(self.pool, TRUE);
  const GstStateChangeReturn result = parent_class()->change_state(element, change);
  if (change == GST_STATE_CHANGE_PAUSED_TO_READY) replace_pool(self, nullptr);
  if (change == GST_STATE_CHANGE_READY_TO_NULL) {
    for (GObject** held : {&self.cuda, &self.display, &self.gl}) gst_clear_object(held);
  }
  return result;
}

void set_context(GstElement* element, GstContext* context) {
  if (memory_kind() == "CUDAMemory") {
    from_library<gboolean(GstElement*, GstContext*, gint, GObject**)>("gst_cuda_handle_set_context")(
        element, context, 0, &reinterpret_cast<Decoder*>(element)->cuda);
    auto& self = *reinterpret_cast<Decoder*>(element);
    from_library<gboolean(GstElement*, GstContext*, GObject**, GObject**)>(
        "gst_gl_handle_set_context", kGlLibrary)(element, context, &self.display, &self.gl);
  }
  parent_class()->set_context(element, context);
}

void initialise_class(gpointer memory, gpointer /*data*/) {
  auto* element_class = static_cast<GstElementClass*>(memory);
  element_class->change_state = change_state;
  element_class->set_context = set_context;
  gst_element_class_set_static_metadata(element_class, "Stand-in", "Codec/Decoder/Video/Hardware",
                                        "For tests", "The Sluice project");
  const auto add = [&](const char* name, GstPadDirection direction, const char* text) {
    g_autoptr(GstCaps) caps = gst_caps_from_string(text);
    gst_element_class_add_pad_template(element_class,
                                       gst_pad_template_new(name, direction, GST_PAD_ALWAYS, caps));
  };
  add("sink", GST_PAD_SINK, "video/x-h264,stream-format=byte-stream,alignment=au");
  add("src", GST_PAD_SRC,
      "video/x-raw(memory:CUDAMemory),format=NV12; video/x-raw(memory:VAMemory),format=NV12;"
      "video/x-raw(memory:DMABuf),format=NV12; video/x-raw,format=NV12");
}

void initialise_instance(GTypeInstance* memory, gpointer element_class) {
  auto& self = *reinterpret_cast<Decoder*>(memory);
  const auto model = [&](const char* name) {
    return gst_element_class_get_pad_template(static_cast<GstElementClass*>(element_class), name);
  };
  GstElement* software = gst_parse_bin_from_description(
      "avdec_h264 max-threads=1 ! videoconvert ! capsfilter caps=video/x-raw,format=NV12", TRUE, nullptr);
  gst_bin_add(&self.bin, software);
  gst_element_add_pad(GST_ELEMENT(memory), gst_ghost_pad_new_from_template(
                                               "sink", GST_PAD(software->sinkpads->data), model("sink")));
  gst_element_add_pad(GST_ELEMENT(memory), self.source = gst_pad_new_from_template(model("src"), "src"));
  gst_pad_set_query_function(self.source, [](GstPad* pad, GstObject* parent, GstQuery* query) {
    return GST_QUERY_TYPE(query) == GST_QUERY_LATENCY
               ? gst_pad_peer_query(reinterpret_cast<Decoder*>(parent)->decoded, query)
               : gst_pad_query_default(pad, parent, query);
  });
  self.decoded = GST_PAD(gst_object_ref_sink(gst_pad_new("decoded", GST_PAD_SINK)));
  g_object_set_data_full(G_OBJECT(memory), "decoded", self.decoded, gst_object_unref);
  gst_pad_set_element_private(self.decoded, &self);
  gst_pad_set_chain_function(self.decoded, on_frame);
  gst_pad_set_event_function(self.decoded, on_event);
  gst_pad_set_active(self.decoded, TRUE);
  gst_pad_link_full(GST_PAD(software->srcpads->data), self.decoded, GST_PAD_LINK_CHECK_NOTHING);
}

gboolean register_decoder(GstPlugin* plugin) {
  const gboolean registered = gst_element_register(
      plugin, "standindec", GST_RANK_PRIMARY,
      g_type_register_static_simple(GST_TYPE_BIN, "StandInDecoder", sizeof(GstBinClass), initialise_class,
                                    sizeof(Decoder), initialise_instance, GTypeFlags{}));
  if (fault("slow-plugin")) g_usleep(2UL * G_USEC_PER_SEC);
  plugin_is_ready = true;
  return registered;
}

}  // namespace

#define PACKAGE "sluice"
GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, standin, "For tests", register_decoder, "1",
                  "Apache 2.0", PACKAGE, "none")
