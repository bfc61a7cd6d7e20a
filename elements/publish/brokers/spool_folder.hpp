#pragma once

#include <cstdint>
#include <string>
#include <vector>

// Folders in which spools are named after their brokers' addresses.

namespace sluice::brokers {

struct Broker;
struct SpoolSettings;

/// The spool of an element that names none. Only elements with the same address and login get the same one.
SpoolSettings default_spool(const Broker& broker, uint64_t most_bytes);

/// The path of the spool for `uri` in a site's folder. A new login does not change it. Touches no file.
std::string spool_in(const std::string& folder, const std::string& uri);

/// One stream's use of a spool: the spool's path, and the stream's name.
using SpoolClaim = std::pair<std::string, std::string>;

/// Gives each spool in a site's folder that is no longer claimed to the output that has taken its place,
/// which sends its records when it starts. Call it with all claims, in the order of the site's file, after
/// the old outputs have stopped. Returns lines for the log. It never fails, nor waits long for a hung disk.
std::vector<std::string> hand_over_spools(const std::string& folder, const std::vector<SpoolClaim>& claims);

}  // namespace sluice::brokers
