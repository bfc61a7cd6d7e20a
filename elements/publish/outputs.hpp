#pragma once

// What a program that runs many sluicepublish elements needs of them, beyond their properties.

#include <gst/gst.h>

#include <map>
#include <string>
#include <vector>

#include "core/media/results/results.hpp"
#include "elements/publish/delivery.hpp"

namespace sluice::gst {

/// If not, the records go to a file.
bool names_broker(const std::string& uri);

/// Finds what would keep a publisher with these properties from starting, but makes no file, opens no spool
/// and does not connect: a running pipeline may be using those.
void check_publisher(std::map<std::string, std::string> properties);

/// Tells a running publisher that its stream is about to be ended. A file that it holds up, for an output
/// that takes no records, then moves on as a live stream would, so that the end can get through.
void announce_stop(GstElement* publisher);

/// Has a running publisher write a record of an event that no frame carries, such as a camera's going down.
void announce_event(GstElement* publisher, const ZoneEvent& event);

/// Keeps these topics on the MQTT broker that a publisher's properties name, for as long as the result lives.
std::shared_ptr<void> retain_topics(std::map<std::string, std::string> properties, RetainedTopics topics);

/// The path of a broker's spool in the program's own folder. A new login does not change it.
std::string spool_path(const std::string& folder, const std::string& uri);

/// Gives each spool in that folder that is no longer used to the output that has taken its place. `users` has
/// a spool's path and a stream's name for each publisher, in the order of their settings. Call it after the
/// old publishers have stopped. Returns lines for the log, and never fails.
std::vector<std::string> reassign_spools(const std::string& folder,
                                         const std::vector<std::pair<std::string, std::string>>& users);

}  // namespace sluice::gst
