! Prints what is sent of a pointer to a part of each element, which has come from another scope.
program pointer
    use mpi_f08
    implicit none
    type pair
        integer :: first, second
    end type
    type(pair), target :: pairs(2) = [pair(1, 2), pair(3, 4)]
    integer, pointer :: firsts(:)
    firsts => pairs%first
    call MPI_Init()
    call send(firsts)
    call MPI_Finalize()
contains
    subroutine send(part)
        integer, pointer :: part(:)
        integer :: got(2)
        call MPI_Allgather(part, 2, MPI_INTEGER, got, 2, MPI_INTEGER, MPI_COMM_SELF)
        print *, got
    end subroutine
end program
