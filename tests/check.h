/* Assertions and random numbers for the test programs. A failed check ends the job. */
#pragma once

#include <mpi.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, "%s", #condition))
#define CHECK_THAT(condition, ...)                                                                 \
    ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, __VA_ARGS__))
#define CHECK_EQUAL(actual, expected)                                                              \
    check_equal(__FILE__, __LINE__, #actual, (long long)(actual), (long long)(expected))
/* The call fails with that error class, and its message contains that text. */
#define CHECK_ERROR(call, class, text) check_error(__FILE__, __LINE__, #call, call, class, text)

__attribute__((noreturn, format(printf, 3, 4))) static inline void
check_failed(const char *file, int line, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s:%d: check failed: %s\n", file, line, text);
    _Exit(1);
}

static inline void check_equal(const char *file, int line, const char *what, long long actual,
                               long long expected)
{
    if (actual != expected)
        check_failed(file, line, "%s is %lld, not %lld", what, actual, expected);
}

static inline void check_error(const char *file, int line, const char *call, int code,
                               int expected_class, const char *text)
{
    char message[MPI_MAX_ERROR_STRING];
    int actual_class, length;
    MPI_Error_class(code, &actual_class);
    MPI_Error_string(code, message, &length);
    if (actual_class != expected_class || !strstr(message, text))
        check_failed(file, line, "%s gave class %d, \"%s\"; expected class %d, \"%s\"", call,
                     actual_class, message, expected_class, text);
}

static inline int world_rank(void)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

static inline int world_size(void)
{
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    return size;
}

/* The same seed gives the same numbers, from 0 to limit - 1, on every rank and machine. */
static inline int random_below(uint64_t *state, int limit)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int)((*state >> 33) % (uint64_t)limit);
}

/* A number from /proc/self/status, such as "VmSize" in KiB. */
static inline long process_status(const char *name)
{
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status);
    char line[256];
    do
        CHECK(fgets(line, sizeof line, status));
    while (strncmp(line, name, strlen(name)) != 0);
    fclose(status);
    return strtol(line + strlen(name) + 1, NULL, 10);
}

/* The key's value, valid until the next call; "" if it has none. */
static inline const char *info_value(MPI_Info info, const char *key)
{
    static char value[MPI_MAX_INFO_VAL + 1];
    int found;
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &found);
    return found ? value : "";
}
