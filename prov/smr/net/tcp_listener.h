/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Works round a fault of libfabric's TCP provider, in 1.17 to 2.6. Closing an
 * endpoint forgets the sockets that it has accepted but not yet read. A later
 * poll of the domain then uses freed memory, and their peers get no answer.
 */
#ifndef SMR_NET_TCP_LISTENER_H
#define SMR_NET_TCP_LISTENER_H

#include "base/name.h"

/*
 * Shuts down the TCP socket, if any, that listens at the carrier's address, and
 * all that it has accepted. The provider drops them when it is next polled.
 */
void smr_tcp_listener_shut_down(const struct smr_route *route);

#endif
