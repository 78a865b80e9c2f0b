! Fault tolerance through mpif.h (FORM 1), mpi (2) or mpi_f08 (3). Rank 2 of 3 dies.
#define CHECK(condition) if (.not. (condition)) error stop __LINE__
#if FORM == 3
#define HANDLE(name) type(name)
#else
#define HANDLE(name) integer
#endif
program faults
#if FORM == 2
    use mpi
    use mpi_ext
#elif FORM == 3
    use mpi_f08
    use mpi_f08_ext
#endif
    use iso_c_binding, only: c_int
    implicit none
#if FORM == 1
    include 'mpif.h'
    include 'mpif-ext.h'
#endif
    interface
        subroutine raise(number) bind(c)
            import
            integer(c_int), value :: number
        end subroutine
    end interface
    HANDLE(MPI_Comm) :: shrunk, side, inter
    HANDLE(MPI_Group) :: failed
    HANDLE(MPI_Request) :: request
    integer :: rank, error, number
    integer, asynchronous :: flag, got(3)
    integer(MPI_ADDRESS_KIND) :: attribute
    logical :: truth

    call MPI_Init(error)
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, attribute, truth, error)
    CHECK(truth .and. attribute == 1 .and. OMPI_HAVE_MPI_EXT_FTMPI == 1)
    if (rank == 2) call raise(9_c_int)

    got = -1
#if FORM == 3 && !defined(WHOLE_ARRAYS)
    call MPI_Irecv(got(1:3:2), 2, MPI_INTEGER, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, request, error)
#else
    call MPI_Irecv(got, 2, MPI_INTEGER, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, request, error)
#endif
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    CHECK(class_of(error) == MPIX_ERR_PROC_FAILED_PENDING .and. request /= MPI_REQUEST_NULL)

    flag = merge(-3, 7, rank == 0)
    call MPIX_Comm_agree(MPI_COMM_WORLD, flag, error)
    CHECK(class_of(error) == MPIX_ERR_PROC_FAILED .and. flag == 5)
    call MPIX_Comm_get_failed(MPI_COMM_WORLD, failed, error)
    call MPI_Group_size(failed, number, error)
    CHECK(number == 1)
    call MPIX_Comm_failure_ack(MPI_COMM_WORLD, error)
    call MPIX_Comm_ack_failed(MPI_COMM_WORLD, 0, number, error)
    CHECK(number == 1)
    call MPIX_Comm_failure_get_acked(MPI_COMM_WORLD, failed, error)
    CHECK(failed /= MPI_GROUP_EMPTY)

    call MPI_Send([rank, rank], 2, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    CHECK(error == MPI_SUCCESS .and. count(got == 1 - rank) == 2)

    call MPIX_Comm_shrink(MPI_COMM_WORLD, shrunk, error)
    call MPIX_Comm_revoke(MPI_COMM_WORLD, error)
    call MPIX_Comm_is_revoked(MPI_COMM_WORLD, truth, error)
    call MPI_Barrier(MPI_COMM_WORLD, error)
    CHECK(truth .and. class_of(error) == MPIX_ERR_REVOKED)
    call MPIX_Comm_ishrink(MPI_COMM_SELF, side, request, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)

    ! Each gets the other's flag, so both signs change.
    call MPI_Intercomm_create(side, 0, shrunk, 1 - rank, 0, inter, error)
    flag = merge(-3, 1, rank == 0)
    call MPIX_Comm_iagree(inter, flag, request, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    CHECK(error == MPI_SUCCESS .and. flag == merge(1, -3, rank == 0))
    call MPI_Finalize(error)
    print "(a, i0)", "survivor ", rank
contains
    integer function class_of(code)
        integer, intent(in) :: code
        integer :: ignored
        call MPI_Error_class(code, class_of, ignored)
    end function
end program
