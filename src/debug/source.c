/* From sites to functions, files and lines. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "debug/demangle.h"
#include "debug/elfutils.h"
#include "debug/objects.h"
#include "debug/site.h"

enum { MOST_SCOPES = 128, MOST_INLINED = 16, SYMBOL_BYTES = 4096 };

static void set_function(struct kn_source *frame, const char *symbol)
{
    if (!kn_demangle(symbol, frame->function, sizeof frame->function))
        snprintf(frame->function, sizeof frame->function, "%.255s", symbol);
}

static const char *text_of(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    return kn_dw.dwarf_formstring(kn_dw.dwarf_attr_integrate(entry, name, &attribute));
}

/* Only a mangled name has the class, namespace or module. */
static void name_scope(struct kn_source *frame, Dwarf_Die *scope, const char *symbol)
{
    const char *mangled = text_of(scope, DW_AT_linkage_name) ?: symbol;
    const char *name = text_of(scope, DW_AT_name) ?: mangled;
    if (!mangled || !kn_demangle(mangled, frame->function, sizeof frame->function))
        set_function(frame, name ?: "?");
}

static void set_line(struct kn_source *frame, Dwarf_Die *unit, const char *file, int line)
{
    if (!file || line <= 0)
        return;
    const char *folder = text_of(unit, DW_AT_comp_dir);
    if (*file != '/' && folder && *folder == '/')
        snprintf(frame->file, sizeof frame->file, "%s/%s", folder, file);
    else
        snprintf(frame->file, sizeof frame->file, "%s", file);
    frame->line = line;
}

static void set_line_of_call(struct kn_source *frame, Dwarf_Die *unit, Dwarf_Die *inlined)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file, line;
    Dwarf_Files *files;
    if (kn_dw.dwarf_formudata(kn_dw.dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) == 0 &&
        kn_dw.dwarf_formudata(kn_dw.dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) == 0 &&
        kn_dw.dwarf_getsrcfiles(unit, &files, NULL) == 0)
        set_line(frame, unit, kn_dw.dwarf_filesrc(files, file, NULL, NULL), (int)line);
}

/* frames[0] is preset to what is known without debug information. */
static int read_frames(Dwfl_Module *module, Dwarf_Addr address, const char *symbol,
                       struct kn_source *frames, int most)
{
    Dwarf_Addr bias;
    Dwarf_Die *unit = kn_elfutils_unit(module, address, &bias), scopes[MOST_SCOPES];
    if (!unit)
        return 1;
    Dwarf_Line *row = kn_dw.dwarf_getsrc_die(unit, address - bias);
    int line, count = 0;
    if (row && kn_dw.dwarf_lineno(row, &line) == 0)
        set_line(frames, unit, kn_dw.dwarf_linesrc(row, NULL, NULL), line);

    Dwarf_Die *callee = NULL;
    for (int i = kn_elfutils_scopes(unit, address - bias, scopes, MOST_SCOPES);
         i-- > 0 && count < most;) {
        if (kn_dw.dwarf_tag(&scopes[i]) == DW_TAG_lexical_block)
            continue;
        struct kn_source *frame = &frames[count++];
        if (callee) {
            *frame = (struct kn_source){0};
            set_line_of_call(frame, unit, callee);
        }
        name_scope(frame, &scopes[i], i == 0 ? symbol : NULL);
        callee = &scopes[i];
    }
    return KN_MAX(count, 1);
}

static int object_frames(const char *path, uintptr_t address, struct kn_source *frames, int most)
{
    char own[SYMBOL_BYTES];
    const char *symbol = kn_object_symbol(path, address, own, sizeof own) ? own : NULL;
    Dwfl_Module *module = kn_elfutils_open(path);
    /* A separate debug file has the symbols that were stripped. */
    if (module && !symbol)
        symbol = kn_dw.dwfl_module_addrname(module, address);
    if (symbol)
        set_function(frames, symbol);
    if (!module)
        return 1;
    int count = read_frames(module, address, symbol, frames, most);
    kn_elfutils_close();
    return count;
}

static bool read_script_site(const char *site, struct kn_source *frame)
{
    for (const char *colon = site + strlen(site); (colon = memrchr(site, ':', colon - site));) {
        char *end;
        long line = strtol(colon + 1, &end, 10);
        if (end > colon + 1 && strncmp(end, " in ", 4) == 0) {
            snprintf(frame->function, sizeof frame->function, "%s", end + 4);
            snprintf(frame->file, sizeof frame->file, "%.*s", (int)(colon - site), site);
            frame->line = (int)line;
            return true;
        }
    }
    return false;
}

/* Gives `frame` what the text itself says. Returns whether the site is in an object. */
static bool parse(const char *site, struct kn_source *frame, char path[KN_SITE_BYTES],
                  uintptr_t *address)
{
    *frame = (struct kn_source){0};
    const char *plus = strrchr(site, '+');
    char *end = NULL;
    if (plus && strncmp(plus, "+0x", 3) == 0)
        *address = strtoul(plus + 1, &end, 16);
    if (end && !*end) {
        snprintf(path, KN_SITE_BYTES, "%.*s", (int)(plus - site), site);
        snprintf(frame->function, sizeof frame->function, "%.200s%.20s", basename(path), plus);
        return true;
    }
    if (!read_script_site(site, frame))
        snprintf(frame->function, sizeof frame->function, "%s", site);
    return false;
}

int kn_site_frames(const char *site, struct kn_source *frames, int most)
{
    char path[KN_SITE_BYTES];
    uintptr_t address;
    return parse(site, frames, path, &address) ? object_frames(path, address, frames, most) : 1;
}

void kn_site_symbol(const char *site, struct kn_source *source)
{
    char path[KN_SITE_BYTES];
    uintptr_t address;
    if (parse(site, source, path, &address))
        kn_object_symbol(path, address, source->function, sizeof source->function);
}

void kn_site_resolve(const char *site, struct kn_source *source)
{
    struct kn_source *frames = kn_allocate(MOST_INLINED, sizeof *frames);
    int count = kn_site_frames(site, frames, MOST_INLINED), i = 0;
    while (i < count - 1 && strncmp(frames[i].function, "MPI::", 5) == 0)
        i++;
    *source = frames[i];
    free(frames);
}

static void print_as_text(FILE *out, const char *text)
{
    for (; *text; text++)
        fputc((unsigned char)*text < ' ' ? '?' : *text, out);
}

void kn_source_print(FILE *out, const struct kn_source *source)
{
    print_as_text(out, source->function);
    if (!source->line)
        return;
    fputs(" at ", out);
    print_as_text(out, source->file);
    fprintf(out, ":%d", source->line);
}
