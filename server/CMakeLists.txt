option(PLANISH_SERVER "Build planish serve, which needs Boost.Beast" ON)
if(NOT PLANISH_SERVER)
  return()
endif()

planish_find_header(BEAST_INCLUDE boost/beast.hpp libboost-dev)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(planish_server STATIC EXCLUDE_FROM_ALL ${sources})
target_include_directories(planish_server PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(planish_server SYSTEM PRIVATE ${BEAST_INCLUDE})
target_link_libraries(planish_server PRIVATE planish fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
                                             "$<$<PLATFORM_ID:Windows>:ws2_32;mswsock>")
# Beast takes as long to compile as all the rest, and changes seldom.
set_source_files_properties(http.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
planish_compile_by_folder(planish_server)
