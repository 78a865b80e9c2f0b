/* ompi_info. DeepSpeed uses an mpirun with Open MPI's flags only if this command exists, and builds
 * ask it about GPUs. Spack and EasyBuild look for "Open MPI: VERSION", which it must not print. */
#include <stdio.h>
#include <stdlib.h>

#include "base/settings.h"
#include "common/die.h"
#include "common/self.h"
#include "common/words.h"

int main(int argc, char **argv)
{
    bool parsable = false;
    for (int i = 1; i < argc; i++)
        parsable |= kn_word_matches(argv[i], "-parsable --parsable -parseable --parseable");
    const char *gpus = kn_setting_switch(KOINE_GPU_BUFFERS) ? "true" : "false";
    const struct {
        const char *label, *key, *value;
    } facts[] = {
        {"Package", "package", "Koine " KOINE_VERSION},
        {"Note", "note",
         "Koine is not Open MPI, but has its ABI and takes its flags; see koine info"},
        {"Prefix", "path:prefix", kn_self_prefix()},
        {"MPI extensions", "options:mpi_ext", "cuda, ftmpi, rocm"},
        {"Fault Tolerance support", "options:ft_support", "yes"},
        {"FT MPI support", "options:ft_mpi_support", "yes"},
        {"mpi_built_with_cuda_support", "mca:mpi:base:param:mpi_built_with_cuda_support:value",
         gpus},
    };
    for (size_t i = 0; i < KN_LENGTH(facts); i++) {
        if (parsable)
            printf("%s:%s\n", facts[i].key, facts[i].value);
        else
            printf("%27s: %s\n", facts[i].label, facts[i].value);
    }
    kn_must(fflush(stdout), "write to standard output");
    return EXIT_SUCCESS;
}
