/* Opening files, and looking at them without MPI. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

enum { NEW_FILE = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE };

/* From keys and values in turn, up to a NULL. */
static inline MPI_Info info_of(const char *const *words)
{
    MPI_Info info;
    MPI_Info_create(&info);
    for (; *words; words += 2)
        MPI_Info_set(info, words[0], words[1]);
    return info;
}

#define INFO(...) info_of((const char *[]){__VA_ARGS__, NULL})

/* Frees the info. The file's errors are fatal. */
static inline MPI_File open_file(MPI_Comm comm, const char *name, int amode, MPI_Info info)
{
    MPI_File file;
    CHECK_EQUAL(MPI_File_open(comm, name, amode, info, &file), MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    if (info != MPI_INFO_NULL)
        MPI_Info_free(&info);
    return file;
}

/* Frees the filetype. */
static inline void set_view(MPI_File file, MPI_Offset displacement, MPI_Datatype etype,
                            MPI_Datatype filetype, const char *datarep)
{
    MPI_Type_commit(&filetype);
    CHECK_EQUAL(MPI_File_set_view(file, displacement, etype, filetype, datarep, MPI_INFO_NULL), 0);
    MPI_Type_free(&filetype);
}

/* `count` elements in every `period`. */
static inline MPI_Datatype spaced(int count, int period, MPI_Datatype element)
{
    MPI_Datatype type;
    MPI_Type_create_subarray(1, &period, &count, &(int){0}, MPI_ORDER_C, element, &type);
    return type;
}

static inline int count_of(const MPI_Status *status, MPI_Datatype type)
{
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

/* Returns the file's size, of which at most `room` bytes are read. */
static inline long read_plainly(const char *name, void *contents, size_t room)
{
    int fd = open(name, O_RDONLY);
    /* An NFS client trusts its cache while it has the file open for writing. */
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    CHECK(fd >= 0 && read(fd, contents, room) >= 0);
    long size = lseek(fd, 0, SEEK_END);
    close(fd);
    return size;
}

static inline void write_plainly(const char *name, const void *contents, size_t bytes)
{
    int fd = open(name, O_WRONLY | O_CREAT, 0600);
    CHECK(fd >= 0 && write(fd, contents, bytes) == (ssize_t)bytes && ftruncate(fd, bytes) == 0);
    close(fd);
}

/* How many reads ("syscr:") or writes ("syscw:") this process has made; or of how many bytes
 * ("wchar:"). */
static inline long calls(const char *kind)
{
    char text[512] = "";
    int fd = open("/proc/self/io", O_RDONLY);
    CHECK(read(fd, text, sizeof text - 1) > 0);
    close(fd);
    return strtol(strstr(text, kind) + strlen(kind), NULL, 10);
}
