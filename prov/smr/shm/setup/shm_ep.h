/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_SHM_SETUP_SHM_EP_H
#define SMR_SHM_SETUP_SHM_EP_H

/*
 * What other processes see of an endpoint: a name, a region, and a link to
 * each peer that has made contact.
 *
 * The service thread makes links and posts them as news. The thread that
 * drives the endpoint takes the news, and owns those links from then on.
 */

#include "base/service.h"
#include "base/socket.h"
#include "shm/setup/link.h"
#include "shm/setup/sock_repair.h"

struct smr_shm_ep {
	/* Set by the owner before smr_shm_ep_open(). */
	size_t link_size; /* of its structure that begins with a link */
	struct smr_keys *keys;
	bool counts_accesses;
	bool is_restored; /* these two go into its identity */
	uint64_t journal;
	uint64_t cm_cookie; /* of its connection, or 0; a link needs equal ones
			     */
	void (*forked)(struct smr_shm_ep *shm);

	struct smr_region region;
	struct smr_name name;
	struct smr_name alias;
	uint64_t incarnation;
	int wake_fd; /* readable once somebody has woken us */
	uint32_t sleeps;
	int rank; /* in its job, for reports */

	_Atomic bool tick_due;
	_Atomic bool report_due;
	_Atomic bool wants_ticks;  /* even while asleep */
	_Atomic uint32_t accesses; /* odd while it uses registered memory */

	/* Under the service lock. */
	struct smr_service_client client;
	struct smr_watch listener;
	struct smr_socket_address address;
	struct smr_sock_repair sock_repair;
	struct dlist links;
	struct hash_table links_by_name;
	struct dlist pending;
	atomic_bool has_pending; /* spares a tick the lock */
	struct dlist reqs;
	uint32_t marked_access; /* which the close of a region waits out */
	int spare_fd;	   /* given up to say that we are out of descriptors */
	bool has_mappings; /* of a peer's heap, now or earlier */
	bool closed;
};

void smr_shm_ep_init(struct smr_shm_ep *shm, const struct smr_name *name);

/* Takes a name, giving up any taken before. -FI_EADDRINUSE if it is in use. */
int smr_shm_ep_claim(struct smr_shm_ep *shm, const struct smr_name *name);

/* Claims the name if need be, creates the region, and starts to answer. */
int smr_shm_ep_open(struct smr_shm_ep *shm);

/* Tells peers whether a counter wants a notification of every direct access. */
void smr_shm_ep_count_accesses(struct smr_shm_ep *shm, bool counts);

/* Closes all links, and returns once no peer writes registered memory. */
void smr_shm_ep_shut(struct smr_shm_ep *shm);

/* Frees the links too. An open shm endpoint must have been shut. */
void smr_shm_ep_destroy(struct smr_shm_ep *shm);

/* For the service thread, under its lock. */
void smr_shm_ep_add_pending(struct smr_shm_ep *shm, struct smr_link *link);

/* The oldest link that came up or failed since the last call, or NULL. */
struct smr_link *smr_shm_ep_take_pending(struct smr_shm_ep *shm);

/* Returns news that cannot be dealt with yet, to be taken first again. */
void smr_shm_ep_put_back(struct smr_shm_ep *shm, struct smr_link *link);

/* Frees a link that failed, or whose peer is quiet. */
void smr_shm_ep_release(struct smr_link *link);

/* Whether a tick has passed since the last call. */
bool smr_shm_ep_take_tick(struct smr_shm_ep *shm);

/* From now on, whoever rings the doorbell makes the wake-up socket readable. */
void smr_shm_ep_begin_sleep(struct smr_shm_ep *shm);

static inline bool smr_shm_ep_sleeps(struct smr_shm_ep *shm)
{
	return smr_sleep_current(shm->region.header);
}

/* Wakes whichever of our own threads sleeps on the wake-up socket. */
void smr_shm_ep_wake(struct smr_shm_ep *shm);

/* Brackets the shm endpoint's own use of registered memory. */
static inline void smr_shm_ep_begin_access(struct smr_shm_ep *shm)
{
	/* Sequentially consistent, with the fence in smr_keys_revoke(). */
	atomic_fetch_add_explicit(&shm->accesses, 1, memory_order_seq_cst);
}

static inline void smr_shm_ep_end_access(struct smr_shm_ep *shm)
{
	/* Relaxed load: ours alone. Release, to smr_shm_eps_quiesce(). */
	atomic_store_explicit(
		&shm->accesses,
		atomic_load_explicit(&shm->accesses, memory_order_relaxed) + 1,
		memory_order_release);
}

/* Tells the domain's peers, now and later, that it has keys to the heap. */
void smr_shm_eps_show_heap(struct smr_keys *keys);

/* Waits until no shm endpoint of the domain, and no peer, uses a revoked entry.
 */
void smr_shm_eps_quiesce(struct smr_keys *keys, struct smr_key_entry *entry);

#endif
