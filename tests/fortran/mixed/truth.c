/* Stands for the modules of a compiler whose .TRUE. is -1, as that of ifx and nvfortran is. */
#include <stdint.h>

#include "../../check.h"

int64_t koine_true = -1;

void mpi_initialized_(int *flag, int *ierror);
void mpi_cart_get_(int *comm, int *length, int *dims, int *periods, int *coords, int *ierror);
void mpi_info_get_(int *info, const char *key, int *length, char *value, int *flag, int *ierror,
                   uint64_t key_length, uint64_t value_length);

int main(void)
{
    int flag, ierror, dims[2], periods[2], coords[2];
    MPI_Init(NULL, NULL);
    mpi_initialized_(&flag, &ierror);
    CHECK_EQUAL(flag, -1);

    MPI_Comm grid;
    MPI_Cart_create(MPI_COMM_SELF, 2, (int[]){1, 1}, (int[]){0, -1}, 0, &grid);
    mpi_cart_get_(&(int){MPI_Comm_c2f(grid)}, &(int){2}, dims, periods, coords, &ierror);
    CHECK(periods[0] == 0 && periods[1] == -1);
    MPI_Comm_free(&grid);

    /* A compiler that passes lengths in 4 bytes leaves anything in the other 4. */
    const uint64_t upper = UINT64_C(0x55555555) << 32;
    char value[4];
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "yes");
    mpi_info_get_(&(int){MPI_Info_c2f(info)}, "key", &(int){4}, value, &flag, &ierror, upper + 3,
                  upper + 4);
    CHECK(flag == -1 && !memcmp(value, "yes ", 4));
    MPI_Info_free(&info);
    MPI_Finalize();
}
