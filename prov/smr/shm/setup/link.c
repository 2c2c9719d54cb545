/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/setup/link.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/fault.h"
#include "base/host.h"
#include "shm/setup/ctrl_req.h"
#include "shm/wire/ring.h"

int smr_link_create(struct smr_shm_ep *shm, const struct smr_name *name,
		    struct smr_link **created)
{
	struct smr_link *link = calloc(1, shm->link_size);
	int index = link ? smr_region_add_channel(&shm->region) : -ENOMEM;

	if (index < 0) {
		free(link);
		return index;
	}
	link->shm = shm;
	link->index = index;
	link->in = smr_region_channel(&shm->region, index);
	link->channel_id = smr_unique_id();
	link->peer.name = *name;
	/* Relaxed: the handshake carries the id to the peer afterwards. */
	atomic_store_explicit(&link->in->channel_id, link->channel_id,
			      memory_order_relaxed);
	dlist_init(&link->pending);
	dlist_append(&shm->links, &link->entry);
	hash_insert(&shm->links_by_name, &link->by_name, smr_name_hash(name));
	*created = link;
	return 0;
}

void smr_link_destroy(struct smr_link *link)
{
	struct smr_shm_ep *shm = link->shm;

	smr_ctrl_req_end(link->req);
	smr_keys_destroy(&link->keys);
	smr_mappings_destroy(&link->mappings);
	smr_bulk_pool_unmap(link->bulk);
	if (link->liveness) {
		smr_liveness_unmap(link->liveness);
		smr_view_unmap(&link->out);
	}
	/* Peers of a closed endpoint have yet to read its channels. */
	if (!shm->closed)
		smr_region_remove_channel(&shm->region, link->index);
	hash_remove(&shm->links_by_name, &link->by_name);
	dlist_remove(&link->entry);
	dlist_remove(&link->pending);
	free(link->alias);
	free(link);
}

struct smr_link *smr_link_find(struct smr_shm_ep *shm,
			       const struct smr_name *name, uint64_t channel_id)
{
	struct hash_node *node =
		hash_first(&shm->links_by_name, smr_name_hash(name));

	for (; node; node = hash_next(node)) {
		struct smr_link *link =
			owner_of(node, struct smr_link, by_name);

		if (link->error || !smr_name_equal(&link->peer.name, name))
			continue;
		if (!link->liveness ||
		    (channel_id ? link->peer.channel_id == channel_id :
				  !dlist_empty(&link->pending)))
			return link;
	}
	return NULL;
}

static bool has_unread_commands(const struct smr_link *link)
{
	/* Acquire, from smr_consumer_credit(): their effects. */
	struct smr_consumer ring = {
		link->in->slots, atomic_load_explicit(&link->in->command_head,
						      memory_order_acquire)};

	return smr_consumer_peek(&ring);
}

/* A direct access must not be undone by what an earlier incarnation queued. */
static bool is_behind_predecessor(const struct smr_link *link)
{
	for (struct hash_node *node =
		     hash_first(&link->shm->links_by_name, link->by_name.hash);
	     node; node = hash_next(node)) {
		const struct smr_link *other =
			owner_of(node, struct smr_link, by_name);

		if (other != link && other->liveness &&
		    has_unread_commands(other))
			return true;
	}
	return false;
}

int smr_link_attach(struct smr_link *link, const struct smr_identity *peer,
		    const struct smr_fds *fds)
{
	int err = fds->count > 2 ?
			  smr_view_map_huge(&link->out, fds->fd[0], fds->fd[2],
					    peer->channel) :
			  smr_view_map(&link->out, fds->fd[0], peer->channel,
				       link->index);

	if (err)
		return err;
	err = smr_liveness_map(&link->liveness, fds->fd[1]);
	if (err) {
		smr_view_unmap(&link->out);
		return err;
	}
	link->peer = *peer;
	link->is_own_process = link->pid == getpid();
	smr_host_note_reached(&peer->name);
	if (is_behind_predecessor(link))
		smr_rx_flags_store(link->in, SMR_RX_FLAG_BEHIND);
	smr_shm_ep_add_pending(link->shm, link);
	SMR_FAULT("link-attached");
	/* Release, to smr_link_state(): we list it before the peer rings. */
	atomic_store_explicit(&link->in->reverse_id, peer->channel_id,
			      memory_order_release);
	return 0;
}

/* Liveness is read first, so a peer that closed and exited counts as closed. */
enum smr_conn_state smr_link_state(const struct smr_link *link)
{
	struct smr_channel *out = link->out.channel;
	bool ended = smr_liveness_ended(link->liveness);
	uint32_t rx_flags = smr_rx_flags_load(out);
	/* Acquire, from smr_link_attach(); both keep the reads in order. */
	uint64_t reverse_id =
		atomic_load_explicit(&out->reverse_id, memory_order_acquire);
	uint64_t channel_id =
		atomic_load_explicit(&out->channel_id, memory_order_acquire);

	if (rx_flags & SMR_RX_FLAG_CLOSED ||
	    channel_id != link->peer.channel_id ||
	    (reverse_id && reverse_id != link->channel_id))
		return SMR_CONN_CLOSED;
	if (ended)
		return SMR_CONN_DEAD;
	return reverse_id ? SMR_CONN_OPEN : SMR_CONN_PENDING;
}

/*
 * A process's descriptors close only after its last thread has stopped. So a
 * vacant wake-up address shows that, in every PID namespace.
 */
bool smr_link_is_quiet(const struct smr_link *link)
{
	enum smr_conn_state state = smr_link_state(link);
	struct smr_socket_address wake_fd;

	if (state != SMR_CONN_DEAD)
		return state == SMR_CONN_CLOSED;
	smr_address_of_wake(&wake_fd, link->peer.incarnation);
	return smr_socket_is_vacant(&wake_fd);
}

void smr_link_ring_bell(struct smr_link *link)
{
	uint32_t sleep = smr_bell_ring(link->out.header, link->out.index);

	SMR_FAULT("before-wake");
	if (sleep && smr_wake_send(link->shm->wake_fd, link->peer.incarnation))
		smr_sleep_end(link->out.header, sleep);
}

void smr_link_ring(struct smr_link *link)
{
	SMR_FAULT("before-bell");
	if (smr_rx_flags_want_bell(link->out.channel))
		smr_link_ring_bell(link);
}

void smr_link_close(struct smr_link *link)
{
	smr_rx_flags_store(link->in, SMR_RX_FLAG_CLOSED);
	/* With the fence of a peer that has set its hazard. */
	full_fence();
	/* A peer that polls our queue checks the rx flags only when rung. */
	if (link->liveness && !smr_link_is_gone(link))
		smr_link_ring_bell(link);
}

static void note_pending(struct smr_shm_ep *shm)
{
	/* Relaxed: the bell releases it, and the lock protects the list. */
	atomic_store_explicit(&shm->has_pending, !dlist_empty(&shm->pending),
			      memory_order_relaxed);
}

void smr_shm_ep_add_pending(struct smr_shm_ep *shm, struct smr_link *link)
{
	dlist_append(&shm->pending, &link->pending);
	note_pending(shm);
	/*
	 * A replay or a stalled trigger has no send whose bell would wake a
	 * sleeper, so wake it here. Relaxed: see needs_waking().
	 */
	if (smr_bell_ring_summary(shm->region.header, SMR_BELL_ATTENTION) &&
	    (shm->ctx->journal.position || link->peer.is_restored ||
	     atomic_load_explicit(&shm->wants_ticks, memory_order_relaxed)))
		smr_shm_ep_wake(shm);
}

struct smr_link *smr_shm_ep_take_pending(struct smr_shm_ep *shm)
{
	struct smr_link *link = NULL;

	/* Relaxed: see note_pending(). */
	if (!atomic_load_explicit(&shm->has_pending, memory_order_relaxed))
		return NULL;
	smr_service_lock();
	if (!dlist_empty(&shm->pending)) {
		link = dlist_first(&shm->pending, struct smr_link, pending);
		dlist_detach(&link->pending);
	}
	note_pending(shm);
	smr_service_unlock();
	return link;
}

void smr_shm_ep_put_back(struct smr_shm_ep *shm, struct smr_link *link)
{
	smr_service_lock();
	dlist_append(shm->pending.next, &link->pending);
	note_pending(shm);
	smr_service_unlock();
	smr_bell_ring_summary(shm->region.header, SMR_BELL_ATTENTION);
}

void smr_shm_ep_release(struct smr_link *link)
{
	smr_service_lock();
	smr_link_destroy(link);
	smr_service_unlock();
}
