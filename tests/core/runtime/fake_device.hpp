#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "core/base/error.hpp"
#include "core/runtime/scheduler.hpp"

namespace sluice {

/// Answers each picture with a function of its stamp, `source.x`, and can be made to hang. It must outlive
/// the streams that use it.
class FakeDevice {
 public:
  using Runs = std::vector<std::vector<int>>;

  /// May sleep or throw. Set it before anything runs.
  std::function<float(int)> answer = [](int stamp) { return static_cast<float>(stamp); };

  Workload workload(int batch = 1, std::chrono::nanoseconds timeout = {}) {
    if (batch == 1) return {{single_}};
    return {{single_}, Engine{batched_, batch}, timeout};
  }

  Engine engine(int batch) { return {std::make_shared<Loaded>(*this), batch}; }

  /// Runs with this stamp or, for kAll, any stamp hang until `release`.
  static constexpr int kAll = -1;
  void hold(int stamp) { set_held(stamp); }
  void release() { set_held(std::nullopt); }

  /// Waits until so many runs have begun.
  void await_runs(size_t count) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return runs_.size() >= count; });
  }

  /// The stamps of each run so far.
  Runs runs() {
    const std::scoped_lock lock(mutex_);
    return runs_;
  }

  [[nodiscard]] int requests_made() const { return requests_made_; }
  [[nodiscard]] long requests_alive() const { return alive_.use_count() - 1; }

 private:
  struct Instance final : ProgramInstance {
    explicit Instance(FakeDevice& on) : device(on), alive(on.alive_) { ++device.requests_made_; }
    Tensors run(Tensors /*inputs*/, std::span<const Sampling> pictures,
                const RunOptions& /*options*/) override {
      output = device.run(pictures);
      return {&output, 1};
    }
    FakeDevice& device;
    std::shared_ptr<int> alive;
    Tensor output;
  };

  struct Loaded final : LoadedProgram {
    explicit Loaded(FakeDevice& on) : device(on) {}
    [[nodiscard]] std::unique_ptr<ProgramInstance> instantiate() const override {
      return std::make_unique<Instance>(device);
    }
    FakeDevice& device;
  };

  void set_held(std::optional<int> stamp) {
    const std::scoped_lock lock(mutex_);
    held_ = stamp;
    changed_.notify_all();
  }

  Tensor run(std::span<const Sampling> pictures) {
    std::vector<int> stamps;
    for (const Sampling& picture : pictures) stamps.push_back(picture.source.x);
    std::unique_lock lock(mutex_);
    runs_.push_back(stamps);
    changed_.notify_all();
    changed_.wait(lock, [&] { return held_ != stamps[0] && held_ != kAll; });
    lock.unlock();
    std::vector<float> answers;
    for (const int stamp : stamps) answers.push_back(answer(stamp));
    return Tensor::floats({static_cast<int64_t>(answers.size())}, answers);
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<int> held_;
  Runs runs_;
  std::atomic<int> requests_made_ = 0;
  std::shared_ptr<int> alive_ = std::make_shared<int>();
  std::shared_ptr<Loaded> single_ = std::make_shared<Loaded>(*this);
  std::shared_ptr<Loaded> batched_ = std::make_shared<Loaded>(*this);
};

/// Has a picture for each stamp, and keeps the answers.
class StampJob : public Job {
 public:
  explicit StampJob(const std::vector<int>& stamps) : answers(stamps.size(), -1), stamps_(stamps) {}

  std::vector<ModelRun> next_runs(const Engine& engine, StreamState& state) override {
    std::vector<ModelRun> runs;
    for (const int stamp : std::exchange(stamps_, {}))
      runs.push_back(
          {engine, runs.size(), Sampling{.source = {.x = stamp}}, {}, uses_state ? &state : nullptr});
    return runs;
  }

  void decode(const ModelRun& run, Tensors outputs, int row) override {
    if (on_decode) on_decode();
    answers[run.index] = outputs[0].as<float>()[row];
  }

  bool uses_state = false;
  std::vector<float> answers;
  std::function<void()> on_decode;

 private:
  std::vector<int> stamps_;
};

}  // namespace sluice
