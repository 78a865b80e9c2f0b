/* The soak program's log, and the faults that it brings on itself. soak.py reads these files:
 *
 *     log       lines from all processes, each beginning with its writer's process id
 *     at.PID    the phase that a process is in, which after its death tells where that found it
 *     cues      a pipe: "NUMBER PID PARENT" asks the driver for its part of that fault
 */
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "fault/fault.h"

enum { MOST_FAULTS = 16, MOST_NOTE_BYTES = 512 };

/* It comes when that process enters that phase for the nth time, counting from 0. */
struct fault {
    char victim[16], phase[16], action[16];
    int nth, microseconds;
};

static struct fault faults[MOST_FAULTS];
static int fault_count, log_file;
/* Whether this process is about to be killed or cut off. */
static bool is_doomed;
/* Only the main thread has phases. */
static _Thread_local volatile uint64_t *current_phase;

__attribute__((format(printf, 1, 2))) static void note(const char *format, ...)
{
    char line[MOST_NOTE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    int length = sprintf(line, "%d ", getpid());
    length += vsnprintf(line + length, sizeof line - length, format, arguments);
    va_end(arguments);
    CHECK(length < (int)sizeof line);
    line[length++] = '\n';
    CHECK_EQUAL(write(log_file, line, length), length);
}

/* One store, so that a death cannot leave half a name. */
static void show_phase(const char *phase)
{
    uint64_t word = 0;
    memcpy(&word, phase, strnlen(phase, sizeof word));
    if (current_phase)
        *current_phase = word;
}

/* Each word is VICTIM,PHASE,NTH,MICROSECONDS,ACTION. */
static void prepare_faults(char **words)
{
    for (; words[fault_count]; fault_count++) {
        struct fault *fault = &faults[fault_count];
        CHECK(fault_count < MOST_FAULTS);
        CHECK_EQUAL(sscanf(words[fault_count], "%15[^,],%15[^,],%d,%d,%15s", fault->victim,
                           fault->phase, &fault->nth, &fault->microseconds, fault->action),
                    5);
    }
    char name[32];
    sprintf(name, "at.%d", getpid());
    int file = open(name, O_RDWR | O_CREAT, 0600);
    CHECK(file >= 0 && ftruncate(file, sizeof *current_phase) == 0);
    current_phase = mmap(NULL, sizeof *current_phase, PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(current_phase != MAP_FAILED);
    close(file);
    show_phase("init");
    log_file = open("log", O_WRONLY | O_APPEND | O_CLOEXEC);
    CHECK(log_file >= 0);

    snprintf(process_name, sizeof process_name, "%s%s", getenv("PMI_SPAWNED") ? "+" : "",
             getenv("PMI_RANK"));
    note("start %s %d", process_name, getppid());
    char pid[16];
    sprintf(pid, "%d", getpid());
    sprintf(name, "rank.%s", process_name);
    CHECK(process_name[0] == '+' || symlink(pid, name) == 0);
}

/* Of a rank of the first job, once MPI_Init has returned. It may be dead already. */
static int pid_of(int rank)
{
    char name[32], pid[16] = "";
    sprintf(name, "rank.%d", rank);
    CHECK(readlink(name, pid, sizeof pid - 1) > 0);
    return atoi(pid);
}

static void cue_driver(int number)
{
    int pipe = open("cues", O_WRONLY);
    CHECK(dprintf(pipe, "%d %d %d\n", number, getpid(), getppid()) > 0);
    close(pipe);
}

/* So that a fault cannot come after the job's end. */
static void await_doom(void)
{
    while (is_doomed)
        pause();
}

static void bring_on(int number)
{
    const struct fault *fault = &faults[number];
    /* Processes of several spawns have the same name. */
    char claim[32];
    sprintf(claim, "fault.%d", number);
    if (mknod(claim, S_IFREG | 0600, 0) != 0)
        return;

    note("fault %d", number);
    bool is_kill = strcmp(fault->action, "kill") == 0, is_stop = strcmp(fault->action, "stop") == 0;
    is_doomed |= !is_stop;
    if (!is_kill)
        cue_driver(number);
    if (is_kill || is_stop)
        signal_after(is_kill ? SIGKILL : SIGSTOP, fault->microseconds);
    else if (strcmp(fault->phase, "finalize") == 0)
        await_doom();
}

/* Once the rounds are over, the only faults are those in MPI_Finalize. */
static bool rounds_are_over;

static void enter(const char *phase)
{
    bool may_fail = current_phase && (!rounds_are_over || strcmp(phase, "finalize") == 0);
    for (int i = 0; may_fail && i < fault_count; i++)
        if (strcmp(faults[i].victim, process_name) == 0 && strcmp(faults[i].phase, phase) == 0 &&
            faults[i].nth-- == 0)
            bring_on(i);
    show_phase(phase);
}
