/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/map.h"

#include <inttypes.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"

void smr_map_init(struct smr_map *map)
{
	*map = (struct smr_map){0};
	dlist_init(&map->peers);
}

void smr_map_destroy(struct smr_map *map)
{
	dlist_foreach(&map->peers, struct smr_peer, peer, entry)
		free(peer);
	hash_destroy(&map->by_name);
	free(map->by_addr);
}

struct smr_peer *smr_map_get(struct smr_map *map, const struct smr_name *name)
{
	uint64_t hash = smr_name_hash(name);
	struct smr_peer *peer;

	for (struct hash_node *node = hash_first(&map->by_name, hash); node;
	     node = hash_next(node)) {
		peer = owner_of(node, struct smr_peer, node);
		if (smr_name_equal(&peer->name, name)) {
			peer->refs++;
			return peer;
		}
	}
	peer = malloc(sizeof(*peer));
	if (!peer)
		return NULL;
	*peer = (struct smr_peer){
		.refs = 1, .reported = FI_ADDR_NOTAVAIL, .name = *name};
	hash_insert(&map->by_name, &peer->node, hash);
	dlist_append(&map->peers, &peer->entry);
	return peer;
}

void smr_map_prune(struct smr_map *map, struct smr_peer *peer)
{
	if (peer->refs || peer->recvs)
		return;
	hash_remove(&map->by_name, &peer->node);
	dlist_remove(&peer->entry);
	free(peer);
}

void smr_map_put(struct smr_map *map, struct smr_peer *peer)
{
	peer->refs--;
	smr_map_prune(map, peer);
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

static bool cover(struct smr_map *map, fi_addr_t addr)
{
	size_t count = MAX(2 * map->addr_count, addr + 1);
	struct smr_peer **grown;

	if (addr < map->addr_count)
		return true;
	grown = reallocarray(map->by_addr, count, sizeof(struct smr_peer *));
	if (!grown)
		return false;
	memset(grown + map->addr_count, 0,
	       (count - map->addr_count) * sizeof(struct smr_peer *));
	map->by_addr = grown;
	map->addr_count = count;
	return true;
}

int smr_map_resolve(struct smr_map *map, fi_addr_t addr, struct smr_peer **peer)
{
	struct smr_name name;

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
	if (!cover(map, addr))
		return -FI_ENOMEM;
	if (!map->by_addr[addr])
		map->by_addr[addr] = smr_map_get(map, &name);
	*peer = map->by_addr[addr];
	return *peer ? 0 : -FI_ENOMEM;
}

bool smr_map_source(struct smr_map *map, struct smr_peer *peer,
		    fi_addr_t *reported)
{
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
