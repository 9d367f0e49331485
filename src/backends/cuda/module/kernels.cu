// Gives the kernel bodies their threads. This is the only file that nvcc compiles.
#include "backends/cuda/kernels/attention/decoder.hpp"
#include "backends/cuda/kernels/attention/split.hpp"
#include "backends/cuda/kernels/attention/tiled.hpp"
#include "backends/cuda/kernels/matmul.hpp"
#include "backends/cuda/kernels/movement.hpp"
#include "backends/cuda/kernels/row_norm.hpp"
#include "backends/cuda/kernels/rows.hpp"
#include "backends/cuda/kernels/window.hpp"
#include "backends/cuda/module/routines.hpp"

namespace planish::cuda {
namespace {

// Without __grid_constant__, indexing a parameter at run time makes each thread copy all of it.
template <class Job, auto kBody, uint32_t kMaxBlockSize>
__global__ void __launch_bounds__(kMaxBlockSize)
    kernel(const __grid_constant__ Job job, const __grid_constant__ Operands operands) {
  kBody(job, operands);
}

template <class Job>
PLANISH_DEVICE void compute_item(const Job& job, const Operands& operands) {
  const uint32_t item = blockIdx.x * kThreads + threadIdx.x;
  if (item < item_count(job)) compute(job, operands, item);
}

/// A team is inside the tensor or outside it as a whole, so none waits for a member that has left.
template <class Team>
PLANISH_DEVICE void compute_line(const Rows& rows, const Operands& operands) {
  const Team team;
  const uint32_t line = blockIdx.x * (kThreads / team.size) + threadIdx.x / team.size;
  if (line < item_count(rows)) Line<Team>(rows, operands, line, team).compute();
}

uint32_t blocks_for(uint32_t items, uint32_t per_block) {
  return (items + per_block - 1) / per_block;
}

/// Chooses the kernel for each kind of work, and the shape of its launch.
class Launcher {
 public:
  explicit Launcher(const cudaStream_t& stream) : stream_(stream) {}

  template <class Job>
  Routine operator()(const Job& job) const {
    return routine<compute_item<Job>>(job, blocks_for(item_count(job), kThreads));
  }

  Routine operator()(const Rows& rows) const {
    // Where neighbouring lines interleave, a thread for each reads memory best, given enough to fill the GPU.
    constexpr uint32_t kEnoughThreads = 1 << 15;
    const uint32_t lines = item_count(rows), length = rows.lines.length;
    if (length <= kWarp / 4 || (rows.lines.inner > 1 && (lines >= kEnoughThreads || length <= 2 * kWarp)))
      return operator()<Rows>(rows);
    if (length > 8 * kThreads)
      return routine<compute_line<BlockTeam>>(rows, lines, sizeof(BlockTeam::Memory));
    return routine<compute_line<WarpTeam>>(rows, blocks_for(lines, kThreads / kWarp));
  }

  Routine operator()(const RowNorm& norm) const {
    return norm.length % kVector == 0 ? normalising<kVector>(norm) : normalising<1>(norm);
  }

  Routine operator()(const Transposition& job) const {
    const int32_t unit = job.matrices.unit;
    return unit == 8   ? transposing<uint64_t>(job)
           : unit == 4 ? transposing<uint32_t>(job)
           : unit == 2 ? transposing<uint16_t>(job)
                       : transposing<uint8_t>(job);
  }

  Routine operator()(const Attention& attention) const {
    const DType dtype = attention.matrices[Attention::kResult].dtype;
    return dtype == DType::float16    ? attending<__half>(attention)
           : dtype == DType::bfloat16 ? attending<__nv_bfloat16>(attention)
                                      : attending<float>(attention);
  }

  Routine operator()(const SplitAttention& split) const {
    return routine<attend_to_chunk, kChunkThreads>(split, query_count(split.attention) * split.chunks,
                                                   sizeof(ChunkMemory));
  }

  Routine operator()(const LibraryCall& /*call*/) const { return {}; }

 private:
  template <auto kBody, uint32_t kMaxBlockSize = kThreads, class Job>
  Routine routine(const Job& job, uint32_t blocks, size_t shared_bytes = 0,
                  uint32_t threads = kMaxBlockSize) const {
    constexpr size_t kSharedBytesUnasked = 48 << 10;
    const auto function = kernel<Job, kBody, kMaxBlockSize>;
    if (shared_bytes > kSharedBytesUnasked) {
      check(cudaFuncSetAttribute(reinterpret_cast<const void*>(function),
                                 cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(shared_bytes)),
            "reserve shared memory");
    }
    return {[=, &stream = stream_](const Operands& operands) {
      const cudaLaunchConfig_t config{blocks, threads, shared_bytes, stream, nullptr, 0};
      check(cudaLaunchKernelEx(&config, function, job, operands), "launch a kernel");
      return true;
    }};
  }

  template <int kCount>
  Routine normalising(const RowNorm& norm) const {
    const uint32_t threads = smaller(blocks_for(norm.length / kCount, kWarp) * kWarp, kMaxThreads);
    return routine<normalise_row<kCount>, kMaxThreads>(norm, norm.rows, sizeof(BlockTeam::Memory), threads);
  }

  template <class Unit>
  Routine transposing(const Transposition& job) const {
    const uint32_t tiles = job.matrices.grid.count * tile_count(job.rows) * tile_count(job.columns);
    return routine<transpose_tile<Unit>>(job, tiles, sizeof(TransposedTile<Unit>));
  }

  /// With the narrowest tiles that hold a head.
  template <class Element, int kDepth = 32>
  Routine attending(const Attention& attention) const {
    if constexpr (kDepth < Attention::kMaxDepth) {
      const auto& matrices = attention.matrices;
      if (larger(matrices[Attention::kKeys].columns, matrices[Attention::kValues].columns) > kDepth)
        return attending<Element, 2 * kDepth>(attention);
    }
    using Tiles = AttentionTiles<Element, kDepth>;
    return routine<attend_in_tiles<Tiles>, kTileThreads>(
        attention, attention.grid.count * query_tiles(attention), sizeof(Tiles));
  }

  const cudaStream_t& stream_;
};

}  // namespace

Routine prepare_kernel(const Work& work, const cudaStream_t& stream) {
  return std::visit(Launcher(stream), work);
}

}  // namespace planish::cuda
