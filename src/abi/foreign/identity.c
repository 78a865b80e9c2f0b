/* What a foreign ABI says of itself. */
#include "abi/foreign/foreign.h"
#include "object/front_end.h"

KN_OVERRIDE(abi_get_version);
KN_OVERRIDE(get_library_version);
KN_OVERRIDE(get_version);

KN_AT_LOAD void introduce(void)
{
    kn_front_end.name = KN_MPICH ? "MPICH" : "Open MPI";
    kn_front_end.default_block = KN_ABI_DISTRIBUTE_DFLT_DARG;
    kn_front_end.code_out = kn_code_out;
    kn_front_end.has_lax_counts = true;
    kn_front_end.reduces_as_integers = KN_OPENMPI;
#if KN_MPICH
    static const int levels[] = {KN_ABI_T_CB_REQUIRE_NONE, KN_ABI_T_CB_REQUIRE_MPI_RESTRICTED,
                                 KN_ABI_T_CB_REQUIRE_THREAD_SAFE,
                                 KN_ABI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE};
    memcpy(kn_front_end.safety_levels, levels, sizeof levels);
    kn_front_end.unordered = KN_ABI_T_SOURCE_UNORDERED;
#endif
}

/* Python's and Julia's bindings take a positive version to mean the standard ABI. */
int kn_foreign_abi_get_version(int *abi_major, int *abi_minor)
{
    *abi_major = *abi_minor = -1;
    return MPI_SUCCESS;
}

int kn_foreign_get_version(int *version, int *subversion)
{
    *version = KN_ABI_VERSION;
    *subversion = KN_ABI_SUBVERSION;
    return MPI_SUCCESS;
}

/* Bindings tell the ABI by how this starts. */
int kn_foreign_get_library_version(char *version, int *resultlen)
{
    const char *text = KN_MPICH ? "MPICH Version: 5.0.2 compatible, Koine " KOINE_VERSION
                                : "Open MPI v5.0.11 compatible, Koine " KOINE_VERSION;
    *resultlen = kn_cut_string(version, KN_ABI_MAX_LIBRARY_VERSION_STRING, text);
    return MPI_SUCCESS;
}
