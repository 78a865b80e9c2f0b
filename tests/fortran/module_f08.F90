! The mpi_f08 module. MPI_4 is defined where the module has array sections, large counts and sessions,
! and COPIES_ARE_SEEN where Koine can tell gfortran's temporary copies from variables.
module callbacks
    use iso_c_binding
    use mpi_f08
    implicit none
contains
    subroutine add_twice(invec, inoutvec, len, datatype)
        type(c_ptr), value :: invec, inoutvec
        integer :: len
        type(MPI_Datatype) :: datatype
        integer, pointer :: in(:), inout(:)
        if (datatype /= MPI_INTEGER) stop 90
        call c_f_pointer(invec, in, [len])
        call c_f_pointer(inoutvec, inout, [len])
        inout = inout + 2 * in
    end subroutine
end module

program module_f08
    use callbacks
    implicit none
    integer, parameter :: AINT = MPI_ADDRESS_KIND
    type(MPI_Comm), parameter :: world = MPI_COMM_WORLD
    integer :: rank, size, next, previous, i

    call MPI_Init()
    call MPI_Comm_rank(comm=world, rank=rank)
    call PMPI_Comm_size(world, size)
    next = modulo(rank + 1, size)
    previous = modulo(rank - 1, size)
    call basics()
    call pointers()
#ifdef MPI_4
    call sections_in_messages()
    call sections_in_collectives()
    call sections_in_windows()
    call large_counts_and_sessions()
#endif
#ifdef COPIES_ARE_SEEN
    call components()
#endif
    call MPI_Finalize()
contains
    subroutine basics()
        type(MPI_Status) :: statuses(2)
        type(MPI_Request) :: requests(2)
        type(MPI_Op) :: op
        type(MPI_Comm) :: copy
        integer, asynchronous :: got
        integer :: count, key, ierror
        integer(AINT) :: value
        logical :: found
        class(*), allocatable :: anything
        call MPI_Irecv(got, 1, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, world, requests(1))
        call MPI_Isend(rank, 1, MPI_INTEGER, next, 9, world, requests(2))
        call MPI_Waitall(2, requests, statuses)
        call MPI_F_sync_reg(got)
        call MPI_Get_count(statuses(1), MPI_INTEGER, count)
        if (got /= previous .or. statuses(1)%MPI_SOURCE /= previous .or. count /= 1) stop 10
        if (requests(1) /= MPI_REQUEST_NULL .or. .not. requests(2) == requests(1)) stop 11
        call MPI_Allreduce(MPI_IN_PLACE, got, 1, MPI_INTEGER, MPI_MAX, world)
        if (got /= size - 1) stop 12

        call MPI_Op_create(add_twice, .false., op)
        call MPI_Reduce_local(5, got, 1, MPI_INTEGER, op)
        if (got /= size + 9) stop 13
        call MPI_Op_free(op)

        call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, 0_AINT)
        call MPI_Comm_set_attr(world, key, -3_AINT)
        call MPI_Comm_dup(world, copy)
        call MPI_Comm_get_attr(copy, key, value, found)
        if (.not. found .or. value /= -3) stop 14
        call MPI_Comm_get_attr(world, MPI_TAG_UB, value, found)
        if (.not. found .or. value /= huge(1_4)) stop 15
        call MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN)
        call MPI_Send(rank, 1, MPI_INTEGER, size, 0, copy, ierror)
        call MPI_Error_class(ierror, count)
        if (count /= MPI_ERR_RANK) stop 16
        allocate (anything, source=copy)
        if (storage_size(anything) /= storage_size(0)) stop 17
        deallocate (anything)
        call MPI_Comm_free(copy)
    end subroutine

    subroutine pointers()
        type(c_ptr) :: memory, detached
        integer, pointer :: room(:)
        integer :: bytes, got
        call MPI_Alloc_mem(4000_AINT, MPI_INFO_NULL, memory)
        call c_f_pointer(memory, room, [4000 / kind(0)])
        call MPI_Buffer_attach(room, 4000)
        call MPI_Bsend(rank, 1, MPI_INTEGER, next, 0, world)
        call MPI_Recv(got, 1, MPI_INTEGER, previous, 0, world, MPI_STATUS_IGNORE)
        call MPI_Buffer_detach(detached, bytes)
        if (.not. c_associated(detached, memory) .or. bytes /= 4000 .or. got /= previous) stop 20
        call MPI_Free_mem(room)
    end subroutine

    ! The second send reuses the memory of the first one's copy. An array from 0 must not pass for one.
    subroutine components()
        type pair
            integer :: first, second
        end type
        type(pair), asynchronous :: pairs(4)
        integer, allocatable, asynchronous :: got(:)
        integer, asynchronous :: fixed(0:3)
        type(MPI_Request) :: requests(4)
        allocate (got(0:3))
        pairs = [(pair(i, -i), i=1, 4)]
        do i = 1, 2
            call MPI_Issend(i * pairs%second, 4, MPI_INTEGER, next, i, world, requests(i))
        end do
        call MPI_Barrier(world)
        call MPI_Irecv(got, 4, MPI_INTEGER, previous, 1, world, requests(3))
        call MPI_Irecv(fixed, 4, MPI_INTEGER, previous, 2, world, requests(4))
        call MPI_Waitall(4, requests, MPI_STATUSES_IGNORE)
        if (any(got /= pairs%second) .or. any(fixed /= 2 * got)) stop 70
        call MPI_Isend(pairs%first, 4, MPI_INTEGER, next, 3, world, requests(1))
        call MPI_Recv(pairs%second, 4, MPI_INTEGER, previous, 3, world, MPI_STATUS_IGNORE)
        call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
        if (any(pairs%second /= [1, 2, 3, 4]) .or. any(pairs%first /= pairs%second)) stop 71
    end subroutine

#ifdef MPI_4
    subroutine sections_in_messages()
        integer, asynchronous :: grid(4, 6), got(12)
        type(MPI_Request) :: requests(3)
        type(MPI_Datatype) :: alternate
        integer :: round
        grid = reshape([(i, i=1, 24)], [4, 6])
        got = 0
        call MPI_Sendrecv(grid(3:2:-1, 2::3), 4, MPI_INTEGER, next, 0, got(1::3), 4, MPI_INTEGER, &
                          previous, 0, world, MPI_STATUS_IGNORE)
        if (any(got /= [7, 0, 0, 6, 0, 0, 19, 0, 0, 18, 0, 0])) stop 30

        ! Two receives share a section, each with a datatype that leaves the other's elements alone.
        call MPI_Type_vector(3, 1, 2, MPI_INTEGER, alternate)
        call MPI_Type_commit(alternate)
        got = 0
        call MPI_Irecv(got(1::2), 1, alternate, previous, 1, world, requests(1))
        call MPI_Irecv(got(3::2), 1, alternate, previous, 2, world, requests(2))
        call MPI_Send(grid(1, :), 3, MPI_INTEGER, next, 1, world)
        call MPI_Send(grid(2, :), 3, MPI_INTEGER, next, 2, world)
        call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
        if (any(got(1::2) /= [1, 2, 5, 6, 9, 10]) .or. any(got(2::2) /= 0)) stop 31
        call MPI_Type_free(alternate)

        call MPI_Recv_init(got(::2), 6, MPI_INTEGER, previous, 3, world, requests(1))
        call MPI_Send_init(grid(4, :), 6, MPI_INTEGER, next, 3, world, requests(2))
        do round = 1, 3
            grid(4, :) = round / 2
            got = -1
            call MPI_Startall(2, requests)
            call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
            if (any(got(::2) /= round / 2) .or. any(got(2::2) /= -1)) stop 32
        end do
        call MPI_Request_free(requests(1))
        call MPI_Request_free(requests(2))
    end subroutine

    subroutine sections_in_collectives()
        integer, asynchronous :: mine(6), sums(9), all(2, size)
        type(MPI_Request) :: request
        mine = [(i, i=1, 6)]
        sums = 0
        call MPI_Iallreduce(mine(::2), sums(::3), 3, MPI_INTEGER, MPI_SUM, world, request)
        call MPI_Wait(request, MPI_STATUS_IGNORE)
        if (any(sums /= size * [1, 0, 0, 3, 0, 0, 5, 0, 0])) stop 40
        all = -1
        call MPI_Allgather(rank, 1, MPI_INTEGER, all(2, :), 1, MPI_INTEGER, world)
        if (any(all(2, :) /= [(i, i=0, size - 1)]) .or. any(all(1, :) /= -1)) stop 41
    end subroutine

    subroutine sections_in_windows()
        integer, asynchronous :: exposed(3), got(3, 3)
        type(MPI_Win) :: win
        exposed = rank + [10, 20, 30]
        got = 0
        call MPI_Win_create(exposed, 3_AINT * kind(0), kind(0), MPI_INFO_NULL, world, win)
        call MPI_Win_fence(0, win)
        call MPI_Get(got(2, :), 3, MPI_INTEGER, next, 0_AINT, 3, MPI_INTEGER, win)
        call MPI_Win_fence(0, win)
        if (any(got(2, :) /= next + [10, 20, 30]) .or. any(got(::2, :) /= 0)) stop 50
        call MPI_Win_free(win)
    end subroutine

    subroutine large_counts_and_sessions()
        integer(MPI_COUNT_KIND), parameter :: many = 2_MPI_COUNT_KIND**33
        integer(MPI_COUNT_KIND) :: bytes
        type(MPI_Datatype) :: huge_type
        type(MPI_Session) :: session
        character(40) :: name
        integer :: length, got
        call MPI_Type_contiguous(many, MPI_INTEGER, huge_type)
        call MPI_Type_size(huge_type, bytes)
        if (bytes /= kind(0) * many) stop 60
        call MPI_Type_free(huge_type)
        got = rank
        call MPI_Bcast(got, 1_MPI_COUNT_KIND, MPI_INTEGER, size - 1, world)
        if (got /= size - 1) stop 61

        call MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, session)
        length = 0
        name = "untouched"
        call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, length, name)
        if (length /= len("mpi://WORLD") .or. name /= "untouched") stop 62
        call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, length, name)
        if (name /= "mpi://WORLD") stop 63
        call MPI_Session_finalize(session)
    end subroutine
#endif
end program
