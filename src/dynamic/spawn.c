/* Spawning. The root opens a port and has mpiexec start a new job, which connects to it. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/escape.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/thread_sanitizer.h"
#include "comm/memory_kinds.h"
#include "core_api.h"
#include "create/bytes.h"
#include "dynamic/dynamic.h"
#include "dynamic/groups.h"
#include "dynamic/mpiexec.h"
#include "dynamic/names.h"
#include "dynamic/port.h"
#include "dynamic/scope.h"
#include "object/errhandler.h"
#include "object/error_class.h"
#include "object/front_end.h"
#include "wireup/failed.h"
#include "wireup/stream.h"
#include "wireup/wireup.h"

#define PARENT_KEY "koine-parent"
#define NAME_KEY "koine-name"
#define ERRHANDLER_KEY "mpi_initial_errhandler"

/* What the root was given. `arguments` may be NULL, and so may each of its elements. */
struct programs {
    int count;
    char *const *commands, **const *arguments;
    const int *ranks;
    struct kn_info *const *infos;
};

static int check_programs(const struct programs *programs, int *total)
{
    if (!programs->count || !programs->commands)
        return kn_fail(MPI_ERR_ARG, "there is no command to spawn");
    int64_t sum = 0;
    for (int i = 0; i < programs->count; i++) {
        if (!programs->commands[i] || !*programs->commands[i])
            return kn_fail(MPI_ERR_ARG, "command %d is empty", i);
        sum += programs->ranks[i];
        if (programs->ranks[i] < 0 || sum > INT_MAX)
            return kn_fail(MPI_ERR_ARG, "array_of_maxprocs[%d] is %d, which is too %s", i,
                           programs->ranks[i], sum > INT_MAX ? "many" : "few");
        const char *errhandler = kn_info_find(programs->infos[i], ERRHANDLER_KEY);
        if (errhandler)
            KN_TRY(kn_errhandler_check_name(ERRHANDLER_KEY, errhandler));
    }
    *total = (int)sum;
    return MPI_SUCCESS;
}

static void write_field(FILE *text, const char *name, int number, const char *value)
{
    fputs(name, text);
    fprintf(text, number < 0 ? "=" : "%d=", number);
    kn_escape(text, value);
    fputc('\n', text);
}

/* Each line of the info key `env` sets a variable. */
static void write_variable(FILE *text, const char *name, const char *value)
{
    if (!value)
        return;
    fprintf(text, "%%0A%s=", name);
    kn_escape(text, value);
}

static void write_hints(FILE *text, const struct kn_info *info)
{
    static const char *const passed_on[] = {"wdir", "path", "host", "hosts"};
    int count = 0;
    for (size_t i = 0; i < KN_LENGTH(passed_on); i++) {
        const char *value = kn_info_find(info, passed_on[i]);
        if (value) {
            write_field(text, "info_key_", count, passed_on[i]);
            write_field(text, "info_val_", count++, value);
        }
    }
    fprintf(text, "info_key_%d=env\ninfo_val_%d=", count, count);
    kn_escape(text, kn_info_find(info, "env") ?: "");
    /* Whichever launch protocol the parents use, the children use mpiexec's. */
    write_variable(text, kn_settings[KOINE_WIREUP].name, "");
    write_variable(text, kn_settings[KOINE_INITIAL_ERRHANDLER].name,
                   kn_info_find(info, ERRHANDLER_KEY));
    write_variable(text, kn_settings[KOINE_MEMORY_KINDS].name,
                   kn_info_find(info, KN_MEMORY_KINDS_KEY));
    fputc('\n', text);
}

static void write_program(FILE *text, const struct programs *programs, int index, const char *port)
{
    fprintf(text,
            "mcmd=spawn\nescaped=1\nnprocs=%d\ntotspawns=%d\nspawnssofar=%d\nparents=%d\n"
            "awaited=%s\npreput_key_0=" PARENT_KEY "\npreput_val_0=%s\n",
            programs->ranks[index], programs->count, index + 1, kn_job.size, port, port);
    fprintf(text, "preput_key_1=" KN_FAMILY_KEY "\npreput_val_1=%s\n",
            kn_job_family_write((char[KN_FAMILY_TEXT_BYTES]){0}));
    fprintf(text, "preput_key_2=" NAME_KEY "\npreput_val_2=%llx\n",
            (unsigned long long)kn_job.name);
    if (kn_failed_count())
        fputs("after_failure=1\n", text);
    write_field(text, "execname", -1, programs->commands[index]);
    char **arguments = programs->arguments ? programs->arguments[index] : NULL;
    for (int i = 0; arguments && arguments[i]; i++)
        write_field(text, "arg", i + 1, arguments[i]);
    char directory[PATH_MAX];
    if (getcwd(directory, sizeof directory))
        write_field(text, "cwd", -1, directory);
    write_hints(text, programs->infos[index]);
    fputs("endcmd\n", text);
}

static int check_reply(int rc, const struct kn_mpiexec_reply *reply)
{
    if (rc != MPI_SUCCESS)
        return rc == MPI_ERR_ARG ? rc : MPI_ERR_SPAWN;
    if (kn_pmi_succeeded(&reply->message))
        return MPI_SUCCESS;
    char why[MPI_MAX_ERROR_STRING];
    kn_unescape(kn_pmi_text(&reply->message, "msg"), why, sizeof why);
    return kn_fail(MPI_ERR_SPAWN, "%s", why);
}

static int launch(const struct programs *programs, const char *port)
{
    struct kn_mpiexec_request request;
    struct kn_mpiexec_reply reply;
    kn_mpiexec_begin(&request);
    for (int i = 0; i < programs->count; i++)
        write_program(request.text, programs, i, port);
    return check_reply(kn_mpiexec_ask(&request, &reply), &reply);
}

struct spawn_watchdog {
    struct kn_accept_watchdog base;
    const char *port;
    int64_t last_check;
};

/* A child that ends before MPI_Init never connects, so mpiexec is asked whether one has. */
static int check_children(struct kn_accept_watchdog *base)
{
    struct spawn_watchdog *watchdog = (struct spawn_watchdog *)base;
    int64_t now = kn_now();
    if (now - watchdog->last_check < 10 * KN_MILLISECOND)
        return MPI_SUCCESS;
    watchdog->last_check = now;
    struct kn_mpiexec_reply reply;
    return check_reply(kn_mpiexec_ask_line(&reply, "cmd=spawn_status awaited=%s", watchdog->port),
                       &reply);
}

static int start_children(const struct programs *programs, const struct kn_comm *parents,
                          struct kn_comm **pair)
{
    char port[MPI_MAX_PORT_NAME];
    KN_TRY(kn_mpiexec_require());
    if (kn_open_port(NULL, port) != MPI_SUCCESS)
        return MPI_ERR_SPAWN;
    int rc = launch(programs, port);
    if (rc == MPI_SUCCESS)
        rc = kn_port_accept(port, parents,
                            &(struct spawn_watchdog){{check_children}, port, kn_now()}.base, pair);
    kn_close_port(port);
    return rc;
}

/* A fault that the parents' communicator does not explain is the death of a child. */
static int blame_children(const struct kn_comm *parents, int rc)
{
    KN_HOLD(kn_endpoint_of(&parents->base));
    if (!kn_is_ulfm_error(rc) || parents->base.has_failed_member || kn_comm_fault(&parents->base))
        return rc;
    return kn_fail(MPI_ERR_SPAWN, "a child has died in MPI_Init");
}

int kn_comm_spawn_multiple(int count, char **array_of_commands, char ***array_of_argv,
                           const int array_of_maxprocs[], struct kn_info *const array_of_info[],
                           int root, struct kn_comm *comm, struct kn_comm **intercomm,
                           int array_of_errcodes[])
{
    KN_TRY(kn_comm_check_inter("comm", comm, false));
    struct programs programs = {count, array_of_commands, array_of_argv, array_of_maxprocs,
                                array_of_info};
    bool is_root = comm->base.rank == root;
    int total = 0, rc = is_root ? check_programs(&programs, &total) : MPI_SUCCESS;
    rc = kn_bcast_bytes(&total, sizeof total, root, comm) ?: rc;
    if (rc != MPI_SUCCESS && !is_root)
        total = 0;

    struct kn_comm *pair = NULL;
    if (is_root && rc == MPI_SUCCESS)
        rc = start_children(&programs, comm, &pair);
    rc = kn_groups_connect(comm, root, KN_SIDE_SERVER, rc, pair, intercomm);
    rc = kn_error_capture(blame_children(comm, rc));
    for (int i = 0; array_of_errcodes != MPI_ERRCODES_IGNORE && i < total; i++)
        array_of_errcodes[i] = kn_front_end.code_out(rc);
    return rc;
}

int kn_comm_spawn(const char *command, char **argv, int maxprocs, struct kn_info *info, int root,
                  struct kn_comm *comm, struct kn_comm **intercomm, int array_of_errcodes[])
{
    return kn_comm_spawn_multiple(1, (char **)&command, &argv, &maxprocs, &info, root, comm,
                                  intercomm, array_of_errcodes);
}

/* "" unless MPI_Comm_spawn started this job: another MPI's program may have asked mpiexec to. */
static int read_from_parents(const char *key, char value[MPI_MAX_PORT_NAME])
{
    struct kn_mpiexec_reply reply;
    KN_TRY(kn_mpiexec_ask_line(&reply, "cmd=get_my_kvsname"));
    KN_TRY(kn_mpiexec_ask_line(&reply, "cmd=get kvsname=%s key=%s",
                               kn_pmi_text(&reply.message, "kvsname"), key));
    snprintf(value, MPI_MAX_PORT_NAME, "%s",
             kn_pmi_succeeded(&reply.message) ? kn_pmi_text(&reply.message, "value") : "");
    return MPI_SUCCESS;
}

int kn_dynamic_prepare(void)
{
    char name[MPI_MAX_PORT_NAME] = "";
    if (kn_mpiexec_is_launcher() && kn_env("PMI_SPAWNED"))
        KN_TRY(read_from_parents(NAME_KEY, name));
    if (*name)
        kn_job.name = strtoull(name, NULL, 16);
    return MPI_SUCCESS;
}

/* An error in MPI_Init ends all jobs. With fault tolerance, the children alone end. */
static int fail_to_meet_parents(int code)
{
    char why[MPI_MAX_ERROR_STRING];
    kn_error_string(kn_error_capture(code), why, &(int){0});
    if (!kn_job.tolerates_failures)
        return kn_fail(kn_error_class_of(code), "the parents cannot be reached: %s", why);
    if (kn_job.rank == 0)
        kn_warn("the spawn of this job has failed, so its ranks exit: %s", why);
    kn_exit_at_once(EXIT_FAILURE);
}

int kn_dynamic_start(void)
{
    char port[MPI_MAX_PORT_NAME] = "";
    if (kn_mpiexec_is_launcher() && kn_env("PMI_SPAWNED"))
        KN_TRY(read_from_parents(PARENT_KEY, port));
    if (!*port)
        return MPI_SUCCESS;
    char family[MPI_MAX_PORT_NAME];
    KN_TRY(read_from_parents(KN_FAMILY_KEY, family));
    kn_job_family_join(family);
    struct kn_comm *pair = NULL, *children = kn_comm_over_range(0, kn_job.size, KN_CONTEXT_RUNTIME);
    int rc = kn_job.rank == 0 ? kn_port_connect(port, children, KN_NEVER, &pair) : MPI_SUCCESS;
    rc = kn_groups_connect(children, 0, KN_SIDE_CLIENT, rc, pair, &kn_parent_comm);
    kn_release(children);
    if (rc != MPI_SUCCESS)
        return fail_to_meet_parents(rc);
    kn_parent_comm->base.object.default_name = "MPI_COMM_PARENT";
    return MPI_SUCCESS;
}

void kn_dynamic_stop(void)
{
    kn_names_unpublish_all();
    kn_ports_close();
    kn_mpiexec_finalize();
}
