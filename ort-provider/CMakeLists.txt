if(NOT PLANISH_ORT_INCLUDE)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(planish_ort_provider MODULE ${sources})
target_include_directories(planish_ort_provider SYSTEM PRIVATE ${PLANISH_ORT_INCLUDE} ${PROTOZERO_INCLUDE})
target_include_directories(planish_ort_provider PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(planish_ort_provider PRIVATE planish fmt::fmt)
# It uses names that the rest of the provider has for other things.
set_source_files_properties(to_network.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
planish_compile_by_folder(planish_ort_provider)
# It lies in the Python package, where `planish.ort` finds it.
set_target_properties(planish_ort_provider PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/planish)

if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # Only the two entry points are exported. The code stays mapped when ONNX Runtime unregisters it, because
  # Planish's threads are still waiting inside.
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_link_options(planish_ort_provider PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
  set_target_properties(planish_ort_provider PROPERTIES LINK_DEPENDS ${exports})
endif()

if(SKBUILD)
  # It needs the same libraries as the extension module, and finds them in the same way.
  set_target_properties(planish_ort_provider PROPERTIES INSTALL_RPATH $ORIGIN/libs)
  target_link_options(planish_ort_provider PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--disable-new-dtags>)
  install(TARGETS planish_ort_provider LIBRARY DESTINATION planish)
else()
  install(TARGETS planish_ort_provider LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
