/* SPDX-License-Identifier: BSD-2-Clause */
/* The hazard steps of wire/access.h, for an initiator's connection. */
#ifndef SMR_SHM_HAZARD_H
#define SMR_SHM_HAZARD_H

#include "shm/conn.h"
#include "shm/wire/access.h"

static ALWAYS_INLINE void smr_hazard_set(struct smr_shm_conn *conn,
					 uint32_t number)
{
	smr_access_set_hazard(conn->link.out.channel, number);
}

static ALWAYS_INLINE int smr_hazard_check(struct smr_shm_conn *conn,
					  const struct smr_key_ref *ref)
{
	bool holds = smr_access_check(ref);

	if (smr_link_is_gone(&conn->link))
		return SMR_EGONE;
	return holds ? 0 : FI_EKEYREJECTED;
}

/* Whether the target counts accesses to this registration, and must be told. */
static ALWAYS_INLINE bool smr_target_counts(const struct smr_shm_conn *conn,
					    const struct smr_key_entry *entry)
{
	/* Relaxed: the application orders a binding before what it counts. */
	return atomic_load_explicit(&conn->link.out.header->counts_accesses,
				    memory_order_relaxed) |
	       atomic_load_explicit(&entry->counter, memory_order_relaxed);
}

#endif
