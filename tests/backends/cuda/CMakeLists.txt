# `make test-cuda` and `make test-cuda-emulated` build and run these. Neither needs a GPU.
if(NOT TARGET planish_cuda_libraries)
  add_custom_target(planish_cuda_tests)
  add_custom_target(planish_emulated_tests)
  return()
endif()

# These run on whichever module their program finds.
file(GLOB sources CONFIGURE_DEPENDS kernels/*.cpp)
add_library(planish_kernel_tests OBJECT EXCLUDE_FROM_ALL ${sources} ${PROJECT_SOURCE_DIR}/tests/support/formula.cpp)
target_include_directories(planish_kernel_tests PUBLIC ../.. ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(planish_kernel_tests PUBLIC planish fmt::fmt GTest::gtest_main)
target_compile_options(planish_kernel_tests PUBLIC -O0)
planish_compile_by_folder(planish_kernel_tests)

set(with_real_libraries descriptors_test.cu failures_test.cu)
set_source_files_properties(${with_real_libraries} PROPERTIES LANGUAGE CXX)
add_executable(planish_cuda_tests EXCLUDE_FROM_ALL ${with_real_libraries})
target_link_libraries(planish_cuda_tests PRIVATE planish_kernel_tests planish_cuda_libraries planish_nvidia)
# A plain `ctest` leaves out tests that name a configuration, as it must those that a plain build does not make.
add_test(NAME cuda-libraries COMMAND planish_cuda_tests --gtest_brief=1 CONFIGURATIONS cuda)

find_package(Boost QUIET CONFIG COMPONENTS context)
if(NOT TARGET Boost::context)
  add_custom_target(planish_emulated_tests COMMAND ${CMAKE_COMMAND} -E echo "The emulator needs libboost-context-dev"
                                           COMMAND ${CMAKE_COMMAND} -E false)
  return()
endif()

# The module's own sources on the emulator. It has the real module's name, in a folder of its own.
set(module_sources ${PROJECT_SOURCE_DIR}/src/backends/cuda/module)
file(GLOB emulator CONFIGURE_DEPENDS emulator/*.cpp)
add_library(planish_emulated SHARED EXCLUDE_FROM_ALL ${emulator} ${module_sources}/kernels.cu)
set_source_files_properties(${module_sources}/kernels.cu PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
                            "-fno-strict-aliasing;-include;${CMAKE_CURRENT_SOURCE_DIR}/emulator/simt.hpp")
target_include_directories(planish_emulated BEFORE PUBLIC emulator/include ../..)
target_include_directories(planish_emulated PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_include_directories(planish_emulated SYSTEM PUBLIC ${PLANISH_NVIDIA_HEADERS})
target_compile_options(planish_emulated PRIVATE ${PLANISH_KERNEL_OPTIONS})
target_link_libraries(planish_emulated PRIVATE planish_cuda_libraries planish_cuda_entry Boost::context)
# Its stand-ins must not give way to NVIDIA's own, which PyTorch may have loaded.
target_link_options(planish_emulated PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(planish_emulated PROPERTIES OUTPUT_NAME planish_cuda
                                                  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulated)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(planish_emulated_tests EXCLUDE_FROM_ALL ${sources})
target_link_libraries(planish_emulated_tests PRIVATE planish_kernel_tests planish_emulated)
planish_compile_by_folder(planish_emulated_tests)
# Otherwise the real module would be found first.
set_target_properties(planish_emulated_tests PROPERTIES BUILD_RPATH ${PROJECT_BINARY_DIR}/emulated)
add_test(NAME cuda-emulated COMMAND planish_emulated_tests --gtest_brief=1 CONFIGURATIONS cuda)
