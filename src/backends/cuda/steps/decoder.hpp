#pragma once

#include "backends/cuda/steps/recipe.hpp"

namespace planish::cuda {

/// Where the elements of a `KvCache` lie. Strides are those within a page.
struct PagedLayout {
  PagedLayout() = default;
  PagedLayout(const Shape& shape, DType stored);

  Ints strides;
  int32_t start = 0, page_stride = 0;
};

}  // namespace planish::cuda
