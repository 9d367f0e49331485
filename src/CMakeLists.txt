file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
planish_keep_own_system(sources)
if(NOT PLANISH_IMAGES)
  list(FILTER sources EXCLUDE REGEX "/ops/vision/images/")
endif()
if(NOT PLANISH_ORT_INCLUDE)
  list(FILTER sources EXCLUDE REGEX "/backends/onnxruntime/c_api/")
endif()
add_library(planish ${sources})
add_library(planish::planish ALIAS planish)

target_compile_features(planish PUBLIC cxx_std_20)
target_include_directories(planish PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE .)
target_include_directories(planish SYSTEM PRIVATE ${PROTOZERO_INCLUDE} ${XXHASH_INCLUDE} ${UTF8PROC_INCLUDE})
target_link_libraries(planish PRIVATE fmt::fmt hwy::hwy $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>
                                      Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(planish PRIVATE ${XXHASH_LIBRARY} ${UTF8PROC_LIBRARY})

# Compiled engines are keyed by the code that made them. Only this one small file changes when that code does.
file(GLOB_RECURSE keyed CONFIGURE_DEPENDS *.cpp *.hpp *.h ${PROJECT_SOURCE_DIR}/include/*)
add_custom_command(
  OUTPUT release.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DVERSION=${PROJECT_VERSION} -P
          ${PROJECT_SOURCE_DIR}/cmake/release.cmake
  DEPENDS ${keyed} ${PROJECT_SOURCE_DIR}/cmake/release.cmake)
target_sources(planish PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/release.cpp)

if(PLANISH_REGEX)
  target_link_libraries(planish PRIVATE ${RE2_LINK_LIBRARIES})
  target_include_directories(planish SYSTEM PRIVATE ${RE2_INCLUDE_DIRS})
  set_property(SOURCE ops/text/regex.cpp ops/text/tokenizer.cpp APPEND PROPERTY COMPILE_DEFINITIONS PLANISH_REGEX)
endif()
if(PLANISH_IMAGES)
  target_link_libraries(planish PRIVATE JPEG::JPEG ${EXIF_LIBRARY})
  target_include_directories(planish SYSTEM PRIVATE ${STB_INCLUDE} ${EXIF_INCLUDE})
  set_property(SOURCE ops/vision/image_decoder.cpp APPEND PROPERTY COMPILE_DEFINITIONS PLANISH_IMAGES)
endif()

if(PLANISH_ORT_INCLUDE)
  file(GLOB ort_sources CONFIGURE_DEPENDS backends/onnxruntime/c_api/*.cpp)
  set_property(SOURCE ${ort_sources} APPEND PROPERTY COMPILE_OPTIONS -isystem${PLANISH_ORT_INCLUDE})
  set_property(SOURCE backends/onnxruntime/session.cpp APPEND PROPERTY COMPILE_DEFINITIONS PLANISH_ORT)
endif()

file(GLOB hot_sources CONFIGURE_DEPENDS backends/cpu/*/kernels/*.cpp backends/cpu/simd/*.cpp
     backends/cpu/int8/matmul.cpp ops/text/murmur_hash.cpp base/convert.cpp
     base/shape.cpp base/workers.cpp ops/ml/forest.cpp ops/signal/fourier.cpp ops/vision/regions.cpp)
set_source_files_properties(${hot_sources} PROPERTIES COMPILE_OPTIONS "${PLANISH_KERNEL_OPTIONS}")

if(PLANISH_ARCHIVES)
  target_link_libraries(planish PRIVATE LibArchive::LibArchive)
  set_source_files_properties(formats/archive.cpp PROPERTIES COMPILE_DEFINITIONS PLANISH_ARCHIVES)
endif()

# On Windows the libraries are static, and these two must be told so.
if(WIN32)
  target_compile_definitions(planish PUBLIC $<BUILD_INTERFACE:UTF8PROC_STATIC> PRIVATE LIBARCHIVE_STATIC)
  if(PLANISH_ARCHIVES)
    find_package(ZLIB REQUIRED)
    target_link_libraries(planish PRIVATE ZLIB::ZLIB)
  endif()
endif()

# GCC interleaves independent chains of instructions only when asked.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT PLANISH_FOR_CLANG_TIDY)
  set_property(SOURCE backends/cpu/elementwise/kernels/map.cpp backends/cpu/reduction/kernels/rows.cpp APPEND
               PROPERTY COMPILE_OPTIONS -fschedule-insns -fsched-pressure)
endif()

# On Arm it hoists the loads of a register tile until sums spill to the stack.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64 AND NOT PLANISH_FOR_CLANG_TIDY)
  file(GLOB tiles backends/cpu/gemm/kernels/*.cpp)
  set_property(SOURCE ${tiles} APPEND PROPERTY COMPILE_OPTIONS -fno-schedule-insns)
endif()

# These are plain loops over several element types, which the compiler vectorises for each instruction set.
set(plain_loops backends/cpu/elementwise/kernels/casts.cpp backends/cpu/int8/matmul.cpp
                backends/cpu/elementwise/kernels/typed.cpp backends/cpu/reduction/kernels/axis.cpp
                backends/cpu/sampling/kernels/sampling.cpp)
set_property(SOURCE ${plain_loops} APPEND PROPERTY
             COMPILE_OPTIONS -fno-trapping-math $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT PLANISH_FOR_CLANG_TIDY)
  set_property(SOURCE ${plain_loops} APPEND PROPERTY
               COMPILE_OPTIONS -fvect-cost-model=dynamic --param=vect-epilogues-nomask=0)
endif()

# The prefetch for writing; processors that lack it take it as a no-op.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT MSVC)
  target_compile_options(planish PRIVATE -mprfchw)
endif()

planish_compile_by_folder(planish)
target_precompile_headers(planish PRIVATE ${PLANISH_COMMON_HEADERS})
set_source_files_properties(${hot_sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

include(backends/cuda/module/module.cmake)
