planish_find_package(GTest libgtest-dev CONFIG)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp)
list(FILTER sources EXCLUDE REGEX "/tests/backends/cuda/")
# The table is of a build that has every operator.
if(NOT PLANISH_IMAGES)
  list(FILTER sources EXCLUDE REGEX "/operator_table_test.cpp$")
endif()
add_executable(planish_tests ${sources})
target_include_directories(planish_tests PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(planish_tests PRIVATE planish fmt::fmt GTest::gtest_main)
target_compile_options(planish_tests PRIVATE -O0)
planish_compile_by_folder(planish_tests)
target_precompile_headers(planish_tests PRIVATE ${PLANISH_COMMON_HEADERS} <gtest/gtest.h>)

set_source_files_properties(ops/operator_table_test.cpp PROPERTIES COMPILE_DEFINITIONS
                            PLANISH_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

add_test(NAME unit COMMAND planish_tests --gtest_brief=1)

# A machine that lacks one of these runs the next best, so each set that it has is tested.
foreach(isa avx2 portable)
  add_test(NAME kernels-${isa} COMMAND planish_tests --gtest_brief=1 --gtest_filter=FastKernels.*)
  set_tests_properties(kernels-${isa} PROPERTIES ENVIRONMENT PLANISH_ISA=${isa})
endforeach()

if(PLANISH_SANITIZE)
  add_subdirectory(sanitize)
endif()

# A program as users write one, on the shared library.
if(CMAKE_CROSSCOMPILING)
  add_executable(consumer install/consumer/main.cpp)
  target_link_libraries(consumer PRIVATE planish_shared)
  return()
endif()

add_library(interrupter MODULE cli/interrupter.c)
target_compile_definitions(interrupter PRIVATE _GNU_SOURCE)
target_link_libraries(interrupter PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(interrupter PROPERTIES C_VISIBILITY_PRESET default)

if(PLANISH_ORT_INCLUDE)
  add_library(mock_tensorrt MODULE backends/onnxruntime/mock_tensorrt.cpp)
  target_include_directories(mock_tensorrt SYSTEM PRIVATE ${PLANISH_ORT_INCLUDE})
  target_link_libraries(mock_tensorrt PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(mock_tensorrt PROPERTIES CXX_VISIBILITY_PRESET default)
endif()

add_subdirectory(backends/cuda)
add_subdirectory(fuzz)
