#pragma once

/* Keeps __libc_freeres() from freeing what the loader has allocated for this module. Once, after
 * the module has been loaded. */
void kn_prepare_for_freeres(void);
