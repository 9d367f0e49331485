// RegexFullMatch, which a build without RE2 leaves out.
#include "base/cancellation.hpp"
#include "ops/families.hpp"

#ifdef PLANISH_REGEX
#include <re2/re2.h>

namespace planish {
namespace {

std::unique_ptr<RE2> compile(const Attributes& attrs) {
  auto pattern = std::make_unique<RE2>(std::string(attrs.get_string("pattern", "")), RE2::Quiet);
  require(pattern->ok(), "the pattern is invalid: {}", pattern->error());
  return pattern;
}

// Expands to nothing, and is here to report a bad pattern once, when the engine is built.
Ids check_pattern(Builder& /*builder*/, const Node& node) {
  compile(node.attrs);
  return {};
}

void infer_full_match(InferContext& ctx) {
  require(ctx.dtype(0) == DType::string, "can only match strings, not {}", ctx.dtype(0));
  ctx.set_dtype(0, DType::boolean);
  ctx.set_shape(0, ctx.shape(0));
}

void run_full_match(KernelContext& ctx) {
  const std::unique_ptr<RE2> pattern = compile(ctx.attrs());
  auto* matches = ctx.output(0).data<bool>();
  for (const std::string& subject : ctx.input(0).values<std::string>()) {
    count_work(std::ssize(subject) + 1);
    *matches++ = RE2::FullMatch(subject, *pattern);
  }
}

}  // namespace
}  // namespace planish
#endif

namespace planish {

OpList regex_operators() {
#ifdef PLANISH_REGEX
  return {{.name = "RegexFullMatch",
           .since = 20,
           .attributes = "pattern",
           .infer = infer_full_match,
           .run = run_full_match,
           .expand = check_pattern}};
#else
  return {{.name = "RegexFullMatch",
           .since = 20,
           .attributes = "pattern",
           .expand = [](Builder&, const Node&) -> Ids {
             fail(ErrorCode::unsupported_operator, "this build was configured with PLANISH_REGEX=OFF");
           }}};
#endif
}

}  // namespace planish
