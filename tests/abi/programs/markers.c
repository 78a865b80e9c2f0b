/* Bounds of structs whose members have bound markers, as MPICH and Open MPI give them. */
#include "check.h"

#ifndef MPI_LB
extern char ompi_mpi_lb[], ompi_mpi_ub[];
#define MPI_LB ((MPI_Datatype)ompi_mpi_lb)
#define MPI_UB ((MPI_Datatype)ompi_mpi_ub)
#endif

static MPI_Datatype pair(MPI_Datatype first, MPI_Aint at, MPI_Datatype second, MPI_Aint then)
{
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){at, then},
                           (MPI_Datatype[]){first, second}, &type);
    return type;
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Datatype upper = pair(MPI_INT, 0, MPI_UB, 16), lower = pair(MPI_LB, -8, MPI_INT, 0);
    MPI_Datatype two_uppers, wide, odd;
    MPI_Type_contiguous(2, upper, &two_uppers);
    MPI_Type_create_resized(MPI_INT, 0, 16, &wide);
    MPI_Type_create_resized(MPI_INT, 0, 5, &odd);
    const struct {
        MPI_Datatype type;
        MPI_Aint mpich[2], open_mpi[2];
    } rows[] = {
        {pair(MPI_INT, 0, upper, 8), {0, 24}, {0, 24}},
        {pair(MPI_INT, 0, two_uppers, 8), {0, 40}, {0, 40}},
        {pair(upper, 0, MPI_INT, 100), {0, 104}, {0, 16}},
        {pair(lower, 0, MPI_INT, 12), {-8, 16}, {-8, 16}},
        {pair(lower, 16, upper, 0), {0, 20}, {8, 16}},
        {pair(upper, 0, MPI_UB, 8), {0, 8}, {0, 16}},
        {pair(MPI_INT, 0, wide, 8), {0, 24}, {8, 24}},
        {pair(wide, 0, MPI_INT, 100), {0, 104}, {0, 16}},
        {pair(odd, 0, MPI_CHAR, 5), {0, 8}, {0, 5}},
        {pair(odd, 0, odd, 5), {0, 10}, {0, 10}},
        {pair(MPI_INT, 0, MPI_UB, 5), {0, 5}, {0, 5}},
        {pair(MPI_LB, -1, MPI_INT, 0), {-1, 4}, {-1, 7}},
    };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
#ifdef OPEN_MPI
        const MPI_Aint *bounds = rows[i].open_mpi;
#else
        const MPI_Aint *bounds = rows[i].mpich;
#endif
        MPI_Aint lb, extent;
        MPI_Type_get_extent(rows[i].type, &lb, &extent);
        CHECK_THAT(lb == bounds[0] && lb + extent == bounds[1], "row %zu goes from %ld to %ld", i,
                   lb, lb + extent);
    }
    MPI_Finalize();
}
