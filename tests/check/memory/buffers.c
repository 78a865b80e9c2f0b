/* Buffers and the memory that they lie in. With no argument it runs every case's correct twin, and
 * with a case's name that case's fault. test_memory.py builds it with several compilers. */
#include <complex.h>
#include <malloc.h>
#include <mpi.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define CASE(name) static __attribute__((noinline)) void name(void)
#define WORLD MPI_COMM_WORLD

/* 1 for the fault. The compiler must not know these. */
static volatile int bad, six = 6;

static void use(const void *buffer, int count, MPI_Datatype type)
{
    MPI_Bcast((void *)buffer, count, type, 0, WORLD);
}

static void use_once(const void *buffer, int count, MPI_Datatype type)
{
    MPI_Type_commit(&type);
    use(buffer, count, type);
    MPI_Type_free(&type);
}

static MPI_Datatype made;

CASE(local_array)
{
    int cells[200] = {0}; /* local_array */
    MPI_Bcast(cells + 50, 150 + bad, MPI_INT, 0, WORLD);
}

CASE(callers_array)
{
    double cells[5] = {0}; /* callers_array */
    use(cells, 5 + bad, MPI_DOUBLE);
}

/* On x86-64 the last arguments are pushed, which moves the stack pointer. */
CASE(many_arguments)
{
    long from[4] = {0};
    long into[3]; /* many_arguments */
    MPI_Sendrecv(from, 3, MPI_LONG, 0, 0, into, 3 + bad, MPI_LONG, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

CASE(variable_length)
{
    int cells[six][2]; /* variable_length */
    memset(cells, 0, sizeof cells);
    MPI_Bcast(cells, 12 + bad, MPI_INT, 0, WORLD);
}

CASE(unnamed_local)
{
    int cells[4] = {0};
    int *volatile pointer = cells;
    MPI_Bcast(pointer, bad ? 400 : 4, MPI_INT, 0, WORLD);
}

/* The scopes, the literal and the later variables may all share one place. */
CASE(shared_places)
{
    for (int i = 0; i < six; i++) {
        if (i % 2) {
            float small[16] = {0};
            MPI_Bcast(small, 16, MPI_FLOAT, 0, WORLD);
        } else {
            long large[64] = {0};
            MPI_Bcast(large, 64, MPI_LONG, 0, WORLD);
        }
    }
    short later[24];
    if (six)
        MPI_Bcast((double[128]){0}, 128, MPI_DOUBLE, 0, WORLD);
    memset(later, 0, sizeof later);
    MPI_Bcast(later, 24, bad ? MPI_UNSIGNED_SHORT : MPI_SHORT, 0, WORLD);
}

static float grid[10][10]; /* static_array */

CASE(static_array)
{
    use(grid[9], 10 + bad, MPI_FLOAT);
}

CASE(static_type)
{
    static long total; /* static_type */
    use(&total, 1, bad ? MPI_DOUBLE : MPI_LONG_LONG);
    /* A tail call would leave no trace of the call that names it. */
    six = 6;
}

CASE(column)
{
    MPI_Type_vector(10 + bad, 1, 10, MPI_FLOAT, &made);
    use_once(&grid[0][3], 1, made);
}

CASE(backward)
{
    MPI_Type_vector(10 + bad, 1, -10, MPI_FLOAT, &made);
    use_once(grid[9], 1, made);
}

CASE(scalar_type)
{
    int count = 0; /* scalar_type */
    MPI_Bcast(&count, 1, bad ? MPI_FLOAT : MPI_INT, 0, WORLD);
}

CASE(pointer_itself)
{
    double *values = calloc(1, sizeof *values); /* pointer_itself */
    MPI_Bcast(bad ? (void *)&values : values, 1, MPI_DOUBLE, 0, WORLD);
    MPI_Bcast(&values, 1, MPI_AINT, 0, WORLD);
    free(values);
}

struct particle {
    int id;
    char kind;
    double mass;
};

static MPI_Datatype particle_type(MPI_Aint place_of_mass)
{
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){0, 4, place_of_mass},
                           (MPI_Datatype[]){MPI_INT, MPI_CHAR, MPI_DOUBLE}, &made);
    MPI_Type_commit(&made);
    return made;
}

CASE(displacement)
{
    struct particle particles[3] = {0}; /* displacement */
    MPI_Bcast(particles, 3, particle_type(bad ? 5 : 8), 0, WORLD);
    MPI_Type_free(&made);
}

CASE(struct_on_heap)
{
    struct particle *particles = calloc(3, sizeof *particles); /* struct_on_heap */
    MPI_Bcast(particles, 3, particle_type(bad ? 5 : 8), 0, WORLD);
    MPI_Type_free(&made);
    free(particles);
}

/* A datatype may lead from one variable to others, each of which has to hold its part. */
CASE(several_variables)
{
    int first = 0, second = 0;
    static double third[2]; /* several_variables */
    float *fourth = calloc(3, sizeof *fourth);
    MPI_Aint at[] = {(MPI_Aint)&first, (MPI_Aint)&second, (MPI_Aint)third, (MPI_Aint)fourth};
    const int lengths[] = {1, 1, 2 + bad, 3};
    const MPI_Datatype types[] = {MPI_INT, MPI_INT, MPI_DOUBLE, MPI_FLOAT};
    MPI_Type_create_struct(4, lengths, at, types, &made);
    use_once(MPI_BOTTOM, 1, made);
    for (int i = 3; i >= 0; i--)
        at[i] -= at[0];
    MPI_Type_create_struct(4, lengths, at, types, &made);
    use_once(&first, 1, made);
    MPI_Type_create_hvector(2, 1, at[1], MPI_INT, &made);
    use_once(&first, 1, made);
    free(fourth);
}

CASE(any_type)
{
    _Alignas(double) char bytes[64] = {0};
    union {
        long whole;
        float halves[2];
    } either = {0};
    double complex wave[2] = {0};
    enum { OFF, ON } state = OFF;
    bool flag = false;
    size_t length = 0;
    struct {
        double x, y, z;
    } points[4] = {0};
    struct {
        double value;
        int rank;
    } pair = {0};
    struct particle particle = {0};
    use(bytes + 8, 7, MPI_DOUBLE);
    use(&either, 1, MPI_DOUBLE);
    use(wave, 4, MPI_DOUBLE);
    use(points, 6, MPI_C_DOUBLE_COMPLEX);
    use(&points[1].y, 5, MPI_DOUBLE);
    use(&state, 1, MPI_INT);
    use(&flag, 1, MPI_C_BOOL);
    use(&length, 1, MPI_AINT);
    use(&particle, sizeof particle, MPI_BYTE);
    use(&particle, sizeof particle, MPI_CHAR);
    use(&pair, 1, bad ? MPI_LONG_INT : MPI_DOUBLE_INT);

    /* The heap has no declared types. */
    double *pool = calloc(8, sizeof *pool);
    MPI_Bcast(pool, 16, MPI_INT, 0, WORLD);
    free(pool);
}

struct row {
    float *values;
};

/* Arrays that only give room to objects of other types. */
CASE(pools)
{
    static uint64_t pool[8];
    volatile struct row row = {(float *)pool + six};
    MPI_Bcast(row.values, 4, MPI_FLOAT, 0, WORLD);
    max_align_t room[2] = {0};
    MPI_Bcast(room, 4, MPI_DOUBLE, 0, WORLD);
}

CASE(short_block)
{
    char *text = calloc(5, 1); /* short_block */
    use(text, 5 + bad, MPI_CHAR);
    free(text);
}

/* Blocks of every level of the module's records, each used at its end. */
CASE(inner_pointer)
{
    for (size_t bytes = 3; bytes < 200000000; bytes = bytes * 3 + 1) {
        char *block = malloc(bytes); /* inner_pointer */
        use(block + bytes - 2, 2 + (bad && bytes > 50000000), MPI_CHAR);
        use(block + bytes, 0, MPI_CHAR);
        free(block);
    }
}

CASE(resized_block)
{
    void *block = NULL;
    if (posix_memalign(&block, 256, 100) != 0)
        abort();
    use(block, (int)malloc_usable_size(block), MPI_BYTE);
    for (int bytes = 4000; bytes >= 40; bytes /= 10) {
        block = realloc(block, (size_t)bytes); /* resized_block */
        use(block, bad ? 4000 : bytes, MPI_BYTE);
    }
    free(block);
}

// NOLINTBEGIN(clang-analyzer-unix.Malloc): these cases use freed memory on purpose.
static void free_if(bool condition, void *volatile block)
{
    if (condition)
        free(block); /* freed */
    six = 6;
}

CASE(freed_block)
{
    for (int i = 0; i < 2; i++) {
        int *block = calloc(4, sizeof *block);
        free_if(bad && i, block);
        use(block, 4, MPI_INT);
        free(block);
    }
}

/* What was a block may be mapped again, as something larger. */
CASE(unmapped)
{
    const size_t bytes = 64 << 20;
    free_if(true, malloc(bytes / 2));
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bad)
        munmap(memory + bytes / 2, bytes / 2);
    use(memory + bytes / 2 - 8, 16, MPI_BYTE);
    munmap(memory, bytes);
}

CASE(mpi_block)
{
    int *block;
    MPI_Alloc_mem(40, MPI_INFO_NULL, &block); /* mpi_block */
    use(block + 1, 9 + bad, MPI_INT);
    MPI_Free_mem(block);
}

CASE(freed_mpi_block)
{
    int *block;
    MPI_Alloc_mem(40, MPI_INFO_NULL, &block);
    if (bad)
        MPI_Free_mem(block); /* freed_mpi_block */
    use(block, 10, MPI_INT);
    MPI_Free_mem(block);
}

CASE(allocated_window)
{
    int *base;
    MPI_Win win;
    MPI_Win_allocate(40, 1, MPI_INFO_NULL, WORLD, &base, &win); /* allocated_window */
    use(base + 1, 9 + bad, MPI_INT);
    MPI_Win_free(&win);
    MPI_Win_allocate_shared(80, 1, MPI_INFO_NULL, WORLD, &base, &win);
    use(base, 20, MPI_INT);
    MPI_Win_free(&win);
}

/* Only the bytes that are used count, and not the stated size. */
static void pack_and_unpack(int packed, int unpacked)
{
    char *bytes = calloc(10, 1); /* packed */
    int cells[3] = {0}, position = 0;
    MPI_Pack(cells, packed, MPI_INT, bytes, 100, &position, WORLD);
    position = 4;
    MPI_Unpack(bytes, 100, &position, cells, unpacked, MPI_INT, WORLD);
    free(bytes);
}

CASE(short_to_pack)
{
    pack_and_unpack(2 + bad, 1);
}

CASE(short_to_unpack)
{
    pack_and_unpack(2, 1 + bad);
}

CASE(freed_in_use)
{
    int *block = calloc(4, sizeof *block), received[4];
    MPI_Request request;
    MPI_Isend(block, 4, MPI_INT, 0, 0, WORLD, &request);
    free_if(bad, block);
    for (int i = 0; i < 1000; i++)
        free(memset(malloc(16), six, 16));
    MPI_Recv(received, 4, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    free_if(!bad, block);
}

static __attribute__((noinline)) void post(const int *callers, MPI_Request *request)
{
    const int own = 0;
    MPI_Isend(bad ? &own : callers, 1, MPI_INT, 0, 0, WORLD, request);
}

CASE(returned_frame)
{
    int value = 0, received;
    MPI_Request request;
    post(&value, &request);
    MPI_Recv(&received, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(short_window)
{
    int cells[4] = {0}; /* short_window */
    MPI_Win win;
    MPI_Win_create(cells, 16 + bad, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_free(&win);
}

static int free_memory(MPI_Win win, int key, void *block, void *unused)
{
    free_if(!bad, block);
    return MPI_SUCCESS;
}

CASE(freed_window)
{
    void *block = calloc(1, 16);
    MPI_Win win;
    MPI_Win_create(block, 16, 1, MPI_INFO_NULL, WORLD, &win);
    int key;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, free_memory, &key, NULL);
    MPI_Win_set_attr(win, key, block);
    MPI_Win_free_keyval(&key);
    free_if(bad, block);
    MPI_Win_free(&win);
}

CASE(moved_attachment)
{
    void *block = calloc(1, 16), *volatile attached = block;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_attach(win, attached, 16);
    if (bad)
        block = realloc(block, 4096); /* moved_attachment */
    MPI_Win_detach(win, attached);
    free(block);
    MPI_Win_free(&win);
}

CASE(freed_origin)
{
    void *block = calloc(1, 16), *base;
    MPI_Win win;
    MPI_Win_allocate(16, 1, MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Win_lock_all(0, win);
    MPI_Put(block, 16, MPI_BYTE, 0, 0, 16, MPI_BYTE, win);
    free_if(bad, block);
    MPI_Win_unlock_all(win);
    free_if(!bad, block);
    MPI_Win_free(&win);
}
// NOLINTEND(clang-analyzer-unix.Malloc)

CASE(short_send_buffer)
{
    static char room[100]; /* short_send_buffer */
    void *address;
    int size;
    MPI_Buffer_attach(room, 100 + bad);
    MPI_Buffer_detach(&address, &size);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 100);
    MPI_Buffer_detach(&address, &size);
}

static void *allocate_and_use(void *comm)
{
    int cells[8] = {0}; /* threads */
    for (int i = 1; i <= 2000; i++) {
        char *block = calloc((size_t)i, 1);
        MPI_Bcast(block + i / 2, i - i / 2, MPI_CHAR, 0, *(MPI_Comm *)comm);
        free(block);
    }
    MPI_Bcast(cells, 8, bad ? MPI_FLOAT : MPI_INT, 0, *(MPI_Comm *)comm);
    return NULL;
}

CASE(threads)
{
    pthread_t ids[3];
    MPI_Comm comms[3];
    for (int i = 0; i < 3; i++) {
        MPI_Comm_dup(WORLD, &comms[i]);
        pthread_create(&ids[i], NULL, allocate_and_use, &comms[i]);
    }
    for (int i = 0; i < 3; i++) {
        pthread_join(ids[i], NULL);
        MPI_Comm_free(&comms[i]);
    }
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    bad = argc > 1;
#define RUN(name)                                                                                  \
    if (!bad || strcmp(argv[1], #name) == 0)                                                       \
    name()
    RUN(local_array);
    RUN(callers_array);
    RUN(many_arguments);
    RUN(variable_length);
    RUN(unnamed_local);
    RUN(shared_places);
    RUN(static_array);
    RUN(static_type);
    RUN(column);
    RUN(backward);
    RUN(scalar_type);
    RUN(pointer_itself);
    RUN(displacement);
    RUN(struct_on_heap);
    RUN(several_variables);
    RUN(any_type);
    RUN(pools);
    RUN(short_block);
    RUN(inner_pointer);
    RUN(resized_block);
    RUN(freed_block);
    RUN(unmapped);
    RUN(mpi_block);
    RUN(freed_mpi_block);
    RUN(allocated_window);
    RUN(short_to_pack);
    RUN(short_to_unpack);
    RUN(freed_in_use);
    RUN(returned_frame);
    RUN(short_window);
    RUN(freed_window);
    RUN(moved_attachment);
    RUN(freed_origin);
    RUN(short_send_buffer);
    RUN(threads);
    MPI_Finalize();
}
