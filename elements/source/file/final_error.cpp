#include "elements/source/file/final_error.hpp"

#include <algorithm>
#include <utility>

#include "core/base/error.hpp"
#include "elements/base/pads.hpp"
#include "elements/base/probe.hpp"
#include "elements/base/surroundings.hpp"
#include "elements/source/plumbing.hpp"

namespace sluice::gst {
namespace {

using ElementPtr = ObjectPtr<GstElement>;

/// All that an element holds, however deep, but for bins themselves.
std::vector<ElementPtr> elements_in(GstObject* top) {
  auto elements = items_of<GstElement>(GST_IS_BIN(top) ? gst_bin_iterate_recurse(GST_BIN(top)) : nullptr);
  std::erase_if(elements, [](const ElementPtr& element) { return GST_IS_BIN(element.get()); });
  return elements;
}

bool has_flag(gpointer object, guint flag) {
  GST_OBJECT_LOCK(object);
  const bool set = GST_OBJECT_FLAG_IS_SET(object, flag);
  GST_OBJECT_UNLOCK(object);
  return set;
}

/// Asks the pad before the sink's, which is marked before the event is passed on. The sink's own is marked
/// only after its probes have run, so two sinks that end together could each miss the other.
bool has_ended(const PadPtr& sink) {
  const PadPtr peer(gst_pad_get_peer(sink.get()));
  return !peer || has_flag(peer.get(), GST_PAD_FLAG_EOS);
}

}  // namespace

struct FinalError::Pending {
  void post_if_due() {
    const std::scoped_lock lock(mutex);  // no sink may report the end while another is posting this
    if (source == nullptr || !std::ranges::all_of(pads, has_ended)) return;
    post_error(std::exchange(source, nullptr), text, Cause::cannot_read);
  }

  std::recursive_mutex mutex;
  GstElement* source = nullptr;  ///< null once the error is posted or withdrawn
  std::string text;
  std::vector<PadPtr> pads;
};

FinalError::FinalError(GstElement* source, const std::string& text) : pending_(std::make_shared<Pending>()) {
  pending_->source = source;
  pending_->text = text;
  for (const ElementPtr& element : elements_in(top_of(source).get())) {
    others_ = others_ || (element.get() != source && has_flag(element.get(), GST_ELEMENT_FLAG_SOURCE));
    if (!has_flag(element.get(), GST_ELEMENT_FLAG_SINK)) continue;
    for (PadPtr& pad : items_of<GstPad>(gst_element_iterate_sink_pads(element.get())))
      pending_->pads.push_back(std::move(pad));
  }
  for (const PadPtr& pad : pending_->pads)
    probes_.push_back(on_eos(pad.get(), [pending = pending_] { pending->post_if_due(); }));
  pending_->post_if_due();
}

FinalError::~FinalError() {
  for (size_t index = 0; index < probes_.size(); ++index)
    gst_pad_remove_probe(pending_->pads[index].get(), probes_[index]);
  const std::scoped_lock lock(pending_->mutex);
  pending_->source = nullptr;
}

}  // namespace sluice::gst
