/* Control variables: each setting is one, with the name and the text of its environment variable.
 */
#include <string.h>

#include "base/settings.h"
#include "core_api.h"
#include "datatype/type.h"
#include "object/info.h"
#include "p2p/wait.h"
#include "runtime/job.h"
#include "tool/interface.h"

enum { VALUE_BYTES = 4096 };

struct cvar {
    struct kn_tool_handle base;
    enum kn_setting setting;
};

/* The others are used as MPI starts, and mostly must be the same on every rank. */
static bool is_live(enum kn_setting setting)
{
    return setting == KOINE_SPIN_TIME || setting == KOINE_CONNECT_TIME ||
           setting == KOINE_ACCEPT_TIME || setting == KOINE_NAME_DIRECTORY;
}

int kn_cvar_category(int index)
{
    return index < KN_SETTING_COUNT ? KN_CATEGORY_SETTINGS : -1;
}

int kn_t_cvar_get_num(int *num_cvar)
{
    return kn_tool_answer(KN_SETTING_COUNT, num_cvar);
}

int kn_t_cvar_get_index(const char *name, int *cvar_index)
{
    for (int i = 0; name && i < KN_SETTING_COUNT; i++)
        if (strcmp(name, kn_settings[i].name) == 0)
            return kn_tool_answer(i, cvar_index);
    return kn_tool_check() ?: MPI_T_ERR_INVALID_NAME;
}

int kn_t_cvar_get_info(int cvar_index, char *name, int *name_len, int *verbosity,
                       struct kn_type **datatype, MPI_T_enum *enumtype, char *desc, int *desc_len,
                       int *bind, int *scope)
{
    KN_TRY(kn_tool_check_index(cvar_index, KN_SETTING_COUNT));
    kn_return_string(kn_settings[cvar_index].name, name, name_len);
    kn_return_string(kn_settings[cvar_index].help, desc, desc_len);
    *datatype = kn_type_named(MPI_CHAR);
    KN_GIVE(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    KN_GIVE(enumtype, MPI_T_ENUM_NULL);
    KN_GIVE(bind, MPI_T_BIND_NO_OBJECT);
    KN_GIVE(scope, is_live(cvar_index) ? MPI_T_SCOPE_LOCAL : MPI_T_SCOPE_ALL_EQ);
    return MPI_SUCCESS;
}

int kn_t_cvar_handle_alloc(int cvar_index, void *obj_handle, MPI_T_cvar_handle *handle, int *count)
{
    KN_TRY(kn_tool_check_index(cvar_index, KN_SETTING_COUNT));
    if (!handle)
        return MPI_T_ERR_INVALID;
    struct cvar *cvar = kn_tool_handle_new(KN_TOOL_CVAR, sizeof *cvar);
    cvar->setting = cvar_index;
    *handle = cvar->base.exported;
    KN_GIVE(count, VALUE_BYTES);
    return MPI_SUCCESS;
}

int kn_t_cvar_handle_free(MPI_T_cvar_handle *handle)
{
    struct cvar *cvar;
    KN_TRY(kn_tool_find_handle(handle ? *handle : NULL, KN_TOOL_CVAR, &cvar));
    kn_tool_handle_free(cvar);
    *handle = MPI_T_CVAR_HANDLE_NULL;
    return MPI_SUCCESS;
}

int kn_t_cvar_read(MPI_T_cvar_handle handle, void *buf)
{
    struct cvar *cvar;
    KN_TRY(kn_tool_find_handle(handle, KN_TOOL_CVAR, &cvar));
    if (!buf)
        return MPI_T_ERR_INVALID;
    kn_return_string(kn_setting_text(cvar->setting), buf, &(int){VALUE_BYTES});
    return MPI_SUCCESS;
}

static bool override(enum kn_setting setting, const char *text)
{
    const bool is_valid = kn_setting_override(setting, text);
    if (is_valid && setting == KOINE_SPIN_TIME)
        kn_wait_setup();
    return is_valid;
}

int kn_t_cvar_write(MPI_T_cvar_handle handle, const void *buf)
{
    struct cvar *cvar;
    KN_TRY(kn_tool_find_handle(handle, KN_TOOL_CVAR, &cvar));
    bool has_started = kn_job_has_started();
    if (has_started && !is_live(cvar->setting))
        return MPI_T_ERR_CVAR_SET_NEVER;
    bool is_valid = buf && strnlen(buf, VALUE_BYTES) < VALUE_BYTES;
    /* Any endpoint's thread may be reading the setting. */
    if (is_valid)
        KN_WITH_ALL_LOCKS(is_valid = override(cvar->setting, buf));
    return is_valid ? MPI_SUCCESS : MPI_T_ERR_INVALID;
}
