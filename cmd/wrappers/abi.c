#include "wrappers/abi.h"

#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "common/die.h"
#include "common/pool.h"
#include "common/self.h"
#include "common/words.h"

static const struct kn_abi abis[] = {
    {"standard", "include", "lib", "mpi_abi", "mpifort_abi", 0},
    {"mpich", "include/koine/mpich", "lib/koine/mpich", "mpi", "mpifort", 0},
    {"openmpi", "include/koine/openmpi", "lib/koine/openmpi", "mpi", "mpi_mpifh", 0},
};

const struct kn_abi *const kn_standard_abi = &abis[0];

const struct kn_abi *kn_abi_from_setting(void)
{
    const char *name = kn_setting_text(KOINE_ABI);
    if (strcasecmp(name, kn_standard_abi->name) == 0)
        return kn_standard_abi;
    for (const struct kn_abi *abi = kn_standard_abi + 1; abi < abis + KN_LENGTH(abis); abi++) {
        size_t length = strlen(abi->name);
        if (strncasecmp(name, abi->name, length) != 0)
            continue;
        const char *series = name + length;
        if (*series && !kn_word_matches(series, "4 5"))
            continue;
        if (access(kn_pool_format("%s/%s", kn_self_prefix(), abi->library_folder), F_OK) != 0)
            kn_die("KOINE_ABI is %s, but this Koine was built with KOINE_FOREIGN_ABIS=OFF", name);
        static struct kn_abi chosen;
        chosen = *abi;
        chosen.series = *series ? *series - '0' : 0;
        return &chosen;
    }
    kn_die("KOINE_ABI is \"%s\"; it must be standard, mpich or openmpi, and the last two may end "
           "in 4 or 5",
           name);
}
