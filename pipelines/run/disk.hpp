#pragma once

#include <optional>
#include <string>

namespace sluice::run {

/// From now on, no file or folder that this process makes is open to other users.
void make_new_files_private();

/// Closes to other users what an earlier run left open in the state folder. It makes nothing.
void make_state_private(const std::string& state_dir);

/// Replaces a file in one step that outlasts a power cut. Only its owner can read it. Gives what went wrong,
/// if anything did.
[[nodiscard]] std::optional<std::string> save_state(const std::string& path, const std::string& text);

/// The compile cache and GStreamer's list of plugins are then read, and never written. Call it before
/// gst_init, and before the process has other threads.
void make_caches_read_only();

}  // namespace sluice::run
