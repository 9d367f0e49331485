#pragma once

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "backends/cuda/emulator/emulator.hpp"
#include "compiler/compare.hpp"
#include "support/networks.hpp"

namespace planish::testing {

/// Engines on the emulator, and tensors in its memory.
class CudaEngine : public ::testing::Test {
 protected:
  CudaEngine() {
    emulator::reset();
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  }
  ~CudaEngine() override { emulator::reset(); }

  /// With the self-check, on the GPU unless the options name backends.
  static Engine checked_engine(std::string_view formula, BuildOptions options = {}) {
    if (options.backend == BuildOptions().backend) options.backend = {"cuda"};
    return build(network_of(formula), options);
  }

  static Engine engine_of(std::string_view formula, BuildOptions options = {}) {
    options.disable.emplace_back("cuda-self-check");
    return checked_engine(formula, options);
  }

  float* on_device(const Floats& values) {
    void* memory = nullptr;
    cudaMalloc(&memory, values.size() * sizeof(float));
    held.emplace_back(memory, cudaFree);
    overwrite(memory, values);
    return static_cast<float*>(memory);
  }

  /// These two use a stream of their own, so that they finish nobody else's work.
  static void overwrite(void* memory, const Floats& values) { copy(memory, values.data(), values.size()); }
  static Floats floats_at(const void* memory, size_t count) {
    Floats values(count);
    copy(values.data(), memory, count);
    return values;
  }

  static std::optional<ErrorCode> code_of(FunctionRef<void()> work) {
    try {
      work();
    } catch (const Error& error) {
      return error.code();
    }
    return std::nullopt;
  }

  emulator::Settings& settings = emulator::settings();
  emulator::Counts& counts = emulator::counts();
  std::vector<std::shared_ptr<void>> held;
  const Shape four{4};
  cudaStream_t stream = nullptr;

 private:
  static void copy(void* to, const void* from, size_t count) {
    const emulator::Counts before = emulator::counts();
    cudaStream_t own = nullptr;
    cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking);
    EXPECT_EQ(cudaMemcpyAsync(to, from, count * sizeof(float), cudaMemcpyDefault, own), cudaSuccess);
    EXPECT_EQ(cudaStreamSynchronize(own), cudaSuccess);
    emulator::counts() = before;
  }
};

}  // namespace planish::testing
