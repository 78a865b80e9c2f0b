#include "p2p/failure.h"

void kn_rma_note_failure(struct kn_peer *peer)
{
}
