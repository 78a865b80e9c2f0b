# Each tests/<folder>/<name>.c is an MPI program, built as tests/<folder>/<name>.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.c)
list(FILTER sources EXCLUDE REGEX "^fuzz/")
foreach(source ${sources})
    get_filename_component(folder ${source} DIRECTORY)
    get_filename_component(name ${source} NAME_WE)
    set(target ${folder}.${name})
    add_executable(${target} ${source})
    target_include_directories(${target} PRIVATE .)
    target_compile_options(${target} PRIVATE -O1)
    target_link_libraries(${target} mpi_abi m pthread ${CMAKE_DL_LIBS})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name}
        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
endforeach()

# The library exports no part of the registration cache, so its test has a copy.
foreach(name registration_cache registration_budget locked_memory ../probe_result unmap_monitor vma watch)
    target_sources(fabric.caching PRIVATE ${PROJECT_SOURCE_DIR}/src/transport/fabric/${name}.c)
endforeach()
target_link_libraries(fabric.caching koine_base)
target_sources(p2p.copy_choice PRIVATE ${PROJECT_SOURCE_DIR}/src/node/copy_choice.c)
target_link_libraries(p2p.copy_choice koine_base)
target_sources(fault.extents PRIVATE ${PROJECT_SOURCE_DIR}/src/node/extents.c)
target_link_libraries(fault.extents koine_base)
target_sources(fault.protocol PRIVATE ${PROJECT_SOURCE_DIR}/src/fault/consensus.c)
target_link_libraries(fault.protocol koine_base)

add_library(lustre MODULE io/lustre/client.c)
set_target_properties(lustre PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/io)

target_compile_options(stuck.places PRIVATE -O0)
add_library(python_frames MODULE stuck/python/frames.c ${PROJECT_SOURCE_DIR}/src/debug/python.c)
target_include_directories(python_frames PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(python_frames ${libc_parts})
set_target_properties(python_frames PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stuck)

# fuzz/test_fuzz.py builds the fuzz targets with clang. This tells the linters how to read them.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.c)
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
target_include_directories(fuzz_targets PRIVATE ${PROJECT_SOURCE_DIR}/cmd/mpiexec)
target_link_libraries(fuzz_targets PRIVATE koine_command)

# Likewise for the C parts of programs that fortran/ and check/ build with the wrappers.
file(GLOB mixed_sources CONFIGURE_DEPENDS fortran/mixed/*.c check/memory/*.c)
add_library(mixed_parts OBJECT EXCLUDE_FROM_ALL ${mixed_sources})
target_link_libraries(mixed_parts PRIVATE mpi_abi)

add_subdirectory(gpu)
