/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/station.h"

#include <errno.h>

#include "base/fault.h"
#include "base/fd.h"
#include "base/launcher.h"
#include "base/log.h"
#include "peer/cma.h"
#include "peer/contact.h"
#include "peer/writer.h"
#include "region/access.h"

static struct smr_station *station_of(struct smr_service_client *client)
{
	return owner_of(client, struct smr_station, client);
}

void smr_station_wake(struct smr_station *station)
{
	uint32_t sleep = smr_sleep_current(station->region.header);

	if (!sleep)
		return;
	if (smr_alarm_ring(station->alarm, station->incarnation))
		smr_sleep_end(station->region.header, sleep);
	else
		/* Relaxed: see needs_waking(), which has a tick try again. */
		atomic_store_explicit(&station->wants_ticks, true,
				      memory_order_relaxed);
}

void smr_station_begin_sleep(struct smr_station *station)
{
	smr_alarm_drain(station->alarm);
	if (!++station->sleeps)
		station->sleeps++;
	smr_sleep_begin(station->region.header, station->sleeps);
}

/*
 * A peer that dies wakes nobody, nor does one that rang and then was stopped
 * or had its system call fail. So somebody must look for the sleeper.
 */
static bool needs_waking(struct smr_station *station)
{
	/* Both relaxed: a stale value delays the wake-up by one tick. */
	uint64_t rung = atomic_load_explicit(&station->region.header->summary,
					     memory_order_relaxed);

	if (rung & ~SMR_BELL_ATTENTION ||
	    atomic_load_explicit(&station->wants_ticks, memory_order_relaxed))
		return true;
	dlist_foreach(&station->links, struct smr_link, link, entry)
		if (link->life && smr_link_is_gone(link))
			return true;
	return false;
}

static void tick(struct smr_service_client *client)
{
	struct smr_station *station = station_of(client);

	smr_upkeep_tick(station);
	smr_region_review_deep(&station->region);
	if (station->has_mappings)
		dlist_foreach(&station->links, struct smr_link, link, entry)
			smr_mappings_review(link);
	/* Relaxed: the bell releases it. */
	atomic_store_explicit(&station->tick_due, true, memory_order_relaxed);
	if (smr_bell_ring_summary(station->region.header, SMR_BELL_ATTENTION) &&
	    needs_waking(station))
		smr_station_wake(station);
}

bool smr_station_take_tick(struct smr_station *station)
{
	/* Relaxed: the bell that led here acquired it. */
	return atomic_exchange_explicit(&station->tick_due, false,
					memory_order_relaxed);
}

static void note_news(struct smr_station *station)
{
	/* Relaxed: the bell releases it, and the lock guards the list. */
	atomic_store_explicit(&station->has_news, !dlist_empty(&station->news),
			      memory_order_relaxed);
}

void smr_station_post(struct smr_station *station, struct smr_link *link)
{
	dlist_append(&station->news, &link->news);
	note_news(station);
	/*
	 * A replay or a stalled trigger begins with no send, whose bell would
	 * wake a sleeper. Relaxed: see needs_waking().
	 */
	if (smr_bell_ring_summary(station->region.header, SMR_BELL_ATTENTION) &&
	    (station->is_restored || link->peer.is_restored ||
	     atomic_load_explicit(&station->wants_ticks, memory_order_relaxed)))
		smr_station_wake(station);
}

struct smr_link *smr_station_take_news(struct smr_station *station)
{
	struct smr_link *link = NULL;

	/* Relaxed: see note_news(). */
	if (!atomic_load_explicit(&station->has_news, memory_order_relaxed))
		return NULL;
	smr_service_lock();
	if (!dlist_empty(&station->news)) {
		link = dlist_first(&station->news, struct smr_link, news);
		dlist_detach(&link->news);
	}
	note_news(station);
	smr_service_unlock();
	return link;
}

void smr_station_put_back(struct smr_station *station, struct smr_link *link)
{
	smr_service_lock();
	dlist_append(station->news.next, &link->news);
	note_news(station);
	smr_service_unlock();
	smr_bell_ring_summary(station->region.header, SMR_BELL_ATTENTION);
}

void smr_station_release(struct smr_link *link)
{
	smr_service_lock();
	smr_link_destroy(link);
	smr_service_unlock();
}

static void forked(struct smr_service_client *client)
{
	station_of(client)->forked(station_of(client));
}

void smr_station_init(struct smr_station *station, const struct smr_name *name)
{
	*station = (struct smr_station){
		.link_size = sizeof(struct smr_link),
		.name = *name,
		.alias = *name,
		.rank = smr_launcher_rank(),
		.alarm = -1,
		.spare_fd = -1,
		.upkeep = {.knocker = -1, .relay.fd = -1},
		.listener = {.fd = -1, .ready = smr_contact_accept},
		.client = {.tick = tick, .forked = forked},
	};
	dlist_init(&station->links);
	dlist_init(&station->news);
	dlist_init(&station->calls);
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

int smr_station_claim(struct smr_station *station, const struct smr_name *name)
{
	struct smr_socket_address address;
	int fd;

	if (station->listener.fd >= 0 && smr_name_equal(name, &station->name))
		return 0;
	smr_address_of_name(&address, name);
	fd = smr_socket_bind(&address, SOCK_SEQPACKET);
	if (fd < 0)
		return explain(name, fd);
	smr_socket_unbind(&station->address, station->listener.fd);
	station->listener.fd = fd;
	station->address = address;
	if (smr_name_equal(&station->alias, &station->name))
		station->alias = *name;
	station->name = *name;
	return 0;
}

static void close_alarm(struct smr_station *station)
{
	struct smr_socket_address address;

	smr_address_of_alarm(&address, station->incarnation);
	smr_fd_close(station->upkeep.knocker);
	smr_fd_close(station->spare_fd);
	smr_socket_unbind(&address, station->alarm);
	station->alarm = station->spare_fd = station->upkeep.knocker = -1;
}

static int open_alarm(struct smr_station *station)
{
	struct smr_socket_address address;

	station->incarnation = smr_unique_id();
	smr_address_of_alarm(&address, station->incarnation);
	station->alarm = smr_socket_bind(&address, SOCK_DGRAM);
	return station->alarm < 0 ? station->alarm :
				    smr_contact_reserve_fd(station);
}

static void show_heap(struct smr_station *station)
{
	/* Relaxed: the application orders a key's use after its making. */
	if (station->keys && station->keys->has_heap)
		atomic_store_explicit(&station->region.header->has_heap, 1,
				      memory_order_relaxed);
}

void smr_stations_show_heap(struct smr_keys *keys)
{
	smr_service_lock();
	if (!keys->has_heap) {
		keys->has_heap = true;
		dlist_foreach(smr_service_clients(), struct smr_service_client,
			      client, entry)
			if (client->tick == tick)
				show_heap(station_of(client));
	}
	smr_service_unlock();
}

static int start_answering(struct smr_station *station)
{
	int err = smr_service_join(&station->client);

	if (err)
		return err;
	smr_service_lock();
	show_heap(station);
	err = smr_service_watch(&station->listener);
	smr_service_unlock();
	if (err)
		smr_service_leave(&station->client);
	return err;
}

void smr_station_count_accesses(struct smr_station *station, bool counts)
{
	/* Relaxed: see smr_target_counts(). */
	atomic_store_explicit(&station->region.header->counts_accesses, counts,
			      memory_order_relaxed);
}

int smr_station_open(struct smr_station *station)
{
	int err;

	smr_socket_sweep();
	err = smr_station_claim(station, &station->name);
	if (err)
		return err;
	SMR_FAULT("name-claimed");
	err = smr_region_create(&station->region);
	if (err)
		return explain(&station->name, err);
	smr_station_count_accesses(station, station->counts_accesses);
	SMR_FAULT("region-created");
	smr_cma_prepare();
	err = open_alarm(station);
	if (!err)
		err = smr_upkeep_open(station);
	if (!err)
		err = start_answering(station);
	if (!err)
		return 0;
	close_alarm(station);
	smr_region_destroy(&station->region);
	station->region.header = NULL;
	return explain(&station->name, err);
}

/* Whether the peer may be writing this entry's memory or, given 0, any. */
static bool is_writing(struct smr_writer_wait *wait,
		       const struct smr_link *link, uint32_t number)
{
	uint32_t announced = link->life ? smr_access_announced(link->in) : 0;

	return announced &&
	       (!number || (announced & ~SMR_ACCESS_BY_CMA) == number) &&
	       smr_writer_is_active(wait, link, announced & SMR_ACCESS_BY_CMA);
}

void smr_station_shut(struct smr_station *station)
{
	struct smr_writer_wait wait = {0};

	smr_service_lock();
	smr_upkeep_stop(station);
	smr_calls_end(station);
	station->closed = true;
	smr_service_unlock();

	/* The list no longer changes. */
	dlist_foreach(&station->links, struct smr_link, link, entry)
		smr_link_close(link);
	/* For peers with a window on our heap. Relaxed: see show_heap(). */
	if (atomic_load_explicit(&station->region.header->has_heap,
				 memory_order_relaxed))
		smr_fence_everywhere();
	SMR_FAULT("gates-closed");
	dlist_foreach(&station->links, struct smr_link, link, entry)
		while (is_writing(&wait, link, 0))
			smr_writer_pause(&wait);
}

void smr_station_destroy(struct smr_station *station)
{
	smr_socket_unbind(&station->address, station->listener.fd);
	if (!station->region.header)
		return;
	smr_service_leave(&station->client);
	dlist_foreach(&station->links, struct smr_link, link, entry)
		smr_station_release(link);
	hash_destroy(&station->links_by_name);
	close_alarm(station);
	smr_region_destroy(&station->region);
}

static uint32_t own_accesses(struct smr_station *station)
{
	/* Acquire, from smr_station_end_access(). */
	return atomic_load_explicit(&station->accesses, memory_order_acquire);
}

/* NULL unless the client is a station of the domain that has these keys. */
static struct smr_station *station_with(struct smr_service_client *client,
					const struct smr_keys *keys)
{
	return client->tick == tick && station_of(client)->keys == keys ?
		       station_of(client) :
		       NULL;
}

/* A later mark serves an earlier close as well: accesses end in order. */
static void mark_own_accesses(const struct smr_keys *keys)
{
	dlist_foreach(smr_service_clients(), struct smr_service_client, client,
		      entry) {
		struct smr_station *station = station_with(client, keys);

		if (station)
			station->marked_access = own_accesses(station);
	}
}

static bool is_in_use(struct smr_writer_wait *wait, const struct smr_keys *keys,
		      uint32_t number)
{
	dlist_foreach(smr_service_clients(), struct smr_service_client, client,
		      entry) {
		struct smr_station *station = station_with(client, keys);

		if (!station)
			continue;
		if (station->marked_access % 2 &&
		    station->marked_access == own_accesses(station))
			return true;
		dlist_foreach(&station->links, struct smr_link, link, entry)
			if (is_writing(wait, link, number))
				return true;
	}
	return false;
}

/* Never waits with the lock, which an access takes to run an errand. */
void smr_stations_quiesce(struct smr_keys *keys, struct smr_key_entry *entry)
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
