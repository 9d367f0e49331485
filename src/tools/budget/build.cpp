// The public `build` is here, since a search runs engines through public contexts.
#include "base/fail.hpp"
#include "compiler/engine_impl.hpp"
#include "tools/budget/search.hpp"

namespace planish {

Engine build(const Network& network, const BuildOptions& options) {
  if (!options.max_error) {
    if (!options.samples.empty() || options.metric)
      fail(ErrorCode::invalid_option, "samples and a metric are of use only with max_error");
    return build_as_planned(network, options);
  }
  return checking_memory([&] {
    budget::Found found = budget::search(network, options);
    // A cached engine would have another search's report.
    found.options.cache.clear();
    found.options.progress = nullptr;
    Engine engine = build_as_planned(network, found.options, found.report);
    report(options.progress, "done", 1);
    return engine;
  });
}

}  // namespace planish
