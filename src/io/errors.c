/* Error classes and handlers for files. */
#include "io/errors.h"

#include <errno.h>
#include <string.h>

#include "base/error.h"
#include "base/lock.h"
#include "core_api.h"
#include "io/file.h"
#include "object/errhandler.h"

struct kn_object *kn_file_or_null(struct kn_file *file)
{
    static struct kn_object null_file = {.kind = KN_FILE, .references = 1};
    if (!null_file.errhandler)
        null_file.errhandler = kn_retain(kn_errhandler_named(MPI_ERRORS_RETURN));
    /* Noted here, because the entry point's own checks fail before kn_file_set_view() is called. */
    if (file && strcmp(kn_call, "MPI_File_set_view") == 0)
        kn_file_view_invalidate(&file->view);
    return file ? &file->object : &null_file;
}

int kn_file_set_errhandler(struct kn_file *file, struct kn_errhandler *errhandler)
{
    return kn_errhandler_set(kn_file_or_null(file), errhandler);
}

int kn_file_get_errhandler(struct kn_file *file, struct kn_errhandler **errhandler)
{
    return kn_errhandler_get(kn_file_or_null(file), errhandler);
}

int kn_file_call_errhandler(struct kn_file *fh, int errorcode)
{
    return kn_errhandler_call(kn_file_or_null(fh), errorcode);
}

static int class_of(int error)
{
    switch (error) {
    case ENOENT:
        return MPI_ERR_NO_SUCH_FILE;
    case EEXIST:
        return MPI_ERR_FILE_EXISTS;
    case EACCES:
    case EPERM:
        return MPI_ERR_ACCESS;
    case EROFS:
        return MPI_ERR_READ_ONLY;
    case ENOSPC:
        return MPI_ERR_NO_SPACE;
    case EDQUOT:
        return MPI_ERR_QUOTA;
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOTDIR:
        return MPI_ERR_BAD_FILE;
    case EBUSY:
    case ETXTBSY:
    case KN_FOREIGN_LOCK:
        return MPI_ERR_FILE_IN_USE;
    case KN_ORPHANED_LOCK:
    case KN_LOST_MESSAGE:
        return kn_job.tolerates_failures ? MPIX_ERR_PROC_FAILED : MPI_ERR_IO;
    case ENOMEM:
        return MPI_ERR_NO_MEM;
    default:
        return MPI_ERR_IO;
    }
}

static const char *text_of(int error)
{
    if (error == KN_FOREIGN_LOCK)
        return "this program or another keeps the whole file locked, and ranks that share no "
               "memory need fcntl() locks of their own for atomic mode or a unique open";
    if (error == KN_NO_DIRECT_IO)
        return "the file system refuses O_DIRECT, and its cache could undo other nodes' writes; if "
               "one node alone uses the file, open it with MPI_MODE_UNIQUE_OPEN";
    if (error == KN_ORPHANED_LOCK)
        return "the range stays locked, and a rank that may have held the lock has failed";
    if (error == KN_LOST_MESSAGE)
        return "a rank that takes part in the collective access has failed";
    return strerror(error);
}

int kn_file_check_errno(int error, const char *action, const char *name)
{
    if (!error)
        return MPI_SUCCESS;
    return kn_fail(class_of(error), "cannot %s \"%.200s\": %s", action, name, text_of(error));
}
