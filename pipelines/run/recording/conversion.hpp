#pragma once

#include <string>

namespace sluice::run {

/// Whether one of our clips is an MP4 of the kind of H.264 that every browser plays.
bool plays_everywhere(const std::string& file);

/// The clip as such an MP4, at most 1280 pixels wide. It takes about as long as decoding it twice.
std::string convert_to_h264(const std::string& file);

}  // namespace sluice::run
