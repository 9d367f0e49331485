// With channels last, a Concat of channels cannot be written in place. The dense layer after it reads the
// pieces instead, and with them takes over a Split before it, or a normalisation and ReLU after it.
#include "backends/cpu/gemm/joined_rows.hpp"

#include "backends/cpu/lowering.hpp"
#include "backends/cpu/reduction/kernels/rows.hpp"
#include "passes/analysis/pattern.hpp"
#include "passes/analysis/queries.hpp"

namespace planish::cpu {
namespace {

constexpr size_t kMaxPieces = 64;
/// Narrower pieces are not worth a loop each.
constexpr int64_t kMinPiece = 8;

bool works_on_channels(const Builder& builder, const Node* node, std::string_view op) {
  if (node == nullptr || !node->is(op)) return false;
  const size_t rank = builder.rank(node->inputs[0]);
  return normalise_axis(node->attrs.get_int("axis", 0), rank) + 1 == rank;
}

void add_pieces(const Builder& builder, ValueId id, std::vector<JoinedData::Piece>& pieces,
                size_t depth = 0) {
  if (pieces.size() + depth > kMaxPieces) throw Undetermined{};
  const Node* const node = builder.producer(id);
  if (works_on_channels(builder, node, "Concat")) {
    for (const ValueId part : node->inputs) add_pieces(builder, part, pieces, depth + 1);
    return;
  }
  JoinedData::Piece piece{id, 0, builder.shape(id).back().value()};
  if (piece.count < kMinPiece) throw Undetermined{};
  if (works_on_channels(builder, node, "Split") && std::ranges::count(node->outputs, kNoValue) == 0) {
    piece.values = node->inputs[0];
    for (size_t i = 0; node->outputs[i] != id; ++i)
      piece.first += builder.shape(node->outputs[i]).back().value();
  }
  pieces.push_back(piece);
}

bool is_for_each_channel(const Builder& builder, ValueId constant, ValueId data) {
  const Dim& channels = builder.shape(data).back();
  return builder.rank(constant) > 0 && builder.shape(constant).back() == channels &&
         product(builder.shape(constant)) == channels && broadcasts_into(builder, constant, data);
}

}  // namespace

Ids join_rows(Builder& builder, const Node& node) {
  using namespace pattern;
  static const Pattern x = any(), scale = constant(), shift = constant();
  static const Pattern rectified = op("Relu", {x * scale + shift});

  std::optional<GemmParams> dense = ops::kGemm.match(&node);
  const Node* const source = dense && dense->is_float_dense() && !dense->gates && !dense->live_rows
                                 ? sole_producer(builder, dense->data.id)
                                 : nullptr;
  if (source == nullptr) return {};
  JoinedData joined;
  ValueId data = dense->data.id;
  if (const Match found = match(builder, *source, rectified)) {
    if (!is_for_each_channel(builder, found[scale], found[x]) ||
        !is_for_each_channel(builder, found[shift], found[x]))
      return {};
    data = found[x], joined.scale = found[scale], joined.shift = found[shift];
  }
  if (!works_on_channels(builder, builder.producer(data), "Concat")) return {};
  add_pieces(builder, data, joined.pieces);
  dense->data = joined.pieces.front().values.id;
  dense->joined = std::move(joined);
  return ops::kGemm.emit_again(builder, node, *dense);
}

JoinedRows::JoinedRows(const BindRequest& request, const GemmParams& params, int64_t rows, size_t& own_bytes)
    : data_(*params.joined), depth_(params.weights.channels), rows_(own_bytes, rows * depth_) {
  for (const JoinedData::Piece& piece : data_.pieces)
    strides_.push_back(request.input_shape(piece.values).back());
}

void JoinedRows::join(const Frame& frame, Range rows, std::byte* scratch) const {
  int64_t column = 0;
  for (size_t i = 0; i < strides_.size(); column += data_.pieces[i++].count) {
    const JoinedData::Piece& piece = data_.pieces[i];
    row_kernels().copy_columns(frame.input(piece.values, rows.first * strides_[i] + piece.first), strides_[i],
                               frame.input(data_.scale, column), frame.input(data_.shift, column),
                               rows_.in(scratch) + column, depth_, rows.count, piece.count);
  }
}

}  // namespace planish::cpu
