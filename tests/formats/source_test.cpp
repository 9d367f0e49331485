// What Python cannot reach: C++ streams, shared bytes, and the data file of a model too large for one.
#include <gtest/gtest.h>

#include <fstream>
#include <numeric>
#include <sstream>

#include "base/convert.hpp"
#include "base/save.hpp"
#include "compiler/network_impl.hpp"
#include "formats/onnx/writer.hpp"
#include "support/files.hpp"

namespace planish {
namespace {

std::vector<float> ramp(size_t count) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), 0.0F);
  return values;
}

constexpr std::array<size_t, 3> kSizes{300, 3, 400'000};

/// Its outputs are three constants.
Model constants() {
  Model model{.ir_version = 8, .opsets = {{"", 17}}};
  for (const size_t size : kSizes) {
    model.graph.outputs.push_back(
        model.graph.add_value(Fact::of(tensor_of(ramp(size))), std::to_string(size)));
  }
  return model;
}

void expect_constants(const Network& network) {
  const Graph& graph = network.impl().model.graph;
  ASSERT_EQ(graph.outputs.size(), kSizes.size());
  for (size_t i = 0; i < kSizes.size(); ++i) {
    const Tensor tensor = aligned(graph.fact(graph.outputs[i]).constant);
    EXPECT_TRUE(std::ranges::equal(tensor.values<float>(), ramp(kSizes[i])));
  }
}

TEST(Source, AStreamCanBeUsedTwice) {
  std::istringstream stream(std::string(as_text(make_network(constants()).serialize())));
  stream.exceptions(std::ios::failbit | std::ios::eofbit);
  const Source source = stream;
  EXPECT_EQ(inspect(source).parameter_count, 400'303);
  expect_constants(parse(source));
}

TEST(Source, AnEndlessStreamOfZerosIsRefusedByItsStart) {
  struct Endless : std::streambuf {
    int_type underflow() override {
      setg(block.data(), block.data(), block.data() + block.size());
      return 0;
    }
    std::array<char, 4096> block{};
  } endless;
  std::istream zeros(&endless);
  EXPECT_EQ(code_thrown_by([&] { parse(zeros); }), ErrorCode::unknown_format);
}

TEST(Source, AFailedStreamIsNotAnEmptyFile) {
  std::istringstream stream;
  stream.setstate(std::ios::failbit);
  EXPECT_EQ(code_thrown_by([&] { parse(stream); }), ErrorCode::io_error);
}

TEST(Source, BytesAreCopiedUnlessTheyAreLent) {
  const auto bytes = std::make_shared<std::vector<std::byte>>(make_network(constants()).serialize());
  const Network copied = parse(std::span<const std::byte>(*bytes));
  EXPECT_EQ(source_blobs(parse({*bytes, nullptr})).front().bytes.data(), as_text(*bytes).data());
  const Network from_shared = parse({*bytes, bytes});
  expect_constants(from_shared);
  std::ranges::fill(*bytes, std::byte{0});
  expect_constants(copied);
}

TEST(Writer, WeightsThatDoNotFitGoIntoADataFile) {
  const Model model = constants();
  const onnx::WrittenModel written = onnx::write_model(model, "weights", 1000);
  EXPECT_EQ(written.data.size(), 4096 + 400'000 * sizeof(float));
  expect_constants(network_from_blobs({{"model", written.model.join()}, {"weights", written.data.join()}}));

  const TemporaryFolder folder;
  write_file(folder / "model", written.model);
  write_file(folder / "weights", written.data);
  expect_constants(parse(std::filesystem::path(folder / "model")));
  EXPECT_EQ(code_thrown_by([&] { onnx::write_model(model, "weights", 10); }), ErrorCode::limit_exceeded);
}

}  // namespace
}  // namespace planish
