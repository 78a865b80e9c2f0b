#include "fault/fault.h"

#include "fault/abort.h"
#include "fault/agreement.h"
#include "fault/revoke.h"

void kn_fault_start(void)
{
    kn_packets_register(KN_PACKET_AGREEMENT, KN_PACKET_AGREEMENT,
                        (struct kn_packet_handlers){kn_agreement_arrived, kn_agreement_arriving});
    kn_packets_register(KN_PACKET_REVOKE, KN_PACKET_REVOKE,
                        (struct kn_packet_handlers){.arrived = kn_revoke_arrived});
    kn_packets_register(KN_PACKET_ABORT, KN_PACKET_ABORT,
                        (struct kn_packet_handlers){.arrived = kn_abort_arrived});
}
