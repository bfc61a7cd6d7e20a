#include "core/runtime/failover/failover.hpp"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "core/base/error.hpp"
#include "core/compiler/compile.hpp"
#include "core/graph/ops/indexing.hpp"
#include "core/program/blob.hpp"
#include "core/runtime/failover/device_list.hpp"
#include "core/runtime/worker.hpp"
#include "devices/registry.hpp"
#include "tests/support/net.hpp"

namespace sluice::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

enum class Fault : uint8_t { none, errors, hangs, vanished, full };

/// The reference device, until it is given a fault.
class FaultyDevice final : public Device {
 public:
  std::atomic<Fault> fault = Fault::none;
  mutable std::atomic<int> good_runs = 0;
  mutable std::atomic<int> instances = 0;

  [[nodiscard]] std::string name() const override { return "faulty"; }
  [[nodiscard]] std::string summary() const override { return name(); }
  [[nodiscard]] const Target& target() const override { return real_->target(); }
  [[nodiscard]] int concurrency() const override { return 2; }
  [[nodiscard]] std::unique_ptr<LoadedProgram> load(const Program& program) const override {
    require(fault != Fault::full, "out of memory");
    return std::make_unique<Loaded>(*this, real_->load(program));
  }

 private:
  struct Instance final : ProgramInstance {
    Instance(const FaultyDevice& on, std::unique_ptr<ProgramInstance> of) : device(on), real(std::move(of)) {}
    Tensors run(Tensors inputs, std::span<const Sampling> frames, const RunOptions& options) override {
      require(device.fault != Fault::hangs, "no answer within {} ms", options.timeout / 1ms);
      require(device.fault == Fault::none, "it broke");
      const Tensors results = real->run(inputs, frames, options);
      ++device.good_runs;
      return results;
    }
    const FaultyDevice& device;
    std::unique_ptr<ProgramInstance> real;
  };

  struct Loaded final : LoadedProgram {
    Loaded(const FaultyDevice& on, std::unique_ptr<LoadedProgram> of) : device(on), real(std::move(of)) {}
    [[nodiscard]] std::unique_ptr<ProgramInstance> instantiate() const override {
      ++device.instances;
      require(device.fault != Fault::vanished, "it is gone");
      return std::make_unique<Instance>(device, real->instantiate());
    }
    const FaultyDevice& device;
    std::unique_ptr<LoadedProgram> real;
  };

  std::shared_ptr<Device> real_ = open_device("reference");
};

class Failover : public testing::Test {
 protected:
  Failover() { net_.output(net_.add(ops::Gather{}, {net_.input({4}), net_.input(Tensor::ints({2}))})); }

  std::shared_ptr<const Executable> compiled() {
    return with_failover(list_, [&](const std::shared_ptr<Device>& device) {
      return std::make_shared<const Executable>(write_blob(compile(net_, device->target())), device);
    });
  }

  void run_and_check(Request& request) {
    EXPECT_EQ(request.run(net_.data)[0].to_floats()[0], net_.data[0].to_floats()[2]);
  }

  /// Keeps requests coming, as a stream does.
  void run_until(Request& request, const std::function<bool()>& done) {
    for (; !done(); std::this_thread::sleep_for(5ms)) run_and_check(request);
  }

  std::vector<std::string> events() {
    const std::lock_guard lock(mutex_);
    return events_;
  }

  Net net_;
  std::mutex mutex_;
  std::vector<std::string> events_;
  std::shared_ptr<FaultyDevice> faulty_ = std::make_shared<FaultyDevice>();
  std::shared_ptr<DeviceList> list_ =
      std::make_shared<DeviceList>(std::vector<std::shared_ptr<Device>>{faulty_, open_device("reference")});
  std::shared_ptr<void> watch_ = watch_device(list_, [this](const DeviceEvent& event) {
    const std::lock_guard lock(mutex_);
    events_.push_back(event.text);
  });
};

TEST_F(Failover, OneOutageGivesOneMessageEachWayAndLosesNoRequest) {
  const auto executable = compiled();
  std::vector<std::jthread> streams;
  for (int stream = 0; stream < 3; ++stream) {
    streams.emplace_back(
        [&] { run_until(*executable->create_request(), [&] { return events().size() == 2; }); });
  }
  const auto request = executable->create_request();
  run_and_check(*request);
  faulty_->fault = Fault::errors;
  run_until(*request, [&] { return !events().empty(); });
  faulty_->fault = Fault::none;
  streams.clear();
  EXPECT_THAT(events(), ElementsAre("device faulty is down, and reference takes over: it broke",
                                    "device faulty is back"));
  run_until(*request, [&, before = faulty_->good_runs.load()] { return faulty_->good_runs > before + 3; });
}

TEST_F(Failover, ADeviceThatOpensButCannotInferIsNotBack) {
  faulty_->fault = Fault::vanished;
  const auto request = compiled()->create_request();
  run_and_check(*request);
  faulty_->fault = Fault::errors;
  run_until(*request, [&] { return faulty_->instances == 3; });
  EXPECT_THAT(events(), ElementsAre(HasSubstr("it is gone")));
}

TEST_F(Failover, AHangIsGivenUpInTimeForAMessageWithinTwoSeconds) {
  const auto request = compiled()->create_request();
  run_until(*request, [&] { return faulty_->good_runs == 3; });
  faulty_->fault = Fault::hangs;
  run_and_check(*request);
  EXPECT_THAT(events(), ElementsAre(HasSubstr("no answer within 1500 ms")));
}

TEST_F(Failover, ABadRequestBlamesNoDevice) {
  const auto request = compiled()->create_request();
  EXPECT_THAT(
      [&] {
        request->run(std::vector{net_.data[0], Tensor::ints({4})});
      },
      testing::ThrowsMessage<Error>(HasSubstr("outside")));
  run_and_check(*request);
  EXPECT_EQ(faulty_->good_runs, 1);
  EXPECT_THAT(events(), ElementsAre());
}

TEST_F(Failover, ADeviceThatCannotTakeTheModelIsReportedAndLeftOut) {
  faulty_->fault = Fault::full;
  const auto executable = compiled();
  run_and_check(*executable->create_request());
  EXPECT_EQ(executable->preferred_device().name(), "reference");
  EXPECT_THAT(events(),
              ElementsAre("device faulty cannot take the model, which runs on reference: out of memory"));
}

TEST(FailoverWorker, LeavesBehindATaskThatHangs) {
  const auto stage = std::make_shared<std::atomic<int>>(0);
  {
    Worker worker;
    worker.start([] { fail("thrown"); });
    EXPECT_THROW(worker.wait(1h), Error);
    worker.start([stage] {
      stage->wait(0);
      *stage = 2;
      stage->notify_all();
    });
    EXPECT_FALSE(worker.wait(1ms));
  }
  *stage = 1;
  stage->notify_all();
  stage->wait(1);
}

}  // namespace
}  // namespace sluice::test
