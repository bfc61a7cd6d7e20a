#include "tests/fuzz/exercise.hpp"

#include <algorithm>
#include <cstdlib>
#include <new>

#include "core/base/cancel.hpp"
#include "core/base/error.hpp"
#include "core/compiler/compile.hpp"
#include "core/program/blob.hpp"
#include "core/runtime/executable.hpp"
#include "devices/registry.hpp"

namespace sluice::fuzz {
namespace {

// A few bytes may rightly ask for gigabytes. A small memory keeps each trial quick.
constexpr size_t kMaxAllocation = size_t{2} << 20U;
thread_local bool in_trial = false;

void* allocate(size_t bytes, size_t alignment) {
  void* memory = nullptr;
  const bool allowed = !in_trial || bytes <= kMaxAllocation;
  return allowed && posix_memalign(&memory, alignment, bytes) == 0 ? memory : nullptr;
}

/// Small numbers, which are also valid indices and sizes.
Tensor invent(const Type& type) {
  const Tensor values({Element::i64, type.shape});
  int64_t next = 0;
  for (int64_t& value : values.as<int64_t>()) value = ++next % 3;
  return values.cast(type.element);
}

}  // namespace

const std::shared_ptr<Device>& cpu() {
  static const std::shared_ptr<Device> device = open_device("cpu");
  return device;
}

void allowing_refusal(const std::function<void()>& action) {
  in_trial = true;
  try {
    action();
  } catch (const Error&) {           // NOLINT(bugprone-empty-catch)
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
  }
  in_trial = false;
}

void run_blob(std::string_view blob) {
  const auto executable = std::make_shared<const Executable>(blob, cpu());
  std::vector<Tensor> inputs;
  for (const ModelInput& input : executable->model().inputs) inputs.push_back(invent(input.type));
  const Cancellable endless([turns = 0]() mutable { return ++turns < 100; });
  executable->create_request()->run(inputs, {}, {.threads = 1});
}

void run_model(std::vector<SourceFile> files) {
  const std::unique_ptr<Source> source = parse_source(std::move(files));
  const std::vector<Declared>& declared = source->signature().inputs;
  std::vector<InputBinding> bindings;
  for (const Declared& input : declared) {
    bindings.push_back({input.type.shape});
    std::ranges::replace(bindings.back().shape, kDynamic, 2);
  }
  while (true) {
    try {
      return run_blob(write_blob(compile(source->import(bindings), cpu()->target())));
    } catch (const NeedsValues& needs) {
      for (const size_t i : needs.inputs)
        bindings.at(i).value = invent({declared[i].type.element, bindings[i].shape});
    }
  }
}

}  // namespace sluice::fuzz

// NOLINTBEGIN(misc-new-delete-overloads): the sanitizer's own `delete` frees these
void* operator new(size_t bytes) {
  void* memory = sluice::fuzz::allocate(bytes, __STDCPP_DEFAULT_NEW_ALIGNMENT__);
  return memory != nullptr ? memory : throw std::bad_alloc();
}

void* operator new(size_t bytes, std::align_val_t alignment, const std::nothrow_t& /*tag*/) noexcept {
  return sluice::fuzz::allocate(bytes, static_cast<size_t>(alignment));
}
// NOLINTEND(misc-new-delete-overloads)

extern "C" __attribute__((visibility("default"))) const char* __asan_default_options() {  // NOLINT
  return "alloc_dealloc_mismatch=0:new_delete_type_mismatch=0";
}
