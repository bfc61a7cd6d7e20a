#include "core/media/video/batches.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/cancel.hpp"
#include "core/base/shared_instances.hpp"
#include "core/media/video/model_probe.hpp"
#include "core/program/program.hpp"

namespace sluice {
namespace {

/// Allows for the rounding of other kernels, in a low precision too.
bool are_alike(const Tensor& one, const Tensor& other) {
  const std::vector<float> a = one.to_floats();
  const std::vector<float> b = other.to_floats();
  double difference = 0;
  double size = 0;
  for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
    if (!std::isfinite(a[i]) && !std::isfinite(b[i])) continue;
    difference += std::pow(double{a[i]} - b[i], 2);
    size += std::pow(double{a[i]}, 2);
  }
  return a.size() == b.size() && difference <= 1e-5 * size;
}

/// Whether the last picture of a batch gives what it gives alone.
bool keeps_pictures_apart(const Executable& candidate, const Executable& single, const PictureInput& input) {
  std::vector<std::vector<uint8_t>> pixels(static_cast<size_t>(candidate.frame_capacity()));
  std::vector<Sampling> pictures;
  for (auto& memory : pixels) {
    const Frame frame = test_card(static_cast<int>(pictures.size()), memory);
    pictures.push_back(input.fit(frame, {0, 0, frame.width, frame.height}));
  }
  const auto one = single.create_request();
  const auto many = candidate.create_request();
  return std::ranges::equal(one->run({}, std::span(pictures).last(1)), many->run({}, pictures),
                            [&](const Tensor& alone, const Tensor& together) {
                              return are_alike(alone.row(0), together.row(std::ssize(pictures) - 1));
                            });
}

uint64_t working_bytes(const Executable& executable) {
  uint64_t bytes = 0;
  for (const Partition& partition : executable.model().partitions)
    bytes += partition.program ? partition.program->arena_bytes : 0;
  return bytes;
}

std::shared_ptr<Device> first_of(const std::shared_ptr<Device>& device) {
  return device->traits().members.empty() ? device : device->traits().members[0];
}

}  // namespace

const std::vector<int>& batch_sizes_of(const std::shared_ptr<Device>& device) {
  return first_of(device)->traits().batch_sizes;
}

/// A list is asked only for what its first member has shown that it can do, or else a later member would be
/// left to run every batch.
std::optional<Engine> Batches::rung(int size) const {
  const std::shared_ptr<Device> first = first_of(single->device());
  if (!batch_sizes_of(first).empty() && size * working_bytes(*single) > first->traits().batch_bytes)
    return std::nullopt;
  const std::shared_ptr<const Executable> alone = compile(size, first);
  if (!alone) return std::nullopt;
  alone->create_request()->run({});
  const std::shared_ptr<const Executable> executable = compile(size, single->device());
  return executable ? std::optional(Engine::of(executable)) : std::nullopt;
}

std::shared_ptr<const Executable> Batches::compile(int size, const std::shared_ptr<Device>& device) const {
  Types expected = outputs;
  for (Type& type : expected) {
    if (type.rank() == 0 || type.shape[0] != input.batch()) return nullptr;
    type.shape[0] = size;
  }
  // A device off the host pays for each launch, so there the compiler first tries to widen the model itself.
  if (device->fallback_device() && input.batch() == 1) {
    Specialisation widened = input.specialisation(1);
    widened.widening = size;
    try {
      auto candidate = model.compile(widened, device, options);
      if (are_as_described(candidate->output_types(), expected)) return candidate;
    } catch (const Error&) {
      Cancellable::check();  // otherwise the model itself may still take a batch
    }
  }
  const Specialisation inputs = input.specialisation(size);
  try {
    if (infer_outputs(model, inputs) != expected) return nullptr;
  } catch (const Error&) {
    return nullptr;
  }
  auto candidate = model.compile(inputs, device, options);
  if (!are_as_described(candidate->output_types(), expected)) return nullptr;
  // On the same device, whose rounding is then the same.
  const auto alone = model.compile(input.specialisation(input.batch()), device, options);
  return keeps_pictures_apart(*candidate, *alone, input) ? candidate : nullptr;
}

std::shared_ptr<BatchLadder> Batches::ladder() const {
  const std::vector<int>& sizes = batch_sizes_of(single->device());
  if (sizes.empty() || input.batch() != 1) return nullptr;
  static SharedInstances<const Executable*, BatchLadder> all;
  return all.get(single.get(), [&] {
    return std::make_shared<BatchLadder>(Engine::of(single), sizes,
                                         [own = *this](int size) { return own.rung(size); });
  });
}

}  // namespace sluice
