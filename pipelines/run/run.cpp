#include "pipelines/run/run.hpp"

#include <glib-unix.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "core/base/cores.hpp"
#include "core/base/error.hpp"
#include "core/base/task_queue.hpp"
#include "elements/base/messages.hpp"
#include "elements/plugin/plugin.hpp"
#include "pipelines/run/disk.hpp"
#include "pipelines/run/log.hpp"
#include "pipelines/run/models.hpp"
#include "pipelines/run/secrets.hpp"
#include "pipelines/run/systemd.hpp"
#include "pipelines/run/web/web.hpp"

namespace sluice::run {
namespace {

using namespace std::chrono_literals;

/// Links are not followed: Kubernetes replaces a mounted file by pointing one elsewhere.
std::string absolute(const std::string& path) {
  return path.starts_with('/') ? path : gst::take_string(g_get_current_dir()) + "/" + path;
}

/// A camera takes about ten descriptors, and the usual soft limit is 1,024.
void raise_file_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

/// Gets ready to read the site file, and gives its path.
std::string prepare(const Arguments& arguments) {
  capture_library_logs();
  gst_init(nullptr, nullptr);
  require(sluice_register_elements(nullptr) != FALSE, "cannot register Sluice's elements");
  std::string path = absolute(arguments.config);
  // Any property may be a path, and only its element knows.
  if (chdir(gst::take_string(g_path_get_dirname(path.c_str())).c_str()) != 0)
    fail("cannot read {}: {}", arguments.config, g_strerror(errno));
  return path;
}

Shard shard_of(const Arguments& arguments) {
  return arguments.shard.empty() ? Shard{} : Shard::parse(arguments.shard);
}

void check(const Arguments& arguments) {
  make_caches_read_only();
  try {
    const Config file = read_config(prepare(arguments), arguments);
    Fleet fleet(file.state_dir, shard_of(arguments));
    const Config config = Site(fleet, file.state_dir, !arguments.shard.empty()).combined(file);
    provide_models(config, shard_of(arguments), IfAbsent::fail);
    fleet.check(config);
  } catch (const std::exception& error) {
    fail(gst::cause_of(error), "{}", without_secrets(error.what()));
  }
}

/// Runs no destructor, since any thread may be blocked for good: in a model's file, a disk or the log.
[[noreturn]] void exit_now(int status) {
  flush_log(2s);
  std::_Exit(status);
}

/// The main loop only takes signals and watches for the end. All that may block has another: loading the site
/// file and its models, each camera, the web server, systemd and the log.
class Service {
 public:
  explicit Service(Arguments arguments) : arguments_(std::move(arguments)) {}

  /// It never returns.
  void run() {
    g_unix_signal_add(SIGINT, G_SOURCE_FUNC(on_terminate), this);
    g_unix_signal_add(SIGTERM, G_SOURCE_FUNC(on_terminate), this);
    g_unix_signal_add(SIGHUP, G_SOURCE_FUNC(on_hang_up), this);
    g_timeout_add(200, G_SOURCE_FUNC(exit_if_finished), this);
    start_log_thread();
    start_notifying_systemd([this] { return health(); });
    loader_.push([this] { start(); });
    g_main_loop_run(g_main_loop_new(nullptr, FALSE));
  }

 private:
  static gboolean on_terminate(Service* self) noexcept { exit_now(self->stop()); }

  static gboolean on_hang_up(Service* self) noexcept {
    if (self->loader_.waiting() < 2) self->loader_.push([self] { self->reload(); });
    return G_SOURCE_CONTINUE;
  }

  static gboolean exit_if_finished(Service* self) noexcept {
    if (self->fleet() == nullptr || !self->fleet()->is_finished()) return G_SOURCE_CONTINUE;
    exit_now(self->stop() == EXIT_SUCCESS && self->all_were_played() ? EXIT_SUCCESS : EXIT_FAILURE);
  }

  void start() {
    try {
      path_ = prepare(arguments_);
      const Config config = read_config(path_, arguments_);
      listen_ = config.listen;
      state_dir_ = config.state_dir;
      {
        const std::scoped_lock lock(mutex_);
        if (stopping_) return;
        fleet_.emplace(state_dir_, shard_of(arguments_));
      }
      site_.emplace(*fleet_, state_dir_, !arguments_.shard.empty());
      web_.emplace(config, *fleet_, *site_);
      restream_ = config.restream;
      if (restream_) fleet_->services().restreamer.listen(*restream_);
      make_state_private(state_dir_);
      provide_models(site_->combined(config), shard_of(arguments_), IfAbsent::keep_pulling);
      site_->load(config);
    } catch (const std::exception& error) {
      log(error.what());
      stop();
      exit_now(EXIT_FAILURE);
    }
  }

  void reload() {
    if (!web_) return;
    try {
      const Config config = read_config(path_, arguments_);
      require(config.listen == listen_ && config.state_dir == state_dir_,
              "{}: a new listen or state-dir needs a restart", arguments_.config);
      require(config.restream == restream_ && config.cert_file.empty() != web_->has_tls(),
              "{}: a new restream, and turning TLS on or off, need a restart", arguments_.config);
      provide_models(site_->combined(config), shard_of(arguments_), IfAbsent::pull);
      site_->load(config);
      web_->reload(config);
      fleet_->note_reload({});
    } catch (const std::exception& error) {
      log(fmt::format("The file is refused, and nothing has changed: {}", error.what()));
      fleet_->note_reload(error.what());
    }
  }

  /// Gives the exit status.
  int stop() {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    if (fleet() == nullptr || fleet()->stop()) return EXIT_SUCCESS;
    log("a pipeline or the disk is stuck, and the last records, events or recordings may be lost");
    return EXIT_FAILURE;
  }

  bool all_were_played() {
    for (const CameraStatus& camera : fleet()->status().cameras) {
      if (std::ranges::count(camera.streams, "failed", &StreamStatus::state) == 0) continue;
      log(fmt::format("{} was not played to its end", camera.name));
      return false;
    }
    return true;
  }

  Health health() {
    const std::scoped_lock lock(mutex_);
    return fleet_ ? fleet_->health() : Health{.stopping = stopping_, .not_ready = "starting"};
  }

  /// Null until the site file has been read.
  Fleet* fleet() {
    const std::scoped_lock lock(mutex_);
    return fleet_ ? &*fleet_ : nullptr;
  }

  std::mutex mutex_;
  bool stopping_ = false;
  std::optional<Fleet> fleet_;

  // The loader's.
  Arguments arguments_;
  std::string path_;
  Endpoint listen_;
  std::string state_dir_;
  std::optional<Endpoint> restream_;
  std::optional<Site> site_;
  std::optional<WebServer> web_;
  TaskQueue<> loader_{"sluice-loader"};
};

}  // namespace

void serve(Arguments arguments) {
  raise_file_limit();
  // Threads come and go with connections, and each of the usual eight arenas a core would keep what it once
  // held.
  mallopt(M_ARENA_MAX, available_cores());
  if (!arguments.state_dir.empty()) arguments.state_dir = absolute(arguments.state_dir);
  if (arguments.check) {
    check(arguments);
    return;
  }
  make_new_files_private();
  Service(std::move(arguments)).run();
}

}  // namespace sluice::run
