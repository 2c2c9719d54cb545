/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/setup/open.h"

#include <errno.h>

#include "base/fault.h"
#include "base/fd.h"
#include "shm/setup/cma.h"
#include "shm/setup/ctrl.h"
#include "shm/setup/ctrl_req.h"
#include "shm/setup/sock_repair.h"
#include "shm/setup/writer_wait.h"
#include "shm/wire/access.h"

static struct smr_shm_ep *shm_ep_of(struct smr_service_client *client)
{
	return owner_of(client, struct smr_shm_ep, client);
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
			smr_mappings_review(&link->mappings, link->liveness);
	/* Relaxed: the bell releases it. */
	atomic_store_explicit(&shm->tick_due, true, memory_order_relaxed);
	if (smr_bell_ring_summary(shm->region.header, SMR_BELL_ATTENTION) &&
	    needs_waking(shm))
		smr_shm_ep_wake(shm);
}

void smr_shm_ep_init(struct smr_shm_ep *shm, struct smr_ep_ctx *ctx,
		     void (*forked)(struct smr_service_client *client))
{
	*shm = (struct smr_shm_ep){
		.ctx = ctx,
		.link_size = sizeof(struct smr_link),
		.wake_fd = -1,
		.spare_fd = -1,
		.relay.fd = -1,
		.relay_fd = -1,
		.client = {.tick = tick, .forked = forked},
	};
	dlist_init(&shm->links);
	dlist_init(&shm->pending);
	dlist_init(&shm->reqs);
	ctx->listener.watch.ready = smr_ctrl_accept;
	ctx->listener.owner = shm;
}

static int explain(const struct smr_shm_ep *shm, int err)
{
	SMR_WARN(EP_CTRL, "cannot open %s: %s\n", smr_shm_ep_name(shm)->text,
		 smr_explain(err));
	return err;
}

static void close_wake_fd(struct smr_shm_ep *shm)
{
	struct smr_socket_address address;

	smr_address_of_wake(&address, shm->incarnation);
	smr_fd_close(shm->relay_fd);
	smr_fd_close(shm->spare_fd);
	smr_socket_unbind(&address, shm->wake_fd);
	shm->wake_fd = shm->spare_fd = shm->relay_fd = -1;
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
	if (shm->ctx->keys && shm->ctx->keys->has_heap)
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
	err = smr_service_watch(&shm->ctx->listener.watch);
	smr_service_unlock();
	if (err)
		smr_service_leave(&shm->client);
	return err;
}

void smr_shm_ep_show_counters(struct smr_shm_ep *shm)
{
	struct smr_counter **counters = shm->ctx->counters;

	/* Relaxed: see smr_target_counts(). */
	atomic_store_explicit(&shm->region.header->counts_accesses,
			      counters[SMR_CNTR_TYPE_REMOTE_READ] ||
				      counters[SMR_CNTR_TYPE_REMOTE_WRITE],
			      memory_order_relaxed);
}

int smr_shm_ep_open(struct smr_shm_ep *shm)
{
	int err;

	smr_socket_sweep();
	err = smr_listener_claim(&shm->ctx->listener, smr_shm_ep_name(shm));
	if (err)
		return err;
	SMR_FAULT("name-claimed");
	err = smr_region_create(&shm->region);
	if (err)
		return explain(shm, err);
	smr_shm_ep_show_counters(shm);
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
	return explain(shm, err);
}

/* Whether the peer may be writing this key's memory or, given 0, any. */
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
	/* For peers with an mr_cache of our heap. Relaxed: see show_heap(). */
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
	if (!shm->region.header)
		return;
	smr_service_leave(&shm->client);
	dlist_foreach(&shm->links, struct smr_link, link, entry)
		smr_shm_ep_release(link);
	hash_destroy(&shm->links_by_name);
	close_wake_fd(shm);
	smr_region_destroy(&shm->region);
}

/* NULL unless the client is an endpoint of the domain that has these keys. */
static struct smr_shm_ep *shm_ep_with(struct smr_service_client *client,
				      const struct smr_keys *keys)
{
	return client->tick == tick && shm_ep_of(client)->ctx->keys == keys ?
		       shm_ep_of(client) :
		       NULL;
}

/* A later mark serves an earlier close as well: accesses end in order. */
static void mark_pins(const struct smr_keys *keys)
{
	dlist_foreach(smr_service_clients(), struct smr_service_client, client,
		      entry) {
		struct smr_shm_ep *shm = shm_ep_with(client, keys);

		if (shm)
			shm->marked_pin = smr_pin_count(&shm->ctx->pin);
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
		if (shm->marked_pin % 2 &&
		    shm->marked_pin == smr_pin_count(&shm->ctx->pin))
			return true;
		dlist_foreach(&shm->links, struct smr_link, link, entry)
			if (is_writing(wait, link, number))
				return true;
	}
	return false;
}

/* Waits without the service lock, which an access may need for a request. */
void smr_shm_eps_quiesce(struct smr_keys *keys, struct smr_key_entry *entry)
{
	struct smr_writer_wait wait = {0};

	/* For peers that set their hazard in mr_cache.c, without a fence. */
	if (entry->traits & SMR_TRAIT_HEAP)
		smr_fence_everywhere();
	smr_service_lock();
	mark_pins(keys);
	while (is_in_use(&wait, keys, entry->number)) {
		smr_service_unlock();
		smr_writer_pause(&wait);
		smr_service_lock();
	}
	smr_service_unlock();
}
