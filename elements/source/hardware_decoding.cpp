#include "elements/source/hardware_decoding.hpp"

#include <gst/video/video.h>

#include <algorithm>
#include <future>
#include <map>
#include <utility>

#include "core/base/task_queue.hpp"
#include "elements/base/memory_kinds.hpp"
#include "elements/source/file/playback.hpp"
#include "elements/source/live/muxers.hpp"
#include "elements/source/plumbing.hpp"
#include "elements/source/signal.hpp"

namespace sluice::gst {
namespace {

using ContextPtr = std::unique_ptr<GstContext, Unref>;

/// The frames that sluicesrc queues, the one that it sends, and two for `sluice run`'s latest picture.
constexpr guint kFramesHeld = 11;

enum class Choice : uint8_t { by_rank, hardware_first, software_only };

bool is_hardware(GstElementFactory* factory) {
  return gst_element_factory_list_is_type(factory, GST_ELEMENT_FACTORY_TYPE_DECODER | kPictures) != FALSE &&
         std::string_view(gst_element_factory_get_metadata(factory, GST_ELEMENT_METADATA_KLASS))
                 .find("Hardware") != std::string_view::npos;
}

/// The contexts that decoders of this process have made, by type. CUDA's takes half a gigabyte of the GPU, so
/// all cameras share one, in whichever pipeline they are.
class ProcessContexts {
 public:
  static ProcessContexts& get() {
    static auto& contexts = *new ProcessContexts;  // a driver may be gone by the time statics are destroyed
    return contexts;
  }

  ContextPtr find(const std::string& type) {
    const std::scoped_lock lock(mutex_);
    const auto found = by_type_.find(type);
    return ContextPtr(found != by_type_.end() ? gst_context_ref(found->second.get()) : nullptr);
  }

  void keep(GstContext* context) {
    const std::string type = gst_context_get_context_type(context);
    const std::scoped_lock lock(mutex_);
    if (type == "gst.cuda.context" || type == "gst.gl.GLDisplay")
      by_type_[type].reset(gst_context_ref(context));
  }

 private:
  std::mutex mutex_;
  std::map<std::string, ContextPtr> by_type_;
};

/// While one thread loads a plugin, others can already make its elements. NVDEC's takes seconds, and its
/// decoders fail until the last step has registered their allocator. Loading it again waits for that.
void await_plugins(const std::vector<GstElementFactory*>& factories) {
  for (GstElementFactory* factory : factories) {
    const char* plugin = gst_plugin_feature_get_plugin_name(GST_PLUGIN_FEATURE(factory));
    if (plugin != nullptr && is_hardware(factory))
      const ObjectPtr<GstPlugin> loaded(gst_plugin_load_by_name(plugin));
  }
}

/// NVDEC connects to a display as it opens. Decoders that open at once would each make their own, and
/// NVIDIA's EGL crashes when a thread that has called it ends late. So all are opened by one thread that
/// never ends. If this fails, so does decodebin's try, which comes next.
void open_in_turn(GstElement* decoder) {
  static auto& opener = *new TaskQueue<>("sluice-opener");
  const auto opened = std::make_shared<std::promise<void>>();
  const std::future<void> done = opened->get_future();
  opener.push([decoder, opened] {
    gst_element_set_state(decoder, GST_STATE_READY);
    opened->set_value();
  });
  done.wait();
}

// The signal's type has no replacement.
G_GNUC_BEGIN_IGNORE_DEPRECATIONS
/// Null leaves the order as it is. Among equal ranks that is by name, which puts FFmpeg before NVDEC.
GValueArray* sort_factories(GstElement* /*decodebin*/, GstPad* /*pad*/, GstCaps* caps, GValueArray* factories,
                            gpointer data) {
  const auto choice = static_cast<Choice>(GPOINTER_TO_INT(data));
  std::vector<GstElementFactory*> order;
  for (guint index = 0; index < factories->n_values; ++index)
    order.push_back(
        static_cast<GstElementFactory*>(g_value_get_object(g_value_array_get_nth(factories, index))));
  if (choice != Choice::software_only) await_plugins(order);
  const bool reorders = choice == Choice::software_only ||
                        (choice == Choice::hardware_first && media_type(caps).starts_with("video/"));
  if (!reorders || std::ranges::none_of(order, is_hardware)) return nullptr;
  if (choice == Choice::software_only) std::erase_if(order, is_hardware);
  const auto decoders = std::ranges::find_if(order, [](GstElementFactory* factory) {
    return gst_element_factory_list_is_type(factory, GST_ELEMENT_FACTORY_TYPE_DECODER) != FALSE;
  });
  std::ranges::stable_sort(decoders, order.end(), std::greater(), [](GstElementFactory* factory) {
    return std::pair(gst_plugin_feature_get_rank(GST_PLUGIN_FEATURE(factory)), is_hardware(factory));
  });
  GValueArray* sorted = g_value_array_new(static_cast<guint>(order.size()));
  for (GstElementFactory* factory : order) {
    g_value_array_append(sorted, nullptr);
    g_value_set_object(g_value_init(g_value_array_get_nth(sorted, sorted->n_values - 1), G_TYPE_OBJECT),
                       factory);
  }
  return sorted;
}
G_GNUC_END_IGNORE_DEPRECATIONS

}  // namespace

/// The caps in a device's memory that a decoder may give.
CapsPtr HardwareDecoding::device_caps() const {
  const CapsPtr own(gst_pad_get_pad_template_caps(source_->srcpad));
  const CapsPtr accepted(gst_pad_peer_query_caps(source_->srcpad, own.get()));
  if (gst_caps_is_empty(part_in_system_memory(accepted.get()).get()) != FALSE)
    return part_in_device_memory(accepted.get());
  // Filler for a muxer, and frames that are scaled to its file's size, are made on the host.
  const bool fills = gst_base_src_is_live(source_) != FALSE && !muxer_routes(source_->srcpad).empty();
  if (fills || may_misread_device_memory(source_->srcpad)) return CapsPtr(gst_caps_new_empty());
  // A decoder gives these two at no cost. The others take an export, or a GL context.
  const CapsPtr native(gst_caps_from_string("video/x-raw(memory:CUDAMemory); video/x-raw(memory:VAMemory)"));
  return intersect(accepted.get(), native.get());
}

void HardwareDecoding::attach(GstElement* pipeline, GstElement* decodebin, GstAppSink* sink, bool allowed) {
  {
    const std::scoped_lock lock(mutex_);
    decoder_.clear();
  }
  CapsPtr caps = device_caps();
  const Choice choice = !allowed                                 ? Choice::software_only
                        : gst_caps_is_empty(caps.get()) != FALSE ? Choice::by_rank
                                                                 : Choice::hardware_first;
  caps.reset(gst_caps_merge(gst_app_sink_get_caps(sink), caps.release()));
  gst_app_sink_set_caps(sink, caps.get());
  g_signal_connect(decodebin, "autoplug-sort", G_CALLBACK(sort_factories), GINT_TO_POINTER(choice));
  // Until its pad is linked to the sink, decodebin tells a decoder that anything goes.
  const auto answer_caps = +[](GstElement* /*bin*/, GstPad* /*pad*/, GstElement* element, GstQuery* query,
                               GstAppSink* to) -> gboolean {
    GstElementFactory* factory = gst_element_get_factory(element);
    return gboolean{GST_QUERY_TYPE(query) == GST_QUERY_CAPS && factory != nullptr && is_hardware(factory) &&
                    gst_pad_query(GST_BASE_SINK_PAD(to), query) != FALSE};
  };
  g_signal_connect(decodebin, "autoplug-query", G_CALLBACK(answer_caps), sink);
  connect_signal(pipeline, "deep-element-added", [this](GstBin* parent, GstElement* element) {
    if (is_decodebin(parent) && is_of_type(element, GST_ELEMENT_FACTORY_TYPE_DECODER | kPictures))
      note_decoder(element);
  });
  add_pad_probe(GST_BASE_SINK_PAD(sink), GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM | GST_PAD_PROBE_TYPE_PUSH,
                [this](GstPad* /*pad*/, GstPadProbeInfo* info) {
                  GstQuery* query = GST_PAD_PROBE_INFO_QUERY(info);
                  GstCaps* wanted = nullptr;
                  if (GST_QUERY_TYPE(query) == GST_QUERY_ALLOCATION)
                    gst_query_parse_allocation(query, &wanted, nullptr);
                  if (wanted == nullptr || gst_caps_is_empty(part_in_device_memory(wanted).get()) != FALSE)
                    return GST_PAD_PROBE_OK;
                  answer_allocation(query);
                  return GST_PAD_PROBE_HANDLED;
                });
}

void HardwareDecoding::note_decoder(GstElement* decoder) {
  const bool hardware = is_hardware(gst_element_get_factory(decoder));
  if (hardware) {
    open_in_turn(decoder);
  } else if (is_in_use()) {
    report_fallback("It did not start.");  // decodebin goes on to the next decoder without a word
  }
  const std::scoped_lock lock(mutex_);
  decoder_ = hardware ? factory_name(decoder) : "";
  // NVDEC otherwise keeps four frames back, since the inner pipeline does not look live to it.
  if (gst_base_src_is_live(source_) != FALSE && has_property(decoder, "max-display-delay"))
    g_object_set(decoder, "max-display-delay", 0, nullptr);
}

void HardwareDecoding::answer_allocation(GstQuery* query) const {
  gst_pad_peer_query(source_->srcpad, query);
  // Whoever takes a device's memory must go by its strides.
  if (gst_query_find_allocation_meta(query, GST_VIDEO_META_API_TYPE, nullptr) == FALSE)
    gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, nullptr);
  // Turning a frame upright goes by its caps.
  if (guint index = 0; gst_query_find_allocation_meta(query, GST_VIDEO_CROP_META_API_TYPE, &index) != FALSE)
    gst_query_remove_nth_allocation_meta(query, index);

  GstCaps* caps = nullptr;
  gst_query_parse_allocation(query, &caps, nullptr);
  // CUDA's pools grow as needed, so more buffers in advance would only take memory.
  if (gst_caps_features_contains(gst_caps_get_features(caps, 0), kCudaFeature) != FALSE) return;
  if (GstVideoInfo info;
      gst_query_get_n_allocation_pools(query) == 0 && gst_video_info_from_caps(&info, caps) != FALSE)
    gst_query_add_allocation_pool(query, nullptr, static_cast<guint>(info.size), 0, 0);
  for (guint index = 0; index < gst_query_get_n_allocation_pools(query); ++index) {
    GstBufferPool* pool = nullptr;
    guint size = 0;
    guint least = 0;
    guint most = 0;
    gst_query_parse_nth_allocation_pool(query, index, &pool, &size, &least, &most);
    gst_query_set_nth_allocation_pool(query, index, ObjectPtr<GstBufferPool>(pool).get(), size,
                                      least + kFramesHeld, most == 0 ? 0 : most + kFramesHeld);
  }
}

/// In the order that GStreamer prescribes: a context that was set, downstream's, the application's.
void HardwareDecoding::share_contexts(GstMessage* message) const {
  GstElement* const outer = GST_ELEMENT(source_);
  if (message->type == GST_MESSAGE_HAVE_CONTEXT) {
    GstContext* made = nullptr;
    gst_message_parse_have_context(message, &made);
    ProcessContexts::get().keep(made);
    gst_element_post_message(outer, gst_message_new_have_context(GST_OBJECT(outer), made));
  }
  if (message->type != GST_MESSAGE_NEED_CONTEXT ||
      !is_of_type(GST_ELEMENT(message->src), GST_ELEMENT_FACTORY_TYPE_DECODER))
    return;
  const char* type = nullptr;
  gst_message_parse_context_type(message, &type);
  ContextPtr context(gst_element_get_context(outer, type));
  if (const QueryPtr query(gst_query_new_context(type));
      !context && gst_pad_peer_query(source_->srcpad, query.get()) != FALSE) {
    GstContext* found = nullptr;
    gst_query_parse_context(query.get(), &found);
    context.reset(found != nullptr ? gst_context_ref(found) : nullptr);
  }
  if (!context) {
    gst_element_post_message(outer, gst_message_new_need_context(GST_OBJECT(outer), type));
    context.reset(gst_element_get_context(outer, type));
  }
  if (!context) context = ProcessContexts::get().find(type);
  if (context) gst_element_set_context(GST_ELEMENT(message->src), context.get());
}

bool HardwareDecoding::is_in_use() const {
  const std::scoped_lock lock(mutex_);
  return !decoder_.empty();
}

void HardwareDecoding::report_fallback(const std::string& error) {
  std::unique_lock lock(mutex_);
  const std::string decoder = std::exchange(decoder_, {});
  lock.unlock();
  if (reported_.exchange(true)) return;
  post_warning(
      GST_ELEMENT(source_),
      fmt::format("{} is decoded in software, since the hardware decoder {} failed on it. The GPU may be out "
                  "of memory or of decoder sessions, or lack this kind of video. {}",
                  name_, decoder, error),
      Cause::device_lost);
}

}  // namespace sluice::gst
