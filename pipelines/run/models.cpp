#include "pipelines/run/models.hpp"

#include <set>
#include <thread>

#include "core/base/backoff.hpp"
#include "core/base/error.hpp"
#include "core/media/catalogue/catalogue.hpp"
#include "core/media/catalogue/resolve.hpp"
#include "pipelines/run/elements.hpp"
#include "pipelines/run/log.hpp"
#include "pipelines/run/systemd.hpp"

namespace sluice::run {
namespace {

using namespace std::chrono_literals;

constexpr Backoff kWhileUnreachable{1s, 30s};
/// A wrong file or a full disk seldom mends soon, and each try may cost a whole download.
constexpr Backoff kWhileRefused{1s, 1h};

void keep_pulling(const std::string& name) {
  for (unsigned retries = 0;; ++retries) {
    try {
      resolve_model(name, [](int /*percent*/) { extend_systemd_start(); });
      return;
    } catch (const Error& error) {
      const Backoff backoff = error.cause() == Cause::cannot_read ? kWhileUnreachable : kWhileRefused;
      const auto wait = std::chrono::ceil<std::chrono::seconds>(backoff.after(retries));
      log(fmt::format("{}. Trying again in {} s.", error.what(), wait.count()));
      extend_systemd_start(wait);
      std::this_thread::sleep_for(wait);
    }
  }
}

void provide(const std::string& name, IfAbsent if_absent) {
  if (!needs_pull(name)) return;
  require(if_absent != IfAbsent::fail, Cause::not_found,
          "the model {0} is not downloaded yet, and --check downloads nothing: run `sluice models pull {0}`",
          name);
  if (if_absent == IfAbsent::keep_pulling) {
    keep_pulling(name);
  } else {
    resolve_model(name);
  }
}

}  // namespace

void provide_models(const Config& config, const Shard& shard, IfAbsent if_absent) {
  std::set<std::string> seen;
  const auto provide_for = [&](const CameraConfig& camera) {
    for (const ElementConfig& stage : camera.stages) {
      if (device_of(stage).empty()) continue;
      for (const auto& [key, value] : stage.properties) {
        const std::string& name = value;
        if ((key == "model" || (key == "vad" && find_in_catalogue(name))) && seen.insert(name).second)
          in_context(stage.place.text, [&] { provide(name, if_absent); });
      }
    }
  };
  for (const CameraConfig& camera : config.cameras) {
    if (shard.takes(camera.name)) provide_for(camera);
  }
  if (config.cameras.empty()) provide_for(config.usual);  // for those that will be added
}

}  // namespace sluice::run
