# Someone else's project.
cmake_minimum_required(VERSION 3.25)
project(consumer C CXX)

find_package(planish 0.1 REQUIRED COMPONENTS static)
foreach(library planish static)
  add_executable(with_${library} main.cpp)
  target_link_libraries(with_${library} PRIVATE planish::${library})
endforeach()
