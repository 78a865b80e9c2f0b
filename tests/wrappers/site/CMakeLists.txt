# A program with the libraries that -DLIBRARIES names, before MPI's.
cmake_minimum_required(VERSION 3.16)
project(site C)
find_package(MPI REQUIRED)
add_executable(program ${SOURCE})
target_include_directories(program PRIVATE ../.. ${INCLUDE})
target_link_libraries(program ${LIBRARIES} MPI::MPI_C)

# Older projects take the libraries without the link flags.
add_executable(plain EXCLUDE_FROM_ALL ${SOURCE})
target_include_directories(plain PRIVATE ../.. ${MPI_C_INCLUDE_DIRS})
target_link_libraries(plain ${MPI_C_LIBRARIES})
