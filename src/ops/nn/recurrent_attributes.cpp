#include <algorithm>
#include <cctype>
#include <cmath>
#include <optional>

#include "base/fail.hpp"
#include "ops/nn/recurrent.hpp"

namespace planish {
namespace {

using Kind = GateActivation::Kind;

/// A parameter that the function takes has a default.
struct ActivationName {
  std::string_view name;
  Kind kind;
  std::optional<float> alpha{};
  std::optional<float> beta{};
};

constexpr std::array<ActivationName, 11> kActivationNames{{
    {"Sigmoid", Kind::sigmoid},
    {"Tanh", Kind::tanh},
    {"Relu", Kind::relu},
    {"Affine", Kind::affine, 1, 0},
    {"LeakyRelu", Kind::leaky_relu, 0.01F},
    {"ThresholdedRelu", Kind::thresholded_relu, 1},
    {"ScaledTanh", Kind::scaled_tanh, 1, 1},
    {"HardSigmoid", Kind::hard_sigmoid, 0.2F, 0.5F},
    {"Elu", Kind::elu, 1},
    {"Softsign", Kind::softsign},
    {"Softplus", Kind::softplus},
}};

// Converters write these names in either case.
const ActivationName& find_activation(std::string_view name) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  const auto* found = std::ranges::find_if(kActivationNames, [&](const ActivationName& known) {
    return std::ranges::equal(known.name, name, {}, lower, lower);
  });
  require(found != kActivationNames.end(), "there is no activation '{}'", name);
  return *found;
}

/// Only a function that takes the parameter consumes a value from the list.
float take(std::span<const float>& values, std::optional<float> fallback) {
  if (!fallback || values.empty()) return fallback.value_or(0);
  const float value = values.front();
  values = values.subspan(1);
  return value;
}

size_t activation_count(Recurrence::Cell cell) {
  return static_cast<size_t>(cell) + 1;
}

Kind default_activation(Recurrence::Cell cell, size_t position) {
  return position == 0 && cell != Recurrence::Cell::rnn ? Kind::sigmoid : Kind::tanh;
}

Recurrence::Direction parse_direction(std::string_view name) {
  if (name == "forward") return Recurrence::Direction::forward;
  if (name == "reverse") return Recurrence::Direction::reverse;
  require(name == "bidirectional", "the direction must be forward, reverse or bidirectional, not '{}'", name);
  return Recurrence::Direction::bidirectional;
}

}  // namespace

double GateActivation::operator()(double x) const {
  switch (kind) {
    case Kind::sigmoid:
      return 1 / (1 + std::exp(-x));
    case Kind::tanh:
      return std::tanh(x);
    case Kind::relu:
      return std::max(x, 0.0);
    case Kind::affine:
      return alpha * x + beta;
    case Kind::leaky_relu:
      return x < 0 ? alpha * x : x;
    case Kind::thresholded_relu:
      return x < alpha ? 0 : x;
    case Kind::scaled_tanh:
      return alpha * std::tanh(beta * x);
    case Kind::hard_sigmoid:
      return std::clamp(alpha * x + beta, 0.0, 1.0);
    case Kind::elu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case Kind::softsign:
      return x / (1 + std::abs(x));
    case Kind::softplus:
      break;
  }
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}

Recurrence::Recurrence(const Node& node)
    : cell(node.op == "LSTM"  ? Cell::lstm
           : node.op == "GRU" ? Cell::gru
                              : Cell::rnn),
      direction(parse_direction(node.attrs.get_string("direction", "forward"))),
      clip(node.attrs.get_float("clip", std::numeric_limits<float>::infinity())),
      linear_before_reset(node.attrs.get_bool("linear_before_reset")),
      input_forget(node.attrs.get_bool("input_forget")) {
  require(clip >= 0, "clip must not be negative, but is {}", clip);
  const std::vector<std::string>& names = node.attrs.get_strings("activations");
  const size_t each = activation_count(cell);
  const size_t needed = each * direction_count();
  // RNN's documented default lists both directions, whatever the direction is.
  require(names.empty() || names.size() == needed || names.size() == 2 * each,
          "needs {} activations, but has {}", needed, names.size());
  std::span<const float> alphas = node.attrs.get_floats("activation_alpha");
  std::span<const float> betas = node.attrs.get_floats("activation_beta");
  for (size_t i = 0; i < needed; ++i) {
    GateActivation& activation = activations[i / each][i % each];
    activation.kind = default_activation(cell, i % each);
    if (names.empty()) continue;
    const ActivationName& named = find_activation(names[i]);
    activation = {named.kind, take(alphas, named.alpha), take(betas, named.beta)};
  }
}

bool Recurrence::is_plain() const {
  for (int64_t d = 0; d < direction_count(); ++d) {
    for (size_t i = 0; i < activation_count(cell); ++i) {
      if (activations[d][i].kind != default_activation(cell, i)) return false;
    }
  }
  return std::isinf(clip) && !input_forget;
}

}  // namespace planish
