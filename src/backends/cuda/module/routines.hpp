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
void check_description(const LibraryMatMul& product);
void check_description(const LibraryConvolution& convolution);

using CublasHandle = std::shared_ptr<cublasLtContext>;
CublasHandle open_cublas();
Routine prepare_product(const CublasHandle& handle, const LibraryMatMul& product, size_t choice,
                        const cudaStream_t& stream);

using CudnnHandle = std::shared_ptr<cudnnContext>;
CudnnHandle open_cudnn();
Routine prepare_convolution(const CudnnHandle& handle, const LibraryConvolution& convolution, size_t choice,
                            const cudaStream_t& stream);

}  // namespace planish::cuda
