# libplanish_cuda.so, which the library loads when an engine first asks for a GPU. It is built only by name.
find_package(CUDAToolkit 13 QUIET)
find_path(CUDNN_INCLUDE cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
if(NOT CUDAToolkit_FOUND OR NOT CUDNN_INCLUDE OR NOT CUDNN_LIBRARY)
  add_custom_target(planish_cuda COMMAND ${CMAKE_COMMAND} -E echo
                                         "Skipped the CUDA module: it needs the CUDA 13 toolkit and cuDNN 9")
  return()
endif()

# Enabling CUDA as a language would add its probing to every first build, for the sake of one file.
add_custom_command(
  OUTPUT cuda_kernels.o
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -c ${CMAKE_CURRENT_LIST_DIR}/kernels.cu -o cuda_kernels.o -MD -MF cuda_kernels.d
          -std=c++20 -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/include -Xcompiler=-fPIC,-fvisibility=hidden
          -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_80,code=sm_90
          -gencode=arch=compute_80,code=compute_80 $<$<BOOL:${PLANISH_WERROR}>:-Werror=all-warnings>
  DEPENDS ${CMAKE_CURRENT_LIST_DIR}/kernels.cu
  DEPFILE cuda_kernels.d
  COMMAND_EXPAND_LISTS)

set(library_calls check.cu cublas.cu cudnn.cu failure.cu)
list(TRANSFORM library_calls PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
set(entry ${CMAKE_CURRENT_LIST_DIR}/device.cu)
set_source_files_properties(${library_calls} ${entry} PROPERTIES LANGUAGE CXX)

# The tests link these too, to put their descriptors and checks before the real libraries.
add_library(planish_cuda_libraries OBJECT EXCLUDE_FROM_ALL ${library_calls})
target_include_directories(planish_cuda_libraries PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_include_directories(planish_cuda_libraries SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE})
target_link_libraries(planish_cuda_libraries PUBLIC CUDA::cublasLt ${CUDNN_LIBRARY} CUDA::cudart_static)
set_target_properties(planish_cuda_libraries PROPERTIES CXX_VISIBILITY_PRESET hidden)

add_library(planish_cuda MODULE EXCLUDE_FROM_ALL ${entry} ${CMAKE_CURRENT_BINARY_DIR}/cuda_kernels.o
                                                 ${CMAKE_CURRENT_BINARY_DIR}/release.cpp)
target_link_libraries(planish_cuda PRIVATE planish_cuda_libraries)
target_link_options(planish_cuda PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
set_target_properties(planish_cuda PROPERTIES CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY
                                                                           ${PROJECT_BINARY_DIR})
