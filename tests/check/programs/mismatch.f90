! With an argument, integers are received as reals. The section travels through a copy.
program mismatch
    use mpi_f08
    implicit none
    integer :: rank
    integer, asynchronous :: values(8) = 0
    real :: reals(4)
    type(MPI_Request) :: request

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    if (rank == 1) call MPI_Irecv(values(1:8:2), 4, MPI_INTEGER, 0, 1, MPI_COMM_WORLD, request)
    call MPI_Barrier(MPI_COMM_WORLD)
    if (rank == 0) then
        call MPI_Send([1, 2, 3, 4], 4, MPI_INTEGER, 1, 1, MPI_COMM_WORLD)
        call MPI_Send(values, 4, MPI_INTEGER, 1, 0, MPI_COMM_WORLD) ! SIDE
    else
        call MPI_Wait(request, MPI_STATUS_IGNORE)
        if (any(values /= [1, 0, 2, 0, 3, 0, 4, 0])) error stop 'the section is wrong'
        if (command_argument_count() > 0) then
            call MPI_Recv(reals, 4, MPI_REAL, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE) ! SIDE
        else
            call MPI_Recv(values, 4, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
        end if
    end if
    print '(a)', 'went on'
    call MPI_Finalize()
end program
