! Prints the sizes of the datatypes of default kinds, after a reduction with each of REAL's.
program reals
    use mpi_f08
    implicit none
    type(MPI_Datatype), parameter :: types(5) = [MPI_INTEGER, MPI_REAL, MPI_COMPLEX, MPI_2REAL, &
                                                 MPI_DOUBLE_PRECISION]
    integer(MPI_INTEGER_KIND) :: sizes(5), i
    real :: pair(2) = [1.5, 7.0]
    complex :: z = (1.0, 2.0)
    call MPI_Init()
    do i = 1, 5
        call MPI_Type_size(types(i), sizes(i))
    end do
    if (sizes(2) == kind(0.0)) then
        call MPI_Reduce_local([2.5, 3.0], pair, 1_MPI_INTEGER_KIND, MPI_2REAL, MPI_MAXLOC)
        call MPI_Reduce_local([1.0, 1.0], pair, 2_MPI_INTEGER_KIND, MPI_REAL, MPI_SUM)
        call MPI_Reduce_local((0.0, 1.0), z, 1_MPI_INTEGER_KIND, MPI_COMPLEX, MPI_PROD)
        if (any(pair /= [3.5, 4.0]) .or. z /= (-2.0, 1.0)) stop 1
    end if
    print "(5(i0, 1x))", sizes
    call MPI_Finalize()
end program
