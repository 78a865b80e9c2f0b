#include "object/front_end.h"

#include <mpi.h>

#include "object/error_class.h"

struct kn_front_end kn_front_end = {"standard",
                                    MPI_DISTRIBUTE_DFLT_DARG,
                                    {MPI_T_CB_REQUIRE_NONE, MPI_T_CB_REQUIRE_MPI_RESTRICTED,
                                     MPI_T_CB_REQUIRE_THREAD_SAFE,
                                     MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE},
                                    MPI_T_SOURCE_UNORDERED,
                                    .code_out = kn_error_for_user};
