# It runs before a sanitizer is ready, and in programs that have none.
add_library(malloc MODULE malloc.c records.c)
target_include_directories(malloc PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(malloc PRIVATE -fno-sanitize=all)
target_link_options(malloc PRIVATE -fno-sanitize=all LINKER:-z,defs LINKER:-z,now)
target_link_libraries(malloc PRIVATE dl)
set_target_properties(malloc PROPERTIES PREFIX "" C_VISIBILITY_PRESET hidden INSTALL_RPATH ""
    INTERPROCEDURAL_OPTIMIZATION ${KOINE_LTO}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/koine)
add_dependencies(mpi_abi malloc)
install(TARGETS malloc LIBRARY DESTINATION lib/koine)
