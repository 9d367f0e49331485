#include <algorithm>
#include <chrono>
#include <utility>

#include "agents/queue.hpp"
#include "agents/timings.hpp"
#include "planish/agents_scheduler.hpp"
#include "planish/threads.hpp"

namespace planish::agents {
namespace {

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

struct Brain {
  Brain(BrainId number, const Inferer& inferer, size_t capacity) : id(number), queue(inferer, capacity) {
    if (inferer.impl().is_scheduled.test_and_set()) {
      refuse(ErrorCode::invalid_option, "the inferer is already in a scheduler; build another");
    }
  }
  ~Brain() { queue.inferer().impl().is_scheduled.clear(); }

  BrainId id;
  Queue queue;
  Timings timings;
  /// The model that those timings belong to.
  uint64_t generation = 0;
  /// A model that fails goes to the back of the line, or it would always be the one that runs.
  uint64_t failed_at = 0;

  /// These are of the run in progress.
  std::optional<Turn> turn;
  uint64_t waiting_since = 0;
  std::exception_ptr error;
};

}  // namespace

class Scheduler::Impl {
 public:
  explicit Impl(SchedulerOptions options) : options_(std::move(options)) {
    if (options_.least_rows == 0) refuse(ErrorCode::invalid_option, "least_rows must be at least 1");
    if (!options_.clock) options_.clock = steady_seconds;
    if (options_.executor == nullptr)
      options_.executor = (own_threads_ = pool_executor(options_.threads)).get();
    if (options_.threads == 0) options_.threads = std::max<size_t>(options_.executor->concurrency(), 1);
  }

  BrainId add(const Inferer& inferer, size_t capacity) {
    line_.reserve(brains_.size() + 1);
    brains_.try_emplace(next_brain_, next_brain_, inferer, capacity);
    return next_brain_++;
  }

  void remove(BrainId id) { brains_.erase(BrainId{find(id).id}); }

  Brain& find(BrainId id) {
    const auto found = brains_.find(id);
    if (found == brains_.end()) refuse(ErrorCode::invalid_input, "the scheduler has no brain {}", id);
    return found->second;
  }

  void push(BrainId id, AgentId agent, Row row) {
    Queue& queue = find(id).queue;
    const Turn turn(queue.busy());
    queue.push(agent, row, Queue::Repeat::replace, ++last_ticket_);
  }

  std::span<const Outcome> run_for(double seconds) {
    if (std::isnan(seconds)) refuse(ErrorCode::invalid_option, "the budget is not a number");
    deadline_ = options_.clock() + seconds;
    outcomes_.clear();
    outcomes_.reserve(brains_.size());
    form_line();
    next_in_line_ = 0;
    const size_t lanes = std::min(options_.threads, line_.size());
    lanes <= 1 ? serve(this, 0) : options_.executor->parallel_for(lanes, serve, this);
    for (Brain* brain : line_) {
      const Results results(brain->queue);
      if (brain->error) brain->failed_at = ++last_ticket_;
      if (brain->error || results.size() > 0) outcomes_.push_back({brain->id, results, brain->error});
      brain->turn.reset();
    }
    return outcomes_;
  }

  std::atomic_flag busy;

 private:
  /// Locks each inferer that has rows waiting, and orders them by their oldest row.
  void form_line() {
    line_.clear();
    for (auto& [id, brain] : brains_) {
      brain.error = nullptr;
      brain.queue.forget_results();
      try {
        brain.turn.emplace(brain.queue.busy());
      } catch (const Error&) {
        outcomes_.push_back({id, Results(brain.queue), std::current_exception()});
        continue;
      }
      if (brain.queue.size() == 0) {
        brain.turn.reset();
        continue;
      }
      brain.waiting_since = std::max(brain.queue.oldest_ticket(), brain.failed_at);
      line_.push_back(&brain);
    }
    std::ranges::sort(line_, {}, &Brain::waiting_since);
  }

  static void serve(void* self, size_t /*lane*/) {
    Impl& scheduler = *static_cast<Impl*>(self);
    for (size_t place = 0; (place = scheduler.next_in_line_++) < scheduler.line_.size();) {
      Brain& brain = *scheduler.line_[place];
      try {
        scheduler.visit(brain, place == 0);
      } catch (...) {
        brain.error = std::current_exception();
      }
    }
  }

  /// Looks at the clock again after each part, so that one wrong prediction is made up for by the next.
  void visit(Brain& brain, bool must_run) const {
    const uint64_t generation = brain.queue.inferer().impl().generation();
    if (std::exchange(brain.generation, generation) != generation) brain.timings = {};
    for (double now = options_.clock(); brain.queue.size() > 0;) {
      const size_t rows = next_part(brain, deadline_ - now, std::exchange(must_run, false));
      if (rows == 0) return;
      brain.queue.run(rows);
      const double start = std::exchange(now, options_.clock());
      brain.timings.learn(rows, now - start);
    }
  }

  /// The whole queue if that fits, and otherwise a power of two, so that few sizes are ever prepared or
  /// timed.
  size_t next_part(const Brain& brain, double seconds_left, bool must_run) const {
    const size_t least = std::min(options_.least_rows, brain.queue.size());
    for (size_t rows = brain.queue.size(); rows > least; rows = std::bit_floor(rows - 1)) {
      if (brain.timings.predict(rows) <= seconds_left) return rows;
    }
    const double seconds = brain.timings.predict(least);
    if (must_run || seconds <= seconds_left) return least;
    // A model that has never been timed gets a small run, so that it can be.
    return std::isinf(seconds) && seconds_left > 0 ? 1 : 0;
  }

  SchedulerOptions options_;
  std::unique_ptr<Executor> own_threads_;
  std::map<BrainId, Brain> brains_;
  BrainId next_brain_ = 0;
  uint64_t last_ticket_ = 0;

  double deadline_ = 0;
  std::vector<Brain*> line_;
  std::atomic<size_t> next_in_line_ = 0;
  std::vector<Outcome> outcomes_;
};

Scheduler::Scheduler(SchedulerOptions options) : impl_(std::make_unique<Impl>(std::move(options))) {}
Scheduler::Scheduler(Scheduler&&) noexcept = default;
Scheduler& Scheduler::operator=(Scheduler&&) noexcept = default;
Scheduler::~Scheduler() = default;

BrainId Scheduler::add(const Inferer& inferer, size_t capacity) {
  const Turn turn(impl_->busy);
  return impl_->add(inferer, capacity);
}

void Scheduler::remove(BrainId brain) {
  const Turn turn(impl_->busy);
  impl_->remove(brain);
}

Inferer Scheduler::inferer(BrainId brain) const {
  const Turn turn(impl_->busy);
  return impl_->find(brain).queue.inferer();
}

void Scheduler::push(BrainId brain, AgentId agent, Row row) {
  const Turn turn(impl_->busy);
  impl_->push(brain, agent, row);
}

size_t Scheduler::queued(BrainId brain) const {
  const Turn turn(impl_->busy);
  const Queue& queue = impl_->find(brain).queue;
  const Turn inferer_turn(queue.busy());
  return queue.size();
}

std::span<const Outcome> Scheduler::run() {
  return run_for(INFINITY);
}

std::span<const Outcome> Scheduler::run_for(double seconds) {
  const Turn turn(impl_->busy);
  return impl_->run_for(seconds);
}

}  // namespace planish::agents
