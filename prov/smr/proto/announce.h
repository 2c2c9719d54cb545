/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_PROTO_ANNOUNCE_H
#define SMR_PROTO_ANNOUNCE_H

/*
 * How an initiator touches a peer's registered memory by itself. A writer
 * announces the entry, checks its standing, writes, and announces 0. A reader
 * checks afterwards.
 */

#include "proto/conn.h"

static ALWAYS_INLINE void smr_announce(struct smr_conn *conn, uint32_t number)
{
	/* Release, to the owner's announced(): the bytes of the last write. */
	atomic_store_explicit(&conn->link.out.channel->writing, number,
			      memory_order_release);
}

/* With smr_key_revoke() and smr_link_close(), which fence before they look. */
static ALWAYS_INLINE int smr_check_standing(struct smr_conn *conn,
					    const struct smr_key_ref *ref)
{
	full_fence();
	if (smr_link_is_gone(&conn->link))
		return SMR_EGONE;
	return smr_key_holds(ref) ? 0 : FI_EKEYREJECTED;
}

#endif
