#include "core/media/speech/part_compiler.hpp"

#include <malloc.h>

#include <mutex>

#include "core/base/archive.hpp"
#include "core/base/hash.hpp"
#include "core/compiler/compile.hpp"
#include "core/runtime/compile_cache.hpp"
#include "core/runtime/failover/failover.hpp"

namespace sluice {

struct PartCompiler::Shared {
  Shared(PretrainedFolder own, Precision wanted) : folder(std::move(own)), precision(wanted) {}

  const PretrainedFolder folder;
  const Precision precision;
  std::mutex mutex;
  std::shared_ptr<const safetensors::Checkpoint> checkpoint;

  std::shared_ptr<const safetensors::Checkpoint> read() {
    const std::scoped_lock lock(mutex);
    if (!checkpoint) checkpoint = std::make_shared<const safetensors::Checkpoint>(folder.read_checkpoint());
    return checkpoint;
  }

  std::shared_ptr<const Executable> compile(const std::string& name, const Build& build,
                                            const std::shared_ptr<Device>& device, bool is_standby) {
    const Target& target = device->target();
    // The graph itself says what is in int8, so every device has that precision.
    const bool in_int8 = precision == Precision::int8;
    const CompileOptions options{
        .precision = in_int8 || (is_standby && !target.has(precision)) ? Precision::as_file : precision};
    const std::string key = digest(to_bytes(fingerprint_of("core"), target.fingerprint,
                                            target.fallback ? target.fallback->fingerprint : "", target.id,
                                            folder.digest(), name, precision, options.precision));
    return cached_executable(key, device, [&] {
      return in_context(folder.path(), [&] {
        return with_cause(Cause::bad_model, [&] {
          return sluice::compile(build(*read(), in_int8 && target.gains_by_calibration), target, options);
        });
      });
    });
  }
};

PartCompiler::PartCompiler(PretrainedFolder folder, std::shared_ptr<Device> device, Precision precision)
    : shared_(std::make_shared<Shared>(std::move(folder), precision)), device_(std::move(device)) {}

std::shared_ptr<const Executable> PartCompiler::compile(const std::string& name, const Build& build) const {
  const std::vector<std::shared_ptr<Device>>& members = device_->traits().members;
  if (members.empty()) return shared_->compile(name, build, device_, false);
  return with_failover(device_, [shared = shared_, name, build,
                                 first = members.front()](const std::shared_ptr<Device>& member) {
    return shared->compile(name, build, member, member != first);
  });
}

void PartCompiler::release() const {
  const std::scoped_lock lock(shared_->mutex);
  shared_->checkpoint.reset();
  malloc_trim(0);  // or the process would keep the memory that parsing and compiling took
}

const PretrainedFolder& PartCompiler::folder() const { return shared_->folder; }

Precision PartCompiler::precision() const { return shared_->precision; }

}  // namespace sluice
