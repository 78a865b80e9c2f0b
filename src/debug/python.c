/* CPython's own functions for frames need the GIL, so this follows its structures: from a thread's
 * state to its frames, from a frame to its code object, and from that to its names and its table of
 * lines. A minor version keeps their layouts. */
#include "debug/python.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* They end a walk through links that form a circle. */
enum { MOST_FRAMES = 1 << 14, MOST_THREADS = 1 << 14 };

/* Offsets in bytes, on a 64-bit machine. Those of objects count from the end of their PyObject. */
static const struct layout {
    int minor;
    /* PyThreadState. In 3.11 and 3.12, `frame` leads to a _PyCFrame, which has it at `in_cframe`.
     */
    short thread_id, frame, in_cframe;
    /* PyFrameObject, counted from its start; from 3.11 on, _PyInterpreterFrame. */
    short previous, code, instruction, owner;
    /* PyCodeObject. */
    short file, name, first_line, lines, bytecode;
    /* Where the characters begin in a string of ASCII, and in any other. */
    short ascii, unicode;
} layouts[] = {
    {6, 152, 24, -1, 24, 32, 120, -1, 80, 88, 20, 96, -1, 32, 56},
    {7, 176, 24, -1, 24, 32, 104, -1, 80, 88, 20, 96, -1, 32, 56},
    {8, 176, 24, -1, 24, 32, 104, -1, 88, 96, 24, 104, -1, 32, 56},
    {9, 176, 24, -1, 24, 32, 104, -1, 88, 96, 24, 104, -1, 32, 56},
    {10, 176, 24, -1, 24, 32, 96, -1, 88, 96, 24, 104, -1, 32, 56},
    {11, 152, 56, 8, 48, 32, 56, 69, 96, 104, 56, 120, 168, 32, 56},
    {12, 136, 56, 0, 8, 0, 56, 70, 96, 104, 52, 120, 176, 24, 40},
    {13, 152, 72, -1, 8, 0, 56, 70, 96, 104, 52, 120, 184, 24, 40},
    {14, 152, 72, -1, 8, 0, 56, 74, 96, 104, 52, 120, 192, 24, 40},
};

enum {
    NEXT_THREAD = 8,
    /* The size of PyObject, which ends with the type; and that in a build with no GIL. */
    HEADER = 16,
    FREE_THREADED_HEADER = 32,
    /* After the header of a string or of bytes: the length, a hash, and then flags or the bytes. */
    AFTER_HASH = 16,
    /* A frame with this owner or a later one only marks an entry from C. */
    OWNED_BY_C = 3,
    /* In 3.14 with no GIL, a frame has the index of its thread's copy of the bytecode. */
    COPY_INDEX = 72,
    OWNER_AFTER_COPY_INDEX = 78,
};

static struct interpreter {
    struct layout at;
    size_t header;
    bool copies_bytecode;
    uintptr_t code_type;
    uintptr_t (*own_thread)(void), (*first_interpreter)(void);
    uintptr_t (*next_interpreter)(uintptr_t), (*first_thread)(uintptr_t);
    uintptr_t start, end, evaluator, evaluator_end;
} python;

/* Stored with release once `python` is set. */
static atomic_bool is_found;

static bool has_python(void)
{
    return atomic_load_explicit(&is_found, memory_order_acquire);
}

static int find_segment(struct dl_phdr_info *object, size_t size, void *context)
{
    struct interpreter *found = context;
    for (const ElfW(Phdr) *at = object->dlpi_phdr; at < object->dlpi_phdr + object->dlpi_phnum;
         at++) {
        found->start = object->dlpi_addr + at->p_vaddr;
        found->end = found->start + at->p_memsz;
        if (at->p_type == PT_LOAD && found->evaluator - found->start < at->p_memsz)
            return true;
    }
    return false;
}

static bool describe_interpreter(struct interpreter *found)
{
    const char *(*version)(void) = dlsym(RTLD_DEFAULT, "Py_GetVersion");
    int minor;
    if (!version || sscanf(version(), "3.%d", &minor) != 1 ||
        (size_t)(minor - layouts->minor) >= KN_LENGTH(layouts))
        return false;
    found->at = layouts[minor - layouts->minor];
    found->own_thread = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    found->first_interpreter = dlsym(RTLD_DEFAULT, "PyInterpreterState_Head");
    found->next_interpreter = dlsym(RTLD_DEFAULT, "PyInterpreterState_Next");
    found->first_thread = dlsym(RTLD_DEFAULT, "PyInterpreterState_ThreadHead");
    void *const *code_type = dlsym(RTLD_DEFAULT, "PyCode_Type");
    void *evaluator = dlsym(RTLD_DEFAULT, "_PyEval_EvalFrameDefault");
    const ElfW(Sym) *symbol = NULL;
    if (!found->own_thread || !found->first_interpreter || !found->next_interpreter ||
        !found->first_thread || !code_type ||
        !dladdr1(evaluator, &(Dl_info){0}, (void **)&symbol, RTLD_DL_SYMENT) || !symbol)
        return false;
    found->code_type = (uintptr_t)code_type;
    found->evaluator = (uintptr_t)evaluator;
    found->evaluator_end = found->evaluator + symbol->st_size;
    found->header =
        code_type[1] == dlsym(RTLD_DEFAULT, "PyType_Type") ? HEADER : FREE_THREADED_HEADER;
    found->copies_bytecode = found->header == FREE_THREADED_HEADER && minor >= 14;
    if (found->copies_bytecode)
        found->at.owner = OWNER_AFTER_COPY_INDEX;
    /* Before 3.13, a longer header is that of a build that traces references. */
    return (found->header == HEADER || minor >= 13) && dl_iterate_phdr(find_segment, found);
}

bool kn_python_find(void)
{
    static atomic_flag is_claimed = ATOMIC_FLAG_INIT;
    struct interpreter found;
    if (has_python())
        return true;
    if (!describe_interpreter(&found)) {
        /* The program must not find Koine's failure there. */
        dlerror();
        return false;
    }
    if (!atomic_flag_test_and_set(&is_claimed)) {
        python = found;
        atomic_store_explicit(&is_found, true, memory_order_release);
    }
    while (!has_python())
        kn_relax();
    return true;
}

bool kn_python_is_interpreter(uintptr_t address)
{
    return has_python() && address >= python.start && address < python.end;
}

bool kn_python_runs_frames(uintptr_t address)
{
    return has_python() && address >= python.evaluator && address < python.evaluator_end;
}

/* `memory` is a descriptor of this process's memory, or this. */
enum { DIRECTLY = -1 };

/* What cannot be read is all zeros. */
KN_INLINE void fetch(int memory, uintptr_t address, void *to, size_t bytes)
{
    if (memory == DIRECTLY)
        memcpy(to, (const void *)address, bytes);
    else if (pread(memory, to, bytes, (off_t)address) != (ssize_t)bytes)
        memset(to, 0, bytes);
}

static uintptr_t word_at(int memory, uintptr_t address)
{
    uintptr_t word;
    fetch(memory, address, &word, sizeof word);
    return word;
}

static int32_t int_at(int memory, uintptr_t address)
{
    int32_t number;
    fetch(memory, address, &number, sizeof number);
    return number;
}

/* The bytes of an object, fetched a piece at a time. */
struct stream {
    int memory;
    uintptr_t next;
    size_t left, used, held;
    unsigned char piece[256];
};

static void open_stream(struct stream *stream, int memory, uintptr_t start, size_t bytes)
{
    enum { MOST_BYTES = 64 << 20 };
    stream->memory = memory;
    stream->next = start;
    stream->left = bytes <= MOST_BYTES ? bytes : 0;
    stream->used = stream->held = 0;
}

/* 0 after the last. */
KN_INLINE unsigned next_byte(struct stream *stream)
{
    if (!stream->left)
        return 0;
    if (stream->used == stream->held) {
        stream->held = KN_MIN(stream->left, sizeof stream->piece);
        fetch(stream->memory, stream->next, stream->piece, stream->held);
        stream->next += stream->held;
        stream->used = 0;
    }
    stream->left--;
    return stream->piece[stream->used++];
}

static size_t encode(uint32_t point, char bytes[4])
{
    /* Python keeps a byte of a file's name that is not UTF-8 as such a surrogate. */
    if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff)) {
        *bytes = (char)point;
        return 1;
    }
    const size_t length = point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i; i--, point >>= 6)
        bytes[i] = (char)(0x80 | (point & 0x3f));
    *bytes = (char)(0xff00 >> length | point);
    return length;
}

static void read_string(int memory, uintptr_t string, char *text, size_t room)
{
    enum { WIDTH = 7, IS_COMPACT = 8, IS_ASCII = 16 };
    const uintptr_t body = string + python.header;
    const size_t length = word_at(memory, body);
    const unsigned flags =
        (unsigned)int_at(memory, body + AFTER_HASH) >> (python.copies_bytecode ? 8 : 2);
    const size_t width = KN_MIN(flags & WIDTH, sizeof(uint32_t));
    const size_t kept = flags & IS_COMPACT ? KN_MIN(length, room - 1) : 0;
    if (flags & IS_ASCII) {
        fetch(memory, body + python.at.ascii + length - kept, text, kept);
        text[kept] = '\0';
        return;
    }
    char *start = text + room - 1, bytes[4];
    *start = '\0';
    for (size_t i = 1; i <= kept; i++) {
        uint32_t point = 0;
        fetch(memory, body + python.at.unicode + (length - i) * width, &point, width);
        const size_t count = encode(point, bytes);
        if (count > (size_t)(start - text))
            break;
        start = memcpy(start - count, bytes, count);
    }
    memmove(text, start, text + room - start);
}

/* These three read the forms of the table of lines. Each starts from the code's first line, and
 * returns that of the instruction at `offset` bytes, or 0 if it has none. */
static long line_before_3_10(struct stream *table, long line, long offset)
{
    while (table->left && (offset -= next_byte(table)) >= 0)
        line += (int8_t)next_byte(table);
    return line;
}

static long line_in_3_10(struct stream *table, long line, long offset)
{
    while (table->left) {
        offset -= next_byte(table);
        const int8_t step = (int8_t)next_byte(table);
        line += step == INT8_MIN ? 0 : step;
        if (offset < 0)
            return step == INT8_MIN ? 0 : line;
    }
    return 0;
}

static long signed_varint(struct stream *table)
{
    unsigned long value = 0;
    for (unsigned shift = 0, byte = 0x40; byte & 0x40 && shift < 36; shift += 6) {
        byte = next_byte(table);
        value |= (unsigned long)(byte & 0x3f) << shift;
    }
    return value & 1 ? -(long)(value >> 1) : (long)(value >> 1);
}

/* Only the first byte of an entry has its top bit set. It gives the form and the length. */
static long line_from_3_11(struct stream *table, long line, long offset)
{
    enum { SAME_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14, NO_LINE = 15 };
    while (table->left) {
        const unsigned byte = next_byte(table), form = byte >> 3 & 15;
        if (!(byte & 0x80))
            continue;
        if (form == NO_COLUMNS || form == LONG_FORM)
            line += signed_varint(table);
        else if (form > SAME_LINE && form < NO_COLUMNS)
            line += form - SAME_LINE;
        offset -= 2L * ((byte & 7) + 1);
        if (offset < 0)
            return form == NO_LINE ? 0 : line;
    }
    return 0;
}

static long instruction_offset(int memory, uintptr_t frame, uintptr_t code_body)
{
    if (python.at.minor <= 10)
        return (long)int_at(memory, frame + python.at.instruction) * (python.at.minor < 10 ? 1 : 2);
    uintptr_t bytecode = code_body + python.at.bytecode;
    if (python.copies_bytecode) {
        const size_t index = (uint32_t)int_at(memory, frame + COPY_INDEX);
        bytecode = word_at(memory, word_at(memory, bytecode) + (1 + index) * sizeof bytecode);
    }
    return (int32_t)(word_at(memory, frame + python.at.instruction) - bytecode);
}

/* False for a frame that a traceback would leave out too. */
static bool read_frame(int memory, uintptr_t frame, struct kn_python_frame *out)
{
    const struct layout *at = &python.at;
    unsigned char owner = 0;
    if (at->owner >= 0)
        fetch(memory, frame + at->owner, &owner, sizeof owner);
    /* From 3.14 on, the low bits say how the reference is counted. */
    const uintptr_t code = word_at(memory, frame + at->code) & ~(uintptr_t)3;
    const uintptr_t body = code + python.header;
    if (owner >= OWNED_BY_C || !code || word_at(memory, body - sizeof code) != python.code_type)
        return false;

    const uintptr_t lines = word_at(memory, body + at->lines) + python.header;
    struct stream table;
    open_stream(&table, memory, lines + AFTER_HASH, word_at(memory, lines));
    out->line = (int)(at->minor < 10    ? line_before_3_10
                      : at->minor == 10 ? line_in_3_10
                                        : line_from_3_11)(
        &table, int_at(memory, body + at->first_line), instruction_offset(memory, frame, body));
    read_string(memory, word_at(memory, body + at->file), out->file, sizeof out->file);
    read_string(memory, word_at(memory, body + at->name), out->function, sizeof out->function);
    return out->line > 0;
}

static void walk(int memory, uintptr_t thread, kn_python_visitor *visit, void *context)
{
    uintptr_t frame = word_at(memory, thread + python.at.frame);
    if (frame && python.at.in_cframe >= 0)
        frame = word_at(memory, frame + python.at.in_cframe);
    for (int depth = 0; frame && depth < MOST_FRAMES; depth++) {
        struct kn_python_frame found;
        if (read_frame(memory, frame, &found) && !visit(&found, context))
            return;
        frame = word_at(memory, frame + python.at.previous);
    }
}

void kn_python_walk(pthread_t thread, kn_python_visitor *visit, void *context)
{
    const int former_errno = errno;
    const int memory = has_python() ? open("/proc/thread-self/mem", O_RDONLY | O_CLOEXEC) : -1;
    for (uintptr_t interpreter = memory < 0 ? 0 : python.first_interpreter(); interpreter;
         interpreter = python.next_interpreter(interpreter)) {
        uintptr_t state = python.first_thread(interpreter);
        for (int count = 0; state && count < MOST_THREADS; count++) {
            if (word_at(memory, state + python.at.thread_id) == (uintptr_t)thread)
                walk(memory, state, visit, context);
            state = word_at(memory, state + NEXT_THREAD);
        }
    }
    if (memory >= 0)
        close(memory);
    errno = former_errno;
}

struct search {
    const char *package;
    size_t length;
    struct kn_python_frame *best;
};

static bool consider_caller(const struct kn_python_frame *frame, void *context)
{
    const struct search *search = context;
    const bool is_passed_over =
        (search->length && strncmp(frame->file, search->package, search->length) == 0) ||
        strncmp(frame->file, "<frozen ", strlen("<frozen ")) == 0;
    if (!is_passed_over || !search->best->line)
        *search->best = *frame;
    return is_passed_over;
}

bool kn_python_caller(const char *module, struct kn_python_frame *frame)
{
    const uintptr_t thread = has_python() ? python.own_thread() : 0;
    const char *slash = strrchr(module, '/');
    frame->line = 0;
    if (thread)
        walk(DIRECTLY, thread, consider_caller,
             &(struct search){module, slash ? slash + 1 - module : 0, frame});
    return frame->line;
}
