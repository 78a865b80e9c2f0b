set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
foreach(name heat heat_tolerant)
    add_executable(${name} ${name}.c)
    target_link_libraries(${name} PRIVATE mpi_abi m)
endforeach()

# With no toolkit, the stand-in driver supplies the header and the symbols. The program must not
# record where that lies, or it would take it in place of a real driver.
if(KOINE_TESTS)
    add_executable(gpu_halo gpu_halo.c)
    target_include_directories(gpu_halo PRIVATE ${PROJECT_SOURCE_DIR}/tests/examples/include)
    target_link_libraries(gpu_halo PRIVATE mpi_abi cuda_standin)
    set_target_properties(gpu_halo PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
endif()
