// Each allocation fails in turn. The call must say so, or give what it would have given anyway.
#include <gtest/gtest.h>

#include "base/file.hpp"
#include "base/folders.hpp"
#include "base/save.hpp"
#include "planish/engine.hpp"
#include "planish/nnef.hpp"
#include "planish/quantize.hpp"
#include "support/allocations.hpp"
#include "support/files.hpp"
#include "support/networks.hpp"

namespace planish::testing {
namespace {

constexpr std::string_view kSmallLayer = "x = float32[n,2]; Softmax(MatMul(x, weights[2,2]) + 1, axis=-1)";

/// `describe` turns what `make` gives into something that can be compared, and may allocate freely.
template <class Make, class Describe = std::identity>
void expect_same_or_error(const Make& make, const Describe& describe = {}) {
  std::optional<decltype(make())> result;
  const auto first = make();
  const auto& expected = describe(first);
  fail_each_allocation([&] { result.emplace(make()); },
                       [&](bool succeeded) { EXPECT_TRUE(!succeeded || describe(*result) == expected); });
}

class OutOfMemory : public ::testing::Test {
 protected:
  const Network network_ = network_of(kSmallLayer);
  const BuildOptions options_{.shapes = {{"x0", {{1, 2}, {2, 2}, {3, 2}}}}, .disable = {"block-weights"}};
  const Engine engine_ = build(network_, options_);
  const TemporaryFolder folder_;
  const std::string path_ = folder_ / "file";
};

TEST_F(OutOfMemory, InReadingOrWritingAModel) {
  expect_same_or_error([&] { return network_.serialize(); });
  expect_same_or_error([&] { return to_nnef(network_); });
  for (const Source& source : {Source(network_.serialize()), Source(to_nnef(network_))})
    expect_same_or_error([&] { return parse(source); }, [](const Network& read) { return to_string(read); });
}

TEST_F(OutOfMemory, InABuild) {
  expect_same_or_error([&] { return build(network_, options_); }, std::mem_fn(&Engine::serialize));
}

TEST_F(OutOfMemory, InASaveLeavesTheOldFileAndNoOther) {
  const std::vector<std::byte> expected = engine_.serialize();
  fail_each_allocation([&] { engine_.save(path_); },
                       [&](bool /*succeeded*/) {
                         EXPECT_EQ(read_file(path_).view, as_text(expected));
                         EXPECT_EQ(list_folder(folder_.path()).size(), 1U);
                       });
}

TEST_F(OutOfMemory, InALoad) {
  engine_.save(path_);
  const Source source(path_);
  expect_same_or_error([&] { return load(source); }, std::mem_fn(&Engine::serialize));
}

TEST_F(OutOfMemory, InWritingAnNnefFolderLeavesAWholeOneAndNoOther) {
  export_nnef(network_, path_);
  const Source source(path_);
  const std::string expected = to_string(parse(source));
  fail_each_allocation([&] { export_nnef(network_, path_); },
                       [&](bool /*succeeded*/) {
                         EXPECT_EQ(to_string(parse(source)), expected);
                         EXPECT_EQ(list_folder(folder_.path()).size(), 1U);
                       });
  expect_same_or_error([&] { return parse(source); }, [](const Network& read) { return to_string(read); });
}

TEST_F(OutOfMemory, WithAFileBesideTheModel) {
  fail_each_allocation([&] { engine_.save_epcontext(path_, false, true); }, [](bool /*succeeded*/) {});
  const Source source(path_);
  expect_same_or_error([&] { return load(source); }, std::mem_fn(&Engine::serialize));
}

TEST_F(OutOfMemory, InABuildWithACache) {
  const BuildOptions options{.cache = folder_ / "new/cache"};
  const auto build_afresh = [&] {
    remove_tree(options.cache);
    return build(network_, options);
  };
  expect_same_or_error(build_afresh, std::mem_fn(&Engine::serialize));
  expect_same_or_error([&] { return build(network_, options); }, std::mem_fn(&Engine::serialize));
}

TEST_F(OutOfMemory, InFindingSamples) {
  std::filesystem::create_directories(folder_ / "below");
  for (const char* name : {"a.npy", "below/b.npy"}) write_file(folder_ / name, "");
  expect_same_or_error([&] { return find_samples(network_, folder_.path()).size(); });
}

TEST_F(OutOfMemory, InARunLeavesTheContextUsable) {
  // NonZero ends a segment, so that values pass through slots as well as the arena.
  const Engine engine = build(network_of("x = float32[n,2]; y = Relu(x + x); Cast(NonZero(y), to=1) + 1, y"));
  const Floats x{1, -2, 3, 4};
  const std::vector<Input> inputs{{"x0", TensorView(x, {2, 2})}};
  const auto values = [](const Outputs& outputs) {
    return std::pair(floats_of(outputs[0].view()), floats_of(outputs[1].view()));
  };
  const auto expected = values(engine.run(inputs));
  std::optional<Context> context;
  const auto job = [&] {
    context.reset();
    context.emplace(engine).run(inputs);
  };
  fail_each_allocation(
      job, [&](bool /*succeeded*/) { EXPECT_TRUE(!context || values(context->run(inputs)) == expected); });
  expect_same_or_error([&] { return engine.run(inputs); }, values);
}

}  // namespace
}  // namespace planish::testing
