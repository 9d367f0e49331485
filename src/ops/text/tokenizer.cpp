// ONNX Runtime's Tokenizer, which every converted text vectoriser of scikit-learn starts with. A build
// without RE2 leaves it out.
#include "base/fork.hpp"
#include "ops/families.hpp"

#ifdef PLANISH_REGEX
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/cancellation.hpp"
#include "ops/text/unicode.hpp"

namespace planish {
namespace {

using Tokens = std::vector<std::string_view>;

/// Compiling a pattern takes far longer than tokenising a sentence, so the last few are kept.
std::shared_ptr<const RE2> longest_matcher(const std::string& pattern) {
  constexpr size_t kMaxKept = 64;
  // It is never destroyed, since a thread may be using it as the process ends.
  static auto& kept = *new std::map<std::string, std::shared_ptr<const RE2>>;
  if (const std::scoped_lock lock(tables_mutex()); kept.contains(pattern)) return kept[pattern];
  RE2::Options options(RE2::Quiet);
  options.set_longest_match(true);
  auto matcher = std::make_shared<const RE2>(pattern, options);
  require(matcher->ok(), "the pattern '{}' is invalid: {}", pattern, matcher->error());
  const std::scoped_lock lock(tables_mutex());
  if (kept.size() == kMaxKept) kept.clear();
  return kept[pattern] = std::move(matcher);
}

class Tokenizer {
 public:
  explicit Tokenizer(const Attributes& attrs) : min_characters_(attrs.get_int("mincharnum")) {
    require(min_characters_ > 0, "mincharnum must be positive, but is {}", min_characters_);
    const std::vector<std::string>& separators = attrs.get_strings("separators");
    const std::string expression(attrs.get_string("tokenexp", ""));
    require(!separators.empty() || !expression.empty(), "needs separators or tokenexp");
    if (separators.empty() ? expression == "." : separators == std::vector<std::string>{""}) {
      require(min_characters_ == 1, "tokens of one character cannot meet a mincharnum of {}",
              min_characters_);
    } else if (separators.empty()) {
      token_ = longest_matcher(expression);
    } else {
      for (const std::string& separator : separators) separators_.push_back(longest_matcher(separator));
    }
  }

  Tokens operator()(std::string_view words) const {
    if (token_) return matches_in(words);
    if (separators_.empty()) return characters_of(words);
    // Each separator splits the pieces that the one before it left.
    Tokens pieces{words};
    for (const auto& separator : separators_) {
      for (const std::string_view piece : std::exchange(pieces, {})) split(piece, *separator, pieces);
    }
    return pieces;
  }

 private:
  struct Match {
    size_t first;
    size_t end;
  };

  static std::optional<Match> find(const RE2& pattern, std::string_view words, size_t from) {
    // A search may read all the rest.
    count_work(std::ssize(words) - static_cast<int64_t>(from) + 1);
    re2::StringPiece found;
    if (from > words.size() || !pattern.Match(words, from, words.size(), RE2::UNANCHORED, &found, 1))
      return {};
    const auto first = static_cast<size_t>(found.data() - words.data());
    return Match{first, first + found.size()};
  }

  static size_t after_character(std::string_view words, size_t position) {
    return position + (position < words.size() ? first_character_bytes(words.substr(position)) : 1);
  }

  /// Returns whether it is long enough to be kept.
  bool offer(std::string_view token, Tokens& tokens) const {
    size_t position = 0;
    for (int64_t count = 0; count < min_characters_; ++count) {
      if (position == token.size()) return false;
      position = after_character(token, position);
    }
    tokens.push_back(token);
    return true;
  }

  static Tokens characters_of(std::string_view words) {
    Tokens tokens;
    for (; !words.empty(); words.remove_prefix(tokens.back().size()))
      tokens.push_back(words.substr(0, first_character_bytes(words)));
    return tokens;
  }

  Tokens matches_in(std::string_view words) const {
    Tokens tokens;
    size_t from = 0;
    while (const std::optional<Match> match = find(*token_, words, from)) {
      const bool is_kept = offer(words.substr(match->first, match->end - match->first), tokens);
      from = is_kept ? match->end : after_character(words, match->first);
    }
    return tokens;
  }

  /// A separator that matches nothing takes the next character with it.
  void split(std::string_view words, const RE2& separator, Tokens& tokens) const {
    size_t from = 0;
    while (const std::optional<Match> match = find(separator, words, from)) {
      offer(words.substr(from, match->first - from), tokens);
      from = match->end > match->first ? match->end : after_character(words, match->first);
    }
    if (from < words.size()) offer(words.substr(from), tokens);
  }

  int64_t min_characters_;
  /// With neither of these, each character is a token.
  std::shared_ptr<const RE2> token_;
  std::vector<std::shared_ptr<const RE2>> separators_;
};

void infer_tokenizer(InferContext& ctx) {
  const Tokenizer checked(ctx.attrs());
  require(ctx.dtype(0) == DType::string, "can only tokenise strings, not {}", ctx.dtype(0));
  Dims shape = ctx.shape(0);
  require(shape.size() == 1 || shape.size() == 2, "the input must have the shape [C] or [N,C], not {}",
          shape);
  shape.emplace_back();
  ctx.set_shape(0, std::move(shape));
}

void run_tokenizer(KernelContext& ctx) {
  const Tokenizer tokenise(ctx.attrs());
  std::vector<Tokens> rows;
  int64_t longest = 0;
  for (const std::string& words : ctx.input(0).values<std::string>())
    longest = std::max<int64_t>(longest, std::ssize(rows.emplace_back(tokenise(words))));
  const bool marks = ctx.attrs().get_bool("mark") && longest > 0;
  Shape shape = ctx.input(0).shape();
  shape.push_back(longest + (marks ? 2 : 0));
  const std::string_view padding = ctx.attrs().get_string("pad_value");
  auto* slot = ctx.allocate(0, shape).data<std::string>();
  for (const Tokens& tokens : rows) {
    if (marks) *slot++ = "\x02";
    slot = std::ranges::copy(tokens, slot).out;
    if (marks) *slot++ = "\x03";
    slot = std::fill_n(slot, longest - std::ssize(tokens), padding);
  }
}

}  // namespace
}  // namespace planish
#endif

namespace planish {

OpList tokenizer_operators() {
  OpDef def{.domain = kMicrosoftDomain,
            .name = "Tokenizer",
            .attributes = "mark mincharnum pad_value separators tokenexp"};
#ifdef PLANISH_REGEX
  def.infer = infer_tokenizer;
  def.run = run_tokenizer;
#else
  def.expand = [](Builder&, const Node&) -> Ids {
    fail(ErrorCode::unsupported_operator, "this build was configured with PLANISH_REGEX=OFF");
  };
#endif
  return {def};
}

}  // namespace planish
