// The attributes of RNN, GRU and LSTM, read once for the reference kernels and the fast ones.
#pragma once

#include <limits>

#include "graph/graph.hpp"

namespace planish {

/// Positions of the inputs. Only LSTM has the last two.
namespace recurrent_input {
inline constexpr size_t x = 0, weights = 1, recurrence = 2, bias = 3, lengths = 4, hidden = 5, cell = 6,
                        peepholes = 7;
}

struct GateActivation {
  enum class Kind : uint8_t {
    sigmoid,
    tanh,
    relu,
    affine,
    leaky_relu,
    thresholded_relu,
    scaled_tanh,
    hard_sigmoid,
    elu,
    softsign,
    softplus,
  };

  double operator()(double x) const;

  Kind kind = Kind::tanh;
  float alpha = 0;
  float beta = 0;
};

/// A normalised node always has layout 0: X is [steps, batch, features] and Y is [steps, directions, batch,
/// hidden]. Y is zero past the end of a sequence, and so are the last states of an empty one.
struct Recurrence {
  enum class Cell : uint8_t { rnn, gru, lstm };
  enum class Direction : uint8_t { forward, reverse, bidirectional };

  /// Throws if an attribute is invalid.
  explicit Recurrence(const Node& node);

  /// Blocks of rows in the weights: z, r, h for GRU and i, o, f, c for LSTM.
  int64_t gate_count() const { return cell == Cell::rnn ? 1 : cell == Cell::gru ? 3 : 4; }
  int64_t direction_count() const { return direction == Direction::bidirectional ? 2 : 1; }
  bool runs_backwards(int64_t direction_index) const {
    return direction == Direction::reverse || direction_index == 1;
  }
  /// Sigmoid gates and tanh elsewhere, with no clipping and no coupled gates.
  bool is_plain() const;

  Cell cell = Cell::rnn;
  Direction direction = Direction::forward;
  /// The specification's f, g and h, for each direction.
  std::array<std::array<GateActivation, 3>, 2> activations{};
  /// Bounds the input of every activation.
  float clip = std::numeric_limits<float>::infinity();
  bool linear_before_reset = false;
  /// The forget gate is one minus the input gate.
  bool input_forget = false;
};

}  // namespace planish
