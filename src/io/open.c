/* Opening, closing and deleting files. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fork.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/memory.h"
#include "coll/state.h"
#include "create/bytes.h"
#include "create/create.h"
#include "io/errors.h"
#include "io/file.h"
#include "io/ignore_case.h"
#include "object/errhandler.h"
#include "op/op.h"
#include "wireup/failed.h"

enum {
    DIRECTIONS = MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR,
    OPTIONS = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE | MPI_MODE_UNIQUE_OPEN |
              MPI_MODE_SEQUENTIAL | MPI_MODE_APPEND,
};

/* Programs name the file system for other MPIs; Koine finds it out. What looks like a prefix in
 * another letter case may be part of the name of a file that exists. */
static const char *path_of(const char *name)
{
    static const char *const prefixes[] = {"ufs:", "nfs:", "lustre:", "gpfs:", "xfs:", "panfs:"};
    for (size_t i = 0; i < KN_LENGTH(prefixes); i++) {
        const char *path = kn_after_word(name, prefixes[i]);
        if (path && (strncmp(name, prefixes[i], path - name) == 0 || access(name, F_OK) != 0))
            return path;
    }
    return name;
}

static int check_amode(int amode)
{
    const char *fault = NULL;
    if (amode & ~(DIRECTIONS | OPTIONS))
        fault = "has bits that are no MPI_MODE_ constant for files";
    else if (__builtin_popcount(amode & DIRECTIONS) != 1)
        fault = "must have exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR";
    else if (amode & MPI_MODE_RDONLY && amode & (MPI_MODE_CREATE | MPI_MODE_EXCL))
        fault = "joins MPI_MODE_RDONLY with MPI_MODE_CREATE or MPI_MODE_EXCL";
    else if (amode & MPI_MODE_RDWR && amode & MPI_MODE_SEQUENTIAL)
        fault = "joins MPI_MODE_RDWR with MPI_MODE_SEQUENTIAL";
    return fault ? kn_fail(MPI_ERR_AMODE, "amode is %d, which %s", amode, fault) : MPI_SUCCESS;
}

static void destroy(struct kn_object *object)
{
    struct kn_file *file = (struct kn_file *)object;
    kn_disk_close(&file->disk);
    if (file->directory >= 0)
        close(file->directory);
    kn_file_view_release(&file->view);
    kn_release(file->assertions);
    kn_release(file->comm);
    free(file->collective_buffer);
    free(file->name);
    free(file);
}

static struct kn_file *new_file(const char *name, int amode)
{
    struct kn_file *file = KN_NEW(struct kn_file);
    *file = (struct kn_file){
        .object = KN_OBJECT(KN_FILE, destroy),
        .name = kn_copy_string(name),
        .amode = amode,
        .directory = AT_FDCWD,
        .disk = KN_CLOSED_DISK,
        .assertions = kn_info_new(),
        .view = kn_file_view_of_bytes(),
    };
    KN_UNLOCKED(file->path = path_of(file->name));
    file->object.errhandler = kn_retain(kn_file_or_null(NULL)->errhandler);
    return file;
}

static int open_disk(struct kn_file *file, int flags, struct kn_new_file *wanted)
{
    flags |= file->amode & MPI_MODE_RDONLY   ? O_RDONLY
             : file->amode & MPI_MODE_WRONLY ? O_WRONLY
                                             : O_RDWR;
    int error;
    KN_UNLOCKED(error = kn_disk_open(&file->disk, file->path, flags, wanted, &file->disk_info));
    return error;
}

static int open_first(struct kn_file *file, struct kn_new_file wanted)
{
    int flags = 0;
    if (file->amode & MPI_MODE_CREATE)
        flags = O_CREAT | (file->amode & MPI_MODE_EXCL ? O_EXCL : 0);
    KN_TRY(kn_file_check_errno(open_disk(file, flags, &wanted), "open", file->name));
    if (wanted.refusal)
        kn_warn("\"%.200s\" has the default striping, since Lustre refused the hints: %s",
                file->name, strerror(wanted.refusal));
    return MPI_SUCCESS;
}

/* For a rank that may have to delete the file. */
static int keep_directory(struct kn_file *file)
{
    if (!(file->amode & MPI_MODE_DELETE_ON_CLOSE) || *file->path == '/')
        return MPI_SUCCESS;
    /* The program may be in another directory when it closes the file. */
    file->directory = open(".", O_PATH | O_CLOEXEC);
    return kn_file_check_errno(file->directory < 0 ? errno : 0, "open", ".");
}

/* An NFS client remembers that a name was missing, until it opens the directory again. */
static void revisit_directory(const char *path)
{
    char *copy = kn_copy_string(path);
    int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        close(fd);
    free(copy);
}

static int not_shared(const struct kn_file *file, int class, const char *finding)
{
    return kn_fail(class,
                   "\"%.200s\" %s; name a file on a file system that all the nodes share, or open "
                   "it on a communicator of one node",
                   file->name, finding);
}

/* Never creates: a node that does not share the directory would write a file of its own. */
static int open_after_first(struct kn_file *file)
{
    int error = open_disk(file, 0, &(struct kn_new_file){0});
    if (error == ENOENT) {
        KN_UNLOCKED(revisit_directory(file->path));
        error = open_disk(file, 0, &(struct kn_new_file){0});
    }
    if (error == ENOENT)
        return not_shared(file, MPI_ERR_NO_SUCH_FILE, "is missing, though rank 0 has opened it");
    return kn_file_check_errno(error, "open", file->name);
}

static int combine_disk_info(struct kn_file *file, bool *same_inode)
{
    struct kn_disk_info *disk_info = &file->disk_info;
    int64_t size = kn_file_is_rank_0(file) ? disk_info->size : 0;
    int64_t most[] = {disk_info->storage, disk_info->block,  size,
                      disk_info->is_fuse, disk_info->device, ~disk_info->device,
                      disk_info->inode,   ~disk_info->inode};
    KN_TRY(kn_allreduce(MPI_IN_PLACE, most, KN_LENGTH(most), kn_type_named(MPI_INT64_T),
                        kn_op_named(MPI_MAX), file->comm, KN_BLOCKING_FORM));
    *disk_info = (struct kn_disk_info){
        .storage = most[0], .block = most[1], .size = most[2], .is_fuse = most[3]};
    *same_inode = most[4] == ~most[5] && most[6] == ~most[7];
    return MPI_SUCCESS;
}

/* Each node may have a local file of that name, and even with the same numbers. */
static int check_same_file(struct kn_file *file, bool same_inode)
{
    if (file->disk_info.storage != KN_LOCAL_STORAGE || file->amode & MPI_MODE_RDONLY ||
        (same_inode && kn_hierarchy_of(file->comm)->nodes == 1))
        return MPI_SUCCESS;
    enum kn_lock_reach reach;
    KN_TRY(kn_file_probe_locks(file, &reach));
    if (reach == KN_LOCKS_REACH_SOME)
        return not_shared(file, MPI_ERR_BAD_FILE, "is not the same file for all the ranks");
    return MPI_SUCCESS;
}

static int open_everywhere(struct kn_file *file, struct kn_comm *comm, const struct kn_info *info)
{
    KN_TRY(kn_comm_clone(comm, false, &file->comm));
    kn_clone_prepare(file->comm);
    bool is_rank_0 = kn_file_is_rank_0(file);
    /* Until all are known to have come, revoking the program's communicator must end the wait. */
    KN_TRY(kn_file_agree_on(kn_group_may_be_tolerant(comm->group) ? comm : file->comm,
                            check_amode(file->amode), "amode", file->amode));
    const struct kn_new_file wanted = kn_hints_for_new_file(is_rank_0 ? info : NULL);
    int rc = is_rank_0 || kn_job.tolerates_failures ? keep_directory(file) : MPI_SUCCESS;
    if (rc == MPI_SUCCESS && is_rank_0)
        rc = open_first(file, wanted);
    KN_TRY(kn_file_agree(file->comm, rc));
    KN_TRY(kn_file_agree(file->comm, is_rank_0 ? MPI_SUCCESS : open_after_first(file)));
    bool same_inode;
    KN_TRY(combine_disk_info(file, &same_inode));
    KN_TRY(check_same_file(file, same_inode));
    KN_TRY(kn_hints_start(file, info, wanted.striping.unit));
    file->pointer = file->amode & MPI_MODE_APPEND ? file->disk_info.size : 0;
    return kn_shared_pointer_open(file, file->pointer);
}

int kn_file_open(struct kn_comm *comm, const char *filename, int amode, struct kn_info *info,
                 struct kn_file **fh)
{
    KN_TRY(kn_comm_check_inter("comm", comm, false));
    struct kn_file *file = new_file(filename, amode);
    int rc = open_everywhere(file, comm, info);
    if (rc != MPI_SUCCESS) {
        if (file->comm)
            rc = kn_clone_note_result(file->comm, rc);
        kn_shared_pointer_close(file);
        kn_file_free_locks(file);
        kn_release(file);
        return rc;
    }
    *fh = file;
    return MPI_SUCCESS;
}

static int close_disk(struct kn_file *file)
{
    int error = 0;
    if (file->dirty && file->hints.syncs_on_close && !(file->amode & MPI_MODE_DELETE_ON_CLOSE))
        KN_UNLOCKED(error = kn_disk_flush(&file->disk));
    /* The next open must not find what this client cached before other nodes wrote. */
    if (file->disk.policies[false].direct)
        KN_UNLOCKED(kn_disk_drop_cache(&file->disk));
    int late_error;
    KN_UNLOCKED(late_error = kn_disk_close(&file->disk));
    return kn_file_check_errno(error ? error : late_error, "write", file->name);
}

static int delete_closed(const struct kn_file *file)
{
    int error;
    KN_UNLOCKED(error = unlinkat(file->directory, file->path, 0) == 0 ? 0 : errno);
    return kn_file_check_errno(error == ENOENT ? 0 : error, "delete", file->name);
}

/* `is_to_delete` says whether this rank may yet have to delete the file, should this fail. */
static int close_together(struct kn_file *file, bool *is_to_delete)
{
    *is_to_delete = file->amode & MPI_MODE_DELETE_ON_CLOSE && file->disk.fd >= 0;
    KN_TRY(kn_file_check_members(file));
    /* Rank 0 is about to free memory that the others use until they have come. */
    if (file->disk.fd < 0)
        return kn_file_agree(file->comm, MPI_SUCCESS);
    KN_TRY(kn_file_agree(file->comm, kn_file_wait_for_accesses(file)));
    KN_TRY(kn_file_agree(file->comm, close_disk(file)));
    if (!*is_to_delete)
        return MPI_SUCCESS;
    *is_to_delete = !kn_file_is_rank_0(file);
    return kn_file_agree(file->comm, *is_to_delete ? MPI_SUCCESS : delete_closed(file));
}

static bool is_first_survivor(const struct kn_file *file)
{
    for (int rank = 0; rank < file->comm->base.rank; rank++)
        if (!kn_proc_has_failed(kn_procs_at(&file->comm->base.peers, rank)))
            return false;
    return true;
}

/* Its name may be a new file's by now. */
static bool is_deleted(const struct kn_file *file)
{
    struct stat status;
    int result;
    KN_UNLOCKED(result = fstat(file->disk.fd, &status));
    return result == 0 ? !status.st_nlink : errno == ESTALE;
}

/* After a fault the others may never come, or not have the file. */
static int close_alone(struct kn_file *file, bool is_to_delete)
{
    struct kn_request *split = file->split;
    file->split = NULL;
    if (split)
        kn_request_finish(split, NULL);
    kn_file_wait_for_accesses(file);
    is_to_delete = is_to_delete && is_first_survivor(file) && !is_deleted(file);
    const int rc = file->disk.fd >= 0 ? kn_error_capture(close_disk(file)) : MPI_SUCCESS;
    return (is_to_delete ? delete_closed(file) : MPI_SUCCESS) ?: rc;
}

/* After a failure that all ranks hear of, the handle stays valid so that it can be closed again. */
int kn_file_close(struct kn_file **fh)
{
    struct kn_file *file = *fh;
    if (kn_is_forked_child) {
        *fh = NULL;
        return MPI_SUCCESS;
    }
    bool is_to_delete;
    int rc = close_together(file, &is_to_delete);
    if (rc != MPI_SUCCESS) {
        rc = kn_error_capture(rc);
        if (!kn_clone_has_failed(file->comm))
            return rc;
        rc = kn_error_capture(close_alone(file, is_to_delete) ?: rc);
        kn_blame(&file->object);
    }
    kn_shared_pointer_close(file);
    kn_file_free_locks(file);
    kn_release(file);
    *fh = NULL;
    return rc;
}

int kn_file_delete(const char *filename, struct kn_info *info)
{
    int error;
    KN_UNLOCKED(error = unlink(path_of(filename)) == 0 ? 0 : errno);
    return kn_file_check_errno(error, "delete", filename);
}
