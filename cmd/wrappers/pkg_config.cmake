# The files for pkg-config, with the flags of the wrappers.
set(template ${CMAKE_CURRENT_LIST_DIR}/koine.pc.in)

# The arguments after the third are the files, from the prefix and without .pc.
function(add_pkg_config abi languages libraries)
    if(NOT abi STREQUAL standard)
        set(abi_folder /koine/${abi})
        set(dtags " -Wl,--disable-new-dtags")
    endif()
    foreach(file ${ARGN})
        get_filename_component(folder ${file} DIRECTORY)
        string(REGEX REPLACE "[^/]+" ".." up ${folder})
        configure_file(${template} ${PROJECT_BINARY_DIR}/${file}.pc @ONLY)
        install(FILES ${PROJECT_BINARY_DIR}/${file}.pc DESTINATION ${folder})
    endforeach()
endfunction()

# The ABI's own folder has the names that the files of a site's libraries require.
function(add_foreign_pkg_config abi languages libraries name)
    list(TRANSFORM ARGN PREPEND lib/koine/${abi}/pkgconfig/)
    add_pkg_config(${abi} ${languages} ${libraries} lib/pkgconfig/${name} ${ARGN})
endfunction()

add_pkg_config(standard "C and C++" "-lmpi_abi" lib/pkgconfig/koine)
if(KOINE_FORTRAN)
    add_pkg_config(standard Fortran "-lmpifort_abi -lmpi_abi" lib/pkgconfig/koine-fort)
endif()
if(KOINE_FOREIGN_ABIS)
    add_foreign_pkg_config(mpich "C and C++" "-lmpi" koine-mpich koine mpi mpi-c mpi-cxx mpich)
    add_foreign_pkg_config(openmpi "C and C++" "-lmpi" koine-openmpi koine mpi mpi-c mpi-cxx
        ompi ompi-c ompi-cxx)
endif()
if(KOINE_FOREIGN_ABIS AND KOINE_FORTRAN)
    add_foreign_pkg_config(mpich Fortran "-lmpifort -lmpi" koine-mpich-fort koine-fort mpi-fort)
    add_foreign_pkg_config(openmpi Fortran "-lmpi_mpifh -lmpi" koine-openmpi-fort koine-fort mpi-fort
        ompi-fort)
endif()
