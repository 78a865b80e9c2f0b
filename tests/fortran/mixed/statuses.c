#include "../../check.h"

void check_in_c(const MPI_Fint *one, const MPI_Fint *many);

void check_in_c(const MPI_Fint *one, const MPI_Fint *many)
{
    CHECK(one == MPI_F_STATUS_IGNORE && many == MPI_F_STATUSES_IGNORE);
}
