! The mpi module: arrays of handles, indices, strings, callbacks, windows, files and new processes.
module callbacks
    use mpi
    implicit none
    integer :: handled_comm, handled_code
    integer(MPI_ADDRESS_KIND) :: deleted = 0
contains
    subroutine append_digits(in, inout, length, datatype)
        integer :: length, datatype, in(length), inout(length)
        if (datatype /= MPI_INTEGER) stop 90
        inout = 10 * in + inout
    end subroutine

    subroutine note_error(comm, code)
        integer :: comm, code
        handled_comm = comm
        handled_code = code
    end subroutine

    subroutine note_deletion(comm, key, value, state, ierror)
        integer :: comm, key, ierror
        integer(MPI_ADDRESS_KIND) :: value, state
        deleted = value + state
        ierror = MPI_SUCCESS
    end subroutine

    subroutine query(state, status, ierror)
        integer(MPI_ADDRESS_KIND) :: state
        integer :: status(MPI_STATUS_SIZE), ierror
        status(MPI_TAG) = int(state)
        call MPI_Status_set_elements(status, MPI_REAL, 3, ierror)
    end subroutine

    subroutine release(state, ierror)
        integer(MPI_ADDRESS_KIND) :: state
        integer :: ierror
        deleted = state
        ierror = MPI_SUCCESS
    end subroutine

    subroutine cancel(state, complete, ierror)
        integer(MPI_ADDRESS_KIND) :: state
        logical :: complete
        integer :: ierror
        ierror = MPI_SUCCESS
    end subroutine
end module

program module_mpi
    use callbacks
    implicit none
    integer, parameter :: AINT = MPI_ADDRESS_KIND
    integer(AINT), parameter :: WORD = kind(0)
    integer :: ierror, rank, size, provided, parent

    call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, ierror)
    if (provided /= MPI_THREAD_FUNNELED) stop 1
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
    call MPI_Comm_size(MPI_COMM_WORLD, size, ierror)
    call MPI_Comm_get_parent(parent, ierror)
    if (parent /= MPI_COMM_NULL) then
        call report_arguments()
    else
        call many_requests()
        call datatypes_in_arrays()
        call strings()
        call procedures()
        call attributes()
        call window_and_file()
        call spawn()
    end if
    call MPI_Finalize(ierror)
contains
    subroutine many_requests()
        integer, parameter :: n = 50
        integer, volatile :: got(n)
        integer :: requests(n), statuses(MPI_STATUS_SIZE, n), indices(n), i, which, done
        do i = 1, n
            call MPI_Irecv(got(i), 1, MPI_INTEGER, MPI_ANY_SOURCE, i, MPI_COMM_SELF, requests(i), &
                           ierror)
        end do
        call MPI_Send(7, 1, MPI_INTEGER, 0, 7, MPI_COMM_SELF, ierror)
        call MPI_Waitany(n, requests, which, MPI_STATUS_IGNORE, ierror)
        if (which /= 7 .or. requests(7) /= MPI_REQUEST_NULL) stop 10
        call MPI_Send(n, 1, MPI_INTEGER, 0, n, MPI_COMM_SELF, ierror)
        call MPI_Waitsome(n, requests, done, indices, MPI_STATUSES_IGNORE, ierror)
        if (done /= 1 .or. indices(1) /= n) stop 11
        do i = 1, n - 1
            if (i /= 7) call MPI_Send(i, 1, MPI_INTEGER, 0, i, MPI_COMM_SELF, ierror)
        end do
        call MPI_Waitall(n, requests, statuses, ierror)
        if (any(got /= [(i, i=1, n)]) .or. any(requests /= MPI_REQUEST_NULL)) stop 12
        if (statuses(MPI_TAG, 49) /= 49 .or. statuses(MPI_TAG, 7) /= MPI_ANY_TAG) stop 13
        call MPI_Waitany(n, requests, which, MPI_STATUS_IGNORE, ierror)
        if (which /= MPI_UNDEFINED) stop 14
    end subroutine

    subroutine datatypes_in_arrays()
        integer :: i, data(size), ones(size), places(size), types(size), ring, ends(2), bytes
        integer :: dims(1), coords(1)
        logical :: periods(1)
        data = [(100 * rank + i, i=0, size - 1)]
        ones = 1
        places = [(kind(0) * i, i=0, size - 1)]
        types = MPI_INTEGER
        call MPI_Alltoallw(MPI_IN_PLACE, ones, places, types, data, ones, places, types, &
                           MPI_COMM_WORLD, ierror)
        if (any(data /= [(100 * i + rank, i=0, size - 1)])) stop 20
        call MPI_Cart_create(MPI_COMM_WORLD, 1, [size], [.true.], .false., ring, ierror)
        call MPI_Cart_get(ring, 1, dims, periods, coords, ierror)
        if (.not. periods(1)) stop 21
        call MPI_Neighbor_alltoallw([rank, rank], [1, 1], [0_AINT, WORD], [types(1), types(1)], &
                                    ends, [1, 1], [0_AINT, WORD], [types(1), types(1)], ring, &
                                    ierror)
        if (any(ends /= modulo([rank - 1, rank + 1], size))) stop 22
        call MPI_Comm_free(ring, ierror)
        call MPI_Sizeof(1d0, bytes, ierror)
        if (bytes /= 8) stop 23
    end subroutine

    subroutine strings()
        integer :: info, length
        character(12) :: value
        logical :: found
        call MPI_Info_create(info, ierror)
        call MPI_Info_set(info, "  colour ", " deep red  ", ierror)
        value = "untouched"
        call MPI_Info_get(info, "shape", 12, value, found, ierror)
        if (found .or. value /= "untouched") stop 30
        call MPI_Info_get(info, "colour", 12, value, found, ierror)
        call MPI_Info_get_valuelen(info, "colour", length, found, ierror)
        if (value /= "deep red" .or. length /= 8) stop 31
        call MPI_Info_free(info, ierror)
    end subroutine

    subroutine procedures()
        integer :: op, digits, handler, comm, class, request, status(MPI_STATUS_SIZE), count
        integer(AINT) :: state = 77
        call MPI_Op_create(append_digits, .false., op, ierror)
        digits = 1
        call MPI_Reduce_local(4, digits, 1, MPI_INTEGER, op, ierror)
        if (digits /= 41) stop 40
        call MPI_Op_free(op, ierror)

        call MPI_Comm_dup(MPI_COMM_WORLD, comm, ierror)
        call MPI_Comm_create_errhandler(note_error, handler, ierror)
        call MPI_Comm_set_errhandler(comm, handler, ierror)
        call MPI_Bcast(digits, 1, MPI_INTEGER, size, comm, ierror)
        if (handled_comm /= comm .or. handled_code /= ierror) stop 41
        call MPI_Error_class(handled_code, class, ierror)
        if (class /= MPI_ERR_ROOT) stop 42
        call MPI_Errhandler_free(handler, ierror)
        call MPI_Comm_free(comm, ierror)

        call MPI_Grequest_start(query, release, cancel, state, request, ierror)
        call MPI_Grequest_complete(request, ierror)
        call MPI_Wait(request, status, ierror)
        call MPI_Get_count(status, MPI_REAL, count, ierror)
        if (count /= 3 .or. status(MPI_TAG) /= 77 .or. deleted /= 77) stop 43
    end subroutine

    subroutine attributes()
        integer(AINT), parameter :: large = 2_AINT**40
        integer(AINT) :: value
        integer :: key, copy
        logical :: found
        call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found, ierror)
        if (.not. found .or. value /= huge(1_4)) stop 50
        call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note_deletion, key, 5_AINT, ierror)
        call MPI_Comm_set_attr(MPI_COMM_WORLD, key, large, ierror)
        call MPI_Comm_dup(MPI_COMM_WORLD, copy, ierror)
        call MPI_Comm_get_attr(copy, key, value, found, ierror)
        call MPI_Comm_free(copy, ierror)
        if (.not. found .or. value /= large .or. deleted /= large + 5) stop 51
    end subroutine

    subroutine window_and_file()
        integer, volatile :: cell
        integer :: win, file, mode, got
        integer(AINT) :: value
        logical :: found
        cell = 0
        call MPI_Win_create(cell, WORD, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win, ierror)
        call MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, value, found, ierror)
        if (value /= MPI_WIN_FLAVOR_CREATE) stop 60
        call MPI_Win_get_attr(win, MPI_WIN_SIZE, value, found, ierror)
        if (value /= WORD) stop 61
        call MPI_Win_fence(MPI_MODE_NOPRECEDE, win, ierror)
        call MPI_Accumulate(1, 1, MPI_INTEGER, 0, 0_AINT, 1, MPI_INTEGER, MPI_SUM, win, ierror)
        call MPI_Win_fence(MPI_MODE_NOSUCCEED, win, ierror)
        if (cell /= merge(size, 0, rank == 0)) stop 62
        call MPI_Win_free(win, ierror)

        call MPI_File_open(MPI_COMM_WORLD, "data   ", &
                           MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                           MPI_INFO_NULL, file, ierror)
        inquire (file="data", exist=found)
        call MPI_File_get_amode(file, mode, ierror)
        if (.not. found .or. iand(mode, MPI_MODE_RDWR) == 0) stop 63
        call MPI_File_write_ordered(file, rank, 1, MPI_INTEGER, MPI_STATUS_IGNORE, ierror)
        call MPI_File_seek(file, WORD * rank, MPI_SEEK_SET, ierror)
        call MPI_File_read(file, got, 1, MPI_INTEGER, MPI_STATUS_IGNORE, ierror)
        call MPI_File_close(file, ierror)
        if (got /= rank .or. file /= MPI_FILE_NULL) stop 64
    end subroutine

    subroutine spawn()
        character(4096) :: self(2)
        character(8) :: arguments(2, 3), heard(2)
        integer :: children
        call get_command_argument(0, self(1))
        self(2) = self(1)
        arguments(1, :) = [character(8) :: " a b", "c", ""]
        arguments(2, :) = [character(8) :: "d", "", "ignored"]
        call MPI_Comm_spawn_multiple(2, self, arguments, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], &
                                     0, MPI_COMM_WORLD, children, MPI_ERRCODES_IGNORE, ierror)
        call MPI_Allgather(rank, 0, MPI_CHARACTER, heard, 8, MPI_CHARACTER, children, ierror)
        if (heard(1) /= "a b,c" .or. heard(2) /= "d,") stop 70
        call MPI_Comm_disconnect(children, ierror)
    end subroutine

    subroutine report_arguments()
        character(8) :: first, second, both
        call get_command_argument(1, first)
        call get_command_argument(2, second)
        both = trim(first)//","//second
        call MPI_Allgather(both, 8, MPI_CHARACTER, rank, 0, MPI_CHARACTER, parent, ierror)
        call MPI_Comm_disconnect(parent, ierror)
    end subroutine
end program
