#include "devices/usb/payload.hpp"

#include <algorithm>

#include "devices/cpu/kernels/sampler.hpp"
#include "devices/cpu/simd/simd.hpp"

namespace sluice::usb {
namespace {

/// More than a tensor's type or a picture's place takes in a message.
constexpr uint64_t kItemBytes = 128;
/// What the results of one run may take together if their sizes depend on the data.
constexpr uint64_t kDynamicBytes = uint64_t{64} << 20U;

uint64_t arena_bytes(const Program& program) {
  uint64_t bytes = program.arena_bytes;
  for (const Command& command : program.commands) {
    for (const Subprogram& body : command.bodies) bytes += arena_bytes(*body);
  }
  return bytes;
}

uint64_t picture_bytes(const ops::Sample& sample) { return sample.channels() * sample.height * sample.width; }

}  // namespace

Payload::Payload(const CompiledModel& model, uint64_t blob_bytes) {
  uint64_t arenas = 0;
  for (const Partition& partition : model.partitions) {
    if (!partition.program) continue;
    arenas += arena_bytes(*partition.program);
    for (const Command& command : partition.program->commands) {
      ++commands;
      if (const auto* found = command.op.as<ops::Sample>()) sample = found;
    }
  }
  if (sample != nullptr) question_bytes += sample->batch * (picture_bytes(*sample) + kItemBytes);
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const ModelInput& input = model.inputs[i];
    const bool is_state = std::ranges::count(model.state, i, &StatePorts::input) != 0;
    question_bytes += kItemBytes;
    if (!input.fixed) (is_state ? stream_bytes : question_bytes) += input.type.bytes();
  }
  answer_bytes = commands * sizeof(double);
  for (const Type& type : model.output_types)
    answer_bytes += kItemBytes + (type.is_static() ? type.bytes() : 0);

  // Beside the questions that wait, one is being read and one run; an answer is made, framed, queued and
  // written.
  const uint64_t messages = (kWindow + 2) * question_bytes + 4 * answer_bytes;
  // The blob is held beside the weights only until the arenas are made.
  memory_bytes = blob_bytes + std::max(blob_bytes, arenas + messages);
  question_bytes += kPlainMessageBytes;
  answer_bytes +=
      std::ranges::all_of(model.output_types, &Type::is_static) ? kPlainMessageBytes : kDynamicBytes;
}

Picture shrink(const ops::Sample& sample, const Sampling& sampling, std::string& planes) {
  const PictureMap map = picture_map(sampling);
  const Interval columns = (map.swap_axes ? map.y : map.x).covered({0, sample.width});
  const Interval rows = (map.swap_axes ? map.x : map.y).covered({0, sample.height});
  const int64_t width = columns.end - columns.begin;
  const int64_t height = rows.end - rows.begin;
  if (width == 0 || height == 0) return {};

  // The stick orders the channels, pads around the picture and normalises.
  ops::Sample levels{.height = height,
                     .width = width,
                     .order = sample.channels() == 1 ? ops::ChannelOrder::grey : ops::ChannelOrder::rgb,
                     .pad_level = sample.pad_level,
                     .filter = sample.filter};
  if (sample.order == ops::ChannelOrder::bgr) std::ranges::reverse(levels.pad_level);
  Sampling moved = sampling;
  moved.target.x -= static_cast<int>(columns.begin);
  moved.target.y -= static_cast<int>(rows.begin);
  if (moved.warp) {
    const Position corner{static_cast<double>(columns.begin), static_cast<double>(rows.begin)};
    moved.warp->to_stored = moved.warp->to_stored * Homography::scaling(1, 1, corner);
  }
  thread_local std::vector<float> floats;
  floats.resize(std::max<size_t>(floats.size(), picture_bytes(levels)));
  cpu::sample_frame(levels, moved, {floats.data(), width * height, width}, {0, height});
  planes.resize(picture_bytes(levels));
  const float scale = 1;
  const uint8_t zero = 0;
  cpu::simd::quantize({&scale, &zero}, {reinterpret_cast<uint8_t*>(planes.data())}, {floats.data()},
                      {1, std::ssize(planes)});
  return {static_cast<uint32_t>(columns.begin), static_cast<uint32_t>(rows.begin),
          static_cast<uint32_t>(width), static_cast<uint32_t>(height), planes};
}

Sampling sampling_of(const ops::Sample& sample, const Picture& picture) {
  require(int64_t{picture.x} + picture.width <= sample.width &&
              int64_t{picture.y} + picture.height <= sample.height,
          "a picture lies outside the model's input");
  const auto width = static_cast<int>(picture.width);
  const auto height = static_cast<int>(picture.height);
  require(std::ssize(picture.planes) == sample.channels() * width * height,
          "a picture has the wrong number of bytes");
  Frame frame{.width = width,
              .height = height,
              .model = sample.channels() == 1 ? ColourModel::grey : ColourModel::rgb,
              .full_range = true};
  for (int64_t c = 0; c < sample.channels(); ++c)
    frame.components[c] = {reinterpret_cast<const uint8_t*>(picture.planes.data()) + c * width * height,
                           width};
  return {frame,
          {0, 0, width, height},
          {static_cast<int>(picture.x), static_cast<int>(picture.y), width, height}};
}

std::string in_mebibytes(uint64_t bytes) {
  return fmt::format("{:.1f} MiB", static_cast<double>(bytes) / (1U << 20U));
}

}  // namespace sluice::usb
