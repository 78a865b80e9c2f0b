/* Of a blocked thread only the stack pointer and the program counter are known. That is not enough
 * for a function that finds its caller by the frame pointer, unless a callee has saved that; nor
 * for one that has its return address in a register. The stack is then searched for a frame record
 * (a saved frame pointer and a return address) from which unwinding reaches the thread's start. */
#include "debug/unwind.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

#include "debug/elfutils.h"
#include "debug/stack.h"

#if defined(__x86_64__)
enum { STACK_POINTER = 7, FRAME_POINTER = 6 };
#define ADDRESS_BITS UINT64_MAX
#else
enum { STACK_POINTER = 31, FRAME_POINTER = 29 };
/* The others may hold a return address's signature. */
#define ADDRESS_BITS ((UINT64_C(1) << 48) - 1)
#endif

enum { PAGE = 4096, RECORD = 16, BYTES_SEARCHED = 16 << 20, MOST_ATTEMPTS = 200 };

struct unwinder {
    Dwfl *session;
    int memory;
    /* The outermost frame of every thread but the first. */
    void *thread_start;
    uintptr_t page_address;
    char page[PAGE];

    const struct kn_snapshot *snapshot;
    /* Where an attempt begins. A frame pointer of 0 is unknown. */
    Dwarf_Word pc, sp, fp;
    struct kn_stack *stack;
};

static bool read_word(Dwfl *session, Dwarf_Addr address, Dwarf_Word *word, void *argument)
{
    struct unwinder *unwinder = argument;
    const struct kn_snapshot *snapshot = unwinder->snapshot;
    const uintptr_t offset = address - snapshot->sp, page = address - address % PAGE;
    if (address % sizeof *word)
        return false;
    if (offset < snapshot->bytes && snapshot->bytes - offset >= sizeof *word) {
        memcpy(word, snapshot->stack + offset, sizeof *word);
    } else {
        if (page != unwinder->page_address &&
            pread(unwinder->memory, unwinder->page, PAGE, (off_t)page) != PAGE)
            return false;
        unwinder->page_address = page;
        memcpy(word, unwinder->page + address % PAGE, sizeof *word);
    }
    *word &= ADDRESS_BITS;
    return true;
}

static pid_t next_thread(Dwfl *session, void *unwinder, void **thread)
{
    const bool is_first = !*thread;
    *thread = unwinder;
    return is_first ? getpid() : 0;
}

static bool set_registers(Dwfl_Thread *thread, void *argument)
{
    const struct unwinder *unwinder = argument;
    const struct kn_snapshot *snapshot = unwinder->snapshot;
    kn_dw.dwfl_thread_state_register_pc(thread, unwinder->pc);
    return kn_dw.dwfl_thread_state_registers(thread, 0, snapshot->register_count,
                                             snapshot->registers) &&
           kn_dw.dwfl_thread_state_registers(thread, STACK_POINTER, 1, &unwinder->sp) &&
           kn_dw.dwfl_thread_state_registers(thread, FRAME_POINTER, unwinder->fp != 0,
                                             &unwinder->fp);
}

/* Returns 0 to go on. */
static int add_frame(Dwfl_Frame *frame, void *argument)
{
    const struct unwinder *unwinder = argument;
    struct kn_stack *stack = unwinder->stack;
    Dwarf_Addr pc;
    bool was_interrupted;
    if (!kn_dw.dwfl_frame_pc(frame, &pc, &was_interrupted))
        return 1;
    stack->frames[stack->depth++] = (void *)(pc + was_interrupted);
    stack->is_whole = (void *)pc == unwinder->thread_start || kn_frame_is_entry((void *)pc);
    return stack->is_whole || stack->depth == KN_MOST_FRAMES;
}

/* Adds to the stack. Says whether that went as far as it can. */
static bool attempt(struct unwinder *unwinder, struct kn_stack *stack)
{
    unwinder->stack = stack;
    kn_dw.dwfl_getthread_frames(unwinder->session, getpid(), add_frame, unwinder);
    return stack->is_whole || stack->depth == KN_MOST_FRAMES;
}

#if defined(__x86_64__)
/* A function's unset variables may hold the records of calls that have returned. Its own record
 * follows a call to its start; or, with `function` 0, a call whose target is not in the code. */
static bool follows_call(const struct unwinder *unwinder, uintptr_t address, uintptr_t function)
{
    enum { DIRECT_CALL = 0xe8 };
    unsigned char call[5], target[8];
    int32_t distance;
    if (pread(unwinder->memory, call, sizeof call, (off_t)(address - sizeof call)) != sizeof call)
        return false;
    memcpy(&distance, call + 1, sizeof distance);
    if (function || *call != DIRECT_CALL)
        return !function || (*call == DIRECT_CALL && address + distance == function);
    /* An entry of the PLT jumps through a pointer. */
    return pread(unwinder->memory, target, sizeof target, (off_t)(address + distance)) ==
               sizeof target &&
           memmem(target, sizeof target, "\xff\x25", 2);
}

static void begin_at(struct unwinder *unwinder, uintptr_t record, struct kn_stack *stack)
{
    unwinder->fp = record;
}
#else
/* The record is the caller's, and not that of the function without one, so nothing tells it. */
static bool follows_call(const struct unwinder *unwinder, uintptr_t address, uintptr_t function)
{
    return !function;
}

/* GCC puts a record at the bottom of its frame. */
static void begin_at(struct unwinder *unwinder, uintptr_t record, struct kn_stack *stack)
{
    stack->frames[stack->depth++] = (void *)(unwinder->snapshot->pc + 1);
    read_word(NULL, record, &unwinder->fp, unwinder);
    read_word(NULL, record + sizeof record, &unwinder->pc, unwinder);
    unwinder->sp = unwinder->fp;
    unwinder->pc--;
}
#endif

static bool search(struct unwinder *unwinder, uintptr_t function, struct kn_stack *stack)
{
    const uintptr_t first = KN_ROUND_UP(unwinder->snapshot->sp, RECORD);
    Dwarf_Word address;
    int attempts = 0;
    for (uintptr_t record = first; record - first < BYTES_SEARCHED && attempts < MOST_ATTEMPTS &&
                                   read_word(NULL, record + sizeof record, &address, unwinder);
         record += RECORD) {
        if (!kn_dw.dwfl_addrmodule(unwinder->session, address) ||
            !follows_call(unwinder, address, function))
            continue;
        attempts++;
        struct kn_stack tried = {.depth = 0};
        begin_at(unwinder, record, &tried);
        if (attempt(unwinder, &tried)) {
            *stack = tried;
            return true;
        }
    }
    return false;
}

static void unwind(struct unwinder *unwinder, const struct kn_snapshot *snapshot,
                   struct kn_stack *stack)
{
    unwinder->snapshot = snapshot;
    unwinder->pc = snapshot->pc;
    unwinder->sp = snapshot->sp;
    unwinder->fp = 0;
    if (attempt(unwinder, stack) || snapshot->register_count || !stack->depth)
        return;
    const uintptr_t last =
        (uintptr_t)_Unwind_FindEnclosingFunction(stack->frames[stack->depth - 1]);
    if (!last || !search(unwinder, last, stack))
        search(unwinder, 0, stack);
}

static int find_no_debug_file(void)
{
    return -1;
}

static bool open_session(struct unwinder *unwinder)
{
    static const Dwfl_Thread_Callbacks threads = {.next_thread = next_thread,
                                                  .memory_read = read_word,
                                                  .set_initial_registers = set_registers};
    static Dwfl_Callbacks files = {.find_debuginfo = (void *)find_no_debug_file};
    if (!kn_elfutils_load())
        return false;
    files.find_elf = (void *)kn_dw.dwfl_linux_proc_find_elf;
    Dwfl *session = unwinder->session = kn_dw.dwfl_begin(&files);
    return session && kn_dw.dwfl_linux_proc_report(session, getpid()) == 0 &&
           kn_dw.dwfl_report_end(session, NULL, NULL) == 0 &&
           kn_dw.dwfl_attach_state(session, NULL, getpid(), &threads, unwinder);
}

static bool note_outermost(void *return_address, void *outermost)
{
    *(void **)outermost = return_address;
    return true;
}

void kn_unwind(const struct kn_snapshot *snapshots, size_t count, struct kn_stack *stacks)
{
    struct unwinder unwinder = {.memory = open("/proc/thread-self/mem", O_RDONLY | O_CLOEXEC),
                                .page_address = 1};
    kn_stack_walk(note_outermost, &unwinder.thread_start);
    const bool is_open = count && open_session(&unwinder);
    for (size_t i = 0; i < count; i++) {
        struct kn_stack *stack = &stacks[i];
        *stack = (struct kn_stack){.depth = 0};
        if (is_open && snapshots[i].pc)
            unwind(&unwinder, &snapshots[i], stack);
        if (!stack->depth && snapshots[i].pc)
            stack->frames[stack->depth++] = (void *)(snapshots[i].pc + 1);
    }
    if (unwinder.session)
        kn_dw.dwfl_end(unwinder.session);
    if (unwinder.memory >= 0)
        close(unwinder.memory);
}
