# The shared library is the static one's objects, linked again with only what is public exported.
add_library(planish_shared SHARED $<TARGET_OBJECTS:planish>)
target_link_libraries(planish_shared PRIVATE planish)
target_compile_features(planish_shared INTERFACE cxx_std_20)
target_include_directories(planish_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# The C interface only ever grows, so the library's name never changes.
set_target_properties(planish_shared PROPERTIES OUTPUT_NAME planish VERSION ${PROJECT_VERSION} SOVERSION 0
                                                LINKER_LANGUAGE CXX)

add_custom_command(
  OUTPUT exports.map exports.def
  COMMAND ${CMAKE_COMMAND} -DNM=$<$<NOT:$<BOOL:${MSVC}>>:${CMAKE_NM}> -DLIBRARY=$<TARGET_FILE:planish>
          -DHEADERS=${PROJECT_SOURCE_DIR}/include/planish -P ${CMAKE_CURRENT_LIST_DIR}/exports.cmake
  DEPENDS planish ${CMAKE_CURRENT_LIST_DIR}/exports.cmake)

if(WIN32)
  target_sources(planish_shared PRIVATE ${PROJECT_BINARY_DIR}/exports.def)
  # An import library of this name suits MSVC, MinGW and Rust alike.
  set_target_properties(planish_shared PROPERTIES PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib)
  set_target_properties(planish PROPERTIES OUTPUT_NAME planish_static)
  if(MINGW)
    target_sources(planish_shared PRIVATE ${PROJECT_SOURCE_DIR}/src/base/os/dll_entry.c)
    target_link_options(planish_shared PRIVATE LINKER:--entry=enter_dll)
  endif()
elseif(CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_sources(planish_shared PRIVATE ${PROJECT_BINARY_DIR}/exports.map)
  set_target_properties(planish_shared PROPERTIES LINK_DEPENDS ${PROJECT_BINARY_DIR}/exports.map)
  # Pool threads run the library's code for as long as the process lives, so dlclose must not unmap it.
  target_link_options(planish_shared PRIVATE LINKER:--version-script=${PROJECT_BINARY_DIR}/exports.map
                      LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
endif()
