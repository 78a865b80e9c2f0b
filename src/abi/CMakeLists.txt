# The front ends. The C library of each ABI holds the whole core, so that hot paths are inlined.
set(generated ${PROJECT_BINARY_DIR}/generated)
set(libraries ${PROJECT_BINARY_DIR}/lib)

# A shared library lib<name>.so.<version> for the programs of an ABI.
function(add_abi_library target abi name version)
    file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
    add_library(${target} SHARED ${sources})
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src ${generated}
        ${generated}/${abi} PUBLIC ${PROJECT_BINARY_DIR}/include)
    target_link_libraries(${target} PRIVATE ${libc_parts})
    set(folder ".")
    if(NOT abi STREQUAL standard)
        set(folder koine/${abi})
        target_compile_definitions(${target} PRIVATE KOINE_NO_PROTOTYPES)
    endif()
    if(NOT KOINE_SANITIZE)
        target_link_options(${target} PRIVATE LINKER:-z,defs)
    endif()
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
        C_VISIBILITY_PRESET hidden INSTALL_RPATH "" LIBRARY_OUTPUT_DIRECTORY ${libraries}/${folder})
    install(TARGETS ${target} LIBRARY DESTINATION lib/${folder})
endfunction()

function(add_c_library target abi name version)
    add_abi_library(${ARGV} *.c ${generated}/*.c)
    target_link_libraries(${target} PRIVATE koine_core)
    # The handlers for the end of a thread and of the process must outlast a dlclose().
    target_link_options(${target} PRIVATE LINKER:-z,nodelete)
    set_target_properties(${target} PROPERTIES INTERPROCEDURAL_OPTIMIZATION ${KOINE_LTO})
endfunction()

function(add_library_alias abi alias file)
    file(MAKE_DIRECTORY ${libraries}/koine/${abi})
    file(CREATE_LINK ${file} ${libraries}/koine/${abi}/${alias} SYMBOLIC)
    install(FILES ${libraries}/koine/${abi}/${alias} DESTINATION lib/koine/${abi})
endfunction()

add_c_library(mpi_abi standard mpi_abi 1 ${generated}/standard/extensions.c)
install(FILES ${PROJECT_BINARY_DIR}/include/mpi.h ${PROJECT_BINARY_DIR}/include/mpi-ext.h
    DESTINATION include)

# See src/gpu/loaded.c.
add_library(marker MODULE marker/marker.c)
target_compile_options(marker PRIVATE -fno-sanitize=all)
target_link_options(marker PRIVATE -nostdlib -fno-sanitize=all)
set_target_properties(marker PROPERTIES PREFIX "" C_VISIBILITY_PRESET hidden INSTALL_RPATH ""
    LIBRARY_OUTPUT_DIRECTORY ${libraries}/koine)
add_dependencies(mpi_abi marker)
install(TARGETS marker LIBRARY DESTINATION lib/koine)

if(KOINE_FOREIGN_ABIS)
    set(foreign foreign/*.c ${generated}/foreign/common.c)
    add_c_library(mpich_c mpich mpi 12 ${foreign} mpich/*.c ${generated}/foreign/mpich.c)
    add_c_library(openmpi_c openmpi mpi 40 ${foreign} openmpi/*.c ${generated}/foreign/openmpi.c
        language/thunks.c)
    add_library_alias(mpich libmpich.so.12 libmpi.so.12)

    foreach(abi mpich openmpi)
        set(headers ${PROJECT_BINARY_DIR}/include/koine/${abi})
        install(FILES ${headers}/mpi.h ${headers}/mpi-ext.h DESTINATION include/koine/${abi})
    endforeach()

    add_subdirectory(cxx)

    add_library_alias(standard libmpi_abi.so.1 ../../libmpi_abi.so.1)
    file(GLOB redirect_sources CONFIGURE_DEPENDS redirect/*.c)
    add_library(redirect MODULE ${redirect_sources})
    target_include_directories(redirect PRIVATE ..)
    # With a packager's -flto, GCC would merge the constructors and drop their arguments.
    target_compile_options(redirect PRIVATE -ffreestanding -fno-stack-protector -fno-sanitize=all
        -fno-lto)
    target_link_options(redirect PRIVATE -nostdlib -fno-sanitize=all LINKER:-z,defs)
    set_target_properties(redirect PROPERTIES PREFIX "" C_VISIBILITY_PRESET hidden INSTALL_RPATH ""
        LIBRARY_OUTPUT_DIRECTORY ${libraries}/koine)
    install(TARGETS redirect LIBRARY DESTINATION lib/koine)
endif()

if(KOINE_FORTRAN)
    add_subdirectory(fortran)
endif()
