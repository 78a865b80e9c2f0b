! mpif.h in fixed form, with the calls that old programs make.
      program include_file
      implicit none
      include 'mpif.h'
      integer ierror, rank, size, total, key, value, copy, pair, extent
      integer status(MPI_STATUS_SIZE), lengths(2), places(2), kinds(2)
      integer got(4), length, first
      logical flag
      character*(MPI_MAX_OBJECT_NAME) name
      external copy_negated

      call MPI_INIT(ierror)
      call MPI_COMM_RANK(MPI_COMM_WORLD, rank, ierror)
      call MPI_COMM_SIZE(MPI_COMM_WORLD, size, ierror)
      total = rank + 1
      call MPI_ALLREDUCE(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM,
     &     MPI_COMM_WORLD, ierror)
      if (total .ne. size * (size + 1) / 2) stop 1
      if (MPI_WTIME() .le. 0 .or. MPI_WTICK() .le. 0) stop 2

      call MPI_RECV(total, 1, MPI_INTEGER, MPI_PROC_NULL, 0,
     &     MPI_COMM_WORLD, status, ierror)
      if (status(MPI_SOURCE) .ne. MPI_PROC_NULL) stop 3
      if (status(MPI_TAG) .ne. MPI_ANY_TAG) stop 4

      call MPI_ATTR_GET(MPI_COMM_WORLD, MPI_IO, value, flag, ierror)
      if (.not. flag .or. value .ne. MPI_ANY_SOURCE) stop 5
      call MPI_KEYVAL_CREATE(copy_negated, MPI_NULL_DELETE_FN, key, 7,
     &     ierror)
      call MPI_ATTR_PUT(MPI_COMM_WORLD, key, 35, ierror)
      call MPI_COMM_DUP(MPI_COMM_WORLD, copy, ierror)
      call MPI_ATTR_GET(copy, key, value, flag, ierror)
      if (.not. flag .or. value .ne. -42) stop 6
      call MPI_KEYVAL_FREE(key, ierror)
      if (key .ne. MPI_KEYVAL_INVALID) stop 7

      call MPI_COMM_SET_NAME(copy, ' my copy   ', ierror)
      name = 'xxxxxxxxxxxxxxxxxxxx'
      call MPI_COMM_GET_NAME(copy, name, length, ierror)
      if (name .ne. ' my copy' .or. length .ne. 8) stop 8
      call MPI_COMM_FREE(copy, ierror)
      if (copy .ne. MPI_COMM_NULL) stop 9

      call MPI_ADDRESS(got(1), first, ierror)
      call MPI_ADDRESS(got(4), places(2), ierror)
      places = (/ 0, places(2) - first /)
      lengths = 1
      kinds = MPI_INTEGER
      call MPI_TYPE_STRUCT(2, lengths, places, kinds, pair, ierror)
      call MPI_TYPE_COMMIT(pair, ierror)
      call MPI_TYPE_EXTENT(pair, extent, ierror)
      got = 0
      call MPI_SENDRECV((/ 5, 6 /), 2, MPI_INTEGER, 0, 0, got, 1, pair,
     &     0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE, ierror)
      if (extent .ne. 4 * kind(0)) stop 10
      if (any(got .ne. (/ 5, 0, 0, 6 /))) stop 12
      if (any(MPI_STATUS_IGNORE .ne. 0)) stop 11
      call MPI_TYPE_FREE(pair, ierror)
      call MPI_FINALIZE(ierror)
      end

      subroutine copy_negated(comm, key, state, in, out, flag, ierror)
      implicit none
      integer comm, key, state, in, out, ierror
      logical flag
      out = -(in + state)
      flag = .true.
      ierror = 0
      end
