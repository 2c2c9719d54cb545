/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/addr_table.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "util/compiler.h"
#include "util/fork_mutex.h"

#define NO_ENTRY UINT32_MAX
#define FIRST_CAPACITY 16

/* One for all tables, since a forked child may use those that it inherits. */
DEFINE_FORK_MUTEX(tables)

struct smr_addr_entry {
	struct smr_name name; /* empty if the entry is free */
	struct smr_host host;
	struct smr_route route;
	fi_addr_t reported;
	uint32_t next; /* in its hash chain */
};

void smr_addr_table_init(struct smr_addr_table *table)
{
	memset(table, 0, sizeof(*table));
}

void smr_addr_table_destroy(struct smr_addr_table *table)
{
	free(table->entries);
	free(table->buckets);
}

static void bump(_Atomic uint32_t *counter)
{
	atomic_fetch_add_explicit(counter, 1, memory_order_release);
}

static struct smr_addr_entry *entry_at(const struct smr_addr_table *table,
				       fi_addr_t addr)
{
	if (addr >= table->end || !table->entries[addr].name.text[0])
		return NULL;
	return &table->entries[addr];
}

static uint32_t *chain_of(const struct smr_addr_table *table,
			  const struct smr_name *name)
{
	return &table->buckets[smr_name_hash(name) & (table->capacity - 1)];
}

static void chain_add(struct smr_addr_table *table, uint32_t index)
{
	uint32_t *head = chain_of(table, &table->entries[index].name);

	table->entries[index].next = *head;
	*head = index;
}

static void chain_remove(struct smr_addr_table *table, uint32_t index)
{
	uint32_t *link = chain_of(table, &table->entries[index].name);

	while (*link != index)
		link = &table->entries[*link].next;
	*link = table->entries[index].next;
}

static int table_grow(struct smr_addr_table *table)
{
	uint32_t capacity = MAX(table->capacity * 2, FIRST_CAPACITY);
	struct smr_addr_entry *entries;
	uint32_t *buckets;

	if (capacity < table->capacity)
		return -FI_ENOSPC;
	entries = reallocarray(table->entries, capacity, sizeof(*entries));
	if (!entries)
		return -FI_ENOMEM;
	table->entries = entries;
	buckets = reallocarray(table->buckets, capacity, sizeof(*buckets));
	if (!buckets)
		return -FI_ENOMEM;
	table->buckets = buckets;
	table->capacity = capacity;

	for (uint32_t i = 0; i < capacity; i++)
		buckets[i] = NO_ENTRY;
	for (uint32_t i = 0; i < table->end; i++)
		if (entry_at(table, i))
			chain_add(table, i);
	return 0;
}

static uint32_t table_take_lowest(struct smr_addr_table *table)
{
	uint32_t index = table->search_from;

	if (table->used++ == table->end) {
		index = table->end++;
	} else {
		while (entry_at(table, index))
			index++;
	}
	table->search_from = index + 1;
	return index;
}

static void fill(struct smr_addr_table *table, uint32_t index,
		 const struct smr_addr *addr, fi_addr_t reported)
{
	table->entries[index] = (struct smr_addr_entry){.name = addr->name,
							.host = addr->host,
							.route = addr->route,
							.reported = reported};
	chain_add(table, index);
	bump(&table->changes);
}

int smr_addr_table_add(struct smr_addr_table *table,
		       const struct smr_addr *addr, const fi_addr_t *user_id,
		       fi_addr_t *index)
{
	tables_lock();
	int ret = table->used == table->capacity ? table_grow(table) : 0;

	if (!ret) {
		uint32_t lowest = table_take_lowest(table);

		fill(table, lowest, addr, user_id ? *user_id : lowest);
		*index = lowest;
	}
	tables_unlock();
	return ret;
}

int smr_addr_table_insert(struct smr_addr_table *table,
			  const struct smr_name *name, const fi_addr_t *user_id,
			  fi_addr_t *addr)
{
	return smr_addr_table_add(table, &(struct smr_addr){.name = *name},
				  user_id, addr);
}

static int put(struct smr_addr_table *table, fi_addr_t index,
	       const struct smr_addr *addr)
{
	int ret = 0;

	while (!ret && index >= table->capacity)
		ret = table_grow(table);
	if (!ret && !entry_at(table, index)) {
		while (table->end <= index)
			table->entries[table->end++].name.text[0] = '\0';
		table->used++;
		fill(table, index, addr, index);
	}
	return ret;
}

static int drop(struct smr_addr_table *table, fi_addr_t addr)
{
	struct smr_addr_entry *entry = entry_at(table, addr);

	if (!entry)
		return -FI_EINVAL;
	chain_remove(table, addr);
	entry->name.text[0] = '\0';
	table->used--;
	table->search_from = MIN(table->search_from, addr);
	bump(&table->removals);
	bump(&table->changes);
	return 0;
}

int smr_addr_table_copy(struct smr_addr_table *table, fi_addr_t index,
			const struct smr_addr *addr, _Atomic fi_addr_t *place)
{
	int ret = 0;

	tables_lock();
	/* Relaxed: the lock orders it after another thread's look. */
	if (atomic_load_explicit(place, memory_order_relaxed) != index)
		drop(table, index);
	else if (addr)
		ret = put(table, index, addr);
	tables_unlock();
	return ret;
}

void smr_addr_table_catch_up(struct smr_addr_table *table)
{
	if (table && table->share)
		table->catch_up(table->share);
}

int smr_addr_table_remove(struct smr_addr_table *table, fi_addr_t addr)
{
	int ret;

	tables_lock();
	ret = drop(table, addr);
	tables_unlock();
	return ret;
}

int smr_addr_table_set_user_id(struct smr_addr_table *table, fi_addr_t addr,
			       fi_addr_t user_id)
{
	tables_lock();
	struct smr_addr_entry *entry = entry_at(table, addr);

	if (entry) {
		entry->reported = user_id;
		bump(&table->changes);
	}
	tables_unlock();
	return entry ? 0 : -FI_EINVAL;
}

int smr_addr_table_lookup(struct smr_addr_table *table, fi_addr_t index,
			  struct smr_addr *out)
{
	smr_addr_table_catch_up(table);
	tables_lock();
	const struct smr_addr_entry *entry = entry_at(table, index);

	if (entry)
		*out = (struct smr_addr){entry->name, entry->host,
					 entry->route};
	tables_unlock();
	return entry ? 0 : -FI_EINVAL;
}

int smr_addr_table_name(struct smr_addr_table *table, fi_addr_t addr,
			struct smr_name *out)
{
	struct smr_addr found;
	int ret = smr_addr_table_lookup(table, addr, &found);

	if (!ret)
		*out = found.name;
	return ret;
}

bool smr_addr_table_source(struct smr_addr_table *table,
			   const struct smr_name *name, fi_addr_t *reported)
{
	uint32_t lowest = NO_ENTRY;

	tables_lock();
	for (uint32_t i = table->used ? *chain_of(table, name) : NO_ENTRY;
	     i != NO_ENTRY; i = table->entries[i].next) {
		if (i < lowest && smr_name_equal(&table->entries[i].name, name))
			lowest = i;
	}
	if (lowest != NO_ENTRY)
		*reported = table->entries[lowest].reported;
	tables_unlock();
	return lowest != NO_ENTRY;
}

bool smr_addr_table_route(struct smr_addr_table *table,
			  const struct smr_name *name, struct smr_route *route)
{
	route->mark = 0;
	tables_lock();
	for (uint32_t i = table->used ? *chain_of(table, name) : NO_ENTRY;
	     i != NO_ENTRY && !route->mark; i = table->entries[i].next)
		if (smr_name_equal(&table->entries[i].name, name))
			*route = table->entries[i].route;
	tables_unlock();
	return route->mark;
}
