/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_PROTO_IDLE_H
#define SMR_PROTO_IDLE_H

/*
 * What a thread does when its poll finds nothing. With a core to itself it
 * only polls again. When it shares the core, it yields, so that the peer it is
 * waiting for runs now and not a time slice later.
 */

#include <stddef.h>

/* Call after this many empty polls; gives the number until the next call. */
unsigned smr_idle_pause(void);

/* More neighbours than the machine has cores is a sign of crowding. */
void smr_idle_note_neighbours(size_t neighbours);

#endif
