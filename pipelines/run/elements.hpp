#pragma once

#include <gst/gst.h>

#include <memory>
#include <string>

#include "pipelines/library/host.hpp"
#include "pipelines/run/config.hpp"
#include "pipelines/run/log.hpp"

namespace sluice::run {

using library::PipelineHost;

/// The `device` of a stage that runs a model; empty for any other.
std::string device_of(const ElementConfig& stage);

/// Gives a floating reference.
GstElement* make_element(const ElementConfig& config);

/// Starts an element on its own, which loads and checks what it names. Fails with its place and its error.
/// Whatever it says of its model is logged.
std::unique_ptr<PipelineHost> try_element(const ElementConfig& config);

}  // namespace sluice::run
