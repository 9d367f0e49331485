// Where each kind of work is done. Routines keep a reference to `stream`, which changes while a graph is
// captured.
#pragma once

#include <cuda_runtime_api.h>

#include "backends/cuda/module/check.hpp"

struct cublasLtContext;
struct cudnnContext;

namespace planish::cuda {

/// Any work but a library's.
Routine prepare_kernel(const Work& work, const cudaStream_t& stream);

/// Makes the descriptors, and throws if the library refuses one. That much needs no GPU.
void check_description(const LibraryGemm& call);
void check_description(const LibraryConvolution& call);
void check_description(const LibraryAttention& call);

using CublasHandle = std::shared_ptr<cublasLtContext>;
CublasHandle open_cublas();
Routine prepare_call(const CublasHandle& handle, const LibraryGemm& call, const AlgorithmChoice& choice,
                     const cudaStream_t& stream);

using CudnnHandle = std::shared_ptr<cudnnContext>;
CudnnHandle open_cudnn();
Routine prepare_call(const CudnnHandle& handle, const LibraryConvolution& call, const AlgorithmChoice& choice,
                     const cudaStream_t& stream);
Routine prepare_call(const CudnnHandle& handle, const LibraryAttention& call, const AlgorithmChoice& choice,
                     const cudaStream_t& stream);

}  // namespace planish::cuda
