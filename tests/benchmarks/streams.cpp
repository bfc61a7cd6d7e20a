// Times a detector from NV12 frames in host memory to boxes, on many streams, without GStreamer or a decoder.
// Usage: streams MODEL FRAMES.nv12 WIDTH HEIGHT DEVICE PRECISION BATCH STREAMS FRAMES_A_STREAM
// [RECORDS.jsonl] Each stream goes round the file's frames. The records are the first stream's, at threshold
// 0.2.

#include <future>

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "core/media/records/record.hpp"
#include "core/media/video/analyser.hpp"
#include "core/runtime/scheduler.hpp"
#include "devices/registry.hpp"

namespace sluice {
namespace {

using Clock = std::chrono::steady_clock;

struct Clip {
  std::string bytes;
  int width;
  int height;

  [[nodiscard]] Frame frame(size_t number) const {
    const size_t luma = static_cast<size_t>(width) * height;
    const size_t size = luma * 3 / 2;
    require(size != 0 && bytes.size() >= size, "the file holds no frame of that size");
    const uint8_t* y = reinterpret_cast<const uint8_t*>(bytes.data()) + number % (bytes.size() / size) * size;
    return {width,
            height,
            ColourModel::yuv,
            {{{y, width}, {y + luma, width, 2, 1, 1}, {y + luma + 1, width, 2, 1, 1}}}};
  }
};

struct Detection final : Job {
  Detection(const Analyser& with, const Frame& frame)
      : detector(with), picture(detector.plan(frame, {0, 0, frame.width, frame.height})) {}
  std::vector<ModelRun> next_runs(const Engine& engine, StreamState& /*state*/) override {
    if (std::exchange(started, true)) return {};
    return {{.engine = engine, .picture = picture}};
  }
  void decode(const ModelRun& /*run*/, Tensors outputs, int row) override {
    results.objects = detector.decode(outputs, row, picture).objects;
  }

  const Analyser& detector;
  Sampling picture;
  bool started = false;
  FrameResults results;
};

std::string run_stream(const Analyser& detector, const Device& device, const Clip& clip, size_t frames,
                       bool records) {
  constexpr size_t kInFlight = 4;
  Scheduler::Stream stream(Scheduler::of(device), detector.workload(std::chrono::milliseconds(10)));
  std::string lines;
  for (size_t sent = 0, taken = 0; taken < frames; ++taken) {
    for (; sent < std::min(taken + kInFlight, frames); ++sent)
      stream.submit(std::make_unique<Detection>(detector, clip.frame(sent)));
    const JobResult result = stream.next().value();
    require(!result.error, "{}", result.error.value_or(""));
    if (records) lines += to_json_line({.frame = taken}, static_cast<const Detection&>(*result.job).results);
  }
  return lines;
}

void run(const std::vector<std::string>& words) {
  require(words.size() >= 9, "see the top of streams.cpp for the arguments");
  const Clip clip{read_file(words[1], UINT32_MAX), std::stoi(words[2]), std::stoi(words[3])};
  const auto seconds_since = [](Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
  };

  const Clock::time_point launch = Clock::now();
  const std::shared_ptr<Device> device = open_device(words[4]);
  const double open_seconds = seconds_since(launch);
  const Analyser detector({.model = words[0],
                           .reading = {.threshold = 0.2F},
                           .compile = {parse_precision(words[5])},
                           .batch_size = std::stoi(words[6])},
                          device);
  run_stream(detector, *device, clip, 1, false);
  const double first_result_seconds = seconds_since(launch);

  const size_t frames = std::stoul(words[8]);
  const bool records = words.size() > 9;
  const Clock::time_point start = Clock::now();
  std::vector<std::future<std::string>> streams(std::stoul(words[7]));
  for (auto& stream : streams) {
    stream = std::async(std::launch::async, run_stream, std::cref(detector), std::cref(*device),
                        std::cref(clip), frames, records && &stream == &streams.front());
  }
  std::string lines;
  for (auto& stream : streams) lines += stream.get();
  fmt::print("{{\"frames_a_second\": {:.1f}, \"open_seconds\": {:.3f}, \"first_result_seconds\": {:.3f}}}\n",
             static_cast<double>(frames * streams.size()) / seconds_since(start), open_seconds,
             first_result_seconds);
  if (records) write_file(words[9], lines);
}

}  // namespace
}  // namespace sluice

int main(int count, char** words) {
  try {
    sluice::run({words + 1, words + count});
  } catch (const std::exception& error) {
    fmt::print(stderr, "streams: {}\n", error.what());
    return 1;
  }
}
