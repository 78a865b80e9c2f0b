#include "wireup/wireup.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fork.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/thread_sanitizer.h"
#include "wireup/choice.h"
#include "wireup/mutex.h"
#include "wireup/node.h"
#include "wireup/placement.h"
#include "wireup/pmi/connection.h"
#include "wireup/proof.h"
#include "wireup/slurm/step.h"
#include "wireup/stream.h"

struct kn_job kn_job = {.mpiexec_fd = -1, .shared_fd = -1};

/* NULL before the start and after the finish. It is atomic because an abort reads it without the
 * mutex. */
static const struct kn_launch_protocol *_Atomic protocol;
static bool has_exchanged;

void (*_Atomic kn_wireup_on_abort)(void);

int64_t kn_start_deadline(void)
{
    return kn_job.is_supervised ? KN_NEVER
                                : kn_running_time() + kn_setting_duration(KOINE_START_TIME);
}

void kn_let_rank_0_report(int own_rank)
{
    if (own_rank > 0)
        sleep(5);
}

int kn_fail_to_start_in_time(void)
{
    kn_let_rank_0_report(kn_job.rank);
    return kn_fail(MPI_ERR_OTHER, "some ranks did not call MPI_Init within KOINE_START_TIME; they "
                                  "may have died");
}

static char *format_key(char name[KN_KVS_KEY_BYTES], int owner, const char *topic)
{
    snprintf(name, KN_KVS_KEY_BYTES, "koine-%s-%d", topic, owner);
    return name;
}

static int put(int owner, const char *topic, const void *value, size_t bytes)
{
    char name[KN_KVS_KEY_BYTES];
    return kn_job.size == 1 ? MPI_SUCCESS
                            : protocol->put(format_key(name, owner, topic), value, bytes);
}

static int get(int owner, const char *topic, void *value, size_t *bytes)
{
    char name[KN_KVS_KEY_BYTES];
    format_key(name, owner, topic);
    if (!protocol || kn_job.size == 1)
        return kn_fail(MPI_ERR_INTERN, "there is no launcher to ask for %s", name);
    return protocol->get(owner, name, value, bytes);
}

static int get_exactly(int owner, const char *topic, void *to, size_t bytes)
{
    char value[KN_KVS_VALUE_BYTES];
    size_t found;
    KN_TRY(get(owner, topic, value, &found));
    if (found != bytes)
        return kn_fail(MPI_ERR_OTHER, "rank %d runs another version of Koine", owner);
    memcpy(to, value, bytes);
    return MPI_SUCCESS;
}

/* For a launcher that does not tell the placement, at the price of a second exchange. */
static int place_by_host_names(void)
{
    struct utsname system;
    uname(&system);
    uint64_t label = kn_hash_text(0, system.nodename);
    KN_TRY(put(kn_job.rank, "host", &label, sizeof label));
    KN_TRY(protocol->fence(NULL));
    for (int rank = 0; rank < kn_job.size; rank++) {
        KN_TRY(get_exactly(rank, "host", &label, sizeof label));
        kn_placement_add(label, 1);
    }
    return MPI_SUCCESS;
}

/* Open MPI's mpirun --with-ft sets the first of the other MPIs' variables. */
static bool wants_tolerance(void)
{
    const char *theirs = kn_env("OMPI_MCA_mpi_ft_enable") ?: kn_env("MPIR_CVAR_ENABLE_FT");
    if (theirs && !kn_env(kn_settings[KOINE_FAULT_TOLERANCE].name))
        kn_setting_override(KOINE_FAULT_TOLERANCE, theirs);
    return kn_setting_switch(KOINE_FAULT_TOLERANCE);
}

int kn_wireup_start(void)
{
    char job_name[KN_JOB_NAME_BYTES] = "";
    const struct kn_launch_protocol *chosen;
    KN_HOLD_WIREUP();
    kn_job.tolerates_failures = wants_tolerance();
    KN_TRY(kn_launch_protocol_choose(&chosen));
    protocol = chosen;
    int result = protocol->start(job_name);
    kn_log_join_job((struct kn_log_hooks){.rank = kn_job.rank, .abort = kn_wireup_abort});
    KN_TRY(result);
    /* For srun -m arbitrary, Slurm's pmi2 plugin claims a node for each rank. */
    if (!kn_job.is_supervised && kn_step_offers_pmi() &&
        kn_placement_nodes() != kn_env_number("SLURM_STEP_NUM_NODES"))
        kn_placement_clear();
    if (kn_job.size == 1)
        kn_placement_add(0, 1);
    if (kn_placement_size() < kn_job.size)
        KN_TRY(place_by_host_names());
    kn_placement_settle();
    kn_job.name = kn_hash_text(0, job_name);
    return kn_node_join(job_name);
}

int kn_wireup_publish(enum kn_scope scope, const char *topic, const void *value, size_t bytes)
{
    KN_HOLD_WIREUP();
    if (has_exchanged || (scope == KN_SCOPE_NODE && kn_job.local_rank != 0))
        return MPI_SUCCESS;
    return put(kn_job.rank, topic, value, bytes);
}

int kn_wireup_exchange(void)
{
    struct {
        uint64_t id;
        uint8_t key[KN_KEY_BYTES];
        uint32_t checked_kinds, tolerates_failures;
    } shared = {0};
    KN_HOLD_WIREUP();
    if (kn_job.rank == 0) {
        kn_random(&shared, sizeof shared);
        shared.checked_kinds = kn_job.checked_kinds;
        shared.tolerates_failures = kn_job.tolerates_failures;
        KN_TRY(put(0, "job", &shared, sizeof shared));
    }
    char name[KN_KVS_KEY_BYTES];
    if (kn_job.size > 1)
        KN_TRY(protocol->fence(kn_job.rank ? format_key(name, 0, "job") : NULL));
    if (kn_job.rank != 0)
        KN_TRY(get_exactly(0, "job", &shared, sizeof shared));
    kn_job.id = shared.id;
    kn_job.checked_kinds = shared.checked_kinds;
    memcpy(kn_job.key, shared.key, sizeof kn_job.key);
    has_exchanged = true;
    /* The failure detector is set up before the exchange. */
    if (kn_job.tolerates_failures != shared.tolerates_failures)
        return kn_fail(MPI_ERR_OTHER,
                       "KOINE_FAULT_TOLERANCE is %s here but %s at rank 0; give all ranks the same",
                       kn_job.tolerates_failures ? "on" : "off",
                       kn_job.tolerates_failures ? "off" : "on");
    return MPI_SUCCESS;
}

int kn_wireup_fetch(enum kn_scope scope, int owner, const char *topic, void *value, size_t *bytes)
{
    if (kn_is_forked_child)
        return kn_fail(MPI_ERR_OTHER,
                       "a forked child of a rank cannot ask the launcher for addresses");
    KN_HOLD_WIREUP();
    return get(scope == KN_SCOPE_NODE ? kn_job_first_rank_of(owner) : owner, topic, value, bytes);
}

void kn_wireup_check_locked(void)
{
    if (!protocol)
        return;
    if (protocol->has_died && protocol->has_died())
        kn_fatal("the launcher has died");
    const bool checks_node = has_exchanged && !kn_job.is_supervised && !kn_job.tolerates_failures;
    int dead = checks_node ? kn_node_find_dead_rank() : -1;
    if (dead >= 0)
        kn_fatal("rank %d, on the same node, has ended without MPI_Finalize", dead);
}

/* If the mutex is taken, its holder is talking to the launcher, and the next call will do. */
void kn_wireup_check(void)
{
    bool is_held = kn_wireup_try_lock();
    if (is_held)
        kn_wireup_check_locked();
    kn_wireup_unlock(&is_held);
}

int kn_wireup_finish(void)
{
    KN_HOLD_WIREUP();
    const struct kn_launch_protocol *finished = protocol;
    protocol = NULL;
    kn_node_leave();
    return finished->finish ? finished->finish() : MPI_SUCCESS;
}

void kn_wireup_abort(int status, const char *message)
{
    const struct kn_launch_protocol *current = protocol;
    if (kn_wireup_on_abort)
        kn_wireup_on_abort();
    if (current && current->abort) {
        kn_let_launcher_read();
        if (kn_job.mpiexec_fd >= 0)
            kn_pmi_abort_with_message(status, message);
        else
            current->abort(status);
    }
    kn_exit_at_once(status);
}
