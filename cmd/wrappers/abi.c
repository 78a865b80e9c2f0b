#include "wrappers/abi.h"

#include <strings.h>
#include <unistd.h>

#include "base/settings.h"
#include "common/die.h"
#include "common/pool.h"
#include "common/self.h"

static const struct kn_abi abis[] = {
    {"standard", "include", "lib", "mpi_abi", "mpifort_abi"},
    {"mpich", "include/koine/mpich", "lib/koine/mpich", "mpi", "mpifort"},
    {"openmpi", "include/koine/openmpi", "lib/koine/openmpi", "mpi", "mpi_mpifh"},
};

const struct kn_abi *const kn_standard_abi = &abis[0];

static bool is_installed(const struct kn_abi *abi)
{
    return abi == kn_standard_abi ||
           access(kn_pool_format("%s/%s", kn_self_prefix(), abi->library_folder), F_OK) == 0;
}

const struct kn_abi *kn_abi_from_setting(void)
{
    const char *name = kn_setting_text(KOINE_ABI);
    for (size_t i = 0; i < KN_LENGTH(abis); i++) {
        if (strcasecmp(name, abis[i].name) != 0)
            continue;
        if (!is_installed(&abis[i]))
            kn_die("KOINE_ABI is %s, but this Koine was built with KOINE_FOREIGN_ABIS=OFF", name);
        return &abis[i];
    }
    kn_die("KOINE_ABI is \"%s\"; it must be standard, mpich or openmpi", name);
}
