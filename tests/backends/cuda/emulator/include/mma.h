// wmma, for 16 by 16 by 16. Each thread holds 8 elements of a fragment, in an order that no kernel could
// guess.
//
// These functions need a whole warp, but promise no order of memory. So some threads touch it before the
// others have come, and some after the others may have gone on.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "backends/cuda/emulator/simt.hpp"

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t : uint8_t { mem_row_major };

template <class Use, int kRows, int kColumns, int kDepth, class Element, class Order = row_major>
struct fragment {
  static_assert(kRows == 16 && kColumns == 16 && kDepth == 16);
  static constexpr int num_elements = 8;

  /// The place of a thread's element in the row-major matrix.
  static unsigned place(int i) { return (threadIdx.x % 32 * num_elements + i) * 37 % 256; }

  /// For the thread's element, from the corner of the matrix in memory.
  static unsigned offset(int i, unsigned pitch) {
    const unsigned row = place(i) / 16, column = place(i) % 16;
    return std::is_same_v<Order, row_major> ? row * pitch + column : column * pitch + row;
  }

  float x[num_elements];
};

template <class Access>
void access_with_warp(planish::emulator::Site site, const Access& access) {
  const bool is_early = threadIdx.x % 3 == 0;
  if (is_early) access();
  converge(planish::emulator::Scope::warp, site);
  if (!is_early) access();
}

template <class Fragment>
void fill_fragment(Fragment& matrix, float value) {
  for (float& element : matrix.x) element = value;
}

template <class Use, class Element, class Order>
void load_matrix_sync(fragment<Use, 16, 16, 16, Element, Order>& matrix, const Element* corner,
                      unsigned pitch, layout_t /*order*/ = mem_row_major, int line = __builtin_LINE()) {
  planish::emulator::check_tile(corner, pitch * sizeof(Element), 16 * sizeof(Element));
  access_with_warp({"load_matrix_sync", line}, [&] {
    for (int i = 0; i < matrix.num_elements; ++i)
      matrix.x[i] = static_cast<float>(corner[matrix.offset(i, pitch)]);
  });
}

using Sums = fragment<accumulator, 16, 16, 16, float>;

inline void store_matrix_sync(float* corner, const Sums& matrix, unsigned pitch, layout_t /*order*/,
                              int line = __builtin_LINE()) {
  planish::emulator::check_tile(corner, pitch * sizeof(float), 16 * sizeof(float));
  access_with_warp({"store_matrix_sync", line}, [&] {
    for (int i = 0; i < Sums::num_elements; ++i) corner[Sums::offset(i, pitch)] = matrix.x[i];
  });
}

template <class Element, class LeftOrder, class RightOrder>
void mma_sync(Sums& result, const fragment<matrix_a, 16, 16, 16, Element, LeftOrder>& left,
              const fragment<matrix_b, 16, 16, 16, Element, RightOrder>& right, const Sums& addend,
              int line = __builtin_LINE()) {
  float* const a = planish::emulator::warp_exchange();
  float* const b = a + 256;
  for (int i = 0; i < Sums::num_elements; ++i) a[Sums::place(i)] = left.x[i], b[Sums::place(i)] = right.x[i];
  converge(planish::emulator::Scope::warp, {"mma_sync", line});
  for (int i = 0; i < Sums::num_elements; ++i) {
    const unsigned row = Sums::place(i) / 16, column = Sums::place(i) % 16;
    float sum = addend.x[i];
    for (unsigned k = 0; k < 16; ++k) sum += a[row * 16 + k] * b[k * 16 + column];
    result.x[i] = sum;
  }
}

}  // namespace nvcuda::wmma
