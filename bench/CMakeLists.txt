# For tests and profilers. run.py compiles its own copies, with the same flags for every MPI.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_library(bench_cases OBJECT main.c p2p.c collective.c storage.c floor.c calls.c
    waiting.c overlap.c patterns.c datatypes.c windows.c)
target_link_libraries(bench_cases PUBLIC mpi_abi)

add_executable(bench)
target_link_libraries(bench PRIVATE bench_cases)
if(KOINE_TESTS)
    add_executable(corrupted ${PROJECT_SOURCE_DIR}/tests/bench/faults/flip_a_bit.c)
    target_link_libraries(corrupted PRIVATE bench_cases)
endif()

add_subdirectory(counter)
add_subdirectory(gpu)
add_subdirectory(scale)
add_subdirectory(tracer)

add_executable(delays progress/delays.c)
target_link_libraries(delays PRIVATE mpi_abi)
add_executable(bench.recovery recovery/recovery.c)
target_link_libraries(bench.recovery PRIVATE mpi_abi)
