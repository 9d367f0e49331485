#pragma once

#include <condition_variable>

#include "api/run_limits.hpp"
#include "planish/engine.hpp"

namespace planish {

struct Run;

/// Of all the tensors. It hints at the time that a run takes.
int64_t elements_in(const std::vector<Input>& inputs);

/// One call. Either its caller waits, and runs it when its turn comes; or it has a completion.
struct Request {
  /// Borrows the inputs.
  Request(const std::vector<Input>& given, RunOptions its_options);
  /// Copies them. `its_owner` keeps the engine alive.
  Request(const std::vector<Input>& given, RunOptions its_options, Completion completion,
          std::shared_ptr<const void> its_owner);

  bool is_unwanted() const { return is_abandoned || limits.is_over(); }
  /// Applies the limits, on the caller's thread if it waits. What they throw becomes the failure.
  void watch();

  std::shared_ptr<const void> owner;
  std::vector<Input> copies;
  const std::vector<Input>& inputs;
  RunOptions options;
  RunLimits limits{options};
  Completion done;
  /// By `elements_in`.
  int64_t size;
  /// 0 if it is not to be joined with others.
  int64_t rows = 0;

  /// The dispatcher's lock guards these.
  uint64_t ticket = 0;
  double arrival = 0;
  size_t trials = 0;
  bool is_finished = false;
  Outputs outputs;
  std::exception_ptr failure;
  /// For a caller that waits: the run that it is to make, and how it is told of that or of the end.
  std::shared_ptr<Run> turn;
  std::condition_variable changed;

  std::atomic<bool> is_abandoned = false;
  std::exception_ptr abandonment;
};

using Requests = std::vector<std::shared_ptr<Request>>;

/// Requests that have been given a context. The first leads.
struct Run {
  Requests requests{};
  double start = 0;
  /// Set for a trial: the seconds after which it gives up, and waits for its turn again.
  std::optional<double> allowance{};
  /// Whether it is expected to be over before a second core is free for it.
  bool keeps_to_one_core = false;
};

}  // namespace planish
