# The Fortran libraries. Their procedures are C, so they need nothing of gfortran's at run time.
set(CMAKE_Fortran_FLAGS_RELWITHDEBINFO "-O1")
# Debug information of the modules would hold nothing but the path of the build.
set(CMAKE_Fortran_FLAGS_DEBUG "")

function(add_fortran_library target abi name version below wrappers)
    add_abi_library(${target} ${abi} ${name} ${version} ${generated}/${abi}/${wrappers} ${ARGN})
    target_link_libraries(${target} PRIVATE ${below} ${CMAKE_DL_LIBS})
    # The wrappers only pass arguments on, and are many.
    set_source_files_properties(${generated}/${abi}/${wrappers} PROPERTIES
        COMPILE_OPTIONS "-O1;-g0;-fno-sanitize=all")
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:C>:-fno-plt>)
    set_target_properties(${target} PROPERTIES LINKER_LANGUAGE C INSTALL_RPATH "$ORIGIN"
        Fortran_MODULE_DIRECTORY ${generated}/${abi})
endfunction()

# The include files, and what mpifort compiles the modules from.
function(install_interfaces abi include)
    install(FILES ${PROJECT_BINARY_DIR}/${include}/mpif.h ${PROJECT_BINARY_DIR}/${include}/mpif-ext.h
        DESTINATION ${include})
    install(DIRECTORY ${PROJECT_BINARY_DIR}/share/koine/fortran/${abi}
        DESTINATION share/koine/fortran)
endfunction()

# Only C's flags and libraries apply.
get_directory_property(options COMPILE_OPTIONS)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:C>:${options}>")
set(CMAKE_Fortran_IMPLICIT_LINK_LIBRARIES "")

string(REGEX MATCH "^[0-9]+" major ${CMAKE_Fortran_COMPILER_VERSION})
set_source_files_properties(descriptors.c PROPERTIES COMPILE_DEFINITIONS KOINE_BUILD_GFORTRAN=${major})

set(sources *.c ../language/thunks.c)
add_fortran_library(mpifort_abi standard mpifort_abi 1 mpi_abi fortran.c ${sources})
add_fortran_library(mpifort_abi_i8 standard mpifort_abi_i8 1 "mpifort_abi;mpi_abi" fortran_wide.c
    wide/*.c compiler.c descriptors.c fatal.c handle_arrays.c sentinels.c)
target_compile_definitions(mpifort_abi_i8 PRIVATE KOINE_WIDE_INTEGERS)
install_interfaces(standard include)

# The modules for the compiler of this build, which mpifort knows by its answer to --version. The
# library has only koine_types, since the others' common blocks would pass for a program's.
add_library(fortran_types OBJECT ${generated}/koine_types.F90)
add_library(fortran_modules OBJECT ${generated}/mpi.F90 ${generated}/mpi_f08.F90)
target_link_libraries(fortran_modules PRIVATE fortran_types)
target_link_libraries(mpifort_abi PRIVATE fortran_types)
set_target_properties(fortran_types fortran_modules PROPERTIES POSITION_INDEPENDENT_CODE ON
    Fortran_MODULE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
foreach(module mpi mpi_ext mpi_f08 mpi_f08_ext)
    install(FILES ${PROJECT_BINARY_DIR}/include/${module}.mod DESTINATION include)
endforeach()
set(identity ${PROJECT_BINARY_DIR}/share/koine/fortran/standard/compiler)
execute_process(COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C ${CMAKE_Fortran_COMPILER} --version
    OUTPUT_FILE ${identity})

if(KOINE_FOREIGN_ABIS)
    add_fortran_library(mpich_fortran mpich mpifort 12 mpich_c fortran.c ${sources}
        ${generated}/mpich/types.f90)
    add_library_alias(mpich libmpichfort.so.12 libmpifort.so.12)
    install_interfaces(mpich include/koine/mpich)
    add_fortran_library(openmpi_fortran openmpi mpi_mpifh 40 openmpi_c fortran.c ${sources}
        ${generated}/openmpi/types.f90 ../openmpi/integers.c)
    add_library_alias(openmpi libmpi_usempi_ignore_tkr.so.40 libmpi_mpifh.so.40)
    add_library_alias(openmpi libmpi_usempif08.so.40 libmpi_mpifh.so.40)
    install_interfaces(openmpi include/koine/openmpi)
endif()
