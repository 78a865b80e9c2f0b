# Builds as RHEL 8 would, on any x86-64 Linux, with what rhel8-toolchain has put in $RHEL8_TOOLCHAIN.
set(toolchain $ENV{RHEL8_TOOLCHAIN})
set(CMAKE_C_COMPILER ${toolchain}/compilers/bin/x86_64-conda-linux-gnu-gcc CACHE FILEPATH "")
set(CMAKE_CXX_COMPILER ${toolchain}/compilers/bin/x86_64-conda-linux-gnu-g++ CACHE FILEPATH "")
set(CMAKE_Fortran_COMPILER ${toolchain}/compilers/bin/x86_64-conda-linux-gnu-gfortran CACHE FILEPATH "")
set(Python3_EXECUTABLE ${toolchain}/compilers/bin/python3 CACHE FILEPATH "")
set(CMAKE_INCLUDE_PATH ${toolchain}/libraries/include CACHE PATH "")
