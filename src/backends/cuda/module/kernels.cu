// Gives the kernel bodies their threads. This is the only file that nvcc compiles.
#include <mma.h>

#include "backends/cuda/kernels/attention.hpp"
#include "backends/cuda/kernels/matmul.hpp"
#include "backends/cuda/kernels/rows.hpp"
#include "backends/cuda/kernels/window.hpp"
#include "backends/cuda/module/routines.hpp"

namespace planish::cuda {
namespace {

constexpr uint32_t kWarp = 32;
constexpr uint32_t kThreads = 256;
constexpr uint32_t kAttentionThreads = 128;
constexpr uint32_t kEveryLane = 0xffffffff;

// Without __grid_constant__, indexing a parameter at run time makes each thread copy all of it.
template <class Job>
__global__ void __launch_bounds__(kThreads)
    compute_items(const __grid_constant__ Job job, const __grid_constant__ Operands operands) {
  const uint32_t item = blockIdx.x * kThreads + threadIdx.x;
  if (item < item_count(job)) compute(job, operands, item);
}

struct WarpTeam {
  static constexpr uint32_t size = kWarp;
  uint32_t rank;

  template <class Join>
  __device__ float combine(float value, Join join) const {
    for (uint32_t distance = kWarp / 2; distance > 0; distance /= 2)
      value = join(value, __shfl_xor_sync(kEveryLane, value, distance));
    return value;
  }
};

struct BlockTeam {
  static constexpr uint32_t size = kThreads;
  uint32_t rank;

  template <class Join>
  __device__ float combine(float value, Join join) const {
    __shared__ float partial[size / kWarp];
    value = WarpTeam{rank % kWarp}.combine(value, join);
    if (rank % kWarp == 0) partial[rank / kWarp] = value;
    __syncthreads();
    value = partial[0];
    for (uint32_t warp = 1; warp < size / kWarp; ++warp) value = join(value, partial[warp]);
    __syncthreads();
    return value;
  }
};

/// A team is inside the tensor or outside it as a whole, so none waits for a member that has left.
template <class Team>
__global__ void __launch_bounds__(kThreads)
    compute_lines(const __grid_constant__ Rows rows, const __grid_constant__ Operands operands) {
  const uint32_t line = blockIdx.x * (kThreads / Team::size) + threadIdx.x / Team::size;
  const Team team{threadIdx.x % Team::size};
  if (line < item_count(rows)) Line<Team>(rows, operands, line, team).compute();
}

template <class Element, class RightLayout>
__device__ void multiply_fragments(const TileProduct& product) {
  namespace wmma = nvcuda::wmma;
  const auto* const left = static_cast<const Element*>(product.left.memory);
  const auto* const right = static_cast<const Element*>(product.right.memory);
  const int32_t across = product.columns / kFragment;
  for (int32_t item = threadIdx.x / kWarp; item < kTileQueries / kFragment * across;
       item += kAttentionThreads / kWarp) {
    const int32_t row = item / across * kFragment, column = item % across * kFragment;
    float* const corner = static_cast<float*>(product.sums.memory) + row * product.sums.pitch + column;
    wmma::fragment<wmma::accumulator, kFragment, kFragment, kFragment, float> sums;
    wmma::load_matrix_sync(sums, corner, product.sums.pitch, wmma::mem_row_major);
    for (int32_t i = 0; i < product.depth; i += kFragment) {
      wmma::fragment<wmma::matrix_a, kFragment, kFragment, kFragment, Element, wmma::row_major> a;
      wmma::fragment<wmma::matrix_b, kFragment, kFragment, kFragment, Element, RightLayout> b;
      const int32_t start =
          product.is_right_transposed ? column * product.right.pitch + i : i * product.right.pitch + column;
      wmma::load_matrix_sync(a, left + row * product.left.pitch + i, product.left.pitch);
      wmma::load_matrix_sync(b, right + start, product.right.pitch);
      wmma::mma_sync(sums, a, b, sums);
    }
    wmma::store_matrix_sync(corner, sums, product.sums.pitch, wmma::mem_row_major);
  }
  __syncthreads();
}

template <class Element>
struct ThreadBlock {
  template <class Body>
  __device__ void each(int32_t count, const Body& body) const {
    for (int32_t item = threadIdx.x; item < count; item += kAttentionThreads) body(item);
    __syncthreads();
  }

  __device__ void multiply(const TileProduct& product) const {
    if constexpr (std::is_same_v<Element, float>) {
      multiply_plainly(*this, product);
    } else if (product.is_right_transposed) {
      multiply_fragments<Element, nvcuda::wmma::col_major>(product);
    } else {
      multiply_fragments<Element, nvcuda::wmma::row_major>(product);
    }
  }
};

template <class Element, DType kType>
__global__ void __launch_bounds__(kAttentionThreads)
    attend(const __grid_constant__ Attention attention, const __grid_constant__ Operands operands) {
  extern __shared__ __align__(32) char shared[];
  // Takes the test of the type out of every access to a tile.
  __builtin_assume(attention.dtype == kType);
  const ThreadBlock<Element> block;
  AttentionBlock<ThreadBlock<Element>>(attention, operands, blockIdx.x, block, shared).compute();
}

template <class Job>
Routine routine_of(void (*kernel)(Job, Operands), const Job& job, uint32_t blocks, uint32_t threads,
                   const cudaStream_t& stream, size_t shared_bytes = 0) {
  return {[=, &stream](const Operands& operands) {
    const void* arguments[]{&job, &operands};
    check(cudaLaunchKernel(reinterpret_cast<const void*>(kernel), blocks, threads,
                           const_cast<void**>(arguments), shared_bytes, stream),
          "launch a kernel");
  }};
}

uint32_t blocks_for(uint32_t items, uint32_t per_block) {
  return (items + per_block - 1) / per_block;
}

template <class Job>
Routine prepare(const Job& job, const cudaStream_t& stream) {
  return routine_of(compute_items<Job>, job, blocks_for(item_count(job), kThreads), kThreads, stream);
}

Routine prepare(const Rows& rows, const cudaStream_t& stream) {
  // Where neighbouring lines interleave, a thread for each reads memory best, given enough to fill the GPU.
  constexpr uint32_t kEnoughThreads = 1 << 15;
  const uint32_t lines = item_count(rows), length = rows.lines.length;
  if (length <= kWarp / 4 || (rows.lines.inner > 1 && (lines >= kEnoughThreads || length <= 2 * kWarp))) {
    return prepare<Rows>(rows, stream);
  }
  if (length > 8 * kThreads) return routine_of(compute_lines<BlockTeam>, rows, lines, kThreads, stream);
  return routine_of(compute_lines<WarpTeam>, rows, blocks_for(lines, kThreads / kWarp), kThreads, stream);
}

Routine prepare(const Attention& attention, const cudaStream_t& stream) {
  const auto kernel = attention.dtype == DType::float16    ? attend<__half, DType::float16>
                      : attention.dtype == DType::bfloat16 ? attend<__nv_bfloat16, DType::bfloat16>
                                                           : attend<float, DType::float32>;
  // The limit belongs to the kernel, which other threads may be launching, so it is always set to the most.
  Attention deepest = attention;
  for (Attention::Matrix& matrix : deepest.matrices) matrix.columns = Attention::kMaxDepth;
  check(
      cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel), cudaFuncAttributeMaxDynamicSharedMemorySize,
                           AttentionTiles(deepest, nullptr).bytes),
      "reserve shared memory for attention");
  return routine_of(kernel, attention, block_count(attention), kAttentionThreads, stream,
                    AttentionTiles(attention, nullptr).bytes);
}

Routine prepare(const LibraryMatMul&, const cudaStream_t&) {
  return {};
}

Routine prepare(const LibraryConvolution&, const cudaStream_t&) {
  return {};
}

}  // namespace

Routine prepare_kernel(const Work& work, const cudaStream_t& stream) {
  return std::visit([&](const auto& job) { return prepare(job, stream); }, work);
}

}  // namespace planish::cuda
