#pragma once

#include <gst/gst.h>

#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "elements/base/handles.hpp"
#include "elements/base/messages.hpp"

namespace sluice::gst {

/// The C++ side of a GstElement with one sink pad and one source pad. It owns the GObject plumbing, so that
/// an element is one file, and one line in plugin/plugin.cpp:
///
///     class Count final : public Element {
///      public:
///       using Element::Element;
///       static Properties properties() { return {count_property("first", "Its number", 0, 9, 0)}; }
///       void start() override { next_ = count("first"); }
///       GstFlowReturn chain(BufferPtr buffer) override {
///         GST_DEBUG_OBJECT(element(), "buffer %u", next_++);  // shown by GST_DEBUG=sluicecount:5
///         return gst_pad_push(source_pad(), buffer.release());
///       }
///       unsigned next_ = 0;
///     };
///     extern const ElementType kCount{.name = "sluicecount", ..., .create = create<Count>};
///
/// Any hook may throw: the call fails, and the text becomes an error on the bus, whose domain and code
/// follow from the Error's cause. To run a model, derive from VideoInference, AudioInference or AsyncElement.
class Element {
 public:
  /// Adds the pads to `element`, which owns this object.
  explicit Element(GstElement* element);
  virtual ~Element();
  Element(const Element&) = delete;
  Element& operator=(const Element&) = delete;

  /// READY to PAUSED, before the pads are active. This is when properties are read.
  virtual void start() {}
  /// PAUSED to READY, when no thread is streaming any more; also after a failed start.
  virtual void stop() {}
  /// The source pad is being activated or deactivated.
  virtual void set_active(bool /*active*/) {}

  /// Takes each buffer, on upstream's thread, and gives downstream's answer.
  virtual GstFlowReturn chain(BufferPtr buffer) = 0;
  /// These four pass everything on. An override calls them for what it does not handle itself.
  virtual bool sink_event(EventPtr event);
  virtual bool source_event(EventPtr event);
  virtual bool sink_query(GstQuery* query);
  virtual bool source_query(GstQuery* query);

  /// For an ElementType with `text_caps`: gives the pad that it has added, or null.
  virtual GstPad* request_pad(GstPadTemplate* /*pad_template*/) { return nullptr; }
  virtual void release_pad(GstPad* /*pad*/) {}

  /// Keeps the value. Called on any thread, in any state.
  virtual void set_property(const GParamSpec* spec, const GValue* value);
  /// Override it to compute a read-only property. Called on any thread, in any state.
  virtual void get_property(const GParamSpec* spec, GValue* value) const;

  /// Runs `action`. If it throws, posts the error and returns false.
  bool guarded(const std::function<void()>& action) const noexcept { return gst::guarded(element_, action); }
  /// True during a flush, and while the element is not running.
  [[nodiscard]] bool source_is_flushing() const;
  /// It has the element's name, and is where GST_DEBUG_OBJECT and its kin log from any method.
  [[nodiscard]] GstDebugCategory* debug_category() const;

 protected:
  /// Given `caps` on the pad of that direction, those that the other pad may have; by default, the same. They
  /// need not be fixed. An element that works in place can only narrow them. Called on any thread.
  [[nodiscard]] virtual CapsPtr transform_caps(GstPadDirection direction, GstCaps* caps) const;
  /// Whether both pads carry the same caps: its ElementType has no `source_caps`.
  [[nodiscard]] bool is_in_place() const;

  [[nodiscard]] GstElement* element() const { return element_; }
  [[nodiscard]] GstPad* sink_pad() const { return sink_pad_; }
  [[nodiscard]] GstPad* source_pad() const { return source_pad_; }

  /// A string property; empty if it is not set.
  [[nodiscard]] std::string text(const char* name) const;
  /// A string property split at commas, without blanks around the items or empty items.
  [[nodiscard]] std::vector<std::string> list(const char* name) const;
  [[nodiscard]] unsigned count(const char* name) const;
  [[nodiscard]] bool flag(const char* name) const;
  [[nodiscard]] double number(const char* name) const;

  void post_warning(const std::string& message, Cause cause = Cause::unknown) const {
    gst::post_warning(element_, message, cause);
  }
  void post_info(const std::string& message) const { gst::post_info(element_, message); }

 private:
  GstPad* make_pad(const char* name);
  bool answer(GstPad* pad, GstQuery* query) const;

  GstElement* element_;
  GstPad* sink_pad_;
  GstPad* source_pad_;
  mutable std::mutex values_mutex_;
  std::vector<GValue> values_;  ///< by property id; uninitialised until set
};

using Properties = std::vector<GParamSpec*>;

/// Settings that an element reads when it starts.
GParamSpec* text_property(const char* name, const char* blurb, const char* initial = nullptr);
GParamSpec* count_property(const char* name, const char* blurb, unsigned least, unsigned most,
                           unsigned initial);
GParamSpec* flag_property(const char* name, const char* blurb, bool initial);
GParamSpec* number_property(const char* name, const char* blurb, double least, double most, double initial);

/// What GStreamer, and so gst-inspect, knows of an element.
struct ElementType {
  const char* name;       ///< as in a pipeline, and of its debug category: "sluicedetect"
  const char* type_name;  ///< the GType's: "GstSluiceDetect"
  const char* title;
  const char* classification;  ///< "Filter/Analyzer/Video"
  const char* description;
  CapsPtr (*caps)();  ///< the sink pad's template
  Properties (*properties)();
  Element* (*create)(GstElement*);
  /// The source pad's template, for an element that makes new buffers with caps of their own. If null, the
  /// element works in place: caps and allocation queries pass through it.
  CapsPtr (*source_caps)() = nullptr;
  /// If set, the template of a second source pad, "text", which is made on request.
  CapsPtr (*text_caps)() = nullptr;
};

template <class Subclass>
Element* create(GstElement* element) {
  return new Subclass(element);
}

/// `type` must last as long as the process. `plugin` may be null.
bool register_element(GstPlugin* plugin, const ElementType& type);

}  // namespace sluice::gst
