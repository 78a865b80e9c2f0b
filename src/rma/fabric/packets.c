/* The packets about keys, grants and lock words. */
#include "rma/fabric/lock_server.h"
#include "rma/fabric/state.h"

void kn_win_fabric_packet_arrived(struct kn_win *win, struct kn_peer *peer,
                                  const struct kn_header *header, const void *payload)
{
    /* Nobody waits for keys, so a rank with no fabric need not answer, and they may come late. */
    if (!win->fabric || win->is_closing)
        return;
    switch (kn_wire_kind_of(header)) {
    case KN_WIRE_KEY_REQUEST:
        kn_keys_send(win, peer);
        break;
    case KN_WIRE_KEY:
        kn_keys_arrived(win->targets[header->token]->fabric, payload, kn_header_length(header));
        break;
    case KN_WIRE_KEYS_RETURNED:
        kn_map_remove(&win->fabric->key_holders, peer->proc);
        break;
    case KN_WIRE_PERMISSION_REQUEST:
        kn_grants_request_arrived(win, peer, kn_wire_word(header));
        break;
    case KN_WIRE_PERMISSION:
        kn_permission_arrived(win->targets[header->token]->fabric, kn_wire_word(header));
        break;
    case KN_WIRE_REVOCATION:
        kn_revocation_arrived(win->targets[header->token]->fabric);
        break;
    case KN_WIRE_GRANT_RETURNED:
        kn_grants_returned(win, peer);
        break;
    default:
        kn_lock_server_look(win->lock_server);
    }
}
