#include "wireup/slurm/credential.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/settings.h"
#include "wireup/proof.h"

#define BIND(library, name) (*(void **)&munge.name = dlsym(library, "munge_" #name))

enum { OPTION_CIPHER = 0, CIPHER_AES128 = 4, OPTION_READER = 9, ALREADY_DECODED = 17 };
enum { FOLDERS = 2 };

static struct {
    void *(*ctx_create)(void);
    int (*ctx_set)(void *context, int option, ...);
    void (*ctx_destroy)(void *context);
    int (*encode)(char **text, void *context, const void *payload, int bytes);
    int (*decode)(const char *text, void *context, void **payload, int *bytes, uid_t *user,
                  gid_t *group);
    const char *(*strerror)(int error);
} munge;

static bool load_munge(struct kn_reason *why)
{
    void *library = dlopen("libmunge.so.2", RTLD_LAZY | RTLD_LOCAL);
    return (library && BIND(library, ctx_create) && BIND(library, ctx_set) &&
            BIND(library, ctx_destroy) && BIND(library, encode) && BIND(library, decode) &&
            BIND(library, strerror)) ||
           kn_decline(why, "%s", dlerror());
}

static bool encode(const uint8_t *secret, struct kn_credential *credential, struct kn_reason *why)
{
    void *context = load_munge(why) ? munge.ctx_create() : NULL;
    if (!context)
        return false;
    char *text = NULL;
    int error = munge.ctx_set(context, OPTION_CIPHER, CIPHER_AES128)
                    ?: munge.ctx_set(context, OPTION_READER, geteuid())
                    ?: munge.encode(&text, context, secret, KN_KEY_BYTES);
    munge.ctx_destroy(context);
    snprintf(credential->munge, sizeof credential->munge, "%s", text ?: "");
    free(text);
    return !error || kn_decline(why, "munge: %s", munge.strerror(error));
}

static bool decode(const struct kn_credential *credential, uint8_t *secret, struct kn_reason *why)
{
    if (!load_munge(why))
        return false;
    char text[sizeof credential->munge + 1] = "";
    memcpy(text, credential->munge, sizeof credential->munge);
    void *payload = NULL;
    int bytes = 0;
    uid_t user;
    int error = munge.decode(text, NULL, &payload, &bytes, &user, NULL);
    /* Several Slurm nodes may share one munge daemon. */
    bool is_valid = !error || error == ALREADY_DECODED;
    bool is_ours = is_valid && user == geteuid() && bytes == KN_KEY_BYTES;
    if (is_ours)
        memcpy(secret, payload, KN_KEY_BYTES);
    free(payload);
    return is_ours || kn_decline(why, "munge: %s",
                                 is_valid ? "another user's credential" : munge.strerror(error));
}

static const char *path_in(int folder, const struct kn_credential *credential, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/.koine-%016" PRIx64, folder ? "." : kn_env("HOME") ?: ".",
             credential->file);
    return path;
}

static bool write_file(const char *path, const uint8_t *secret)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
    if (fd < 0)
        return false;
    bool written = write(fd, secret, KN_KEY_BYTES) == KN_KEY_BYTES;
    return close(fd) == 0 && written;
}

static bool read_file(const char *path, uint8_t *secret)
{
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct stat status;
    bool is_ours = fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
                   !(status.st_mode & (S_IRWXG | S_IRWXO)) &&
                   read(fd, secret, KN_KEY_BYTES) == KN_KEY_BYTES;
    close(fd);
    return is_ours;
}

int kn_credential_create(const uint8_t secret[KN_KEY_BYTES], struct kn_credential *credential)
{
    struct kn_reason why = {""};
    *credential = (struct kn_credential){0};
    if (encode(secret, credential, &why))
        return MPI_SUCCESS;
    kn_random(&credential->file, sizeof credential->file);
    credential->file |= 1;
    char path[PATH_MAX];
    bool written = false;
    for (int folder = 0; folder < FOLDERS; folder++)
        written |= write_file(path_in(folder, credential, path), secret);
    if (written)
        return MPI_SUCCESS;
    kn_credential_remove(credential);
    return kn_fail(MPI_ERR_OTHER,
                   "they cannot prove that they are one user's, with neither munge "
                   "(%s) nor a home or working directory to write in",
                   why.text);
}

void kn_credential_remove(const struct kn_credential *credential)
{
    char path[PATH_MAX];
    for (int folder = 0; credential->file && folder < FOLDERS; folder++)
        unlink(path_in(folder, credential, path));
}

bool kn_credential_decode(const struct kn_credential *credential, uint8_t secret[KN_KEY_BYTES],
                          struct kn_reason *why)
{
    if (!credential->file)
        return decode(credential, secret, why);
    char path[PATH_MAX];
    for (int folder = 0; folder < FOLDERS; folder++)
        if (read_file(path_in(folder, credential, path), secret))
            return true;
    return kn_decline(why, "the first node has no munge, and shares neither the home nor the "
                           "working directory with this one");
}

bool kn_credential_inspect(struct kn_reason *what)
{
    *what = load_munge(what) ? (struct kn_reason){"built in, with libmunge"}
                             : (struct kn_reason){"built in; without libmunge, it needs a shared "
                                                  "home or working directory"};
    return true;
}
