! The arguments that 8-byte default integers change, beyond those of module_mpi.f90. Results go into
! variables whose upper half is set. It passes with 4-byte ones too. An argument picks a refusal.
module conversions
    use mpi
    implicit none
    integer, parameter :: AINT = MPI_ADDRESS_KIND
contains
    subroutine negate_on_write(user, datatype, count, file, position, state, ierror)
        integer :: user(*), datatype, count, file(*), ierror
        integer(AINT) :: position, state
        if (datatype /= MPI_INTEGER .or. count /= 2) stop 90
        file(:count) = -user(position + 1:position + count)
        ierror = MPI_SUCCESS
    end subroutine

    subroutine extent_in_file(datatype, extent, state, ierror)
        integer :: datatype, ierror
        integer(AINT) :: extent, state
        if (datatype /= MPI_INTEGER) stop 91
        extent = kind(0)
        ierror = MPI_SUCCESS
    end subroutine
end module

program integers
    use conversions
    implicit none
    integer, parameter :: world = MPI_COMM_WORLD, self = MPI_COMM_SELF, junk = -huge(0) + 9
    integer :: e = junk, rank = junk, ranks = junk, next, previous, i
    character(20) :: refusal

    call MPI_Init(e)
    if (e /= MPI_SUCCESS) stop 1
    call MPI_Comm_rank(world, rank, e)
    call MPI_Comm_size(world, ranks, e)
    next = modulo(rank + 1, ranks)
    previous = modulo(rank - 1, ranks)
    call get_command_argument(1, refusal)
    if (refusal /= "") call refuse()
    call datatypes()
    call collectives()
    call topologies()
    call representation()
    if (kind(0) == 8) call large_values()
    call MPI_Finalize(e)
contains
    subroutine datatypes()
        integer :: bytes = junk, type = junk, counts(4) = junk, numbers(3) = junk, types(1) = junk
        integer :: info
        integer(AINT) :: addresses(1)
        character(4) :: text
        logical :: found
        call MPI_Type_size(MPI_LOGICAL, bytes, e)
        if (bytes /= kind(.true.) .or. MPI_INTEGER_KIND /= kind(0)) stop 10
        call MPI_Sizeof(numbers, bytes, e)
        if (bytes /= kind(0)) stop 11
        call MPI_Type_vector(2, 3, -4, MPI_INTEGER, type, e)
        call MPI_Type_get_envelope(type, counts(1), counts(2), counts(3), counts(4), e)
        call MPI_Type_get_contents(type, 3, 0, 1, numbers, addresses, types, e)
        if (any(counts /= [3, 0, 1, MPI_COMBINER_VECTOR]) .or. any(numbers /= [2, 3, -4])) stop 12
        if (types(1) /= MPI_INTEGER) stop 13
        call MPI_Type_lb(type, bytes, e)
        if (bytes /= -4 * kind(0)) stop 14
        call MPI_Type_free(type, e)
        call MPI_Type_get_value_index(MPI_INTEGER, MPI_INTEGER, type, e)
        if (type /= MPI_2INTEGER) stop 15
        call MPI_Pack_external_size("external32", 1, MPI_INTEGER, addresses(1), e)
        if (addresses(1) /= 4 .or. MPI_INTEGER == MPI_INTEGER8) stop 17
        call MPI_Abi_get_fortran_info(info, e)
        call MPI_Info_get(info, "mpi_integer_size", 4, text, found, e)
        if (text /= achar(iachar("0") + kind(0))) stop 16
        call MPI_Info_free(info, e)
    end subroutine

    subroutine collectives()
        integer :: pair(2), counts(ranks), places(ranks), request
        integer, volatile :: got(ranks)
        logical :: flags(2)
        pair = [huge(0) - abs(rank - 1), huge(0) - rank]
        call MPI_Allreduce(MPI_IN_PLACE, pair, 1, MPI_2INTEGER, MPI_MAXLOC, world, e)
        if (any(pair /= [huge(0), huge(0) - 1])) stop 20
        flags = [logical :: rank == 0, .true.]
        call MPI_Allreduce(MPI_IN_PLACE, flags, 2, MPI_LOGICAL, MPI_LAND, world, e)
        if (flags(1) .or. .not. flags(2)) stop 21
        counts = 1
        places = [(ranks - i, i=1, ranks)]
        call MPI_Iallgatherv(rank, 1, MPI_INTEGER, got, counts, places, MPI_INTEGER, world, &
                             request, e)
        call MPI_Wait(request, MPI_STATUS_IGNORE, e)
        if (any(got /= places) .or. request /= MPI_REQUEST_NULL) stop 22
        ! Only the root's count and datatype are significant.
        call MPI_Gather(rank, 1, MPI_INTEGER, got, merge(1, junk, rank == 0), &
                        merge(MPI_INTEGER, junk, rank == 0), 0, world, e)
        if (rank == 0 .and. got(ranks) /= ranks - 1) stop 23
    end subroutine

    subroutine topologies()
        integer :: dims(2), grid, row, at = junk, graph, all, some, found(2) = junk
        integer :: ends(2) = junk, weights(2) = junk
        dims = [0, 1]
        call MPI_Dims_create(ranks, 2, dims, e)
        call MPI_Cart_create(world, 2, dims, [.true., .false.], .false., grid, e)
        call MPI_Cart_rank(grid, [-1, 0], at, e)
        call MPI_Cart_shift(grid, 1, 1, ends(1), ends(2), e)
        if (at /= ranks - 1 .or. any(ends /= MPI_PROC_NULL)) stop 30
        call MPI_Cart_sub(grid, [.false., .true.], row, e)
        call MPI_Comm_size(row, at, e)
        if (at /= 1) stop 31
        call MPI_Comm_free(row, e)
        call MPI_Comm_free(grid, e)

        call MPI_Graph_create(world, ranks, [(i, i=1, ranks)], [(modulo(i, ranks), i=1, ranks)], &
                              .false., graph, e)
        call MPI_Graph_neighbors(graph, rank, 1, found, e)
        if (any(found /= [next, junk])) stop 32
        call MPI_Comm_free(graph, e)
        call MPI_Dist_graph_create(world, 2, [previous, rank], [0, 1], [next], [rank + 7], &
                                   MPI_INFO_NULL, .false., graph, e)
        call MPI_Dist_graph_neighbors(graph, 1, ends(1:1), weights(1:1), 1, ends(2:2), &
                                      weights(2:2), e)
        if (any(ends /= [previous, next]) .or. any(weights /= [previous, rank] + 7)) stop 33
        call MPI_Comm_free(graph, e)

        call MPI_Comm_group(world, all, e)
        call MPI_Group_range_incl(all, 1, reshape([ranks - 1, 1, -1], [3, 1]), some, e)
        call MPI_Group_translate_ranks(all, 2, [0, ranks - 1], some, found, e)
        if (any(found /= [MPI_UNDEFINED, 0])) stop 34
        call MPI_Group_free(some, e)
        call MPI_Group_free(all, e)
    end subroutine

    subroutine representation()
        integer :: file, got(2)
        call MPI_Register_datarep("negated", MPI_CONVERSION_FN_NULL, negate_on_write, &
                                  extent_in_file, 0_AINT, e)
        call MPI_File_open(self, "numbers"//achar(iachar("a") + rank), &
                           MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                           MPI_INFO_NULL, file, e)
        call MPI_File_set_view(file, 0_AINT, MPI_INTEGER, MPI_INTEGER, "negated", MPI_INFO_NULL, e)
        call MPI_File_write_at(file, 0_AINT, [1, huge(0)], 2, MPI_INTEGER, MPI_STATUS_IGNORE, e)
        call MPI_File_read_at(file, 0_AINT, got, 2, MPI_INTEGER, MPI_STATUS_IGNORE, e)
        if (any(got /= [-1, -huge(0)])) stop 40
        call MPI_File_close(file, e)
    end subroutine

    ! The low half of `many` is 1.
    subroutine large_values()
        integer :: many, got(3), status(MPI_STATUS_SIZE), count, type, key, request
        logical :: found
        many = ishft(1, bit_size(0) / 2) + 1
        call MPI_Irecv(got, many, MPI_INTEGER, 0, 0, self, request, e)
        call MPI_Send([1, 2, 3], 3, MPI_INTEGER, 0, 0, self, e)
        call MPI_Wait(request, status, e)
        call MPI_Get_count(status, MPI_INTEGER, count, e)
        if (count /= 3) stop 50
        call MPI_Status_set_elements(status, MPI_INTEGER, many, e)
        call MPI_Get_count(status, MPI_INTEGER, count, e)
        if (count /= many) stop 51
        call MPI_Type_indexed(2, [1, many], [many, 0], MPI_BYTE, type, e)
        call MPI_Type_size(type, count, e)
        if (count /= many + 1) stop 52
        call MPI_Type_extent(type, count, e)
        if (count /= many + 1) stop 53
        call MPI_Type_free(type, e)
        call MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, key, 0, e)
        call MPI_Attr_put(self, key, many, e)
        call MPI_Attr_get(self, key, count, found, e)
        if (.not. found .or. count /= many) stop 54
    end subroutine

    subroutine refuse()
        integer :: group, part
        if (refusal == "scalar") call MPI_Send(rank, 1, MPI_INTEGER, 0, huge(0), self, e)
        call MPI_Comm_group(world, group, e)
        call MPI_Group_incl(group, 1, [junk], part, e)
        stop
    end subroutine
end program
