#include "served_model.hpp"

#include <chrono>
#include <nlohmann/json.hpp>

#include "datatypes.hpp"
#include "infer_response.hpp"

namespace planish::server {
namespace {

using Json = nlohmann::json;

bool can_be_carried(const TensorInfo& info) {
  return info.kind == TensorInfo::Kind::tensor && !datatype_of(info.dtype).empty();
}

std::vector<TensorInfo> served_outputs(const std::string& name, const Engine& engine,
                                       const ModelConfig& config, const Log& log) {
  for (const TensorInfo& input : engine.inputs()) {
    if (!can_be_carried(input) && !input.optional)
      throw Error(ErrorCode::invalid_model, fmt::format("input \"{}\" is {}, which the protocol cannot carry",
                                                        input.name, to_string(input)));
  }
  std::vector<TensorInfo> outputs = config.outputs.empty() ? engine.outputs() : std::vector<TensorInfo>();
  for (const std::string& output : config.outputs)
    outputs.push_back(engine.outputs()[engine.output_index(output)]);
  std::erase_if(outputs, [&](const TensorInfo& output) {
    if (can_be_carried(output)) return false;
    log(Severity::warning, fmt::format("{}: output \"{}\" is left out, since the protocol cannot carry {}",
                                       name, output.name, to_string(output)));
    return true;
  });
  if (outputs.empty())
    throw Error(ErrorCode::invalid_model, "the protocol can carry none of the model's outputs");
  return outputs;
}

/// A size that is open is -1. So is the only size of a tensor of unknown rank.
Shape sizes_of(const TensorInfo& info) {
  Shape sizes;
  for (const Dimension& dim : info.shape.value_or(std::vector<Dimension>(1))) sizes.push_back(dim.size);
  return sizes;
}

std::string dumped(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

ServedModel::ServedModel(std::string its_name, int64_t its_version, const Engine& engine,
                         const ModelConfig& config, const ServerOptions& options, const ServedModel* earlier)
    : name(std::move(its_name)),
      version(its_version),
      options_(options),
      outputs_(served_outputs(name, engine, config, options.log)),
      max_batch_(config.max_batch.value_or(options.max_batch)),
      queue_(engine, {.max_batch = max_batch_,
                      .max_delay = config.max_delay.value_or(options.max_delay),
                      .context = {.threads = options.threads}}),
      counters_(earlier != nullptr ? earlier->counters_ : std::make_shared<Counters>()),
      inherited_(earlier != nullptr ? earlier->statistics() : QueueStatistics()) {
  // A model with a literal batch of 1 has been built again, for any batch.
  for (TensorInfo& output : outputs_)
    output = queue_.engine().outputs()[queue_.engine().output_index(output.name)];
}

std::string ServedModel::metadata(const std::vector<int64_t>& versions) const {
  const auto described = [](const std::vector<TensorInfo>& infos) {
    Json list = Json::array();
    for (const TensorInfo& info : infos)
      list.push_back({{"name", info.name}, {"datatype", datatype_of(info.dtype)}, {"shape", sizes_of(info)}});
    return list;
  };
  std::vector<std::string> numbers;
  for (const int64_t each : versions) numbers.push_back(std::to_string(each));
  return dumped({{"name", name},
                 {"versions", numbers},
                 {"platform", "onnx_onnxv1"},
                 {"inputs", described(queue_.engine().inputs())},
                 {"outputs", described(outputs_)}});
}

std::string ServedModel::configuration() const {
  const bool has_batches = max_batch_ > 1 && queue_.obstacle().empty();
  const auto described = [&](const std::vector<TensorInfo>& infos) {
    Json list = Json::array();
    for (const TensorInfo& info : infos) {
      Shape sizes = sizes_of(info);
      if (has_batches) sizes.erase(sizes.begin());
      const std::string_view type = info.dtype == DType::string ? "STRING" : datatype_of(info.dtype);
      list.push_back({{"name", info.name},
                      {"data_type", fmt::format("TYPE_{}", type)},
                      {"format", "FORMAT_NONE"},
                      {"dims", sizes}});
    }
    return list;
  };
  return dumped({{"name", name},
                 {"backend", "planish"},
                 {"max_batch_size", has_batches ? max_batch_ : 0},
                 {"input", described(queue_.engine().inputs())},
                 {"output", described(outputs_)}});
}

QueueStatistics ServedModel::statistics() const {
  const QueueStatistics own = queue_.statistics();
  return {own.waiting, inherited_.runs + own.runs, inherited_.waiting_seconds + own.waiting_seconds,
          inherited_.running_seconds + own.running_seconds};
}

void ServedModel::infer(const HttpRequest& request, const Respond& respond) const {
  const bool has_room = ++counters_->unanswered <= options_.limits.queue;
  try {
    if (!has_room)
      throw Refusal(Status::unavailable, "the queue is full, with {} requests", options_.limits.queue);
    start(request, respond);
  } catch (...) {
    --counters_->unanswered;
    ++(has_room ? counters_->other : counters_->rejected);
    throw;
  }
}

void ServedModel::start(const HttpRequest& request, const Respond& respond) const {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point arrival = Clock::now();
  auto [inputs, expectations, timeout] = read_infer_request(request.body, request.json_length);
  for (const RequestedOutput& output : expectations.outputs) {
    if (std::ranges::count(outputs_, output.name, &TensorInfo::name) == 0)
      throw Refusal(Status::bad_request, "the model has no output \"{}\"", output.name);
  }
  if (expectations.outputs.empty()) {
    for (const TensorInfo& output : outputs_)
      expectations.outputs.push_back({output.name, expectations.is_binary});
  }
  const bool has_rows = max_batch_ > 1 && !inputs.empty() && inputs.front().value.tensor().rank() > 0;
  const int64_t rows = has_rows ? inputs.front().value.tensor().dim(0) : 1;

  const auto finish = [self = shared_from_this(), wanted = std::move(expectations), respond, arrival, rows,
                       stop = request.stop](const Outputs& outputs, const std::exception_ptr& failure) {
    Counters& counters = *self->counters_;
    HttpResponse response;
    try {
      if (failure) std::rethrow_exception(failure);
      response = infer_response(self->name, self->version, wanted, outputs);
      ++counters.successes;
      counters.rows += rows;
      counters.microseconds += (Clock::now() - arrival) / std::chrono::microseconds(1);
    } catch (...) {
      response = error_response(std::current_exception());
      ++(stop.stop_requested()                    ? counters.cancelled
         : response.status == Status::unavailable ? counters.rejected
                                                  : counters.other);
    }
    --counters.unanswered;
    respond(std::move(response));
  };
  queue_.run_async(
      inputs,
      {.timeout = std::min(options_.limits.seconds, timeout.value_or(INFINITY)), .stop = request.stop},
      finish);
}

}  // namespace planish::server
