/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A link joins this endpoint to one incarnation of another: a channel in each
 * one's region, and the peer's liveness word. First contact makes it:
 *
 *	caller                           callee's service thread
 *	add a channel, with a random id
 *	region, liveness, id --------->  add a channel; map the caller's;
 *	                                 store its id as reverse_id
 *	map, store reverse_id  <-------  region, liveness, id
 *
 * Each side then puts the link on its pending list, for the next progress. A
 * link is PENDING until the peer has stored reverse_id, then OPEN, and at last
 * CLOSED or DEAD (enum smr_conn_state).
 *
 * Invariant: nobody sends on a channel before seeing both ids in it, so a
 * handshake that was crossed, repeated or abandoned can harm no other.
 */
#ifndef SMR_SHM_SETUP_LINK_H
#define SMR_SHM_SETUP_LINK_H

#include <sys/types.h>

#include "base/liveness.h"
#include "base/name.h"
#include "mem/keys.h"
#include "shm/setup/mapping.h"
#include "shm/setup/shm_ep.h"
#include "shm/wire/doorbell.h"
#include "shm/wire/region.h"
#include "util/hash.h"
#include "util/list.h"

struct smr_ctrl_req;

enum smr_cma_state {
	SMR_CMA_UNTRIED,
	SMR_CMA_WORKS,
	SMR_CMA_REFUSED,
};

/* What the other end says of itself. */
struct smr_identity {
	struct smr_name name;
	uint64_t incarnation;
	uint64_t incarnation_at; /* in its memory, for the CMA probe */
	uint64_t channel_id;
	uint32_t channel;
	uint32_t has_fences;
	uint64_t journal;     /* in which it records what it sends, or 0 */
	uint32_t is_restored; /* it will ask for a replay */
	int32_t rank;	      /* in its job, or -1 */
};

struct smr_link {
	/* Constant once the link is on the pending list. */
	struct smr_view out;
	const _Atomic uint32_t *liveness; /* NULL if contact failed */
	struct smr_channel *in;
	struct smr_shm_ep *shm;
	uint64_t channel_id;
	uint32_t index;
	pid_t pid;
	bool is_own_process;
	struct smr_identity peer;
	struct smr_name *alias; /* its messages' source, if not its name */
	int error;		/* why contact failed */

	/* For the thread that drives the endpoint. */
	enum smr_cma_state cma;
	bool keys_refused;

	/* Under the service lock. */
	bool bulk_refused;
	int keys_error;
	struct hash_node by_name;
	struct dlist entry;
	struct dlist pending;
	struct smr_ctrl_req *req; /* ours, while it awaits a reply */
	struct smr_keys keys;
	struct smr_mappings mappings;
	struct smr_bulk_pool *bulk; /* the peer's, once it has come */
};

/* These four need the service lock. */
int smr_link_create(struct smr_shm_ep *shm, const struct smr_name *name,
		    struct smr_link **link);
void smr_link_destroy(struct smr_link *link);

/*
 * A link to the name that is still being made; or one that is up, and has the
 * peer's channel id or, given none, is still on the pending list.
 */
struct smr_link *smr_link_find(struct smr_shm_ep *shm,
			       const struct smr_name *name,
			       uint64_t channel_id);

/* Maps the peer's region and liveness word, and opens our channel to it. */
int smr_link_attach(struct smr_link *link, const struct smr_identity *peer,
		    const struct smr_fds *fds);

static inline struct smr_label smr_link_label(const struct smr_link *link)
{
	return smr_label_of(&link->peer.name, link->peer.rank);
}

enum smr_conn_state smr_link_state(const struct smr_link *link);

static inline bool smr_link_is_gone(const struct smr_link *link)
{
	return smr_link_state(link) >= SMR_CONN_CLOSED;
}

/*
 * Whether the peer will never again write our memory. A dead one may still do
 * so until all its threads have ended.
 */
bool smr_link_is_quiet(const struct smr_link *link);

/* The first rings unless the peer polls us, and the second even then. */
void smr_link_ring(struct smr_link *link);
void smr_link_ring_bell(struct smr_link *link);

/* Makes sure that the peer looks at what we have just published. */
static inline void smr_link_notify(struct smr_link *link)
{
	if (unlikely(!smr_rx_flags_are_polled(link->out.channel)))
		smr_link_ring(link);
}

/*
 * Tells the peer that we are done with it, and with its memory. A peer with our
 * heap in its mr_cache may miss that until smr_fence_everywhere().
 */
void smr_link_close(struct smr_link *link);

/* For the service thread, under its lock. */
void smr_shm_ep_add_pending(struct smr_shm_ep *shm, struct smr_link *link);

/* The oldest link that came up or failed since the last call, or NULL. */
struct smr_link *smr_shm_ep_take_pending(struct smr_shm_ep *shm);

/* Returns a link that cannot be dealt with yet, to be taken first again. */
void smr_shm_ep_put_back(struct smr_shm_ep *shm, struct smr_link *link);

/* Frees a link that failed, or whose peer is quiet. */
void smr_shm_ep_release(struct smr_link *link);

#endif
