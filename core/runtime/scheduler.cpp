#include "core/runtime/scheduler.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "core/base/cancel.hpp"
#include "core/base/shared_instances.hpp"
#include "core/runtime/batch_ladder.hpp"

namespace sluice {
namespace {

using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;

/// Of a ladder: one's frames on their way, one being computed, and one's results on theirs.
constexpr size_t kMostBatchesAtOnce = 3;

/// The requests of one program, shared by its streams.
struct Pool {
  explicit Pool(Engine own) : engine(std::move(own)) {}

  Engine engine;
  std::vector<std::unique_ptr<ProgramInstance>> idle;
  size_t waiting = 0;  ///< runs that could join one of its batches
  // Of a ladder's single engine, for all of its sizes.
  size_t running = 0;
  std::atomic<size_t> streams = 0;

  [[nodiscard]] size_t capacity() const { return static_cast<size_t>(engine.capacity); }
};

/// A job on its way through the scheduler.
struct Ticket {
  JobResult result;
  uint64_t generation = 0;
  Clock::time_point submitted;
  Clock::time_point deadline;  ///< when it stops waiting for a batch
  std::vector<ModelRun> runs;  ///< the last that the job gave
  size_t started = 0;          ///< of those
  size_t finished = 0;
  bool has_turn = false;  ///< no other job of its stream may continue state
  bool done = false;
};

/// Gives what `action` threw, if anything.
template <class Action>
std::optional<Error> failure_of(const Action& action) {
  try {
    action();
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  } catch (const std::exception& error) {
    return Error(error.what());
  }
}

/// The first failure is the one that is told.
void note(JobResult& result, const std::optional<Error>& failure) {
  if (!failure || result.error) return;
  result.error = failure->what();
  result.cause = failure->cause();
}

}  // namespace

/// A stream's share of the scheduler's state, under the scheduler's mutex.
struct Scheduler::Lane {
  Workload workload;
  std::map<const LoadedProgram*, std::shared_ptr<Pool>> pools;  ///< of all that it has run
  Pool* batched =
      nullptr;  ///< counts the runs that wait for a batch: with a ladder, that of the single engine
  std::deque<std::shared_ptr<Ticket>> tickets;   ///< not yet taken, oldest first
  std::deque<std::shared_ptr<Ticket>> in_order;  ///< those that wait for their turn
  std::deque<std::shared_ptr<Ticket>> ready;     ///< those with runs that no runner has
  size_t running = 0;                            ///< runs and jobs that runners have, flushed ones too
  std::atomic<uint64_t> generation = 0;          ///< counts flushes; runners read it without the mutex
  std::condition_variable progress;
  std::function<void()> on_done;
  bool turn_taken = false;
  bool spoilt = false;  ///< a flush or a failure has come since the last turn began
  StreamState state;    ///< used without the mutex, by the job that has the turn

  [[nodiscard]] bool can_begin_turn() const { return !turn_taken && !in_order.empty(); }
  [[nodiscard]] bool has_work() const { return !ready.empty() || can_begin_turn(); }
  [[nodiscard]] const ModelRun& next_run() const { return ready.front()->runs[ready.front()->started]; }
  [[nodiscard]] bool may_batch(const ModelRun& run) const {
    return batched != nullptr && run.engine.program == workload.single.program && run.state == nullptr;
  }
  [[nodiscard]] size_t batchable(const Ticket& ticket) const {
    return std::ranges::count_if(std::span(ticket.runs).subspan(ticket.started),
                                 [&](const ModelRun& run) { return may_batch(run); });
  }

  /// Asks a job for its next runs, without the mutex. It has none after a failure.
  void ask(Ticket& ticket) {
    ticket.runs.clear();
    ticket.started = ticket.finished = 0;
    if (ticket.result.error) return;
    note(ticket.result,
         failure_of([&] { ticket.runs = ticket.result.job->next_runs(workload.single, state); }));
  }
};

class Scheduler::State {
 public:
  std::mutex mutex;
  std::condition_variable work;
  std::list<Lane*> lanes;  ///< the next to be served comes first
  std::vector<std::thread> runners;

  ~State() {
    {
      const Lock lock(mutex);
      stopping_ = true;
    }
    work.notify_all();
    for (std::thread& runner : runners) runner.join();
  }

  void grow_to(int count) {
    const Lock lock(mutex);
    while (std::ssize(runners) < std::max(count, 1)) runners.emplace_back(&State::serve, this);
  }

  Pool& pool_for(Lane& lane, const Engine& engine) {
    std::shared_ptr<Pool>& pool = lane.pools[engine.program.get()];
    if (!pool) pool = pools_.get(engine.program.get(), [&] { return std::make_shared<Pool>(engine); });
    return *pool;
  }

  /// Queues the runs that a job has just given, ahead of younger jobs' runs, or else ends it.
  static void queue(Lane& lane, const std::shared_ptr<Ticket>& ticket) {
    const bool flushed = ticket->generation != lane.generation;
    const auto continues = [](const ModelRun& run) { return run.state != nullptr; };
    if (ticket->has_turn && (flushed || std::ranges::none_of(ticket->runs, continues))) {
      ticket->has_turn = lane.turn_taken = false;
      lane.spoilt |= ticket->result.error.has_value();
    }
    if (flushed) return;
    if (ticket->runs.empty()) {
      ticket->done = true;
      ticket->result.took = Clock::now() - ticket->submitted;
      if (lane.on_done) lane.on_done();
      return;
    }
    if (lane.batched != nullptr) lane.batched->waiting += lane.batchable(*ticket);
    lane.ready.insert(std::ranges::upper_bound(lane.ready, ticket->submitted, {}, &Ticket::submitted),
                      ticket);
  }

 private:
  using Turn = std::list<Lane*>::iterator;

  /// One run in a batch. Its lane cannot go while a runner has it, and keeps the pool alive.
  struct Row {
    Lane* lane = nullptr;
    std::shared_ptr<Ticket> ticket;
    const ModelRun* run = nullptr;
    std::optional<Error> failure;

    [[nodiscard]] bool is_wanted() const { return ticket->generation == lane->generation; }
  };

  void serve() {
    pthread_setname_np(pthread_self(), "sluice-runner");
    Lock lock(mutex);
    while (!stopping_) {
      Clock::time_point wake = Clock::time_point::max();
      if (serve_one(wake, lock)) continue;
      if (wake == Clock::time_point::max()) {
        work.wait(lock);
      } else {
        work.wait_until(lock, wake);
      }
    }
  }

  /// Where the lane's next run goes, or null if that waits for a batch.
  Pool* pool_to_start(Lane& lane, Clock::time_point now) {
    const Engine& own = lane.next_run().engine;
    if (!lane.may_batch(lane.next_run())) return &pool_for(lane, own);
    const Pool& shared = *lane.batched;
    if (BatchLadder* ladder = lane.workload.ladder.get()) {
      const Engine engine = ladder->engine_for(shared.waiting);
      const size_t full = ladder->largest_ready();
      // Without a larger size, runs are as many at once as there are runners.
      const bool starts = shared.running == 0 || full == shared.capacity() ||
                          (shared.waiting >= full && shared.running < kMostBatchesAtOnce);
      return starts ? &pool_for(lane, engine) : nullptr;
    }
    if (shared.waiting >= shared.capacity()) return lane.batched;
    return lane.ready.front()->deadline <= now ? &pool_for(lane, own) : nullptr;
  }

  /// If nothing is ready, gives false and lowers `wake` to when something will be.
  bool serve_one(Clock::time_point& wake, Lock& lock) {
    const Clock::time_point now = Clock::now();
    for (auto turn = lanes.begin(); turn != lanes.end(); ++turn) {
      Lane& lane = **turn;
      if (!lane.ready.empty()) {
        if (Pool* pool = pool_to_start(lane, now)) {
          process(turn, *pool, lock);
          return true;
        }
        if (!lane.workload.ladder) wake = std::min(wake, lane.ready.front()->deadline);
      }
      if (lane.can_begin_turn()) {
        begin_turn(lane, lock);
        return true;
      }
    }
    return false;
  }

  /// Before a runner lets go of the mutex: there may be more to run, or a deadline to watch.
  void hand_over(Lock& lock) {
    if (std::ranges::any_of(lanes, &Lane::has_work)) work.notify_one();
    lock.unlock();
  }

  void begin_turn(Lane& lane, Lock& lock) {
    std::shared_ptr<Ticket> ticket = std::move(lane.in_order.front());
    lane.in_order.pop_front();
    ticket->has_turn = lane.turn_taken = true;
    ++lane.running;
    const bool spoilt = std::exchange(lane.spoilt, false);
    hand_over(lock);
    Job& job = *ticket->result.job;
    job.afresh |= spoilt;
    if (job.afresh) lane.state.reset();
    lane.ask(*ticket);
    lock.lock();
    queue(lane, ticket);
    release(lane, ticket, lock);
  }

  /// Takes one run a turn from the lanes whose next is for `pool`; each lane served goes to the back.
  std::vector<Row> gather(Turn turn, const Pool& pool) {
    const Pool* batched = (*turn)->may_batch((*turn)->next_run()) ? (*turn)->batched : nullptr;
    const auto can_join = [&](const Lane* lane) {
      if (lane->ready.empty()) return false;
      const ModelRun& run = lane->next_run();
      return (run.engine.program == pool.engine.program && run.picture && run.state == nullptr) ||
             (lane->batched == batched && lane->may_batch(run));
    };
    const size_t most = can_join(*turn) ? pool.capacity() : 1;
    std::vector<Row> rows;
    while (turn != lanes.end() && rows.size() < most) {
      Lane& lane = **turn;
      const Row& row = rows.emplace_back(Row{&lane, lane.ready.front(), &lane.next_run()});
      if (++row.ticket->started == row.ticket->runs.size()) lane.ready.pop_front();
      if (lane.may_batch(*row.run)) --lane.batched->waiting;
      ++lane.running;
      lanes.splice(lanes.end(), lanes, turn);
      turn = std::ranges::find_if(lanes, can_join);
    }
    return rows;
  }

  void process(Turn turn, Pool& pool, Lock& lock) {
    std::vector<Row> rows = gather(turn, pool);
    const Lane& lead = *rows.front().lane;
    Pool* const ladder = lead.workload.ladder && lead.may_batch(*rows.front().run) ? lead.batched : nullptr;
    if (ladder != nullptr) ++ladder->running;
    std::unique_ptr<ProgramInstance> request;
    if (!pool.idle.empty()) {
      request = std::move(pool.idle.back());
      pool.idle.pop_back();
    }
    hand_over(lock);
    Counters counters;
    run(rows, pool.engine, request, counters, [&] {
      if (ladder == nullptr) return;
      // The next batch need not wait for this one to be decoded.
      const Lock counting(mutex);
      --ladder->running;
      if (ladder->waiting > 0) work.notify_one();
    });
    StreamState* state = rows.front().run->state;
    std::optional<std::string> loss = state != nullptr ? state->take_loss() : std::nullopt;
    lock.lock();
    if (request) pool.idle.push_back(std::move(request));
    JobResult& first = rows.front().ticket->result;
    first.counters += counters;
    if (loss) first.loss = std::move(loss);
    for (Row& row : rows) complete(row, rows.size(), lock);
  }

  /// A batch without pictures takes the tensors of each row in turn. The last row fills the empty places.
  static std::vector<Tensor> inputs_of_batch(const std::vector<Row>& rows, size_t capacity) {
    std::vector<Tensor> inputs;
    for (size_t place = 0; place < capacity; ++place)
      std::ranges::copy(rows[std::min(place, rows.size() - 1)].run->inputs, std::back_inserter(inputs));
    return inputs;
  }

  /// Makes the request if there is none, and drops one that failed, whose state is unknown.
  static void run(std::vector<Row>& rows, const Engine& engine, std::unique_ptr<ProgramInstance>& request,
                  Counters& counters, const std::function<void()>& on_computed) {
    Tensors outputs;
    const std::optional<Error> failure = failure_of([&] {
      std::vector<Sampling> pictures;
      for (const Row& row : rows) {
        if (row.run->picture) pictures.push_back(*row.run->picture);
        pictures.insert(pictures.end(), row.run->clip.begin(), row.run->clip.end());
      }
      if (!request) request = engine.program->instantiate();
      const Cancellable until_flushed([&] { return std::ranges::any_of(rows, &Row::is_wanted); });
      const ModelRun& first = *rows.front().run;
      const std::vector<Tensor> inputs = inputs_of_batch(rows, pictures.empty() ? engine.capacity : 1);
      outputs = request->run(
          inputs, pictures,
          {.threads = rows.front().lane->workload.threads, .state = first.state, .counters = &counters});
    });
    on_computed();
    if (failure) request.reset();
    for (size_t index = 0; index < rows.size(); ++index) {
      Row& row = rows[index];
      row.failure = failure;
      if (failure || !row.is_wanted()) continue;
      row.failure =
          failure_of([&] { row.ticket->result.job->decode(*row.run, outputs, static_cast<int>(index)); });
    }
  }

  void complete(Row& row, size_t batch, Lock& lock) {
    Ticket& ticket = *row.ticket;
    note(ticket.result, row.failure);
    ++ticket.result.runs;
    ticket.result.largest_batch = std::max(ticket.result.largest_batch, batch);
    // A flush has taken away the runs that had not started.
    if (++ticket.finished == (row.is_wanted() ? ticket.runs.size() : ticket.started)) {
      if (row.is_wanted()) {
        lock.unlock();
        row.lane->ask(ticket);
        lock.lock();
      }
      queue(*row.lane, row.ticket);
    }
    release(*row.lane, row.ticket, lock);
  }

  static void release(Lane& lane, std::shared_ptr<Ticket>& ticket, Lock& lock) {
    if (ticket->generation != lane.generation) {
      // This may destroy the job, which runs its owner's code.
      lock.unlock();
      ticket.reset();
      lock.lock();
    }
    ticket.reset();
    --lane.running;
    lane.progress.notify_all();
  }

  SharedInstances<const LoadedProgram*, Pool> pools_;
  bool stopping_ = false;
};

size_t Workload::largest_batch() const {
  return ladder ? ladder->largest() : static_cast<size_t>(batched.value_or(single).capacity);
}

std::shared_ptr<Scheduler> Scheduler::of(const Device& device) {
  static SharedInstances<std::string, Scheduler> schedulers;
  std::shared_ptr<Scheduler> scheduler =
      schedulers.get(device.hardware(), [] { return std::make_shared<Scheduler>(1); });
  scheduler->state_->grow_to(device.concurrency());
  return scheduler;
}

Scheduler::Scheduler(int runners) : state_(std::make_unique<State>()) { state_->grow_to(runners); }

Scheduler::~Scheduler() = default;

int Scheduler::runners() const {
  const Lock lock(state_->mutex);
  return static_cast<int>(state_->runners.size());
}

Scheduler::Stream::Stream(std::shared_ptr<Scheduler> scheduler, const Workload& workload,
                          std::function<void()> on_done)
    : scheduler_(std::move(scheduler)), lane_(std::make_unique<Lane>()) {
  lane_->workload = workload;
  lane_->on_done = std::move(on_done);
  State& state = *scheduler_->state_;
  const Lock lock(state.mutex);
  Pool& single = state.pool_for(*lane_, workload.single);
  if (workload.ladder) ++(lane_->batched = &single)->streams;
  if (workload.batched) lane_->batched = &state.pool_for(*lane_, *workload.batched);
  state.lanes.push_back(lane_.get());
}

Scheduler::Stream::~Stream() {
  flush();
  await_runs();
  State& state = *scheduler_->state_;
  const Lock lock(state.mutex);
  state.lanes.remove(lane_.get());
  if (lane_->workload.ladder) --lane_->batched->streams;
}

void Scheduler::Stream::submit(std::unique_ptr<Job> job) {
  const auto ticket = std::make_shared<Ticket>();
  const bool in_order = job->in_order;
  ticket->result.job = std::move(job);
  ticket->submitted = ticket->deadline = Clock::now();
  if (lane_->batched != nullptr) ticket->deadline += lane_->workload.batch_timeout;
  if (!in_order) lane_->ask(*ticket);

  State& state = *scheduler_->state_;
  const Lock lock(state.mutex);
  ticket->generation = lane_->generation;
  lane_->tickets.push_back(ticket);
  in_order ? lane_->in_order.push_back(ticket) : State::queue(*lane_, ticket);
  if (!ticket->done) state.work.notify_one();
}

std::optional<JobResult> Scheduler::Stream::next() {
  Lock lock(scheduler_->state_->mutex);
  const uint64_t generation = lane_->generation;
  const auto gone = [&] { return lane_->tickets.empty() || lane_->generation != generation; };
  Cancellable::wait(lane_->progress, lock, [&] { return gone() || lane_->tickets.front()->done; });
  if (gone()) return std::nullopt;
  JobResult result = std::move(lane_->tickets.front()->result);
  lane_->tickets.pop_front();
  return result;
}

void Scheduler::Stream::hurry() {
  const Lock lock(scheduler_->state_->mutex);
  const Clock::time_point now = Clock::now();
  for (const auto& ticket : lane_->tickets) ticket->deadline = std::min(ticket->deadline, now);
  scheduler_->state_->work.notify_one();
}

void Scheduler::Stream::flush() {
  std::deque<std::shared_ptr<Ticket>> dropped;  // outlives the lock
  const Lock lock(scheduler_->state_->mutex);
  ++lane_->generation;
  lane_->spoilt = true;
  for (const auto& ticket : lane_->ready) {
    if (lane_->batched != nullptr) lane_->batched->waiting -= lane_->batchable(*ticket);
    // Otherwise the runner that ends its last run passes the turn on.
    if (ticket->finished == ticket->started) State::queue(*lane_, ticket);
  }
  lane_->ready.clear();
  lane_->in_order.clear();
  dropped.swap(lane_->tickets);
  lane_->progress.notify_all();
}

void Scheduler::Stream::await_runs() {
  Lock lock(scheduler_->state_->mutex);
  lane_->progress.wait(lock, [&] { return lane_->running == 0; });
}

size_t Scheduler::Stream::share_of_batches() const {
  constexpr size_t kBatches = kMostBatchesAtOnce + 1;  // and one that fills
  if (!lane_->workload.ladder) return 0;
  const size_t largest = lane_->workload.largest_batch();
  return std::min(kBatches * largest / lane_->batched->streams, largest / 2);
}

Scheduler::Stream::Load Scheduler::Stream::load() const {
  const Lock lock(scheduler_->state_->mutex);
  const Clock::time_point now = Clock::now();
  Clock::time_point due = now;
  if (!lane_->ready.empty()) due = std::min(due, lane_->ready.front()->deadline);
  if (!lane_->in_order.empty()) due = std::min(due, lane_->in_order.front()->deadline);
  return {static_cast<size_t>(std::ranges::count(lane_->tickets, false, &Ticket::done)), now - due};
}

}  // namespace sluice
