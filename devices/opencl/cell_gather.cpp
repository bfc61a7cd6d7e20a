#include "devices/opencl/cell_gather.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace sluice::opencl {
namespace {

constexpr std::string_view kCellsSource =
#include "devices/opencl/kernels/cells.cl.inc"
    ;

/// A multiple of any work-group size that a driver might like.
constexpr int64_t kCellsAtOnce = 128;
constexpr size_t kUsualEntriesAPicture = 32;

/// A blob's gate is not to be trusted.
bool lies_within(const CellBlock& block, int64_t count) {
  if (block.sizes.size() != 3 || block.steps.size() != 3 || block.start < 0 || block.start >= count ||
      block.first_cell < 0 || block.first_cell > count * 1024 || count > INT32_MAX / 2048)
    return false;
  int64_t last = block.start;
  int64_t values = 1;
  for (size_t axis = 0; axis < 3; ++axis) {
    if (block.sizes[axis] < 0 || block.sizes[axis] > count || block.steps[axis] < 0 ||
        block.steps[axis] > count)
      return false;
    last += (block.sizes[axis] - 1) * block.steps[axis];
    values *= block.sizes[axis];
  }
  return last < count && values <= count;
}

}  // namespace

std::optional<GatherPlan> GatherPlan::of(const Program& program, const std::vector<uint64_t>& offsets,
                                         int64_t pictures) {
  std::vector<int64_t> uncovered;
  for (const View& view : program.outputs) uncovered.push_back(view.type.count() / pictures);
  for (const CellBlock& block : program.gate) {
    if (block.output >= program.outputs.size()) return std::nullopt;
    const View& view = program.outputs[block.output];
    if (view.type.element != Element::f32 || program.storages[view.storage].space != Space::arena ||
        !lies_within(block, view.type.count() / pictures))
      return std::nullopt;
    uncovered[block.output] -= element_count(block.sizes);
  }

  GatherPlan plan{.launch = {std::string(kCellsSource)}, .pictures = static_cast<int32_t>(pictures)};
  plan.covers.resize(program.outputs.size());
  const auto narrow = [](int64_t number) { return static_cast<int32_t>(number); };
  for (const CellBlock& block : program.gate) {
    if (uncovered[block.output] != 0 && block.is_score) return std::nullopt;
    if (uncovered[block.output] != 0) continue;
    plan.covers[block.output] = true;
    const auto origin = static_cast<int64_t>(offsets[block.output] / sizeof(float));
    plan.origins.push_back({block.output, origin});
    plan.blocks.push_back({block.is_score ? 1 : 0, narrow(block.first_cell), narrow(block.sizes[0]),
                           narrow(block.sizes[1]), narrow(block.sizes[2]), narrow(block.steps[0]),
                           narrow(block.steps[1]), narrow(block.steps[2]), origin + block.start,
                           program.outputs[block.output].type.count() / pictures});
    plan.cells = std::max(plan.cells, narrow(block.first_cell + block.sizes[0]));
  }
  // The most values that a cell has are those of some block's first.
  for (const Block& lead : plan.blocks) {
    int32_t size = 1;
    for (const Block& block : plan.blocks) {
      if (lead.first_cell >= block.first_cell && lead.first_cell < block.first_cell + block.cells)
        size += block.anchors * block.values;
    }
    plan.entry_size = std::max(plan.entry_size, size);
  }
  const bool has_scores = std::ranges::count(plan.blocks, 1, &Block::is_score) > 0;
  return has_scores && plan.cells > 0 && plan.cells * pictures <= INT32_MAX ? std::optional(plan)
                                                                            : std::nullopt;
}

CellGather::CellGather(const GatherPlan& plan, const Context& context, const cl::Program& program,
                       const cl::CommandQueue& queue, const cl::Buffer& arena, std::vector<Tensor> outputs)
    : plan_(plan),
      context_(context),
      outputs_(std::move(outputs)),
      head_(1 + static_cast<size_t>(plan.pictures)),
      blocks_(context.handle, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, std::span(plan.blocks).size_bytes(),
              const_cast<GatherPlan::Block*>(plan.blocks.data())),
      list_(context.allocate(bytes_up_to(static_cast<size_t>(plan.pictures) * plan.cells), "its results")),
      kernel_(program, "run"),
      launcher_(context.adapter, plan.launch.source),
      request_(context, queue, bytes_up_to(0)) {
  cl_uint index = 0;
  const auto set = [&](const auto&... arguments) { (kernel_.setArg(index++, arguments), ...); };
  set(arena, blocks_, static_cast<cl_int>(plan.blocks.size()), plan.cells, static_cast<cl_int>(head_),
      plan.entry_size, list_);
}

size_t CellGather::bytes_up_to(size_t entries) const {
  return sizeof(uint32_t) * (head_ + entries * static_cast<size_t>(plan_.entry_size));
}

bool CellGather::enqueue(const std::vector<float>& least_scores, const cl::CommandQueue& queue,
                         Events& events) {
  const auto is_usable = [](float least) { return least > std::numeric_limits<float>::lowest(); };
  if (least_scores.empty() || !std::ranges::all_of(least_scores, is_usable)) {
    is_lowered_ = false;
    return false;
  }
  auto* head = reinterpret_cast<uint32_t*>(request_.data());
  head[0] = 0;
  std::ranges::transform(least_scores, head + 1, [](float least) { return std::bit_cast<uint32_t>(least); });
  expected_ = std::min(std::max(expected_, kUsualEntriesAPicture * plan_.pictures),
                       static_cast<size_t>(plan_.pictures) * plan_.cells);
  if (room_ < expected_) {
    staging_ = std::make_unique<PinnedBuffer>(context_, queue, bytes_up_to(expected_));
    room_ = expected_;
  }
  queue.enqueueWriteBuffer(list_, CL_FALSE, 0, bytes_up_to(0), head, nullptr, events.add("an upload"));
  launcher_.enqueue(
      queue, kernel_,
      {static_cast<size_t>(divide_up(plan_.cells, kCellsAtOnce) * kCellsAtOnce), least_scores.size()},
      cl::NullRange, events.add("a kernel"));
  queue.enqueueReadBuffer(list_, CL_FALSE, 0, bytes_up_to(expected_), words(), nullptr,
                          events.add("a download"));
  return true;
}

template <class Visit>
void CellGather::each_value(uint32_t number, bool scores_only, const Visit& visit) const {
  const int64_t picture = number / plan_.cells;
  const int64_t cell = number % plan_.cells;
  for (size_t index = 0; index < plan_.blocks.size(); ++index) {
    const GatherPlan::Block& block = plan_.blocks[index];
    const int64_t own = cell - block.first_cell;
    if (own < 0 || own >= block.cells || (scores_only && block.is_score == 0)) continue;
    const auto& [output, origin] = plan_.origins[index];
    float* first = outputs_[output].as<float>().data() + (block.start - origin) +
                   picture * block.picture_step + own * block.cell_step;
    for (int64_t anchor = 0; anchor < block.anchors; ++anchor) {
      for (int64_t item = 0; item < block.values; ++item)
        visit(first[anchor * block.anchor_step + item * block.value_step]);
    }
  }
}

void CellGather::lower_scores(uint32_t number) const {
  each_value(number, true, [](float& score) { score = std::numeric_limits<float>::lowest(); });
}

void CellGather::scatter(const cl::CommandQueue& queue) {
  const size_t count = words()[0];
  const auto all = static_cast<uint32_t>(plan_.pictures * plan_.cells);
  if (count > all) throw cl::Error(CL_OUT_OF_RESOURCES, "the list of cells");
  if (count > expected_) {
    if (count > room_) {
      room_ = std::min<size_t>(2 * count, all);
      staging_ = std::make_unique<PinnedBuffer>(context_, queue, bytes_up_to(room_));
    }
    Events events;
    queue.enqueueReadBuffer(list_, CL_FALSE, 0, bytes_up_to(count), words(), nullptr,
                            events.add("a download"));
    events.finish(queue);
  }
  expected_ = std::max(count + count / 2, expected_ - expected_ / 16);

  for (uint32_t number = 0; !is_lowered_ && number < all; ++number) lower_scores(number);
  is_lowered_ = true;
  for (const uint32_t number : placed_) lower_scores(number);
  placed_.clear();
  for (size_t index = 0; index < count; ++index) {
    const uint32_t* entry = words() + head_ + index * static_cast<size_t>(plan_.entry_size);
    const uint32_t number = *entry++;
    if (number >= all) throw cl::Error(CL_OUT_OF_RESOURCES, "the list of cells");
    placed_.push_back(number);
    each_value(number, false, [&](float& value) { value = std::bit_cast<float>(*entry++); });
  }
}

}  // namespace sluice::opencl
