/* TCP's part in first contact (../contact.h): it carries offers, on endpoint 0, whichever transport
 * carries the pair's packets. */
#pragma once

#include "base/compiler.h"

/* Both start connecting, and return false until kn_contact_tcp_has_news(). */
bool kn_tcp_connect_for_offers(int proc);
bool kn_tcp_send_offer(int proc, const void *offer, size_t bytes);

bool kn_tcp_peer_has_closed(int proc);
/* Whether its end of the connection has closed in any way, even if no poll has seen that. */
bool kn_tcp_peer_has_hung_up(int proc);
/* Once it is connected. */
bool kn_tcp_is_on_this_host(int proc);
