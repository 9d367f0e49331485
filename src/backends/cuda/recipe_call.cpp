#include "backends/cuda/recipe_call.hpp"

#include <algorithm>

#include "backends/cuda/kernels/functions.hpp"
#include "base/convert.hpp"

namespace planish::cuda {
namespace {

/// Of a library's suggestions for one recipe, how many are tried before the next recipe.
constexpr size_t kRanks = 3;
/// Kept for the attempts after the first, which are prepared when the arena has already been laid out.
constexpr size_t kSpareWorkspace = 32 << 20;

/// What was found by timing the node, if that was at these very sizes.
std::optional<Tuning> tuning_for(const BindRequest& request) {
  const std::optional<LayerParams> layer = weighted_layer(&request.node);
  const bool applies = layer && layer->tuning &&
                       layer->tuning->data_shape == request.input_shape(layer->data) &&
                       layer->tuning->weights_shape == request.input_shape(layer->weights);
  return applies ? layer->tuning : std::nullopt;
}

/// A good engine with a separate pass after it is faster than a fallback engine that fuses everything.
std::vector<Attempt> attempts_for(const BindRequest& request, const Recipes& recipes) {
  std::vector<Attempt> attempts;
  if (const std::optional<Tuning> tuning = tuning_for(request))
    attempts.push_back({tuning->recipe % recipes.size(), {.rank = tuning->rank, .may_compile = true}});
  const auto add = [&](size_t recipe, AlgorithmChoice choice) {
    for (; choice.rank < kRanks; ++choice.rank) attempts.push_back({recipe, choice});
  };
  // All recipes but the last call a library.
  const size_t own = recipes.size() - 1;
  for (size_t i = 0; i < own; ++i) {
    add(i, {});
    if (recipes[i].may_compile) add(i, {.may_compile = true});
  }
  for (size_t i = 0; i < own; ++i) add(i, {.is_fallback = true});
  attempts.push_back({own});
  return attempts;
}

/// The libraries leave it open whether a fused activation passes NaN and infinity on, and that differs
/// between algorithms. So the call is run once with those as its bias, and the first of its results are
/// looked at.
bool passes_special_values(Queue& queue, const Routine& routine, const LibraryCall& call, Operands operands) {
  const LibraryOptions* const options = options_of(call);
  if (options == nullptr || options->activation.function == "Identity"_fn) return true;
  const auto* const gemm = std::get_if<LibraryGemm>(&call);
  const auto* const convolution = std::get_if<LibraryConvolution>(&call);
  const DType dtype = gemm != nullptr ? gemm->gemm.result_type : convolution->dtype;
  std::vector<float> values(gemm != nullptr ? gemm->gemm.d.rows : convolution->result.sizes[1], NAN);
  for (size_t i = 1; i < values.size(); i += 2) values[i] = INFINITY;

  Tensor row = converted(tensor_of(values), dtype);
  const std::shared_ptr<void> bias = queue.constant(row.raw(), row.byte_size(), false);
  operands.inputs[kBias] = bias.get();
  if (!queue.launch(routine, operands)) return false;
  queue.fetch(Download{row.raw(), operands.output, row.byte_size()});

  for (float& value : values) value = evaluate(options->activation, value, 0, 0).value;
  const Tensor expected = converted(converted(tensor_of(values), dtype), DType::float32);
  const Tensor actual = converted(row, DType::float32);
  return std::ranges::equal(actual.values<float>(), expected.values<float>(),
                            [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); });
}

}  // namespace

RecipeCall::RecipeCall(Queue& queue, Recipes recipes, std::vector<Attempt> attempts, size_t max_scratch)
    : queue_(queue), recipes_(std::move(recipes)), attempts_(std::move(attempts)) {
  for (const Recipe& each : recipes_) {
    tensor_bytes_ = std::max(tensor_bytes_, each.scratch_bytes);
    auto& tables = tables_.emplace_back();
    for (const Tensor& table : each.tables)
      tables.push_back(queue.constant(table.raw(), table.byte_size(), false));
  }
  max_workspace_ = max_scratch - std::min(max_scratch, tensor_bytes_);
  find_offers();
  size_t needed = 0;
  for (const auto& offer : offers_) {
    const bool is_sure = offer->verdict == Offer::Verdict::good;
    needed = std::max({needed, offer->routine.workspace_bytes, is_sure ? 0 : kSpareWorkspace});
  }
  max_workspace_ = std::min(max_workspace_, needed);
}

void RecipeCall::find_offers() {
  const auto is_refused = [](const auto& offer) { return offer->verdict == Offer::Verdict::refused; };
  offers_.clear();
  for (; attempt_ < attempts_.size(); ++attempt_) {
    AlgorithmChoice choice = attempts_[attempt_].choice;
    choice.max_workspace = max_workspace_;
    std::vector<std::shared_ptr<Offer>> offers;
    for (const Launch& each : recipe().launches) offers.push_back(queue_.offer_for(each.work, choice));
    if (std::ranges::any_of(offers, is_refused)) continue;
    offers_ = std::move(offers);
    return;
  }
}

std::string RecipeCall::kernel() const {
  std::string name = recipe().kernel;
  for (const auto& offer : offers_) {
    if (!offer->routine.algorithm.empty()) name += text(" ({})", offer->routine.algorithm);
  }
  return name;
}

void* RecipeCall::address_of(const Operand& operand, const Frame& frame) const {
  const void* const start = operand.in == Operand::In::input    ? frame.inputs[operand.index]
                            : operand.in == Operand::In::output ? frame.outputs[operand.index]
                            : operand.in == Operand::In::table
                                ? tables_[attempts_[attempt_].recipe][operand.index].get()
                            : operand.in == Operand::In::scratch ? frame.scratch
                                                                 : nullptr;
  return static_cast<std::byte*>(const_cast<void*>(start)) + operand.offset;
}

bool RecipeCall::launch(const Launch& launch, Offer& offer, const Frame& frame) {
  Operands operands{.output = address_of(launch.output, frame),
                    .second_output = address_of(launch.second_output, frame),
                    .workspace = frame.scratch + tensor_bytes_};
  std::ranges::transform(launch.inputs, operands.inputs,
                         [&](const Operand& input) { return address_of(input, frame); });
  if (offer.verdict == Offer::Verdict::untried) {
    const bool passes =
        passes_special_values(queue_, offer.routine, std::get<LibraryCall>(launch.work), operands);
    offer.verdict = passes ? Offer::Verdict::good : Offer::Verdict::refused;
  }
  if (offer.verdict == Offer::Verdict::good && !queue_.launch(offer.routine, operands))
    offer.verdict = Offer::Verdict::refused;
  return offer.verdict == Offer::Verdict::good;
}

// No recipe writes over an input, so the next one can start afresh after any launch.
bool RecipeCall::run(const Frame& frame) {
  if (offers_.empty()) find_offers();
  while (!offers_.empty()) {
    size_t done = 0;
    while (done < offers_.size() && launch(recipe().launches[done], *offers_[done], frame)) ++done;
    if (done == offers_.size()) return true;
    ++attempt_;
    find_offers();
  }
  return false;
}

DeviceCall bind_recipes(Queue& queue, const BindRequest& request, size_t max_scratch) {
  Recipes recipes = recipes_for(request);
  if (recipes.empty()) return {};
  DeviceCall bound{{.flops = recipes.front().flops}};
  for (const Launch& launch : recipes.back().launches) {
    for (const Operand& operand : launch.inputs) {
      if (operand.in == Operand::In::input) bound.read_inputs.push_back(operand.index);
    }
  }
  std::vector<Attempt> attempts = attempts_for(request, recipes);
  const auto call = std::make_shared<RecipeCall>(queue, std::move(recipes), std::move(attempts), max_scratch);
  bound.call.run = [call](const Frame& frame) { call->run(frame); };
  bound.call.kernel = call->kernel();
  bound.call.latest_kernel = [call] { return call->kernel(); };
  bound.call.scratch_bytes = call->scratch_bytes();
  return bound;
}

}  // namespace planish::cuda
