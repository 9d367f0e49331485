# libplanish_cuda.so, which the library loads when an engine first asks for a GPU. Outside a wheel it is built only by
# name. NVIDIA's own wheel of cuDNN serves as well as an installed one.
option(PLANISH_CUDA "Build the CUDA module, given the toolkit and cuDNN" ON)
if(PLANISH_CUDA)
  find_package(CUDAToolkit 13 QUIET)
endif()
if(SKBUILD)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import nvidia.cudnn as package; print(*package.__path__, sep=';')"
                  OUTPUT_VARIABLE cudnn_wheel OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
find_path(CUDNN_INCLUDE cudnn.h HINTS ${cudnn_wheel} ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include NO_CACHE)
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 NAMES_PER_DIR HINTS ${cudnn_wheel} ${CUDAToolkit_LIBRARY_DIR}
             PATH_SUFFIXES lib NO_CACHE)
if(CUDNN_INCLUDE)
  file(STRINGS ${CUDNN_INCLUDE}/cudnn_version.h cudnn_version REGEX "^#define CUDNN_(MAJOR|MINOR) ")
  string(REGEX REPLACE "[^0-9]*([0-9]+)[^0-9]+([0-9]+)" "\\1.\\2" cudnn_version "${cudnn_version}")
endif()
if(NOT CUDAToolkit_FOUND OR NOT CUDNN_LIBRARY OR NOT cudnn_version VERSION_GREATER_EQUAL 9.13)
  add_custom_target(planish_cuda COMMAND ${CMAKE_COMMAND} -E echo
                                         "Skipped the CUDA module: it needs the CUDA 13 toolkit and cuDNN 9.13")
  return()
endif()
set(PLANISH_NVIDIA_HEADERS ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE} CACHE INTERNAL "")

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

file(GLOB_RECURSE library_calls CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cu)
list(FILTER library_calls EXCLUDE REGEX "/(device|kernels)\\.cu$")
set(entry ${CMAKE_CURRENT_LIST_DIR}/device.cu)
set_source_files_properties(${library_calls} ${entry} PROPERTIES LANGUAGE CXX)

# The tests link these too: with the real libraries, which check their descriptors, and with the emulator.
add_library(planish_cuda_libraries OBJECT EXCLUDE_FROM_ALL ${library_calls})
target_include_directories(planish_cuda_libraries PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_include_directories(planish_cuda_libraries SYSTEM PUBLIC ${PLANISH_NVIDIA_HEADERS})
add_library(planish_cuda_entry OBJECT EXCLUDE_FROM_ALL ${entry} ${CMAKE_CURRENT_BINARY_DIR}/release.cpp)
target_link_libraries(planish_cuda_entry PUBLIC planish_cuda_libraries)
add_library(planish_nvidia INTERFACE)
target_link_libraries(planish_nvidia INTERFACE CUDA::cublasLt ${CUDNN_LIBRARY} CUDA::cudart_static)

add_library(planish_cuda MODULE ${CMAKE_CURRENT_BINARY_DIR}/cuda_kernels.o)
target_link_libraries(planish_cuda PRIVATE planish_cuda_entry planish_cuda_libraries planish_nvidia)
target_link_options(planish_cuda PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
set_target_properties(planish_cuda_libraries planish_cuda_entry PROPERTIES CXX_VISIBILITY_PRESET hidden)
set_target_properties(planish_cuda PROPERTIES LINKER_LANGUAGE CXX LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                              EXCLUDE_FROM_ALL $<NOT:$<BOOL:${SKBUILD}>>)

if(SKBUILD)
  # NVIDIA's wheels come first, and then the toolkit that it was built with.
  set(folders $ORIGIN/../../nvidia/cu13/lib $ORIGIN/../../nvidia/cudnn/lib ${CUDAToolkit_LIBRARY_DIR})
  set_target_properties(planish_cuda PROPERTIES INSTALL_RPATH "${folders}")
  install(TARGETS planish_cuda LIBRARY DESTINATION planish/libs)
endif()
