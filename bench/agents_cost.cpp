// What a batcher costs beside a bare context, on one thread. For each batch size it prints a line of seconds:
//
//   agents_cost MODEL SIZE...   ->   bare, batched, first dynamic frame, later one, and those two memoizing
#include <cstdio>
#include <planish/agents.hpp>

#include "timing.hpp"

namespace {

using namespace planish;
using namespace planish::bench;

constexpr int kRounds = 15;
constexpr double kTurnSeconds = 0.002;

/// The same observations as whole tensors and as rows.
struct Frame {
  Frame(const std::vector<agents::RowInfo>& inputs, size_t size) : rows(size) {
    for (const agents::RowInfo& input : inputs) {
      Shape shape = input.shape;
      shape.insert(shape.begin(), static_cast<int64_t>(size));
      const std::span<float> values = tensors.emplace_back(DType::float32, shape).values<float>();
      for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 19) / 100;
      const size_t length = values.size() / size;
      for (size_t i = 0; i < size; ++i) rows[i].emplace_back(input.name, values.subspan(i * length, length));
    }
  }

  void run(Context& context) const {
    for (size_t i = 0; i < tensors.size(); ++i) context.set_input(i, tensors[i].view());
    context.run();
  }

  void run(agents::Batcher& batcher) const {
    for (size_t i = 0; i < rows.size(); ++i) batcher.push(i, rows[i]);
    batcher.execute();
  }

  std::vector<Tensor> tensors;
  std::vector<std::vector<agents::Field>> rows;
};

void print_steady_frames(const Engine& engine, const agents::Inferer& inferer, const Frame& frame) {
  Context context = engine.context({.threads = 1});
  agents::Batcher batcher(inferer);
  const auto run_bare = [&] { frame.run(context); };
  const auto run_batched = [&] { frame.run(batcher); };
  run_bare();
  run_batched();
  const int repeats = 1 + static_cast<int>(kTurnSeconds / seconds_each(1, run_bare));
  std::vector<double> bare;
  std::vector<double> batched;
  for (int round = 0; round < kRounds; ++round) {
    bare.push_back(seconds_each(repeats, run_bare));
    batched.push_back(seconds_each(repeats, run_batched));
  }
  std::printf("%g %g ", median(bare), median(batched));
}

/// Each round has a new inferer, which has run at another size just before.
void print_first_frames(const std::function<agents::Inferer()>& make, const Frame& frame,
                        const Frame& other) {
  std::vector<double> first;
  std::vector<double> later;
  for (int round = 0; round < kRounds / 3; ++round) {
    agents::Batcher batcher(make(), frame.rows.size());
    for (int i = 0; i < 3; ++i) other.run(batcher);
    first.push_back(seconds_each(1, [&] { frame.run(batcher); }));
    later.push_back(seconds_each(2, [&] { frame.run(batcher); }));
  }
  std::printf("%g %g ", median(first), median(later));
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 3) return 2;
  const Engine engine = load(arguments[1]);
  const agents::Builder builder = agents::builder(engine, {.threads = 1});
  const agents::Inferer inferer = builder.build_dynamic();
  for (int i = 2; i < count; ++i) {
    const Frame frame(inferer.inputs(), std::stoul(arguments[i]));
    const Frame other(inferer.inputs(), 2);
    print_steady_frames(engine, inferer, frame);
    print_first_frames([&] { return builder.build_dynamic(); }, frame, other);
    print_first_frames([&] { return builder.build_memoizing(); }, frame, other);
    std::puts("");
  }
}
