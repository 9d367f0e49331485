if(PLANISH_FUZZ)
  # The vector code is checked, but its coverage would guide nothing; and it is not compiled for AVX-512, which takes long.
  # The file that chooses the instruction set must know that too.
  file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backends/cpu/*/kernels/*.cpp
       ${PROJECT_SOURCE_DIR}/src/backends/cpu/simd/*.cpp)
  set_property(SOURCE ${kernels} TARGET_DIRECTORY planish APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link
               -DHWY_BROKEN_TARGETS=HWY_AVX3)
  target_compile_definitions(planish PRIVATE PLANISH_ADDRESS_SANITIZER)
  # Or a precompiled header from ccache is refused as stale.
  target_compile_options(planish PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
endif()

# Other presets only list these, so that clang-tidy can parse them.
add_library(fuzz_support STATIC EXCLUDE_FROM_ALL exercise.cpp mutation.cpp onnx_mutation.cpp)
target_include_directories(fuzz_support PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(fuzz_support PUBLIC planish fmt::fmt)
target_compile_options(fuzz_support PUBLIC $<$<BOOL:${PLANISH_FUZZ}>:-fno-sanitize=fuzzer-no-link>)

add_custom_target(fuzzers)
foreach(format npy engine nnef onnx request)
  add_executable(fuzz_${format} EXCLUDE_FROM_ALL ${format}_target.cpp)
  target_link_libraries(fuzz_${format} PRIVATE fuzz_support)
  target_link_options(fuzz_${format} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${format})
endforeach()
target_link_libraries(fuzz_request PRIVATE $<TARGET_NAME_IF_EXISTS:planish_server>)
