/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/peer_map.h"

#include <inttypes.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/limits.h"
#include "base/log.h"

#define DEPARTED_MAX 1024

void smr_map_init(struct smr_map *map)
{
	*map = (struct smr_map){0};
	dlist_init(&map->unlinked);
	dlist_init(&map->linked);
}

static void free_peers(struct dlist *peers)
{
	dlist_foreach(peers, struct smr_peer, peer, entry) {
		free(peer->contexts);
		free(peer);
	}
}

void smr_map_destroy(struct smr_map *map)
{
	free_peers(&map->unlinked);
	free_peers(&map->linked);
	hash_destroy(&map->by_name);
	free(map->by_addr);
	free(map->departed);
}

struct smr_peer *smr_map_find(struct smr_map *map, const struct smr_name *name)
{
	for (struct hash_node *node =
		     hash_first(&map->by_name, smr_name_hash(name));
	     node; node = hash_next(node)) {
		struct smr_peer *peer = owner_of(node, struct smr_peer, node);

		if (smr_name_equal(&peer->name, name))
			return peer;
	}
	return NULL;
}

struct smr_peer *smr_map_get(struct smr_map *map, const struct smr_name *name)
{
	struct smr_peer *peer = smr_map_find(map, name);

	if (peer) {
		peer->refs++;
		return peer;
	}
	peer = malloc(sizeof(*peer));
	if (!peer)
		return NULL;
	*peer = (struct smr_peer){
		.refs = 1, .reported = FI_ADDR_NOTAVAIL, .name = *name};
	hash_insert(&map->by_name, &peer->node, smr_name_hash(name));
	dlist_append(&map->unlinked, &peer->entry);
	return peer;
}

void smr_map_set_conn(struct smr_map *map, struct smr_peer *peer,
		      struct smr_conn *conn)
{
	peer->conn = conn;
	peer->fast_conn = NULL;
	peer->dead_since = 0;
	dlist_remove(&peer->entry);
	dlist_append(conn ? &map->linked : &map->unlinked, &peer->entry);
}

void smr_map_prune(struct smr_map *map, struct smr_peer *peer)
{
	if (peer->refs || peer->recvs)
		return;
	hash_remove(&map->by_name, &peer->node);
	dlist_remove(&peer->entry);
	/* The next tick frees these: the caller may be walking the peers. */
	for (size_t i = 0; i < peer->context_count; i++)
		if (peer->contexts[i])
			peer->contexts[i]->refs--;
	free(peer->contexts);
	free(peer);
}

void smr_map_put(struct smr_map *map, struct smr_peer *peer)
{
	peer->refs--;
	smr_map_prune(map, peer);
}

void smr_map_note_death(struct smr_map *map, struct smr_peer *peer)
{
	peer->died = true;
	if (!smr_name_is_generated(&peer->name))
		return;
	if (!map->departed)
		map->departed = malloc(DEPARTED_MAX * sizeof(*map->departed));
	if (map->departed)
		map->departed[map->departures++ % DEPARTED_MAX] =
			smr_name_hash(&peer->name);
}

bool smr_map_recalls_death(const struct smr_map *map,
			   const struct smr_peer *peer)
{
	uint64_t hash = smr_name_hash(&peer->name);
	bool died = peer->died;

	for (size_t i = 0; !died && i < MIN(map->departures, DEPARTED_MAX); i++)
		died = map->departed[i] == hash;
	return died;
}

static bool is_at(struct smr_map *map, fi_addr_t addr,
		  const struct smr_peer *peer)
{
	struct smr_name name;

	return !smr_addr_table_name(map->table, addr, &name) &&
	       smr_name_equal(&name, &peer->name);
}

void smr_map_refresh(struct smr_map *map)
{
	uint32_t removals;

	if (!map->table)
		return;
	smr_addr_table_catch_up(map->table);
	/* Relaxed: the table's own lock orders the names that we then read. */
	removals = atomic_load_explicit(&map->table->removals,
					memory_order_relaxed);
	if (removals == map->removals)
		return;
	map->removals = removals;
	for (fi_addr_t addr = 0; addr < map->addr_count; addr++) {
		struct smr_peer *peer = map->by_addr[addr];

		if (peer && !is_at(map, addr, peer)) {
			map->by_addr[addr] = NULL;
			peer->died = false;
			smr_map_put(map, peer);
		}
	}
}

/* Makes an array of peers long enough to have this index. */
static bool cover(struct smr_peer ***peers, size_t *count, size_t index)
{
	size_t wanted = MAX(2 * *count, index + 1);
	struct smr_peer **grown;

	if (index < *count)
		return true;
	grown = reallocarray(*peers, wanted, sizeof(struct smr_peer *));
	if (!grown)
		return false;
	memset(grown + *count, 0,
	       (wanted - *count) * sizeof(struct smr_peer *));
	*peers = grown;
	*count = wanted;
	return true;
}

static unsigned context_bits(const struct smr_map *map)
{
	return map->table ? map->table->context_bits : 0;
}

int smr_map_resolve(struct smr_map *map, fi_addr_t addr, struct smr_peer **peer)
{
	struct smr_name name;

	addr &= UINT64_MAX >> context_bits(map);
	*peer = smr_map_cached(map, addr);
	if (likely(*peer))
		return 0;
	smr_map_refresh(map);
	if (!map->table || smr_addr_table_name(map->table, addr, &name)) {
		SMR_WARN(EP_DATA,
			 "address %" PRIu64 " is not in the address vector; "
			 "use one that fi_av_insert gave\n",
			 addr);
		return -FI_EINVAL;
	}
	if (!cover(&map->by_addr, &map->addr_count, addr))
		return -FI_ENOMEM;
	if (!map->by_addr[addr])
		map->by_addr[addr] = smr_map_get(map, &name);
	*peer = map->by_addr[addr];
	return *peer ? 0 : -FI_ENOMEM;
}

int smr_map_resolve_target(struct smr_map *map, fi_addr_t addr,
			   struct smr_peer **peer)
{
	size_t index = context_bits(map) ? addr >> (64 - context_bits(map)) : 0;
	int err = smr_map_resolve(map, addr, peer);
	struct smr_peer *endpoint = *peer;
	struct smr_name name;

	if (err || !index)
		return err;
	if (index >= SMR_CONTEXTS_MAX) {
		SMR_WARN(EP_DATA,
			 "the address names receive context %zu, but an "
			 "endpoint has at most %d\n",
			 index, SMR_CONTEXTS_MAX);
		return -FI_EINVAL;
	}
	if (!cover(&endpoint->contexts, &endpoint->context_count, index))
		return -FI_ENOMEM;
	if (!endpoint->contexts[index]) {
		smr_name_of_context(&name, &endpoint->name, index);
		endpoint->contexts[index] = smr_map_get(map, &name);
	}
	*peer = endpoint->contexts[index];
	return *peer ? 0 : -FI_ENOMEM;
}

bool smr_map_source(struct smr_map *map, struct smr_peer *peer,
		    fi_addr_t *reported)
{
	smr_addr_table_catch_up(map->table);
	/* Relaxed: the table's own lock orders the look-up. */
	uint32_t changes = map->table ?
				   atomic_load_explicit(&map->table->changes,
							memory_order_relaxed) :
				   0;

	if (changes != peer->changes) {
		peer->changes = changes;
		peer->is_inserted = smr_addr_table_source(
			map->table, &peer->name, &peer->reported);
	}
	*reported = peer->is_inserted ? peer->reported : FI_ADDR_NOTAVAIL;
	return peer->is_inserted;
}
