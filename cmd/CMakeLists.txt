file(GLOB common_sources CONFIGURE_DEPENDS common/*.c)
add_library(koine_command STATIC ${common_sources})
target_include_directories(koine_command PUBLIC .)
target_link_libraries(koine_command PUBLIC koine_base)

# Only the header is needed: the library is loaded when a job's binding depends on it.
find_path(HWLOC_INCLUDE_DIR hwloc.h)
if(NOT HWLOC_INCLUDE_DIR)
    message(FATAL_ERROR "mpiexec needs hwloc.h (libhwloc-dev or hwloc-devel) to build")
endif()

file(GLOB_RECURSE mpiexec_sources CONFIGURE_DEPENDS mpiexec/*.c)
add_executable(mpiexec ${mpiexec_sources} ../src/wireup/ports.c ../src/wireup/proof.c
    ../src/wireup/stream.c ../src/transport/tcp/silence.c)
target_include_directories(mpiexec PRIVATE mpiexec)
target_include_directories(mpiexec SYSTEM PRIVATE ${HWLOC_INCLUDE_DIR})
target_link_libraries(mpiexec PRIVATE koine_command ${CMAKE_DL_LIBS})
# A child runs in its parent's memory until exec, where lazy binding would be repeated work.
target_link_options(mpiexec PRIVATE LINKER:-z,now)
# What debuggers look for outlasts strip, and has its types in every kind of build.
target_link_options(mpiexec PRIVATE
    LINKER:--dynamic-list=${CMAKE_CURRENT_SOURCE_DIR}/mpiexec/launcher/mpir.list)
set_source_files_properties(mpiexec/launcher/mpir.c PROPERTIES COMPILE_OPTIONS "-g2;-fno-lto")

# koine holds the core, so that it asks the very candidates that a job does.
file(GLOB_RECURSE koine_sources CONFIGURE_DEPENDS koine/*.c)
add_executable(koine ${koine_sources})
target_include_directories(koine PRIVATE koine)
target_link_libraries(koine PRIVATE koine_core koine_command)
set_target_properties(koine PROPERTIES INTERPROCEDURAL_OPTIMIZATION ${KOINE_LTO})

file(GLOB wrapper_sources CONFIGURE_DEPENDS wrappers/*.c wrappers/fortran/*.c)
function(add_wrapper name language)
    add_executable(${name} ${wrapper_sources})
    target_compile_definitions(${name} PRIVATE KN_WRAPPER_LANGUAGE=${language})
    target_link_libraries(${name} PRIVATE koine_command)
endfunction()
add_wrapper(mpicc LANGUAGE_C)
add_wrapper(mpicxx LANGUAGE_CXX)

set_target_properties(mpiexec koine mpicc mpicxx PROPERTIES INSTALL_RPATH "")
install(TARGETS mpiexec koine mpicc mpicxx RUNTIME DESTINATION bin)

if(KOINE_FOREIGN_ABIS)
    add_executable(ompi_info ompi_info/main.c)
    target_link_libraries(ompi_info PRIVATE koine_command)
    set_target_properties(ompi_info PROPERTIES INSTALL_RPATH "")
    install(TARGETS ompi_info RUNTIME DESTINATION bin)
endif()

function(add_alias alias command)
    file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
    file(CREATE_LINK ${command} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${alias} SYMBOLIC)
    install(FILES ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${alias} DESTINATION bin)
endfunction()
add_alias(mpirun mpiexec)
add_alias(mpic++ mpicxx)
if(KOINE_FORTRAN)
    add_wrapper(mpifort LANGUAGE_FORTRAN)
    set_target_properties(mpifort PROPERTIES INSTALL_RPATH "")
    install(TARGETS mpifort RUNTIME DESTINATION bin)
    add_alias(mpif90 mpifort)
    add_alias(mpif77 mpifort)
    set(fortran_wrappers mpifort mpif90 mpif77)
endif()
# Meson tries every name and takes the highest version, which would be an installed Open MPI's.
# Where the file system ignores letter case, this name is mpicc's.
if(NOT EXISTS ${PROJECT_BINARY_DIR}/cmakefiles)
    add_alias(mpiCC mpicxx)
endif()

include(wrappers/link_names.cmake)
include(wrappers/pkg_config.cmake)

# A manual page is made from pages under docs/, and installed under each command's name.
function(add_manual sources summary)
    set(pages ${ARGN})
    list(TRANSFORM pages REPLACE ".+" "${PROJECT_BINARY_DIR}/share/man/man1/\\0.1")
    set(converter ${CMAKE_CURRENT_SOURCE_DIR}/manual/page.py)
    list(TRANSFORM sources REPLACE ".+" "${PROJECT_SOURCE_DIR}/docs/\\0.md" OUTPUT_VARIABLE markdown)
    list(GET sources 0 source)
    add_custom_command(OUTPUT ${pages} DEPENDS ${converter} ${markdown} VERBATIM
        COMMAND Python3::Interpreter ${converter} "${markdown}" ${PROJECT_VERSION} ${summary} ${pages})
    add_custom_target(manual.${source} ALL DEPENDS ${pages})
    install(FILES ${pages} DESTINATION share/man/man1)
endfunction()
add_manual("mpiexec;placement" "start an MPI job" mpiexec mpirun)
add_manual(koine "examine a machine, a cluster or a running MPI job" koine)
add_manual(compiling "compile and link an MPI program" mpicc mpicxx mpic++ ${fortran_wrappers})

# bash-completion loads the file that has the command's name.
function(add_completion script)
    foreach(command ${ARGN})
        set(copy ${PROJECT_BINARY_DIR}/share/bash-completion/completions/${command})
        configure_file(completion/${script}.bash ${copy} COPYONLY)
        install(FILES ${copy} DESTINATION share/bash-completion/completions)
    endforeach()
endfunction()
add_completion(mpiexec mpiexec mpirun)
add_completion(koine koine)
add_completion(wrappers mpicc mpicxx mpic++ ${fortran_wrappers})
