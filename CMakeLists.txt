cmake_minimum_required(VERSION 3.16)
project(Koine VERSION 0.1.0 LANGUAGES C)

option(KOINE_LTO "Optimise across files, which inlines the hot paths" ON)
option(KOINE_TESTS "Build the test programs" ON)
option(KOINE_UCX "Build the ucx transport, which needs UCX's headers" ON)
option(KOINE_OFI "Build the ofi transport, which needs libfabric's headers" ON)
option(KOINE_WERROR "Treat warnings as errors" OFF)
option(KOINE_FORTRAN "Build the Fortran bindings, which takes gfortran" ON)
option(KOINE_FOREIGN_ABIS "Build the libraries that stand in for MPICH's and Open MPI's" ON)
set(KOINE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
if(KOINE_FORTRAN)
    enable_language(Fortran)
endif()
if(KOINE_FOREIGN_ABIS)
    enable_language(CXX)
endif()
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g1")
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree is laid out like the installed one, and both can be moved.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")

add_compile_definitions(_GNU_SOURCE KOINE_VERSION="${PROJECT_VERSION}")
# No file records where it was built: the sources' map covers a build tree among them.
string(FIND "${PROJECT_BINARY_DIR}" "${PROJECT_SOURCE_DIR}/" place_of_sources)
if(NOT place_of_sources EQUAL 0)
    add_compile_options(-ffile-prefix-map=${PROJECT_BINARY_DIR}=build)
endif()
# With LTO the linker compiles too.
add_link_options(-ffile-prefix-map=${PROJECT_BINARY_DIR}=build)
add_compile_options(-Wall -Wextra -Wshadow -Wno-unused-parameter
    $<$<COMPILE_LANGUAGE:C>:-Wmissing-prototypes> -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
# The API generator puts each named condition in parentheses, even where it stands alone.
add_compile_options($<$<COMPILE_LANG_AND_ID:C,Clang>:-Wno-parentheses-equality>)
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION VERSION_LESS 11)
    # It forgets that an initializer is designated if that holds a compound literal.
    add_compile_options($<$<COMPILE_LANGUAGE:C>:-Wno-missing-field-initializers>)
endif()
if(KOINE_WERROR)
    add_compile_options(-Werror)
endif()
if(KOINE_SANITIZE)
    add_compile_options(-O1 -fsanitize=${KOINE_SANITIZE} -fno-sanitize-recover=all
        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${KOINE_SANITIZE})
    add_compile_definitions(KOINE_IS_INSTRUMENTED)
    # GCC warns of each atomic_thread_fence, which ThreadSanitizer does not model.
    add_compile_options($<$<COMPILE_LANG_AND_ID:C,GNU>:-Wno-tsan>)
endif()
if(KOINE_SANITIZE STREQUAL thread)
    # It would see neither copies that the compiler expands nor non-temporal stores.
    add_compile_options(-fno-builtin -U_FORTIFY_SOURCE -U__SSE2__)
endif()

# Before glibc 2.34, these parts of the C library are files of their own.
set(libc_parts pthread dl)

find_package(Python3 3.6 REQUIRED COMPONENTS Interpreter)
file(GLOB_RECURSE api_table CONFIGURE_DEPENDS api/*.txt api/*.py api/*.in)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${api_table})
execute_process(COMMAND ${Python3_EXECUTABLE} -B -m generator ${PROJECT_BINARY_DIR} ${PROJECT_VERSION}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/api RESULT_VARIABLE generator_failed)
if(generator_failed)
    message(FATAL_ERROR "The API table could not be read")
endif()

file(GLOB base_sources CONFIGURE_DEPENDS src/base/*.c)
add_library(koine_base STATIC ${base_sources})
target_include_directories(koine_base PUBLIC src ${PROJECT_BINARY_DIR}/include)
target_link_libraries(koine_base PUBLIC ${libc_parts})

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER core_sources EXCLUDE REGEX "/src/(abi|check/memory/preload|transport/ucx|transport/ofi)/")
add_library(koine_core OBJECT ${core_sources})
target_include_directories(koine_core PUBLIC src ${PROJECT_BINARY_DIR}/include
    ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(koine_core PUBLIC ${libc_parts})
# Fused multiply-add would make a reduction's bits depend on the processor.
target_compile_options(koine_core PUBLIC -ffp-contract=off -fno-semantic-interposition)
# src/debug/stack.h needs an unwinder that a signal handler does not have to load. That copy must
# take no part in the program's exceptions.
target_link_options(koine_core PUBLIC -static-libgcc)
target_compile_options(koine_core PUBLIC -fno-exceptions)
set_target_properties(koine_core PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden
    INTERPROCEDURAL_OPTIMIZATION ${KOINE_LTO})

# Only the header is needed: the library is loaded when a job needs it.
function(add_fabric name header packages)
    string(TOUPPER ${name} NAME)
    if(NOT KOINE_${NAME})
        return()
    endif()
    find_path(${NAME}_INCLUDE_DIR ${header})
    if(NOT ${NAME}_INCLUDE_DIR)
        message(FATAL_ERROR "The ${name} transport needs ${header} (${packages}) to build; "
            "-DKOINE_${NAME}=OFF leaves it out")
    endif()
    file(GLOB sources CONFIGURE_DEPENDS src/transport/${name}/*.c)
    target_sources(koine_core PRIVATE ${sources})
    target_include_directories(koine_core SYSTEM PRIVATE ${${NAME}_INCLUDE_DIR})
    set_property(SOURCE src/transport/fabric/table.c APPEND PROPERTY COMPILE_DEFINITIONS
        KOINE_HAS_${NAME})
endfunction()
add_fabric(ucx ucp/api/ucp.h "libucx-dev or ucx-devel")
add_fabric(ofi rdma/fabric.h "libfabric-dev or libfabric-devel")

add_subdirectory(src/abi)
add_subdirectory(src/check/memory/preload)
add_subdirectory(cmd)
add_subdirectory(examples)
add_subdirectory(bench)
add_subdirectory(packaging)
if(KOINE_TESTS)
    add_subdirectory(tests)
endif()
