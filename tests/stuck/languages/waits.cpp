// Waits for rank 0, through MPI's C++ bindings.
#include <cstdio>
#include <mpi.h>

namespace solver
{
int await_word(const MPI::Comm &comm)
{
    int word;
    comm.Recv(&word, 1, MPI::INT, 0, 0);
    return word;
}
} // namespace solver

int main()
{
    MPI::Init();
    std::puts("ready");
    std::fflush(stdout);
    solver::await_word(MPI::COMM_WORLD);
    MPI::Finalize();
}
