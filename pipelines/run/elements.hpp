#pragma once

#include <gst/gst.h>

#include <memory>
#include <string>
#include <vector>

#include "core/media/tracking/zones/zone_config.hpp"
#include "pipelines/library/host.hpp"
#include "pipelines/run/config.hpp"
#include "pipelines/run/log.hpp"

// The elements that a site file names: what they can be given, and how they are made.

namespace sluice::run {

using library::PipelineHost;

/// The properties that a site file may set.
std::vector<GParamSpec*> settable_properties(GstElement* element);

/// What a property accepts, for a message: such as "true or false".
std::string allowed_values(GParamSpec* spec);

/// Whether the element has one input, for that media type.
bool takes(GstElement* element, const char* media);

/// Whether a stage is a sluiceinfer, which takes either medium, with a model for audio.
bool infers_on_audio(const ElementConfig& stage);

/// The `device` of a stage that runs a model; empty for any other.
std::string device_of(const ElementConfig& stage);

/// Whether it has a property of that name and type.
bool has_property(GstObject* element, const char* name, GType type);
std::string text_property(gpointer element, const char* name);
/// The numbers in its `stats` property, if it has one.
std::map<std::string, double> stats_of(GstElement* element);

/// Whether a message of sluicesrc says that an outage has begun.
bool says_down(GstMessage* message);

/// Those that a stage's property holds or names, if it does.
std::vector<Zone> zones_named_by(const std::string& factory, const std::string& key,
                                 const std::string& value);

/// Gives a floating reference.
GstElement* make_element(const ElementConfig& config);

/// Starts an element on its own, which loads and checks what it names. Fails with its place and its error.
/// Whatever it says of its model is logged.
std::unique_ptr<PipelineHost> try_element(const ElementConfig& config);

}  // namespace sluice::run
