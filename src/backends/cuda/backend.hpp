#pragma once

#include "runtime/backend.hpp"

namespace planish::cuda {

class Gpu;

/// The name in `disable` of the comparison with the CPU that each new engine gets.
inline constexpr std::string_view kSelfCheck = "cuda-self-check";

/// Loads the module, and through it opens the GPU. Throws `backend_unavailable` with the cause.
Gpu& open_gpu();

/// `host` runs the steps that have no kernel here. Lowering needs no GPU, so `open` is put off until one is
/// needed.
std::unique_ptr<Backend> make_backend(const Backend& host, std::function<Gpu&()> open = open_gpu);

}  // namespace planish::cuda
