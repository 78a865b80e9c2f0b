! As buffers.c, for what Fortran adds.
module cases
    use mpi
    implicit none
    integer, volatile :: bad = 0
    integer :: ierr
    real(8) :: field(4, 5) = 0 ! module_array

contains

    subroutine local_type
        integer :: counts(4) ! local_type
        counts = 0
        call MPI_Bcast(counts, 4, &
                       merge(MPI_REAL, MPI_INTEGER, bad == 1), 0, MPI_COMM_WORLD, ierr)
    end subroutine

    ! A dummy argument may have another shape, and be shorter than what it is given.
    subroutine use_sequence(first, count)
        real(8) :: first(1)
        integer :: count
        call MPI_Bcast(first, count, MPI_DOUBLE_PRECISION, 0, MPI_COMM_WORLD, ierr)
    end subroutine

    subroutine module_array
        call use_sequence(field(1, 2), 16 + bad)
    end subroutine

    subroutine common_block
        integer :: steps
        real :: times(3)
        common /state/ steps, times
        call MPI_Bcast(steps, 4 + bad, MPI_INTEGER, 0, MPI_COMM_WORLD, ierr)
    end subroutine

    subroutine equivalences
        real :: reals(8), saved_reals(8)
        integer :: integers(12), saved_integers(12)
        save :: saved_reals, saved_integers
        equivalence(reals, integers), (saved_reals(5), saved_integers(1))
        integers = 0
        saved_integers = 0
        call MPI_Bcast(saved_reals, 16, MPI_REAL, 0, MPI_COMM_WORLD, ierr)
        call MPI_Bcast(reals, 12 + 100*bad, MPI_INTEGER, 0, MPI_COMM_WORLD, ierr)
    end subroutine

    subroutine short_allocatable
        complex, allocatable :: wave(:)
        allocate (wave(6)) ! short_allocatable
        wave = 0
        call MPI_Bcast(wave, 12 + bad, MPI_REAL, 0, MPI_COMM_WORLD, ierr)
    end subroutine

    subroutine allocatable_type
        real(8), allocatable :: values(:) ! allocatable_type
        integer :: type
        allocate (values(6))
        values = 0
        type = merge(MPI_REAL, MPI_DOUBLE_PRECISION, bad == 1)
        call MPI_Bcast(values, 6, type, 0, MPI_COMM_WORLD, ierr)
    end subroutine

    ! Old programs keep integers in a work array of reals.
    subroutine workspace
        external use_integers
        real(8) :: work(8)
        work = 0
        call use_integers(work(5))
    end subroutine

    ! The compiler's temporaries may have the place of a variable whose life begins later.
    subroutine temporaries
        integer(2) :: later(20)
        real(8) :: received(40)
        character(len=12) :: text
        logical :: flags(2)
        call MPI_Allreduce([field, field + 1], received, 40, MPI_DOUBLE_PRECISION, MPI_SUM, &
                           MPI_COMM_WORLD, ierr)
        call MPI_Bcast(field(2, :), 5, MPI_DOUBLE_PRECISION, 0, MPI_COMM_WORLD, ierr)
        later = 0
        text = ""
        flags = .true.
        call MPI_Bcast(later, 20, MPI_INTEGER2, 0, MPI_COMM_WORLD, ierr)
        call MPI_Bcast(text, 12, MPI_CHARACTER, 0, MPI_COMM_WORLD, ierr)
        call MPI_Bcast(flags, 2, MPI_LOGICAL, 0, MPI_COMM_WORLD, ierr)
    end subroutine
end module

subroutine use_integers(values)
    use mpi
    integer :: values(*), ierr
    call MPI_Bcast(values, 8, MPI_INTEGER, 0, MPI_COMM_WORLD, ierr)
end subroutine

program buffers
    use cases
    implicit none
    character(len=32) :: name
    call MPI_Init(ierr)
    call get_command_argument(1, name)
    bad = command_argument_count()
    if (runs("local_type")) call local_type
    if (runs("module_array")) call module_array
    if (runs("common_block")) call common_block
    if (runs("equivalences")) call equivalences
    if (runs("short_allocatable")) call short_allocatable
    if (runs("allocatable_type")) call allocatable_type
    call workspace
    call temporaries
    call MPI_Finalize(ierr)

contains

    logical function runs(case)
        character(*) :: case
        runs = bad == 0 .or. name == case
    end function
end program
