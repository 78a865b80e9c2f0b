! Each way in which a compiler may describe an array to mpi_f08.
program sections
    use mpi_f08
    implicit none
    type pair
        integer :: first
        real(8) :: second
    end type
    type holder
        integer, allocatable :: numbers(:, :)
    end type
    integer, target, asynchronous :: fixed(0:3, -1:1)
    integer, allocatable, asynchronous :: allocated(:, :), from_zero(:)
    integer, pointer, asynchronous :: pointed(:, :)
    type(holder) :: held
    type(pair) :: pairs(3)
    character(3) :: words(4) = ["abc", "def", "ghi", "jkl"], heard(2)
    type(MPI_Request) :: request
    integer :: i, bytes

    call MPI_Init()
    if (.not. MPI_SUBARRAYS_SUPPORTED) stop 1
    fixed = reshape([(i, i=1, 12)], [4, 3])
    allocate (allocated(0:3, 3), source=fixed)
    held%numbers = fixed
    pointed => fixed(::2, ::2)
    call expect(allocated, [(i, i=1, 12)])
    call expect(allocated(3:0:-3, 2:), [8, 5, 12, 9])
    call expect(held%numbers(1:1, :), [2, 6, 10])
    call expect(pointed, [1, 3, 9, 11])
    call expect(pointed(:, 2:1:-1), [9, 11, 1, 3])
    call with_assumed_size(fixed)
    call fill_stack()
    call with_assigned()

    pointed = 0
    call MPI_Sendrecv([1, 2, 3, 4], 4, MPI_INTEGER, 0, 0, pointed, 4, MPI_INTEGER, 0, 0, &
                      MPI_COMM_SELF, MPI_STATUS_IGNORE)
    if (any(fixed(:, -1) /= [1, 2, 2, 4]) .or. any(fixed(:, 1) /= [3, 10, 4, 12])) stop 2
    call MPI_Allgather(allocated, 12, MPI_INTEGER, held%numbers, 12, MPI_INTEGER, MPI_COMM_SELF)
    if (any(held%numbers /= allocated)) stop 3
    pairs = pair(0, 0.5d0)
    call MPI_Allgather([4, 5, 6], 3, MPI_INTEGER, pairs%first, 3, MPI_INTEGER, MPI_COMM_SELF)
    if (any(pairs%first /= [4, 5, 6]) .or. any(pairs%second /= 0.5d0)) stop 4
    call MPI_Allgather(words(::3), 6, MPI_CHARACTER, heard, 6, MPI_CHARACTER, MPI_COMM_SELF)
    if (any(heard /= ["abc", "jkl"])) stop 5
    call MPI_Sizeof(pairs(1)%second, bytes)
    if (bytes /= 8) stop 6

    ! Before version 12, gfortran describes this array as it does a temporary copy.
    allocate (from_zero(0:1))
    call MPI_Irecv(from_zero, 2, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request)
    call MPI_Send([8, 9], 2, MPI_INTEGER, 0, 0, MPI_COMM_SELF)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    if (any(from_zero /= [8, 9])) stop 7
    deallocate (allocated, from_zero, held%numbers)
    call MPI_Finalize()
contains
    subroutine expect(array, values)
        integer, asynchronous :: array(:, :)
        integer :: values(:), got(size(values))
        call MPI_Isend(array, size(got), MPI_INTEGER, 0, 0, MPI_COMM_SELF, request)
        call MPI_Recv(got, size(got), MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE)
        call MPI_Wait(request, MPI_STATUS_IGNORE)
        if (any(got /= values)) stop 10
    end subroutine

    subroutine fill_stack()
        integer(8), volatile :: room(1000)
        room = -1
    end subroutine

    ! Most versions of gfortran leave a part of its descriptor as the stack has it.
    subroutine with_assigned()
        integer, allocatable :: odd(:)
        integer :: got(3)
        odd = pack(fixed, modulo(fixed, 2) == 1)
        call MPI_Allgather(odd, 3, MPI_INTEGER, got, 3, MPI_INTEGER, MPI_COMM_SELF)
        if (any(got /= [1, 3, 5])) stop 12
    end subroutine

    subroutine with_assumed_size(array)
        integer :: array(4, *), got(12)
        call MPI_Allgather(array, 12, MPI_INTEGER, got, 12, MPI_INTEGER, MPI_COMM_SELF)
        if (any(got /= [(i, i=1, 12)])) stop 11
    end subroutine
end program
