#pragma once

#include "pipelines/library/bridge.hpp"
#include "pipelines/library/callback_queue.hpp"
#include "sluice/model.hpp"

namespace sluice::library {

/// A job that knows what the app gets from it.
template <class Value>
struct Call {
  std::shared_ptr<ModelRunner> runner;
  std::unique_ptr<Job> job;
  Value (*collect)(Job& done);

  Value run() { return collect(*runner->run(std::move(job))); }

  void send(CallbackQueue& callbacks, v1::Callback<Value> done) {
    require(done != nullptr, "the callback is empty");
    callbacks.send(runner, std::move(job), [take = collect, done = std::move(done)](JobResult result) {
      v1::Outcome<Value> outcome{std::nullopt, result.error.value_or("")};
      if (!result.error) outcome.value = take(*result.job);
      result.job.reset();  // so the callback finds its inputs let go
      call_app("a callback", [&] { done(outcome); });
    });
  }
};

}  // namespace sluice::library
