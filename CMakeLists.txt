cmake_minimum_required(VERSION 3.25)
project(planish VERSION 0.1.0 DESCRIPTION "A compiler and runtime for ONNX models" LANGUAGES C CXX)

option(PLANISH_WERROR "Treat compiler warnings as errors" OFF)
option(PLANISH_TESTS "Build the tests" OFF)
option(PLANISH_FOR_CLANG_TIDY "Leave out of the compile commands what only GCC understands" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Programs in the build folder find the CUDA module there.
list(APPEND CMAKE_BUILD_RPATH ${PROJECT_BINARY_DIR})

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(src)
if(NOT SKBUILD)
  include(cmake/shared_library.cmake)
endif()
foreach(part cli python ort-provider examples bench)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${part}/CMakeLists.txt)
    add_subdirectory(${part})
  endif()
endforeach()

if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  include(cmake/install.cmake)
endif()

if(PLANISH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
