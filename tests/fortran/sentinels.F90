! Every special variable, through mpif.h or a module. One that the library took for an ordinary
! variable gives a wrong result, or is written to.
subroutine use_sentinels()
#if defined(F08)
    use mpi_f08
    implicit none
    type(MPI_Comm) :: graph
    type(MPI_Datatype) :: absolute
    type(MPI_Request) :: requests(1)
#else
#if defined(MODULE)
    use mpi
    implicit none
#else
    implicit none
    include 'mpif.h'
#endif
    integer :: graph, absolute, requests(1)
#endif
    integer :: e, rank, ranks, total, sources, targets, self(1)
    integer, volatile :: got
    integer(MPI_ADDRESS_KIND) :: address(1)
    logical :: weighted
#ifdef WITH_C
    interface
        subroutine check_in_c(one, many) bind(c)
            integer :: one(*), many(*)
        end subroutine
    end interface
    call check_in_c(MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE)
#endif

    call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
    total = rank + 1
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)
    if (total /= ranks * (ranks + 1) / 2) stop 1

    got = 0
    call MPI_Get_address(got, address(1), e)
    call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, e)
    call MPI_Type_commit(absolute, e)
    call MPI_Sendrecv(total, 1, MPI_INTEGER, 0, 7, MPI_BOTTOM, 1, absolute, 0, 7, MPI_COMM_SELF, &
                      MPI_STATUS_IGNORE, e)
    if (got /= total) stop 2
    call MPI_Type_free(absolute, e)
    call MPI_Irecv(got, 1, MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_SELF, requests(1), e)
    call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE, e)
    if (any(transfer(MPI_STATUS_IGNORE, [0]) /= 0)) stop 3
    if (any(transfer(MPI_STATUSES_IGNORE, [0]) /= 0)) stop 4

    self = 0
    call MPI_Dist_graph_create_adjacent(MPI_COMM_SELF, 1, self, MPI_UNWEIGHTED, 1, self, &
                                        MPI_UNWEIGHTED, MPI_INFO_NULL, .false., graph, e)
    call MPI_Dist_graph_neighbors_count(graph, sources, targets, weighted, e)
    if (weighted) stop 5
    call MPI_Comm_free(graph, e)
end subroutine

#ifndef LIBRARY
program sentinels
    implicit none
    integer :: e
    call MPI_Init(e)
    call use_sentinels()
    call MPI_Finalize(e)
end program
#endif
