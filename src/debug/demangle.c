#include "debug/demangle.h"

#include <ctype.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *(*cxa_demangle)(const char *symbol, char *buffer, size_t *size, int *status);

static void load_demangler(void)
{
    /* A program that has a C++ runtime gets no second one. */
    void *library = dlsym(RTLD_DEFAULT, "__cxa_demangle")
                        ? RTLD_DEFAULT
                        : dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL);
    *(void **)&cxa_demangle = dlsym(library, "__cxa_demangle");
}

static bool demangle_cxx(const char *symbol, char *name, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_demangler);
    char *text = cxa_demangle ? cxa_demangle(symbol, NULL, NULL, &(int){0}) : NULL;
    if (!text)
        return false;
    /* That the optimiser has copied the function says nothing to its author. */
    const char *end = strstr(text, " [clone ") ?: text + strlen(text);
    snprintf(name, size, "%.*s", (int)(end - text), text);
    free(text);
    return true;
}

/* After "_Q", a capital letter starts each scope's name: _QMmoduleFhostPprocedure. */
static void demangle_flang(const char *scopes, char *name, size_t size)
{
    size_t length = 0;
    for (const char *at = scopes; *at && length + 3 <= size; at++) {
        if (!isupper((unsigned char)*at)) {
            name[length++] = *at;
        } else if (length) {
            name[length++] = ':';
            name[length++] = ':';
        }
    }
    name[length] = '\0';
}

bool kn_demangle(const char *symbol, char *name, size_t size)
{
    if (strncmp(symbol, "_Z", 2) == 0)
        return demangle_cxx(symbol, name, size);
    if (strncmp(symbol, "_Q", 2) == 0 && symbol[2] && strchr("MFP", symbol[2])) {
        demangle_flang(symbol + 2, name, size);
        return true;
    }
    /* gfortran's: __module_MOD_procedure. */
    const char *middle = strncmp(symbol, "__", 2) == 0 ? strstr(symbol + 2, "_MOD_") : NULL;
    if (middle)
        snprintf(name, size, "%.*s::%s", (int)(middle - symbol - 2), symbol + 2, middle + 5);
    return middle;
}
