/* Passing a secret over an open network so that only this user can read it: in a munge credential,
 * or else in a private file in the home and working directories, if either is shared. */
#pragma once

#include "wireup/wireup.h"

struct kn_credential {
    /* One of the two is set. */
    uint64_t file;
    char munge[504];
};

int kn_credential_create(const uint8_t secret[KN_KEY_BYTES], struct kn_credential *credential);
void kn_credential_remove(const struct kn_credential *credential);

/* The credential comes from the network. Declines unless this user made it. */
bool kn_credential_decode(const struct kn_credential *credential, uint8_t secret[KN_KEY_BYTES],
                          struct kn_reason *why);

/* Says which way this machine would try first. */
bool kn_credential_inspect(struct kn_reason *what);
