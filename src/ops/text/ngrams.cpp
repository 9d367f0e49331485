// TfIdfVectorizer. Tokens are numbered by a lookup, and their n-grams found in a trie that is built once.
#include <algorithm>
#include <map>

#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "ops/families.hpp"
#include "ops/ml/common.hpp"
#include "ops/ml/lookup.hpp"
#include "ops/movement/common.hpp"
#include "ops/support/choice.hpp"
#include "ops/support/spelling.hpp"
#include "ops/support/term.hpp"

namespace planish {
namespace {

/// A row of the trie's table, which is sorted. The root is node 0.
struct Edge {
  int64_t from;
  int64_t token;
  int64_t to;
  /// Where the n-gram that ends here is counted, or -1.
  int64_t column;
};

Tensor build_trie(const Attributes& attrs, const Ints& tokens) {
  const Ints& columns = attrs.get_ints("ngram_indexes");
  Ints starts = attrs.get_ints("ngram_counts");
  starts.push_back(std::ssize(tokens));
  require(starts[0] >= 0 && std::ranges::is_sorted(starts),
          "ngram_counts must be rising positions in the pool");
  std::map<std::pair<int64_t, int64_t>, Edge> edges;
  size_t ngram = 0;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    require((starts[length] - starts[length - 1]) % length == 0, "the pool's {}-grams are not whole", length);
    for (int64_t first = starts[length - 1]; first < starts[length]; first += length, ++ngram) {
      require(ngram < columns.size() && columns[ngram] >= 0, "n-gram {} has no place in ngram_indexes",
              ngram);
      Edge* edge = nullptr;
      for (const int64_t token : std::span(tokens).subspan(first, length)) {
        const int64_t from = edge != nullptr ? edge->to : 0;
        edge = &edges.try_emplace({from, token}, Edge{from, token, std::ssize(edges) + 1, -1}).first->second;
      }
      if (length >= attrs.get_int("min_gram_length") && length <= attrs.get_int("max_gram_length"))
        edge->column = columns[ngram];
    }
  }
  Ints table;
  for (const auto& [key, edge] : edges)
    table.insert(table.end(), {edge.from, edge.token, edge.to, edge.column});
  return tensor_of(table, {std::ssize(edges), 4});
}

void infer_count_ngrams(InferContext& ctx) {
  ctx.set_dtype(0, DType::float32);
  Dims shape = ctx.shape(0);
  require(shape.size() == 1 || shape.size() == 2, "the input must have the shape [C] or [N,C], not {}",
          shape);
  shape.back() = ctx.attrs().get_int("columns");
  ctx.set_shape(0, shape);
}

const Edge* find_edge(std::span<const Edge> edges, int64_t from, int64_t token) {
  const auto key = [](const Edge& edge) { return std::pair(edge.from, edge.token); };
  const auto found = std::ranges::lower_bound(edges, std::pair(from, token), {}, key);
  return found != edges.end() && found->from == from && found->token == token ? &*found : nullptr;
}

/// The edges from the root, by token. Every token of a text is looked for among these.
std::vector<const Edge*> first_edges(std::span<const Edge> edges) {
  std::vector<const Edge*> found;
  for (const Edge& edge : edges) {
    if (edge.from != 0) break;
    found.resize(edge.token + 1);
    found.back() = &edge;
  }
  return found;
}

void count_row(std::span<const Edge> edges, std::span<const Edge* const> starts, IntSpan tokens,
               int64_t max_skips, float* counts) {
  const auto count = [counts](const Edge* edge) {
    if (edge != nullptr && edge->column >= 0) ++counts[edge->column];
    return edge;
  };
  const int64_t length = std::ssize(tokens);
  for (int64_t first = 0; first < length; ++first) {
    const Edge* start =
        static_cast<size_t>(tokens[first]) < starts.size() ? count(starts[tokens[first]]) : nullptr;
    for (int64_t step = 1;
         start != nullptr && edges.back().from != 0 && step - 1 <= max_skips && first + step < length;
         ++step) {
      const Edge* edge = start;
      for (int64_t next = first + step; edge != nullptr && next < length; next += step) {
        count_work(1);
        edge = count(find_edge(edges, edge->to, tokens[next]));
      }
    }
  }
}

void run_count_ngrams(KernelContext& ctx) {
  const std::span edges(static_cast<const Edge*>(ctx.input(1).raw()), ctx.input(1).dim(0));
  const IntSpan tokens = ctx.input(0).values<int64_t>();
  const int64_t length = ctx.input(0).dim(-1), max_skips = ctx.attrs().get_int("max_skip_count");
  const std::vector<const Edge*> starts = first_edges(edges);
  Tensor& output = ctx.output(0);
  std::ranges::fill(output.values<float>(), 0);
  for (int64_t row = 0; row * length < std::ssize(tokens); ++row) {
    count_row(edges, starts, tokens.subspan(row * length, length), max_skips,
              output.data<float>() + row * output.dim(-1));
  }
}

Ids expand_tf_idf(Builder& builder, const Node& node) {
  const Attributes& attrs = node.attrs;
  const Tensor pool = listed_tensor(attrs, {"pool_int64s", "pool_strings"});
  const Ints& columns = attrs.get_ints("ngram_indexes");
  require(!columns.empty(), "ngram_indexes is empty");
  const int64_t width = (Dim(std::ranges::max(columns)) + 1).value(),
                max_skips = attrs.get_int("max_skip_count");
  require(max_skips >= 0, "max_skip_count must not be negative, but is {}", max_skips);

  // A token's number is its last position in the pool.
  const Term tokens(builder, emit_lookup(builder, node.input(0), pool, tensor_of(axis_range(0, pool.size())),
                                         scalar_tensor(-1, DType::int64)));
  const Term trie(builder, builder.add_constant(build_trie(attrs, positions_in(pool, pool))));
  Term counts =
      tokens.op("planish::CountNgrams", {trie}, {{"columns", width}, {"max_skip_count", max_skips}});

  const std::string_view mode = attrs.get_string("mode");
  choice_of("mode", mode, {"TF", "IDF", "TFIDF"});
  if (mode == "IDF") counts = counts.op("Min", {counts.scalar(1)});
  const std::vector<float>& weights = attrs.get_floats("weights");
  if (mode == "TF" || weights.empty()) return {counts.id()};
  require(weights.size() == columns.size(), "has {} weights for {} n-grams", weights.size(), columns.size());
  const Term by_ngram(builder, builder.add_constant(tensor_of(weights)));
  const Term zeros = counts.ints({width}).op("ConstantOfShape");
  return {(counts * zeros.op("ScatterElements", {counts.ints(columns), by_ngram})).id()};
}

}  // namespace

OpList ngram_operators() {
  return {
      {.domain = "planish",
       .name = "CountNgrams",
       .inputs = {2},
       .infer = infer_count_ngrams,
       .run = run_count_ngrams},
      {.name = "TfIdfVectorizer",
       .since = 9,
       .attributes = "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes "
                     "pool_int64s pool_strings weights",
       .expand = expand_tf_idf},
  };
}

}  // namespace planish
