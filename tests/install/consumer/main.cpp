#include <algorithm>
#include <cstdio>
#include <planish/planish.hpp>

int main(int /*argc*/, char** argv) {
  const planish::Engine engine = planish::load(planish::build(argv[1]).serialize());
  const planish::Outputs outputs = engine.run({{"images", planish::read_arrays(argv[2])[0]}});
  for (auto rest = outputs[0].values<float>(); !rest.empty(); rest = rest.subspan(10)) {
    std::printf("%td", std::max_element(rest.begin(), rest.begin() + 10) - rest.begin());
  }
  try {
    planish::load("no such file");
  } catch (const planish::Error& error) {
    std::printf(" %s\n", std::string(to_string(error.code())).c_str());
  }
}
