/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/setup/shm_ep.h"

#include <errno.h>

#include "base/fault.h"
#include "base/fd.h"
#include "base/launcher.h"
#include "base/log.h"
#include "shm/setup/cma.h"
#include "shm/setup/ctrl_req.h"
#include "shm/setup/writer_wait.h"
#include "shm/wire/access.h"

static struct smr_shm_ep *shm_ep_of(struct smr_service_client *client)
{
	return owner_of(client, struct smr_shm_ep, client);
}

void smr_shm_ep_wake(struct smr_shm_ep *shm)
{
	uint32_t sleep = smr_sleep_current(shm->region.header);

	if (!sleep)
		return;
	if (smr_wake_send(shm->wake_fd, shm->incarnation))
		smr_sleep_end(shm->region.header, sleep);
	else
		/* Relaxed: see needs_waking(), which has a tick try again. */
		atomic_store_explicit(&shm->wants_ticks, true,
				      memory_order_relaxed);
}

void smr_shm_ep_begin_sleep(struct smr_shm_ep *shm)
{
	smr_wake_drain(shm->wake_fd);
	if (!++shm->sleeps)
		shm->sleeps++;
	smr_sleep_begin(shm->region.header, shm->sleeps);
}

/*
 * A peer that dies wakes nobody, nor does one that rang and then was stopped
 * or had its system call fail. So somebody must look for the sleeper.
 */
static bool needs_waking(struct smr_shm_ep *shm)
{
	/* Both relaxed: a stale value delays the wake-up by one tick. */
	uint64_t rung = atomic_load_explicit(&shm->region.header->summary,
					     memory_order_relaxed);

	if (rung & ~SMR_BELL_ATTENTION ||
	    atomic_load_explicit(&shm->wants_ticks, memory_order_relaxed))
		return true;
	dlist_foreach(&shm->links, struct smr_link, link, entry)
		if (link->liveness && smr_link_is_gone(link))
			return true;
	return false;
}

static void tick(struct smr_service_client *client)
{
	struct smr_shm_ep *shm = shm_ep_of(client);

	smr_sock_repair_tick(shm);
	smr_region_review_bulk(&shm->region);
	if (shm->has_mappings)
		dlist_foreach(&shm->links, struct smr_link, link, entry)
			smr_mappings_review(link);
	/* Relaxed: the bell releases it. */
	atomic_store_explicit(&shm->tick_due, true, memory_order_relaxed);
	if (smr_bell_ring_summary(shm->region.header, SMR_BELL_ATTENTION) &&
	    needs_waking(shm))
		smr_shm_ep_wake(shm);
}

bool smr_shm_ep_take_tick(struct smr_shm_ep *shm)
{
	/* Relaxed: the bell that led here acquired it. */
	return atomic_exchange_explicit(&shm->tick_due, false,
					memory_order_relaxed);
}

static void note_pending(struct smr_shm_ep *shm)
{
	/* Relaxed: the bell releases it, and the lock locks the list. */
	atomic_store_explicit(&shm->has_pending, !dlist_empty(&shm->pending),
			      memory_order_relaxed);
}

void smr_shm_ep_add_pending(struct smr_shm_ep *shm, struct smr_link *link)
{
	dlist_append(&shm->pending, &link->pending);
	note_pending(shm);
	/*
	 * A replay or a stalled trigger begins with no send, whose bell would
	 * wake a sleeper. Relaxed: see needs_waking().
	 */
	if (smr_bell_ring_summary(shm->region.header, SMR_BELL_ATTENTION) &&
	    (shm->is_restored || link->peer.is_restored ||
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

static void forked(struct smr_service_client *client)
{
	shm_ep_of(client)->forked(shm_ep_of(client));
}

void smr_shm_ep_init(struct smr_shm_ep *shm, const struct smr_name *name)
{
	*shm = (struct smr_shm_ep){
		.link_size = sizeof(struct smr_link),
		.name = *name,
		.alias = *name,
		.rank = smr_launcher_rank(),
		.wake_fd = -1,
		.spare_fd = -1,
		.sock_repair = {.wake_sender = -1, .relay.fd = -1},
		.listener = {.fd = -1, .ready = smr_ctrl_accept},
		.client = {.tick = tick, .forked = forked},
	};
	dlist_init(&shm->links);
	dlist_init(&shm->pending);
	dlist_init(&shm->reqs);
}

static int explain(const struct smr_name *name, int err)
{
	if (err == -EADDRINUSE)
		SMR_WARN(EP_CTRL,
			 "%s is in use; close its endpoint, choose another "
			 "name, or set a private FI_SMR_DIR\n",
			 name->text);
	else
		SMR_WARN(EP_CTRL, "cannot open %s: %s\n", name->text,
			 smr_explain(err));
	return err;
}

int smr_shm_ep_claim(struct smr_shm_ep *shm, const struct smr_name *name)
{
	struct smr_socket_address address;
	int fd;

	if (shm->listener.fd >= 0 && smr_name_equal(name, &shm->name))
		return 0;
	smr_address_of_name(&address, name);
	fd = smr_socket_bind(&address, SOCK_SEQPACKET);
	if (fd < 0)
		return explain(name, fd);
	smr_socket_unbind(&shm->address, shm->listener.fd);
	shm->listener.fd = fd;
	shm->address = address;
	if (smr_name_equal(&shm->alias, &shm->name))
		shm->alias = *name;
	shm->name = *name;
	return 0;
}

static void close_wake_fd(struct smr_shm_ep *shm)
{
	struct smr_socket_address address;

	smr_address_of_wake(&address, shm->incarnation);
	smr_fd_close(shm->sock_repair.wake_sender);
	smr_fd_close(shm->spare_fd);
	smr_socket_unbind(&address, shm->wake_fd);
	shm->wake_fd = shm->spare_fd = shm->sock_repair.wake_sender = -1;
}

static int open_wake_fd(struct smr_shm_ep *shm)
{
	struct smr_socket_address address;

	shm->incarnation = smr_unique_id();
	smr_address_of_wake(&address, shm->incarnation);
	shm->wake_fd = smr_socket_bind(&address, SOCK_DGRAM);
	return shm->wake_fd < 0 ? shm->wake_fd : smr_ctrl_reserve_fd(shm);
}

static void show_heap(struct smr_shm_ep *shm)
{
	/* Relaxed: the application orders a key's use after its making. */
	if (shm->keys && shm->keys->has_heap)
		atomic_store_explicit(&shm->region.header->has_heap, 1,
				      memory_order_relaxed);
}

void smr_shm_eps_show_heap(struct smr_keys *keys)
{
	smr_service_lock();
	if (!keys->has_heap) {
		keys->has_heap = true;
		dlist_foreach(smr_service_clients(), struct smr_service_client,
			      client, entry)
			if (client->tick == tick)
				show_heap(shm_ep_of(client));
	}
	smr_service_unlock();
}

static int start_answering(struct smr_shm_ep *shm)
{
	int err = smr_service_join(&shm->client);

	if (err)
		return err;
	smr_service_lock();
	show_heap(shm);
	err = smr_service_watch(&shm->listener);
	smr_service_unlock();
	if (err)
		smr_service_leave(&shm->client);
	return err;
}

void smr_shm_ep_count_accesses(struct smr_shm_ep *shm, bool counts)
{
	/* Relaxed: see smr_target_counts(). */
	atomic_store_explicit(&shm->region.header->counts_accesses, counts,
			      memory_order_relaxed);
}

int smr_shm_ep_open(struct smr_shm_ep *shm)
{
	int err;

	smr_socket_sweep();
	err = smr_shm_ep_claim(shm, &shm->name);
	if (err)
		return err;
	SMR_FAULT("name-claimed");
	err = smr_region_create(&shm->region);
	if (err)
		return explain(&shm->name, err);
	smr_shm_ep_count_accesses(shm, shm->counts_accesses);
	SMR_FAULT("region-created");
	smr_cma_prepare();
	err = open_wake_fd(shm);
	if (!err)
		err = smr_sock_repair_open(shm);
	if (!err)
		err = start_answering(shm);
	if (!err)
		return 0;
	close_wake_fd(shm);
	smr_region_destroy(&shm->region);
	shm->region.header = NULL;
	return explain(&shm->name, err);
}

/* Whether the peer may be writing this entry's memory or, given 0, any. */
static bool is_writing(struct smr_writer_wait *wait,
		       const struct smr_link *link, uint32_t number)
{
	uint32_t announced = link->liveness ? smr_access_hazard(link->in) : 0;

	return announced &&
	       (!number || (announced & ~SMR_ACCESS_BY_CMA) == number) &&
	       smr_writer_is_active(wait, link, announced & SMR_ACCESS_BY_CMA);
}

void smr_shm_ep_shut(struct smr_shm_ep *shm)
{
	struct smr_writer_wait wait = {0};

	smr_service_lock();
	smr_sock_repair_stop(shm);
	smr_ctrl_reqs_end(shm);
	shm->closed = true;
	smr_service_unlock();

	/* The list no longer changes. */
	dlist_foreach(&shm->links, struct smr_link, link, entry)
		smr_link_close(link);
	/* For peers with a window on our heap. Relaxed: see show_heap(). */
	if (atomic_load_explicit(&shm->region.header->has_heap,
				 memory_order_relaxed))
		smr_fence_everywhere();
	SMR_FAULT("gates-closed");
	dlist_foreach(&shm->links, struct smr_link, link, entry)
		while (is_writing(&wait, link, 0))
			smr_writer_pause(&wait);
}

void smr_shm_ep_destroy(struct smr_shm_ep *shm)
{
	smr_socket_unbind(&shm->address, shm->listener.fd);
	if (!shm->region.header)
		return;
	smr_service_leave(&shm->client);
	dlist_foreach(&shm->links, struct smr_link, link, entry)
		smr_shm_ep_release(link);
	hash_destroy(&shm->links_by_name);
	close_wake_fd(shm);
	smr_region_destroy(&shm->region);
}

static uint32_t own_accesses(struct smr_shm_ep *shm)
{
	/* Acquire, from smr_shm_ep_end_access(). */
	return atomic_load_explicit(&shm->accesses, memory_order_acquire);
}

/* NULL unless the client is a shm endpoint of the domain that has these keys.
 */
static struct smr_shm_ep *shm_ep_with(struct smr_service_client *client,
				      const struct smr_keys *keys)
{
	return client->tick == tick && shm_ep_of(client)->keys == keys ?
		       shm_ep_of(client) :
		       NULL;
}

/* A later mark serves an earlier close as well: accesses end in order. */
static void mark_own_accesses(const struct smr_keys *keys)
{
	dlist_foreach(smr_service_clients(), struct smr_service_client, client,
		      entry) {
		struct smr_shm_ep *shm = shm_ep_with(client, keys);

		if (shm)
			shm->marked_access = own_accesses(shm);
	}
}

static bool is_in_use(struct smr_writer_wait *wait, const struct smr_keys *keys,
		      uint32_t number)
{
	dlist_foreach(smr_service_clients(), struct smr_service_client, client,
		      entry) {
		struct smr_shm_ep *shm = shm_ep_with(client, keys);

		if (!shm)
			continue;
		if (shm->marked_access % 2 &&
		    shm->marked_access == own_accesses(shm))
			return true;
		dlist_foreach(&shm->links, struct smr_link, link, entry)
			if (is_writing(wait, link, number))
				return true;
	}
	return false;
}

/* Never waits with the lock, which an access takes to run an control operation.
 */
void smr_shm_eps_quiesce(struct smr_keys *keys, struct smr_key_entry *entry)
{
	struct smr_writer_wait wait = {0};

	/* For peers that announce through a window, and do not fence. */
	if (entry->traits & SMR_TRAIT_HEAP)
		smr_fence_everywhere();
	smr_service_lock();
	mark_own_accesses(keys);
	while (is_in_use(&wait, keys, entry->number)) {
		smr_service_unlock();
		smr_writer_pause(&wait);
		smr_service_lock();
	}
	smr_service_unlock();
}
