/* Message authentication codes, which prove knowledge of a key; random bytes; hashes of names. */
#pragma once

#include "wireup/wireup.h"

struct kn_proof {
    uint64_t words[2];
};

/* SipHash-2-4 of the message under each half of the key. */
struct kn_proof kn_prove(const uint8_t key[KN_KEY_BYTES], const void *message, size_t bytes);
/* Takes the same time wherever the two differ. */
bool kn_proofs_match(struct kn_proof a, struct kn_proof b);

uint64_t kn_hash_text(uint64_t seed, const char *text);

/* At most 256 bytes, fit for a key. */
void kn_random(void *to, size_t bytes);
