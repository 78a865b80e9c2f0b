# For counts.py and tests/verbs. The counter defines memcpy, which the compiler must not call.
add_library(counter MODULE tally.c copies.c driver.c clock.c)
target_compile_options(counter PRIVATE -fno-builtin -U_FORTIFY_SOURCE)
set_target_properties(counter PROPERTIES C_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(counted_pingpong pingpong.c)
target_link_libraries(counted_pingpong PRIVATE mpi_abi ${CMAKE_DL_LIBS})
set_target_properties(counted_pingpong PROPERTIES OUTPUT_NAME pingpong
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
