/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint's peers, by name. A peer outlasts its incarnations and needs no
 * entry in the address vector. Calls need the context's lock.
 */
#ifndef SMR_CORE_PEER_MAP_H
#define SMR_CORE_PEER_MAP_H

#include <rdma/fabric.h>

#include "core/addr_table.h"
#include "util/hash.h"
#include "util/list.h"

struct smr_conn;
struct smr_recipient;

struct smr_peer {
	struct smr_conn *conn; /* to its present incarnation, or NULL */
	struct smr_conn
		*fast_conn; /* the same, while the fast path may use it */
	size_t refs;
	size_t recvs; /* posted receives directed at it; they hold it too */
	size_t held;  /* bytes of ours that its unexpected messages take */
	bool was_received;   /* one of those, this tick */
	uint64_t dead_since; /* when receives began to wait for it */
	int error;	     /* -EAGAIN during contact, then why that failed */
	bool died;	     /* and has not come back */
	bool hung_up;	     /* at our last attempt at contact */

	struct smr_recipient *recipient; /* once the journal has it */
	uint32_t owed; /* ticks left to expect it back for a replay */

	/* The source address for completions, valid at this table->changes. */
	bool is_inserted;
	uint32_t changes;
	fi_addr_t reported;

	/* Of a scalable endpoint: its further receive contexts, each held. */
	struct smr_peer **contexts;
	size_t context_count;

	struct smr_name name;
	const struct smr_route *route; /* of a remote peer that was connected */
	struct hash_node node;
	struct dlist entry;
};

struct smr_map {
	struct smr_peer **by_addr; /* a cache of the table */
	size_t addr_count;
	struct smr_addr_table *table;
	uint32_t removals; /* the table's, when the cache was last right */
	struct hash_table by_name;
	struct dlist unlinked; /* a tick looks at these alone */
	struct dlist linked;
	uint64_t *departed; /* hashes of the names that died last */
	size_t departures;
};

/* Whether to keep trying to contact a peer, though no send is waiting. */
static inline bool smr_peer_is_awaited(const struct smr_peer *peer)
{
	return (peer->recvs || peer->owed) && !peer->conn;
}

void smr_map_init(struct smr_map *map);
void smr_map_destroy(struct smr_map *map);

struct smr_peer *smr_map_find(struct smr_map *map, const struct smr_name *name);

/* Finds or adds a peer, and takes a reference. NULL without memory. */
struct smr_peer *smr_map_get(struct smr_map *map, const struct smr_name *name);
void smr_map_put(struct smr_map *map, struct smr_peer *peer);

/* Sets or clears the conn of a peer that the caller holds. */
void smr_map_set_conn(struct smr_map *map, struct smr_peer *peer,
		      struct smr_conn *conn);

/* Frees a peer if nothing holds it. */
void smr_map_prune(struct smr_map *map, struct smr_peer *peer);

/*
 * A server may insert a client's address only after its death, when the peer
 * has been freed. So generated names, which never return, are kept for a time.
 */
void smr_map_note_death(struct smr_map *map, struct smr_peer *peer);
bool smr_map_recalls_death(const struct smr_map *map,
			   const struct smr_peer *peer);

/* The peer at an address if the cache has it, else NULL. Makes no call. */
static inline struct smr_peer *smr_map_cached(const struct smr_map *map,
					      fi_addr_t addr)
{
	/* Relaxed: the application orders a removal before a later call. */
	if (unlikely(addr >= map->addr_count ||
		     map->removals !=
			     atomic_load_explicit(&map->table->removals,
						  memory_order_relaxed)))
		return NULL;
	return map->by_addr[addr];
}

/* The peer at an address, which the cache holds until the next removal. */
int smr_map_resolve(struct smr_map *map, fi_addr_t addr,
		    struct smr_peer **peer);

/* The same, but of a scalable endpoint the receive context that is named. */
int smr_map_resolve_target(struct smr_map *map, fi_addr_t addr,
			   struct smr_peer **peer);

/* Lets go of peers whose addresses may have been removed. */
void smr_map_refresh(struct smr_map *map);

/* False if the peer is not in the address vector. */
bool smr_map_source(struct smr_map *map, struct smr_peer *peer,
		    fi_addr_t *reported);

#endif
