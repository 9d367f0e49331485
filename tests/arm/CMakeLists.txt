# The kernels' tests, cross-compiled for 64-bit Arm and run under QEMU: make test-arm.
# It takes only the sources that they reach, so that it needs no library built for Arm.
cmake_minimum_required(VERSION 3.25)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
project(planish_arm CXX)

set(root ${PROJECT_SOURCE_DIR}/../..)
set(googletest /usr/src/googletest/googletest)
include(${root}/cmake/compiler.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${root}/src/*.cpp)
list(FILTER sources INCLUDE REGEX "/src/(base|graph|ops|passes|runtime|backends/cpu)/")
list(FILTER sources EXCLUDE REGEX "/ops/vision/images/")
file(GLOB tests CONFIGURE_DEPENDS ${root}/tests/backends/cpu/*.cpp ${root}/tests/runtime/*.cpp)
file(GLOB kernels CONFIGURE_DEPENDS ${root}/src/backends/cpu/*/kernels/*.cpp ${root}/src/backends/cpu/simd/*.cpp)
set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

# One copy of what fmt's library holds; using it header-only would compile that in every file.
file(CONFIGURE OUTPUT fmt.cpp CONTENT [[
#include <fmt/format-inl.h>
template auto fmt::detail::thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
template auto fmt::detail::decimal_point_impl<char>(locale_ref) -> char;
]])

add_executable(arm_tests ${sources} ${tests} ${root}/tests/support/formula.cpp ${root}/tests/support/sample_layer.cpp
                         ${root}/tests/support/trial.cpp ${googletest}/src/gtest-all.cc
                         ${googletest}/src/gtest_main.cc ${CMAKE_BINARY_DIR}/fmt.cpp)
target_compile_features(arm_tests PRIVATE cxx_std_20)

target_include_directories(arm_tests PRIVATE ${root}/include ${root}/src ${root}/tests ${googletest})
planish_compile_by_folder(arm_tests)
target_precompile_headers(arm_tests PRIVATE ${PLANISH_COMMON_HEADERS})
# The text operators, which are not run here, call utf8proc.
target_link_options(arm_tests PRIVATE -static LINKER:--unresolved-symbols=ignore-in-object-files)
