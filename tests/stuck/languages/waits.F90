! Waits for rank 0, through the interface that FORM names.
module waiting
contains
    subroutine await_word()
#if FORM == 3
        use mpi_f08
#elif FORM == 2
        use mpi
#else
        include 'mpif.h'
#endif
        integer :: word, error
        call MPI_Init(error)
        write (*, '(a)') 'ready'
        flush (6)
        call MPI_Recv(word, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
        call MPI_Finalize(error)
    end subroutine
end module

program waits
    use waiting
    call await_word()
end program
