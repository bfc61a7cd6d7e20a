// The GObject class that an ElementType describes.

#include "elements/base/element.hpp"

namespace sluice::gst {
namespace {

struct Instance {
  GstElement parent;
  Element* self;
};

struct Class {
  GstElementClass parent;
  const ElementType* type;
  GstDebugCategory* category;
};

Element& self_of(void* object) { return *static_cast<Instance*>(object)->self; }

GstElementClass* parent_class() { return static_cast<GstElementClass*>(g_type_class_peek(GST_TYPE_ELEMENT)); }

GstStateChangeReturn on_change_state(GstElement* element, GstStateChange change) {
  Element& self = self_of(element);
  const bool starting = change == GST_STATE_CHANGE_READY_TO_PAUSED;
  GST_CAT_INFO_OBJECT(self.debug_category(), element, "%s", gst_state_change_get_name(change));
  GstStateChangeReturn result = GST_STATE_CHANGE_FAILURE;
  if (!starting || guarded(element, [&] { self.start(); }))
    result = parent_class()->change_state(element, change);
  if (change == GST_STATE_CHANGE_PAUSED_TO_READY || (starting && result == GST_STATE_CHANGE_FAILURE))
    guarded(element, [&] { self.stop(); });
  return result;
}

void add_pad_template(GstElementClass* element_class, const char* name, GstPadDirection direction,
                      const CapsPtr& caps, GstPadPresence presence = GST_PAD_ALWAYS) {
  GST_MINI_OBJECT_FLAG_SET(caps.get(), GST_MINI_OBJECT_FLAG_MAY_BE_LEAKED);
  gst_element_class_add_pad_template(element_class,
                                     gst_pad_template_new(name, direction, presence, caps.get()));
}

void initialise_class(gpointer memory, gpointer data) {
  const auto& type = *static_cast<const ElementType*>(data);
  static_cast<Class*>(memory)->type = &type;
  static_cast<Class*>(memory)->category = new_debug_category(type.name, type.title);

  auto* object_class = static_cast<GObjectClass*>(memory);
  object_class->set_property = [](GObject* object, guint /*id*/, const GValue* value, GParamSpec* spec) {
    guarded(GST_ELEMENT_CAST(object), [&] { self_of(object).set_property(spec, value); });
  };
  object_class->get_property = [](GObject* object, guint /*id*/, GValue* value, GParamSpec* spec) {
    guarded(GST_ELEMENT_CAST(object), [&] { self_of(object).get_property(spec, value); });
  };
  object_class->finalize = [](GObject* object) {
    delete &self_of(object);
    G_OBJECT_CLASS(parent_class())->finalize(object);
  };
  guint id = 0;
  for (GParamSpec* spec : type.properties()) g_object_class_install_property(object_class, ++id, spec);

  auto* element_class = static_cast<GstElementClass*>(memory);
  element_class->change_state = on_change_state;
  gst_element_class_set_static_metadata(element_class, type.title, type.classification, type.description,
                                        "The Sluice project");
  add_pad_template(element_class, "sink", GST_PAD_SINK, type.caps());
  add_pad_template(element_class, "src", GST_PAD_SRC, type.source_caps ? type.source_caps() : type.caps());
  if (type.text_caps == nullptr) return;
  add_pad_template(element_class, "text", GST_PAD_SRC, type.text_caps(), GST_PAD_REQUEST);
  element_class->request_new_pad = [](GstElement* element, GstPadTemplate* wanted, const gchar* /*name*/,
                                      const GstCaps* /*caps*/) {
    GstPad* pad = nullptr;
    guarded(element, [&] { pad = self_of(element).request_pad(wanted); });
    return pad;
  };
  element_class->release_pad = [](GstElement* element, GstPad* pad) {
    guarded(element, [&] { self_of(element).release_pad(pad); });
  };
}

const Class& class_of(GstElement* element) { return *reinterpret_cast<Class*>(G_OBJECT_GET_CLASS(element)); }

void initialise_instance(GTypeInstance* memory, gpointer klass) noexcept {
  auto* instance = reinterpret_cast<Instance*>(memory);
  instance->self = static_cast<Class*>(klass)->type->create(&instance->parent);
}

}  // namespace

GstDebugCategory* Element::debug_category() const { return class_of(element_).category; }

bool Element::is_in_place() const { return class_of(element_).type->source_caps == nullptr; }

bool register_element(GstPlugin* plugin, const ElementType& type) {
  debug_category();  // so that --gst-debug-help lists it
  GTypeInfo info{};
  info.class_size = sizeof(Class);
  info.class_init = initialise_class;
  info.class_data = &type;
  info.instance_size = sizeof(Instance);
  info.instance_init = initialise_instance;
  GType id = g_type_from_name(type.type_name);
  if (id == G_TYPE_INVALID)
    id = g_type_register_static(GST_TYPE_ELEMENT, type.type_name, &info, GTypeFlags{});
  return gst_element_register(plugin, type.name, GST_RANK_NONE, id) != FALSE;
}

}  // namespace sluice::gst
