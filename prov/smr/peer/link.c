/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/link.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/fault.h"
#include "peer/contact.h"
#include "peer/host.h"
#include "peer/station.h"
#include "region/ring.h"

int smr_link_create(struct smr_station *station, const struct smr_name *name,
		    struct smr_link **created)
{
	struct smr_link *link = calloc(1, station->link_size);
	int index = link ? smr_region_add_channel(&station->region) : -ENOMEM;

	if (index < 0) {
		free(link);
		return index;
	}
	link->station = station;
	link->index = index;
	link->in = smr_region_channel(&station->region, index);
	link->ticket = smr_unique_id();
	link->peer.name = *name;
	/* Relaxed: the handshake carries the ticket to the peer afterwards. */
	atomic_store_explicit(&link->in->ticket, link->ticket,
			      memory_order_relaxed);
	dlist_init(&link->news);
	dlist_append(&station->links, &link->entry);
	hash_insert(&station->links_by_name, &link->by_name,
		    smr_name_hash(name));
	*created = link;
	return 0;
}

void smr_link_destroy(struct smr_link *link)
{
	struct smr_station *station = link->station;

	smr_call_end(link->call);
	smr_keys_destroy(&link->keys);
	smr_mappings_destroy(&link->mappings);
	smr_deep_pool_unmap(link->deep);
	if (link->life) {
		smr_life_unmap(link->life);
		smr_view_unmap(&link->out);
	}
	/* Peers of a closed station have yet to read its channels. */
	if (!station->closed)
		smr_region_remove_channel(&station->region, link->index);
	hash_remove(&station->links_by_name, &link->by_name);
	dlist_remove(&link->entry);
	dlist_remove(&link->news);
	free(link->alias);
	free(link);
}

struct smr_link *smr_link_find(struct smr_station *station,
			       const struct smr_name *name, uint64_t ticket)
{
	struct hash_node *node =
		hash_first(&station->links_by_name, smr_name_hash(name));

	for (; node; node = hash_next(node)) {
		struct smr_link *link =
			owner_of(node, struct smr_link, by_name);

		if (link->error || !smr_name_equal(&link->peer.name, name))
			continue;
		if (!link->life || (ticket ? link->peer.ticket == ticket :
					     !dlist_empty(&link->news)))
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
	for (struct hash_node *node = hash_first(&link->station->links_by_name,
						 link->by_name.hash);
	     node; node = hash_next(node)) {
		const struct smr_link *other =
			owner_of(node, struct smr_link, by_name);

		if (other != link && other->life && has_unread_commands(other))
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
				       link->index >= SMR_FIRST_NARROW);

	if (err)
		return err;
	err = smr_life_map(&link->life, fds->fd[1]);
	if (err) {
		smr_view_unmap(&link->out);
		return err;
	}
	link->peer = *peer;
	link->is_own_process = link->pid == getpid();
	smr_host_note_reached(&peer->name);
	if (is_behind_predecessor(link))
		smr_gate_store(link->in, SMR_GATE_BEHIND);
	smr_station_post(link->station, link);
	SMR_FAULT("link-attached");
	/* Release, to smr_link_state(): the news precedes the peer's bell. */
	atomic_store_explicit(&link->in->partner, peer->ticket,
			      memory_order_release);
	return 0;
}

/* Life is read first, so that a peer that closed and exited has closed. */
enum smr_link_state smr_link_state(const struct smr_link *link)
{
	struct smr_channel *out = link->out.channel;
	bool ended = smr_life_ended(link->life);
	uint32_t gate = smr_gate_load(out);
	/* Acquire, from smr_link_attach(); both keep the reads in order. */
	uint64_t partner =
		atomic_load_explicit(&out->partner, memory_order_acquire);
	uint64_t ticket =
		atomic_load_explicit(&out->ticket, memory_order_acquire);

	if (gate & SMR_GATE_CLOSED || ticket != link->peer.ticket ||
	    (partner && partner != link->ticket))
		return SMR_LINK_CLOSED;
	if (ended)
		return SMR_LINK_DEAD;
	return partner ? SMR_LINK_OPEN : SMR_LINK_PENDING;
}

/*
 * A process's descriptors close after its last thread has left user code and
 * any system call, and its alarm socket shows that in every PID namespace.
 */
bool smr_link_is_quiet(const struct smr_link *link)
{
	enum smr_link_state state = smr_link_state(link);
	struct smr_socket_address alarm;

	if (state != SMR_LINK_DEAD)
		return state == SMR_LINK_CLOSED;
	smr_address_of_alarm(&alarm, link->peer.incarnation);
	return smr_socket_is_vacant(&alarm);
}

void smr_link_ring_bell(struct smr_link *link)
{
	uint32_t sleep = smr_bell_ring(link->out.header, link->out.index);

	SMR_FAULT("before-wake");
	if (sleep &&
	    smr_alarm_ring(link->station->alarm, link->peer.incarnation))
		smr_sleep_end(link->out.header, sleep);
}

void smr_link_ring(struct smr_link *link)
{
	SMR_FAULT("before-bell");
	if (smr_gate_wants_bell(link->out.channel))
		smr_link_ring_bell(link);
}

void smr_link_close(struct smr_link *link)
{
	smr_gate_store(link->in, SMR_GATE_CLOSED);
	/* With the fence of a peer that announces a write. */
	full_fence();
	/* Even a peer that polls our queue looks at the gate only if rung. */
	if (link->life && !smr_link_is_gone(link))
		smr_link_ring_bell(link);
}
