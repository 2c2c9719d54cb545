/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_PEER_STATION_H
#define SMR_PEER_STATION_H

/*
 * What other processes see of an endpoint: a name, a region, and a link to
 * each peer that has made contact.
 *
 * The service thread makes links and posts them as news. The thread that
 * drives the endpoint takes the news, and owns those links from then on.
 */

#include "peer/link.h"
#include "peer/service.h"
#include "peer/socket.h"
#include "peer/upkeep.h"

struct smr_station {
	/* Set by the owner before smr_station_open(). */
	size_t link_size; /* of its structure that begins with a link */
	struct smr_keys *keys;
	bool counts_accesses;
	bool is_restored; /* these two go into its identity */
	uint64_t journal;
	uint64_t tie; /* of its connection, or 0; a link needs equal ones */
	void (*forked)(struct smr_station *station);

	struct smr_region region;
	struct smr_name name;
	struct smr_name alias;
	uint64_t incarnation;
	int alarm; /* readable once somebody has woken us */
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
	struct smr_upkeep upkeep;
	struct dlist links;
	struct hash_table links_by_name;
	struct dlist news;
	atomic_bool has_news; /* spares a tick the lock */
	struct dlist calls;
	uint32_t marked_access; /* which the close of a region waits out */
	int spare_fd;	   /* given up to say that we are out of descriptors */
	bool has_mappings; /* of a peer's heap, now or earlier */
	bool closed;
};

void smr_station_init(struct smr_station *station, const struct smr_name *name);

/* Takes a name, giving up any taken before. -FI_EADDRINUSE if it is in use. */
int smr_station_claim(struct smr_station *station, const struct smr_name *name);

/* Claims the name if need be, creates the region, and starts to answer. */
int smr_station_open(struct smr_station *station);

/* Tells peers whether a counter wants a notice of every direct access. */
void smr_station_count_accesses(struct smr_station *station, bool counts);

/* Closes all links, and returns once no peer writes registered memory. */
void smr_station_shut(struct smr_station *station);

/* Frees the links too. An open station must have been shut. */
void smr_station_destroy(struct smr_station *station);

/* For the service thread, under its lock. */
void smr_station_post(struct smr_station *station, struct smr_link *link);

/* The oldest link that came up or failed since the last call, or NULL. */
struct smr_link *smr_station_take_news(struct smr_station *station);

/* Returns news that cannot be dealt with yet, to be taken first again. */
void smr_station_put_back(struct smr_station *station, struct smr_link *link);

/* Frees a link that failed, or whose peer is quiet. */
void smr_station_release(struct smr_link *link);

/* Whether a tick has passed since the last call. */
bool smr_station_take_tick(struct smr_station *station);

/* From now on, whoever rings the doorbell makes the alarm readable. */
void smr_station_begin_sleep(struct smr_station *station);

static inline bool smr_station_sleeps(struct smr_station *station)
{
	return smr_sleep_current(station->region.header);
}

/* Wakes whichever of our own threads sleeps on the alarm. */
void smr_station_wake(struct smr_station *station);

/* Brackets the station's own use of registered memory. */
static inline void smr_station_begin_access(struct smr_station *station)
{
	/* Sequentially consistent, with the fence in smr_keys_revoke(). */
	atomic_fetch_add_explicit(&station->accesses, 1, memory_order_seq_cst);
}

static inline void smr_station_end_access(struct smr_station *station)
{
	/* Relaxed load: ours alone. Release, to smr_stations_quiesce(). */
	atomic_store_explicit(
		&station->accesses,
		atomic_load_explicit(&station->accesses, memory_order_relaxed) +
			1,
		memory_order_release);
}

/* Tells the domain's peers, now and later, that it has keys to the heap. */
void smr_stations_show_heap(struct smr_keys *keys);

/* Waits until no station of the domain, and no peer, uses a revoked entry. */
void smr_stations_quiesce(struct smr_keys *keys, struct smr_key_entry *entry);

#endif
