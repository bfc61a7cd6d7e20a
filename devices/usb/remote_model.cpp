// A model that runs on a Pool's sticks.

#include <algorithm>

#include "core/base/hash.hpp"
#include "core/graph/interpret.hpp"
#include "core/program/blob.hpp"
#include "core/runtime/stream_state.hpp"
#include "devices/usb/payload.hpp"
#include "devices/usb/pool.hpp"

namespace sluice::usb {
namespace {

/// The model on one stick.
struct Replica {
  explicit Replica(std::shared_ptr<Link> to) : link(std::move(to)) {}

  [[nodiscard]] std::string device() const { return "usb:" + link->serial(); }

  const std::shared_ptr<Link> link;
  std::mutex opening;
  bool open = false;
  std::atomic<bool> refused = false;
  std::atomic<bool> proven = false;    ///< it has run an inference
  std::atomic<bool> reported = false;  ///< its loss has been told
};

/// Where a stream's state is.
struct RemoteState final : ProgramState {
  ~RemoteState() override {
    if (replica) replica->link->tell(Kind::forget, to_bytes(stream));
  }

  static inline std::atomic<uint64_t> last_stream = 0;
  const uint64_t stream = ++last_stream;
  std::shared_ptr<Replica> replica;
};

class RemoteModel final : public LoadedProgram {
 public:
  RemoteModel(const Pool& pool, const CompiledModel& model)
      : pool_(pool),
        model_(model),
        blob_(write_blob(model)),
        digest_(digest(blob_)),
        payload_(model, blob_.size()) {
    pool_.look_if_empty();
    Failures failures;
    const Replica* taker = nullptr;
    for (const std::shared_ptr<Replica>& replica : replicas()) {
      try {
        open(*replica);
        taker = replica.get();
      } catch (const Error& error) {
        failures.emplace_back(replica, error.what());
      }
    }
    if (taker == nullptr) give_up(failures);
    report(failures, *taker);
  }

  ~RemoteModel() override {
    for (const std::shared_ptr<Replica>& replica : replicas_) {
      if (replica->open) replica->link->tell(Kind::close, digest_);
    }
  }

  [[nodiscard]] std::unique_ptr<ProgramInstance> instantiate() const override {
    pool_.look_if_empty();
    return std::make_unique<Instance>(*this);
  }

  [[nodiscard]] std::unique_ptr<ProgramState> create_state() const override {
    return std::make_unique<RemoteState>();
  }

 private:
  using Failures = std::vector<std::pair<std::shared_ptr<Replica>, std::string>>;

  struct Instance final : ProgramInstance {
    explicit Instance(const RemoteModel& of) : model(of) {}

    Tensors run(Tensors inputs, std::span<const Sampling> frames, const RunOptions& options) override {
      Run request{model.digest_, 0, static_cast<uint32_t>(options.threads),
                  options.command_seconds != nullptr};
      request.inputs.assign(inputs.begin(), inputs.end());
      const ops::Sample* sample = model.payload_.sample;
      planes.resize(sample != nullptr ? frames.size() : 0);
      for (size_t i = 0; i < planes.size(); ++i)
        request.pictures.push_back(shrink(*sample, frames[i], planes[i]));
      results = model.run(std::move(request), options);
      for (const double seconds : results.command_seconds) options.command_seconds->push_back(seconds);
      return results.outputs;
    }

    const RemoteModel& model;
    std::vector<std::string> planes;
    Results results;
  };

  Results run(Run request, const RunOptions& options) const {
    auto* state = model_.state.empty() ? nullptr : static_cast<RemoteState*>(options.program_state);
    if (state != nullptr) request.stream = state->stream;
    const std::string body = to_bytes(request);
    Failures failures;
    std::set<std::string> tried;  // sticks that fail and reconnect must not pass a request around for ever
    while (true) {
      const std::shared_ptr<Replica> replica =
          state != nullptr && state->replica ? state->replica : choose(tried, failures);
      if (replica->link->loss().empty()) tried.insert(replica->link->serial());
      try {
        open(*replica);
        if (state != nullptr) state->replica = replica;
        Results results =
            checked(replica->link->ask(Kind::run, body, options.timeout), request.profile, *replica->link);
        report(failures, *replica);
        if (!replica->proven.exchange(true))
          pool_.events().report(
              {replica->device(), true, fmt::format("device {} is back", replica->device())});
        return results;
      } catch (const Error& error) {
        if (replica->link->loss().empty() && !replica->refused) throw;  // the request's own fault
        failures.emplace_back(replica, error.what());
      }
      if (state != nullptr && std::exchange(state->replica, nullptr)) {
        options.state->report_loss(fmt::format(
            "stick {} was lost with the stream's state, which starts afresh", replica->link->serial()));
      }
    }
  }

  /// Decoders read results unchecked, so a stick that gives other types is dropped.
  Results checked(const std::string& body, bool profile, Link& link) const {
    try {
      auto results = from_body<Results>(body);
      const auto fits = [](const Tensor& output, const Type& type) {
        return output && conforms(output.type(), type);
      };
      require(std::ranges::equal(results.outputs, model_.output_types, fits) &&
                  results.command_seconds.size() == (profile ? payload_.commands : 0),
              "its results are not of the model's types");
      return results;
    } catch (const Error& error) {
      link.lose(error.what());
      throw;
    }
  }

  void open(Replica& replica) const {
    const std::lock_guard lock(replica.opening);
    if (replica.open) return;
    try {
      replica.link->open({digest_, blob_.size(), payload_.memory_bytes}, blob_, payload_.answer_bytes);
      replica.open = true;
    } catch (const Error&) {
      replica.refused = replica.link->loss().empty();
      throw;
    }
  }

  /// One for each of the pool's sticks. Those lost since the last call join `lost`.
  std::vector<std::shared_ptr<Replica>> replicas(Failures* lost = nullptr) const {
    const std::vector<std::shared_ptr<Link>> links = pool_.links();
    const std::lock_guard lock(mutex_);
    for (const std::shared_ptr<Link>& link : links) {
      if (std::ranges::count(replicas_, link, &Replica::link) == 0)
        replicas_.push_back(std::make_shared<Replica>(link));
    }
    std::erase_if(replicas_, [&](const std::shared_ptr<Replica>& replica) {
      const std::string loss = replica->link->loss();
      if (!loss.empty() && lost != nullptr) lost->emplace_back(replica, loss);
      return !loss.empty();
    });
    // So that sticks which are equally busy take turns.
    if (!replicas_.empty()) std::ranges::rotate(replicas_, replicas_.begin() + 1);
    return replicas_;
  }

  std::shared_ptr<Replica> choose(const std::set<std::string>& tried, Failures& failures) const {
    pool_.keep_looking();
    std::vector<std::shared_ptr<Replica>> able = replicas(&failures);
    std::erase_if(able, [&](const std::shared_ptr<Replica>& replica) {
      return replica->refused || tried.contains(replica->link->serial());
    });
    if (able.empty()) give_up(failures);
    return *std::ranges::min_element(
        able, {}, [](const std::shared_ptr<Replica>& replica) { return replica->link->busy(); });
  }

  [[noreturn]] void give_up(const Failures& failures) const {
    const std::lock_guard lock(mutex_);
    if (!failures.empty())
      last_failure_ =
          fmt::format("stick {}: {}", failures.back().first->link->serial(), failures.back().second);
    throw Error(last_failure_.empty() ? pool_.absence() : last_failure_,
                failures.empty() || !failures.back().first->refused ? Cause::device_lost : Cause::unknown);
  }

  /// For failures that another stick made up for. If none did, the error tells.
  void report(const Failures& failures, const Replica& successor) const {
    for (const auto& [replica, why] : failures) {
      const std::string device = replica->device();
      if (replica->refused) {
        pool_.events().report_refusal(
            device, fmt::format("device {} cannot take the model, which runs on {}: {}", device,
                                successor.device(), why));
      } else if (!replica->reported.exchange(true) && device != successor.device()) {
        pool_.events().report(
            {device, false,
             fmt::format("device {} is down, and {} takes over: {}", device, successor.device(), why)});
      }
    }
  }

  const Pool& pool_;
  const CompiledModel& model_;
  const std::string blob_;  // for sticks that come later
  const std::string digest_;
  const Payload payload_;
  mutable std::mutex mutex_;
  mutable std::vector<std::shared_ptr<Replica>> replicas_;
  mutable std::string last_failure_;  // for the other requests that meet the same outage
};

}  // namespace

std::unique_ptr<LoadedProgram> Pool::load_model(const CompiledModel& model) const {
  return std::make_unique<RemoteModel>(*this, model);
}

}  // namespace sluice::usb
