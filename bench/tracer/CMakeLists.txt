# For transfers.py. The tracer defines memcpy, which the compiler must not call.
add_library(tracer SHARED coherence.c hooks.c process.c)
target_compile_options(tracer PRIVATE -fno-builtin -U_FORTIFY_SOURCE -fno-sanitize=all)
target_link_options(tracer PRIVATE -fno-sanitize=all)
target_link_libraries(tracer PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(tracer PROPERTIES C_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(traced_collectives collectives.c)
target_compile_options(traced_collectives PRIVATE -fno-sanitize=all)
target_link_options(traced_collectives PRIVATE -fno-sanitize=all LINKER:--allow-shlib-undefined)
target_link_libraries(traced_collectives PRIVATE tracer mpi_abi)
set_target_properties(traced_collectives PROPERTIES OUTPUT_NAME collectives
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
