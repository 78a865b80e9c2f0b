! Prints the sizes of the datatypes of default kinds.
program reals
    use mpi_f08
    implicit none
    type(MPI_Datatype), parameter :: types(5) = [MPI_INTEGER, MPI_REAL, MPI_COMPLEX, MPI_2REAL, &
                                                 MPI_DOUBLE_PRECISION]
    integer(MPI_INTEGER_KIND) :: sizes(5), i
    call MPI_Init()
    do i = 1, 5
        call MPI_Type_size(types(i), sizes(i))
    end do
    print "(5(i0, 1x))", sizes
    call MPI_Finalize()
end program
