find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # These spare ccache a run of the preprocessor, and let it take files that use a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_DEPEND=1 CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Nearly all the time of a run is spent in the kernels, which get -O2. For the rest it would make the build a
# fifth longer and gain nothing: see docs/architecture.md.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")
set(PLANISH_KERNEL_OPTIONS $<$<CONFIG:Release>:-O2>)

# Without contraction a sum rounds the same way wherever the compiler happens to put it; kernels ask for fused
# multiply-adds by name.
if(MSVC)
  add_compile_options(/fp:precise /utf-8 /Zc:preprocessor /bigobj)
else()
  set(flags -Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno
            $<$<PLATFORM_ID:Linux>:-fno-semantic-interposition> $<$<BOOL:${PLANISH_WERROR}>:-Werror>)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${flags}>")
endif()

# Clang blames its callers for what libstdc++ 12's own std::stable_sort uses.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wno-deprecated-declarations>)

# Of the files that stand for one system each, keeps only this system's in a list of sources.
macro(planish_keep_own_system list)
  if(WIN32)
    list(FILTER ${list} EXCLUDE REGEX "/os/linux.cpp$")
  else()
    list(FILTER ${list} EXCLUDE REGEX "/os/windows.cpp$")
  endif()
  # The macros of windows.h would reach the other files of a unit.
  set_source_files_properties(os/windows.cpp base/os/windows.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                                                                            SKIP_PRECOMPILE_HEADERS ON)
endmacro()

# GCC spends a tenth of its time collecting its own garbage, unless it may first grow to 768 MiB.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT PLANISH_FOR_CLANG_TIDY)
  add_compile_options(-pipe --param=ggc-min-heapsize=786432)
endif()

# Parsing these is half the work of a typical file.
set(PLANISH_COMMON_HEADERS <algorithm> <array> <atomic> <chrono> <cmath> <deque> <filesystem> <functional> <map>
                           <memory> <numeric> <optional> <set> <span> <string> <unordered_map> <vector> <fmt/format.h>)

# Compiles each folder of a target as one unit, which takes less than half the time. Every unit instantiates the
# same templates again, so a folder of few files joins its parent's unit. The private names within a unit must
# differ. A file with options of its own stays apart.
option(PLANISH_UNITY "Compile each folder as one unit; OFF suits many small edits" ON)
function(planish_compile_by_folder target)
  if(NOT PLANISH_UNITY)
    return()
  endif()
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources EXCLUDE REGEX "/release.cpp$")
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    file(GLOB neighbours ${folder}/*.cpp)
    list(LENGTH neighbours count)
    if(count LESS 7 AND NOT folder STREQUAL CMAKE_CURRENT_SOURCE_DIR)
      cmake_path(GET folder PARENT_PATH folder)
    endif()
    file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${folder})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # GCC takes an included source file for a header.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()
