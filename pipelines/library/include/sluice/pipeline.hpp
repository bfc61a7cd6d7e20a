#pragma once

// GStreamer pipelines, without GStreamer's headers. A build with -Dgstreamer=disabled lacks these functions.

#include <functional>
#include <optional>

#include "sluice/results.hpp"

struct _GstBuffer;

namespace sluice::v1 {

struct Message {
  enum class Kind : uint8_t { info, warning, element };

  Kind kind = Kind::info;
  std::string source;  ///< the element's name
  std::string text;    ///< of an element message, its GstStructure
};

/// Runs once. Each `appsrc` in it is an input for `push`, and each `appsink` gives results. Every function
/// may be called from several threads at once.
class Pipeline {
 public:
  /// `launch` is written as for gst-launch-1.0: "appsrc ! sluicedetect model=yolo.onnx ! appsink".
  SLUICE_API explicit Pipeline(const std::string& launch);
  /// Stops it.
  SLUICE_API ~Pipeline();
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  /// `element` is a name, or the kind of an element that is alone of its kind. The value needs no quotes.
  SLUICE_API void set(const std::string& element, const std::string& property, const std::string& value);

  // Callbacks are set before the start. They come one at a time, on the pipeline's threads, and hold it up
  // while they run. What one throws fails the pipeline.

  /// Takes the results, in place of `next` and `poll`.
  SLUICE_API void on_results(std::function<void(const Results&)> callback);
  /// Without this, warnings go to standard error.
  SLUICE_API void on_message(std::function<void(const Message&)> callback);

  /// Adds a stage of the app's own after an element, such as `identity name=mine`. What it gives takes the
  /// place of each frame's results for the elements that follow.
  SLUICE_API void add_stage(const std::string& after, std::function<Results(const Results&)> stage);
  /// Before the start: results then hold a copy of their frame, and a decoder's frames come to the host.
  SLUICE_API void keep_frames();

  /// Loads the models, and throws if that fails.
  SLUICE_API void start();

  // These wait while the pipeline is behind. `input` names the appsrc, if there are several.

  /// Copies no pixels, so the frame needs an owner. Its size and format may change from frame to frame.
  SLUICE_API void push(const Frame& frame, double seconds, const std::string& input = {});
  /// Copies f32 or i16 samples of the shape [count] or [count, channels]. They follow those before them.
  SLUICE_API void push(const Tensor& samples, int rate, const std::string& input = {});
  /// Ends every source, without waiting. What is under way still gives results, and files are finished.
  SLUICE_API void end();
  /// Ends the sources and waits, dropping the results that are not yet taken. It throws an error that the app
  /// has not been given yet.
  SLUICE_API void finish();

  /// Waits for the next results. Empty after the end or a stop. Throws the pipeline's error once the results
  /// from before it are taken.
  [[nodiscard]] SLUICE_API std::optional<Results> next();
  /// The same, but empty too if none is ready.
  [[nodiscard]] SLUICE_API std::optional<Results> poll();
  /// Until the end or a stop. Throws the pipeline's error.
  SLUICE_API void wait();

  /// In seconds, of the longest source. Empty for a live one, and until a file has given its first frame.
  [[nodiscard]] SLUICE_API std::optional<double> duration() const;
  /// The time of the last results that the app was given or, with no appsink, how far the sinks are.
  [[nodiscard]] SLUICE_API std::optional<double> position() const;

  /// Drops what is under way. Unless it is called from a callback, none is running when it returns.
  SLUICE_API void stop() noexcept;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// For apps that build their own GStreamer pipelines.

/// Initialises GStreamer, and makes the elements known even where it would not find the plugin.
SLUICE_API void register_elements();
/// One for a frame that an element has seen, or one for each window that an audio buffer completes. They have
/// no stream or number, and a frame's have no time or size.
SLUICE_API std::vector<Results> results_of(_GstBuffer* buffer);
/// Replaces the results of a writable frame, and its regions of interest.
SLUICE_API void replace_results(_GstBuffer* buffer, const Results& results);

}  // namespace sluice::v1
