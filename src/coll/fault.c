#include "fault/state.h"

void kn_coll_note_fault(struct kn_comm *comm)
{
}
