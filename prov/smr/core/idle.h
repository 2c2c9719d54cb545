/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a thread does when its poll finds nothing. With a core to itself it only
 * polls again. When it shares the core, it yields, so that the peer it is
 * waiting for runs now and not a time slice later.
 *
 * A yield to a busy, unrelated process only loses a time slice. So after a
 * yield that took that long, the thread stops yielding for a while, unless it
 * knows that ranks of its own job need the core.
 */
#ifndef SMR_CORE_IDLE_H
#define SMR_CORE_IDLE_H

#include <stdbool.h>
#include <stddef.h>

/* Call after this many empty polls; gives the number until the next call. */
unsigned smr_idle_pause(void);

/* With more processes than the machine has cores, some must share. */
void smr_idle_note_processes(long processes);

/* Says whether a peer that this thread hears from last ran on its core. */
void smr_idle_note_peer_on_core(bool is_there);

#endif
