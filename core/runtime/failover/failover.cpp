#include "core/runtime/failover/failover.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "core/base/backoff.hpp"
#include "core/base/cancel.hpp"
#include "core/base/error.hpp"
#include "core/base/shared_instances.hpp"
#include "core/runtime/worker.hpp"

namespace sluice {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// A member hangs when it takes both this long and this many times as long as its last run.
constexpr Clock::duration kLeastTimeout = 1500ms;
constexpr int kSlowdown = 10;
constexpr Backoff kTrialPauses{500ms, 16s};
/// Time enough to load from warm caches, which then spares the standby a burst of work.
constexpr Clock::duration kLoadWait = 700ms;

std::string refusal(const std::string& member, const std::string& runner, std::string_view why) {
  return fmt::format("device {} cannot take the model, which runs on {}: {}", member, runner, why);
}

/// The model on one member.
class Replica {
 public:
  Replica(std::shared_ptr<const Device> list, std::shared_ptr<Device> member)
      : shared_(std::make_shared<Shared>(std::move(list), std::move(member))),
        arrivals_(shared_->member->arrivals()) {}

  ~Replica() {
    shared_->wanted = false;
    // A trial that outlived the process's drivers would crash it.
    if (trials_) trials_->wait(5s);
  }

  void load(const CompileFor& compile) {
    shared_->executable = compile(shared_->member);
    shared_->up = true;
  }

  /// Leaves that to a trial, once something new is plugged in.
  void load_later(const CompileFor& compile) { shared_->compile = compile; }

  /// After `load_later`: loads it now, in the background. `standby` runs the model meanwhile.
  void begin_loading(const std::string& standby) {
    trials_ = std::make_unique<Worker>();
    trials_->start([shared = shared_, standby] { shared->load_in_background(standby); });
    if (trials_->wait(kLoadWait)) return;
    shared_->list->events().report(
        {name(), true, fmt::format("{} runs the model while device {} builds its kernels", standby, name()),
         true});
  }

  /// Null until the replica has been up.
  [[nodiscard]] const std::shared_ptr<const Executable>& executable() const { return shared_->executable; }
  [[nodiscard]] std::string name() const { return shared_->member->name(); }
  [[nodiscard]] bool up() const { return shared_->up; }
  /// Requests made before the last outage hold memory that the device may have lost.
  [[nodiscard]] uint64_t outages() const { return outages_; }

  Tensors run(Request& request, Tensors inputs, std::span<const Sampling> frames, RunOptions options) {
    if (const Clock::duration last = shared_->last_run; last != Clock::duration::zero()) {
      options.timeout = std::max(kLeastTimeout, kSlowdown * last);
    }
    const Clock::time_point start = Clock::now();
    const Tensors results = request.run(inputs, frames, options);
    shared_->last_run = Clock::now() - start;
    retries_ = 0;
    return results;
  }

  /// Learns how long a run takes, so that a hang at the very first frame is noticed in time. The first run
  /// does not tell, since a driver may compile during it. A model that needs tensors has to learn from real
  /// requests.
  void warm_up() {
    try {
      const std::unique_ptr<Request> request = executable()->create_request();
      for (int turn = 0; turn < 2; ++turn) run(*request, {}, {}, {});
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first real request will tell
    }
  }

  void go_down(const std::string& reason, const std::string& successor) {
    const std::lock_guard lock(mutex_);
    if (!up()) return;
    ++outages_;
    next_trial_ = Clock::now() + kTrialPauses.after(retries_);
    shared_->up = false;
    shared_->list->events().report(
        {name(), false, fmt::format("device {} is down, and {} takes over: {}", name(), successor, reason)});
  }

  /// If it is time, or something was plugged in, starts an inference on a copy of `inputs` and on blank
  /// frames.
  void try_again(Tensors inputs) {
    const std::lock_guard lock(mutex_);
    if ((trials_ && !trials_->wait(0s)) || up()) return;
    const uint64_t arrived = shared_->member->arrivals();
    if (std::exchange(arrivals_, arrived) == arrived && (!executable() || Clock::now() < next_trial_)) return;
    next_trial_ = Clock::now() + kTrialPauses.after(++retries_);
    std::vector<Tensor> copies;
    for (const Tensor& input : inputs)
      copies.push_back(input ? Tensor::copy_of(input.type(), input.data()) : input);
    if (!trials_) trials_ = std::make_unique<Worker>();
    trials_->start([shared = shared_, copies = std::move(copies)] { shared->run_trial(copies); });
  }

 private:
  /// What a trial needs, which may outlast the replica.
  struct Shared {
    std::shared_ptr<const Device> list;
    std::shared_ptr<Device> member;
    std::shared_ptr<const Executable> executable;
    CompileFor compile;  ///< while there is no executable
    std::atomic<bool> up = false;
    std::atomic<bool> wanted = true;
    std::atomic<Clock::duration> last_run{};

    Shared(std::shared_ptr<const Device> of, std::shared_ptr<Device> device)
        : list(std::move(of)), member(std::move(device)) {}

    void load_in_background(const std::string& standby) {
      const Clock::time_point begun = Clock::now();
      try {
        const Cancellable until_dropped([this] { return wanted.load(); });
        const std::shared_ptr<const Executable> loaded = std::exchange(compile, nullptr)(member);
        const std::unique_ptr<Request> request = loaded->create_request();
        request->run({});
        const Clock::time_point start = Clock::now();
        request->run({});
        last_run = Clock::now() - start;
        executable = loaded;
      } catch (const std::exception& error) {
        if (wanted)
          list->events().report_refusal(member->name(), refusal(member->name(), standby, error.what()));
        return;
      }
      up = true;
      if (Clock::now() - begun > kLoadWait)
        list->events().report(
            {member->name(), true, fmt::format("device {} takes over", member->name()), true});
    }

    void run_trial(Tensors inputs) {
      const std::string name = member->name();
      const bool is_new = !executable;
      try {
        if (is_new) executable = compile(member);
        compile = nullptr;
        executable->create_request()->run(inputs);
      } catch (const std::exception& error) {
        if (!executable && member->absence().empty())
          list->events().report_refusal(
              name, fmt::format("device {} cannot take the model: {}", name, error.what()));
        return;
      }
      list->events().report({name, true, fmt::format("device {} is {}", name, is_new ? "up" : "back")});
      up = true;
    }
  };

  std::shared_ptr<Shared> shared_;
  uint64_t arrivals_;  // as of the last trial
  std::atomic<uint64_t> outages_ = 0;
  std::atomic<unsigned> retries_ = 0;  ///< since the last good run
  std::mutex mutex_;
  Clock::time_point next_trial_;
  std::unique_ptr<Worker> trials_;
};

using Replicas = std::vector<std::unique_ptr<Replica>>;

const Replica& first_up(const Replicas& replicas) { return **std::ranges::find_if(replicas, &Replica::up); }

class Attempts final : public ProgramInstance {
 public:
  explicit Attempts(const Replicas& replicas) : replicas_(replicas), held_(replicas.size()) {}

  Tensors run(Tensors inputs, std::span<const Sampling> frames, const RunOptions& options) override {
    for (const auto& replica : replicas_) {
      if (!replica->up()) replica->try_again(inputs);
    }
    std::vector<std::pair<Replica*, Error>> failures;
    for (size_t index = 0; index < replicas_.size(); ++index) {
      Replica& replica = *replicas_[index];
      Held& held = held_[index];
      if (held.outages != replica.outages()) held = {nullptr, replica.outages()};
      if (!replica.up()) continue;
      try {
        if (!held.request) held.request = replica.executable()->create_request();
        const Tensors results = replica.run(*held.request, inputs, frames, options);
        for (const auto& [failed, error] : failures) failed->go_down(error.what(), replica.name());
        return results;
      } catch (const Error& error) {
        held.request.reset();
        failures.emplace_back(&replica, error);
      }
    }
    // A replica goes down only when a later one is up, so one was tried.
    throw Error(failures.back().second);
  }

 private:
  struct Held {
    std::unique_ptr<Request> request;
    uint64_t outages = 0;
  };

  const Replicas& replicas_;
  std::vector<Held> held_;
};

struct Failover final : LoadedProgram {
  [[nodiscard]] std::unique_ptr<ProgramInstance> instantiate() const override {
    return std::make_unique<Attempts>(replicas);
  }

  Replicas replicas;
};

/// Users of the same executables get the same one, so that their streams share requests and batches. `slow`
/// are the replicas that have yet to load the model of that `key`.
std::shared_ptr<const Executable> share(const std::shared_ptr<Device>& list,
                                        std::unique_ptr<Failover> failover, const std::vector<Replica*>& slow,
                                        const std::string& key) {
  static SharedInstances<std::pair<std::vector<const void*>, std::string>, const Executable> known;
  std::vector<const void*> parts{list.get()};
  for (const auto& replica : failover->replicas) parts.push_back(replica->executable().get());
  return known.get({parts, slow.empty() ? "" : key}, [&] {
    const Replicas& replicas = failover->replicas;
    const Replica& first = first_up(replicas);
    const Executable& preferred = *first.executable();
    for (size_t index = 0; index + 1 < replicas.size() && preferred.frame_capacity() > 0; ++index) {
      if (replicas[index]->up()) replicas[index]->warm_up();
    }
    for (Replica* replica : slow) replica->begin_loading(first.name());
    return std::make_shared<const Executable>(preferred, list, std::move(failover));
  });
}

}  // namespace

std::shared_ptr<const Executable> with_failover(const std::shared_ptr<Device>& list,
                                                const CompileFor& compile, const std::string& key) {
  struct Miss {
    std::string member;
    Error error;
    bool absent;
  };
  auto failover = std::make_unique<Failover>();
  std::vector<Miss> misses;
  std::vector<Replica*> slow;
  for (const std::shared_ptr<Device>& member : list->traits().members) {
    auto replica = std::make_unique<Replica>(list, member);
    const std::string absence = member->absence();
    try {
      if (!absence.empty()) throw Error(absence, Cause::device_absent);
      if (!key.empty() && member->traits().slow_to_load && member != list->traits().members.back()) {
        replica->load_later(compile);
        slow.push_back(replica.get());
      } else {
        replica->load(compile);
      }
    } catch (const Error& error) {
      misses.push_back({member->name(), error, !absence.empty()});
      if (!member->traits().hot_plug) continue;
      replica->load_later(compile);
    }
    failover->replicas.push_back(std::move(replica));
  }
  if (misses.size() + slow.size() == list->traits().members.size()) {
    if (!slow.empty()) return with_failover(list, compile);  // there is nothing to start on
    const auto refused =
        std::find_if(misses.rbegin(), misses.rend(), [](const Miss& miss) { return !miss.absent; });
    throw Error(refused != misses.rend() ? refused->error : misses.front().error);
  }
  const std::string runner = first_up(failover->replicas).name();
  for (const auto& [member, error, absent] : misses) {
    if (absent) {
      list->events().report(
          {member, false,
           fmt::format("device {} is absent, so the model runs on {}: {}", member, runner, error.what())});
    } else {
      list->events().report_refusal(member, refusal(member, runner, error.what()));
    }
  }
  return share(list, std::move(failover), slow, key);
}

}  // namespace sluice
