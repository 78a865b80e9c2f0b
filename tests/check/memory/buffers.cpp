// As buffers.c, for what C++ adds.
#include <mpi.h>

#include <array>
#include <complex>
#include <cstddef>
#include <new>
#include <string>
#include <type_traits>
#include <vector>

namespace
{

volatile int bad;

template <typename T> void use(T *buffer, int count, MPI_Datatype type)
{
    MPI_Bcast(buffer, count, type, 0, MPI_COMM_WORLD);
}

void short_vector()
{
    std::vector<double> values(10);
    use(values.data() + 2, 8 + bad, MPI_DOUBLE);
}

void deleted()
{
    int *values = new int[4]();
    int *volatile kept = values;
    if (bad)
        delete[] values;
    use(kept, 4, MPI_INT);
    delete[] kept;
}

struct Base {
    virtual ~Base() = default;
    int id = 0;
};

struct Derived : Base {
    unsigned flags : 3;
    std::array<float, 3> place{};
};

void member_type()
{
    Derived body; /* member_type */
    use(&body.id, 1, MPI_INT);
    use(body.place.data(), 3, bad ? MPI_INT : MPI_FLOAT);
}

__attribute__((noinline)) std::array<double, 32> make_array()
{
    return {};
}

void reused_storage()
{
    std::aligned_storage<64, 8>::type storage;
    use(new (&storage) double[8](), 8, MPI_DOUBLE);
    alignas(8) static std::byte bytes[64];
    use(new (bytes) long[8](), 8, MPI_LONG);
    std::complex<float> wave[4];
    use(wave, 4, MPI_CXX_FLOAT_COMPLEX);
    use(wave, 8, MPI_FLOAT);
    enum class Color : short { RED } color = Color::RED;
    use(&color, 1, MPI_SHORT);
    std::string text = "short";
    use(text.data(), 6, MPI_CHAR);

    // The temporary may have the place of the variable, whose life begins later.
    int later[8];
    use(make_array().data(), 32, MPI_DOUBLE);
    for (int &each : later)
        each = 0;
    use(later, 8, bad ? MPI_FLOAT : MPI_INT);
}

} // namespace

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    bad = argc > 1;
#define RUN(name)                                                                                  \
    if (!bad || std::string(argv[1]) == #name)                                                     \
    name()
    RUN(short_vector);
    RUN(deleted);
    RUN(member_type);
    RUN(reused_storage);
    MPI_Finalize();
}
