# Makefiles and pkg-config files add the libraries of the MPI that they were written for, as -lmpi.
# The wrappers search lib/koine/link/<abi> first, where each such name leads to Koine's library. In
# lib itself these names would be found by other MPIs' wrappers, and by dlopen().
set(c_names mpi mpich pmpich open-pal open-rte)
set(cxx_names mpi++ mpi_cxx mpicxx mpichcxx)
set(fortran_names mpifort mpichfort mpichf90 fmpich mpi_f77 mpi_f90 mpi_mpifh mpi_usempi
    mpi_usempi_ignore_tkr mpi_usempif08)

# Each library is named from lib.
function(add_link_names abi c cxx fortran)
    if(NOT KOINE_FORTRAN)
        set(fortran ${c})
    endif()
    set(folder lib/koine/link/${abi})
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
    foreach(language c cxx fortran)
        foreach(name ${${language}_names})
            set(link ${PROJECT_BINARY_DIR}/${folder}/lib${name}.so)
            file(CREATE_LINK ../../../${${language}} ${link} SYMBOLIC)
            install(FILES ${link} DESTINATION ${folder})
        endforeach()
    endforeach()
    # FindMPI drops every -L flag, but CMake adds one for a library that has no soname.
    set(script ${PROJECT_BINARY_DIR}/${folder}/libkoine_link.so)
    file(WRITE ${script} "/* An empty linker script, for which CMake searches this folder. */\n")
    install(FILES ${script} DESTINATION ${folder})
endfunction()

add_link_names(standard libmpi_abi.so.1 libmpi_abi.so.1 libmpifort_abi.so.1)
if(KOINE_FOREIGN_ABIS)
    add_link_names(mpich koine/mpich/libmpi.so.12 koine/mpich/libmpicxx.so.12
        koine/mpich/libmpifort.so.12)
    add_link_names(openmpi koine/openmpi/libmpi.so.40 koine/openmpi/libmpi_cxx.so.40
        koine/openmpi/libmpi_mpifh.so.40)
endif()
