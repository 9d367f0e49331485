// Inferers and schedulers.
#include "agents/turn.hpp"
#include "base/fail.hpp"
#include "c/arguments.hpp"
#include "c/descriptions.hpp"
#include "planish/agents_scheduler.hpp"

using namespace planish;
using namespace planish::agents;
using namespace planish::c;

namespace {

Field to_field(const RowInfo& input, const PlanishTensor& tensor) {
  const bool is_plain_vector = tensor.rank == 1 && tensor.shape[0] > 0 && tensor.data != nullptr &&
                               tensor.dtype == static_cast<int32_t>(input.dtype) &&
                               tensor.device == PLANISH_DEVICE_CPU;
  if (!is_plain_vector) return {input.name, to_view(tensor)};
  // A view's checks would take a twentieth of a small policy's time.
  Field field(input.name, std::string_view());
  field.dtype = input.dtype, field.data = tensor.data, field.size = tensor.shape[0];
  return field;
}

/// An inferer's rows, on their way in and out. Nothing here allocates after it is made.
class Rows {
 public:
  Rows(Inferer inferer, std::shared_ptr<Host> host)
      : host_(std::move(host)), inferer_(std::move(inferer)), outputs_(inferer_.outputs().size()) {
    fields_.reserve(inferer_.inputs().size());
  }

  Inferer& inferer() { return inferer_; }
  /// Of the same inferer, for another queue.
  std::unique_ptr<Rows> twin() const { return std::make_unique<Rows>(inferer_, host_); }

  Row read(const PlanishTensor* row, size_t count) {
    const std::vector<RowInfo>& inputs = inferer_.inputs();
    if (count != inputs.size()) {
      fail(ErrorCode::invalid_input, "a row has {} inputs; got {}", inputs.size(), count);
    }
    fields_.clear();
    for (const PlanishTensor& tensor : array_of(row, count, "the row")) {
      fields_.push_back(to_field(inputs[fields_.size()], tensor));
    }
    return fields_;
  }

  const PlanishResults* publish(const Outcome& outcome) {
    for (size_t i = 0; i < outputs_.size(); ++i) outputs_[i] = describe(outcome.results[i]);
    error_.reset(outcome.error ? to_error(outcome.error) : nullptr);
    const std::span<const AgentId> agents = outcome.results.agents();
    results_ = {agents.data(), agents.size(), outputs_.data(), outputs_.size(), outcome.brain, error_.get()};
    return &results_;
  }

 private:
  std::shared_ptr<Host> host_;
  Inferer inferer_;
  std::vector<Field> fields_;
  std::vector<PlanishTensor> outputs_;
  std::unique_ptr<PlanishError, void (*)(PlanishError*)> error_{nullptr, planish_error_free};
  PlanishResults results_{};
};

std::vector<TensorInfo> as_tensors(const std::vector<RowInfo>& rows) {
  std::vector<TensorInfo> infos;
  for (const RowInfo& row : rows) {
    std::vector<Dimension> shape;
    for (const int64_t size : row.shape) shape.push_back({size});
    infos.push_back({.name = row.name, .kind = TensorInfo::Kind::tensor, .dtype = row.dtype, .shape = shape});
  }
  return infos;
}

Noise to_noise(const PlanishNoise& given) {
  Noise noise{.seed = given.seed};
  if (given.constant != nullptr) noise.constant = *given.constant;
  if (given.generator == nullptr) return noise;
  noise.generator = [fill = given.generator, user = given.user](AgentId agent, uint64_t step,
                                                                std::span<float> row) {
    fill(user, agent, step, row.data(), row.size());
  };
  return noise;
}

Inferer with_batching(const Builder& model, const PlanishInfererOptions& options) {
  const std::span<const size_t> sizes = array_of(options.sizes, options.size_count, "sizes");
  if (options.batching <= PLANISH_BATCHING_BASIC && !sizes.empty()) {
    fail(ErrorCode::invalid_option, "only fixed and memoizing batching take sizes");
  }
  switch (options.batching) {
    case PLANISH_BATCHING_DYNAMIC:
      return model.build_dynamic();
    case PLANISH_BATCHING_BASIC:
      return model.build_basic();
    case PLANISH_BATCHING_FIXED:
      return model.build_fixed({sizes.begin(), sizes.end()});
    case PLANISH_BATCHING_MEMOIZING:
      return model.build_memoizing({sizes.begin(), sizes.end()});
    default:
      fail(ErrorCode::invalid_option, "there is no batching {}", options.batching);
  }
}

Inferer make_inferer(const Builder& model, const PlanishInfererOptions& options) {
  Inferer inferer = with_batching(model, options);
  for (const PlanishNoise& noise : array_of(options.noise, options.noise_count, "noise")) {
    inferer = inferer.with_epsilon(to_text(noise.input, "the noise's input"), to_noise(noise));
  }
  check_flags(options.flags, PLANISH_INFERER_FIND_STATE);
  std::map<std::string, std::string> state = to_state_pairs(options.state, options.state_count);
  if ((options.flags & PLANISH_INFERER_FIND_STATE) != 0) state.merge(inferer.find_state());
  return state.empty() ? inferer : inferer.with_state(state);
}

/// Calls `work` as the handle's one caller.
template <class Handle, class Work>
PlanishError* in_turn(Handle* handle, const Work& work) {
  return attempt([&] {
    const Turn turn(required(handle, "the inferer or scheduler").busy);
    work(*handle);
  });
}

}  // namespace

struct PlanishInferer {
  PlanishInferer(const Engine& engine, const PlanishInfererOptions& options, const HostedOptions& hosted)
      : rows(make_inferer(builder(engine, hosted.options), options), hosted.host),
        context_options(hosted.options),
        batcher(rows.inferer(), options.capacity),
        signature(as_tensors(rows.inferer().inputs()), as_tensors(rows.inferer().outputs())),
        capacity(options.capacity) {}

  Rows rows;
  ContextOptions context_options;
  Batcher batcher;
  Signature signature;
  size_t capacity;
  std::atomic_flag busy;
};

struct PlanishScheduler {
  explicit PlanishScheduler(const PlanishSchedulerOptions& options)
      : host(options.executor, nullptr),
        scheduler(
            {.threads = options.threads == 0 && options.executor == nullptr ? 1 : options.threads,
             .executor = host.executor(),
             .least_rows = options.least_rows > 0 ? options.least_rows : SchedulerOptions().least_rows}) {}

  Host host;
  /// These hold the hosts of the inferers, and so must outlast the scheduler.
  std::map<BrainId, std::unique_ptr<Rows>> brains;
  Scheduler scheduler;
  std::vector<const PlanishResults*> results;
  std::atomic_flag busy;
};

PlanishError* planish_inferer_new(const PlanishEngine* engine, const PlanishInfererOptions* options,
                                  PlanishInferer** inferer) {
  return create(inferer, [&] {
    const PlanishInfererOptions given = read_struct(options, "PlanishInfererOptions");
    return new PlanishInferer(engine_of(engine), given, to_context_options(given.context));
  });
}

void planish_inferer_free(PlanishInferer* inferer) {
  delete inferer;
}

const PlanishSignature* planish_inferer_signature(const PlanishInferer* inferer) {
  return inferer == nullptr ? nullptr : &inferer->signature;
}

PlanishError* planish_inferer_begin_agent(PlanishInferer* inferer, uint64_t agent) {
  return in_turn(inferer, [&](PlanishInferer& self) { self.rows.inferer().begin_agent(agent); });
}

PlanishError* planish_inferer_end_agent(PlanishInferer* inferer, uint64_t agent) {
  return in_turn(inferer, [&](PlanishInferer& self) { self.rows.inferer().end_agent(agent); });
}

PlanishError* planish_inferer_swap_model(PlanishInferer* inferer, const PlanishEngine* engine) {
  return in_turn(inferer, [&](PlanishInferer& self) {
    self.rows.inferer().swap_model(builder(engine_of(engine), self.context_options));
  });
}

PlanishError* planish_inferer_push(PlanishInferer* inferer, uint64_t agent, const PlanishTensor* row,
                                   size_t count) {
  return in_turn(inferer,
                 [&](PlanishInferer& self) { self.batcher.push(agent, self.rows.read(row, count)); });
}

PlanishError* planish_inferer_execute(PlanishInferer* inferer, const PlanishResults** results) {
  return create(results, [&] {
    const Turn turn(required(inferer, "the inferer").busy);
    return inferer->rows.publish({0, inferer->batcher.execute(), nullptr});
  });
}

PlanishError* planish_inferer_clear(PlanishInferer* inferer) {
  return in_turn(inferer, [](PlanishInferer& self) { self.batcher.clear(); });
}

PlanishError* planish_scheduler_new(const PlanishSchedulerOptions* options, PlanishScheduler** scheduler) {
  return create(scheduler,
                [&] { return new PlanishScheduler(read_struct(options, "PlanishSchedulerOptions")); });
}

void planish_scheduler_free(PlanishScheduler* scheduler) {
  delete scheduler;
}

PlanishError* planish_scheduler_add(PlanishScheduler* scheduler, const PlanishInferer* inferer,
                                    uint64_t* brain) {
  return in_turn(scheduler, [&](PlanishScheduler& self) {
    uint64_t& number = required(brain, "the place for the result");
    // All that can fail comes before the scheduler is changed.
    std::map<BrainId, std::unique_ptr<Rows>> staged;
    staged[0] = required(inferer, "the inferer").rows.twin();
    self.results.reserve(self.brains.size() + 1);
    auto entry = staged.extract(0);
    entry.key() = number = self.scheduler.add(entry.mapped()->inferer(), inferer->capacity);
    self.brains.insert(std::move(entry));
  });
}

PlanishError* planish_scheduler_remove(PlanishScheduler* scheduler, uint64_t brain) {
  return in_turn(scheduler, [&](PlanishScheduler& self) {
    self.scheduler.remove(brain);
    self.results.clear();
    self.brains.erase(brain);
  });
}

PlanishError* planish_scheduler_push(PlanishScheduler* scheduler, uint64_t brain, uint64_t agent,
                                     const PlanishTensor* row, size_t count) {
  return in_turn(scheduler, [&](PlanishScheduler& self) {
    // The scheduler refuses a number that it does not know.
    self.scheduler.inferer(brain);
    self.scheduler.push(brain, agent, self.brains.at(brain)->read(row, count));
  });
}

PlanishError* planish_scheduler_queued(PlanishScheduler* scheduler, uint64_t brain, size_t* rows) {
  return in_turn(scheduler, [&](PlanishScheduler& self) {
    required(rows, "the place for the result") = self.scheduler.queued(brain);
  });
}

PlanishError* planish_scheduler_run(PlanishScheduler* scheduler, double seconds) {
  return in_turn(scheduler, [&](PlanishScheduler& self) {
    self.results.clear();
    for (const Outcome& outcome : self.scheduler.run_for(seconds)) {
      self.results.push_back(self.brains.at(outcome.brain)->publish(outcome));
    }
  });
}

const PlanishResults* planish_scheduler_results(const PlanishScheduler* scheduler, size_t index) {
  return scheduler != nullptr && index < scheduler->results.size() ? scheduler->results[index] : nullptr;
}
