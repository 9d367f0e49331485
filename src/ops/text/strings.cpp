// Operators on UTF-8 strings.
#include <algorithm>

#include "base/convert.hpp"
#include "ops/families.hpp"
#include "ops/support/choice.hpp"
#include "ops/text/unicode.hpp"

namespace planish {
namespace {

void require_strings(const InferContext& ctx) {
  for (size_t i = 0; i < ctx.input_count(); ++i) {
    require(ctx.dtype(i) == DType::string, "input {} must hold strings, but is {}", i, ctx.dtype(i));
  }
}

void infer_concat(InferContext& ctx) {
  require_strings(ctx);
  ctx.set_shape(0, broadcast(ctx.shape(0), ctx.shape(1)));
}

void run_concat(KernelContext& ctx) {
  Tensor& output = ctx.output(0);
  const Ints first = broadcast_strides(ctx.input(0).shape(), output.shape());
  const Ints second = broadcast_strides(ctx.input(1).shape(), output.shape());
  Ints index(output.rank());
  for (std::string& whole : output.values<std::string>()) {
    whole = ctx.input(0).data<std::string>()[offset_of(index, first)];
    whole += ctx.input(1).data<std::string>()[offset_of(index, second)];
    planish::advance(index, output.shape());
  }
}

using Pieces = std::vector<std::string_view>;

/// A negative `splits` never runs out.
void split_at(std::string_view rest, std::string_view delimiter, int64_t splits, Pieces& pieces) {
  for (size_t end = 0; splits != 0 && (end = rest.find(delimiter)) != std::string_view::npos; --splits) {
    pieces.push_back(rest.substr(0, end));
    rest.remove_prefix(end + delimiter.size());
  }
  pieces.push_back(rest);
}

void split_at_spaces(std::string_view rest, int64_t splits, Pieces& pieces) {
  for (rest = trim_spaces(rest); !rest.empty(); --splits) {
    pieces.push_back(splits == 0 ? rest : first_word(rest));
    rest = trim_spaces(rest.substr(pieces.back().size()));
  }
}

void infer_split(InferContext& ctx) {
  require_strings(ctx);
  ctx.set_dtype(1, DType::int64);
  Dims shape = ctx.shape(0);
  ctx.set_shape(1, shape);
  shape.emplace_back();
  ctx.set_shape(0, shape);
}

void run_split(KernelContext& ctx) {
  const std::string_view delimiter = ctx.attrs().get_string("delimiter", "");
  const int64_t splits = std::max<int64_t>(ctx.attrs().get_int("maxsplit", -1), -1);
  Pieces pieces;
  Ints counts;
  for (const std::string& whole : ctx.input(0).values<std::string>()) {
    const int64_t before = std::ssize(pieces);
    delimiter.empty() ? split_at_spaces(whole, splits, pieces) : split_at(whole, delimiter, splits, pieces);
    counts.push_back(std::ssize(pieces) - before);
  }
  Shape shape = ctx.input(0).shape();
  ctx.set_output(1, tensor_of(counts, shape));
  shape.push_back(counts.empty() ? 0 : std::ranges::max(counts));
  auto* slot = ctx.allocate(0, shape).data<std::string>();
  auto piece = pieces.begin();
  for (const int64_t count : counts) {
    for (int64_t i = 0; i < shape.back(); ++i) *slot++ = i < count ? *piece++ : "";
  }
}

LetterCase case_action(const Attributes& attrs) {
  return chosen<LetterCase>(attrs, "case_change_action", {"NONE", "LOWER", "UPPER"});
}

void infer_normalizer(InferContext& ctx) {
  require_strings(ctx);
  case_action(ctx.attrs());
  Dims shape = ctx.shape(0);
  require(shape.size() == 1 || (shape.size() == 2 && !differ(shape[0], 1)),
          "the input must have the shape [C] or [1,C], not {}", shape);
  shape.back() = ctx.attrs().get_strings("stopwords").empty() ? max(shape.back(), 1) : Dim();
  ctx.set_shape(0, shape);
}

void run_normalizer(KernelContext& ctx) {
  const LetterCase action = case_action(ctx.attrs());
  const LetterCase compared =
      ctx.attrs().get_bool("is_case_sensitive") ? LetterCase::unchanged : LetterCase::lower;
  std::vector<std::string> stopwords;
  for (const std::string& word : ctx.attrs().get_strings("stopwords"))
    stopwords.push_back(with_case(word, compared));
  std::ranges::sort(stopwords);
  std::vector<std::string> kept;
  for (const std::string& word : ctx.input(0).values<std::string>()) {
    if (!std::ranges::binary_search(stopwords, with_case(word, compared)))
      kept.push_back(with_case(word, action));
  }
  if (kept.empty()) kept.emplace_back();
  Shape shape = ctx.input(0).shape();
  shape.back() = std::ssize(kept);
  std::ranges::move(kept, ctx.allocate(0, shape).data<std::string>());
}

}  // namespace

OpList string_operators() {
  return {
      {.name = "StringConcat", .since = 20, .inputs = {2}, .infer = infer_concat, .run = run_concat},
      {.name = "StringNormalizer",
       .since = 10,
       .attributes = "case_change_action is_case_sensitive locale stopwords",
       .infer = infer_normalizer,
       .run = run_normalizer},
      {.name = "StringSplit",
       .since = 20,
       .outputs = {2},
       .attributes = "delimiter maxsplit",
       .infer = infer_split,
       .run = run_split},
  };
}

}  // namespace planish
