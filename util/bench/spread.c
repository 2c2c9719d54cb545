/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A rank talks mostly to the next one. So a spread deals its cores out to the
 * caches or sockets in turn, and neighbours are as far apart as it allows.
 */
#include "bench/spread.h"

#include <hwloc.h>
#include <stdlib.h>

struct core {
	int cpu;
	hwloc_obj_t self;
	hwloc_obj_t cache; /* the last level; NULL if none is known */
	hwloc_obj_t socket;
	int turn; /* how many earlier cores have the same cache or socket */
	int order;
};

struct core_list {
	int count;
	struct core cores[CPU_SETSIZE];
};

typedef hwloc_obj_t group_of(const struct core *core);

static hwloc_obj_t cache_of(const struct core *core)
{
	return core->cache;
}

static hwloc_obj_t socket_of(const struct core *core)
{
	return core->socket;
}

static struct core core_describe(hwloc_obj_t thread)
{
	struct core core = {.cpu = (int) thread->os_index, .self = thread};

	for (hwloc_obj_t obj = thread; obj; obj = obj->parent) {
		if (obj->type == HWLOC_OBJ_CORE)
			core.self = obj;
		else if (obj->type == HWLOC_OBJ_PACKAGE)
			core.socket = obj;
		else if (obj->type >= HWLOC_OBJ_L1CACHE &&
			 obj->type <= HWLOC_OBJ_L5CACHE && !core.socket)
			core.cache = obj;
	}
	return core;
}

/* hwloc lists the threads of a core together. */
static void list_allowed(hwloc_topology_t topology, const cpu_set_t *allowed,
			 struct core_list *list)
{
	hwloc_obj_t thread = NULL, last = NULL;

	list->count = 0;
	while ((thread = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU,
						    thread))) {
		struct core core = core_describe(thread);

		if (thread->os_index >= CPU_SETSIZE ||
		    !CPU_ISSET(thread->os_index, allowed) || core.self == last)
			continue;
		last = core.self;
		list->cores[list->count++] = core;
	}
}

/* Gives the number of groups. */
static int number_turns(struct core_list *list, group_of *group)
{
	int groups = 0;

	for (int i = 0; i < list->count; i++) {
		struct core *core = &list->cores[i];

		core->order = i;
		core->turn = 0;
		for (int earlier = 0; earlier < i; earlier++)
			core->turn +=
				group(&list->cores[earlier]) == group(core);
		groups += !core->turn;
	}
	return groups;
}

static void keep_largest(struct core_list *list, group_of *group)
{
	struct core last = list->cores[0];
	int kept = 0;

	number_turns(list, group);
	last.turn = -1;
	for (int i = 0; i < list->count; i++) {
		if (list->cores[i].turn > last.turn)
			last = list->cores[i];
	}
	for (int i = 0; i < list->count; i++) {
		if (group(&list->cores[i]) == group(&last))
			list->cores[kept++] = list->cores[i];
	}
	list->count = kept;
}

static int compare_turns(const void *left, const void *right)
{
	const struct core *a = left, *b = right;

	return a->turn != b->turn ? a->turn - b->turn : a->order - b->order;
}

/* Orders the cores so that the groups take turns. Gives their number. */
static int deal(struct core_list *list, group_of *group)
{
	int groups = number_turns(list, group);

	qsort(list->cores, (size_t) list->count, sizeof(struct core),
	      compare_turns);
	return groups;
}

static void cores_set(struct cores *cores, const struct core_list *list,
		      const char *lack)
{
	*cores = (struct cores){.count = list->count,
				.lack = list->count < 2 ? lack : NULL};
	for (int i = 0; i < list->count; i++)
		cores->cpus[i] = list->cores[i].cpu;
}

static void find_same_cache(struct core_list list, struct cores *cores)
{
	keep_largest(&list, cache_of);
	if (!list.cores[0].cache)
		list.count = 0;
	cores_set(cores, &list, "no two allowed cores share a cache");
}

static void find_same_socket(struct core_list list, struct cores *cores)
{
	int caches;

	keep_largest(&list, socket_of);
	caches = deal(&list, cache_of);
	cores_set(cores, &list, "no two allowed cores share a socket");
	cores->repeats = caches == 1 && list.cores[0].cache;
}

/* It ends where two neighbours would share a socket. */
static void find_cross_socket(struct core_list list, struct cores *cores)
{
	int count = 1;

	deal(&list, cache_of);
	deal(&list, socket_of);
	while (count < list.count &&
	       list.cores[count].socket != list.cores[count - 1].socket)
		count++;
	list.count = list.count ? count : 0;
	cores_set(cores, &list, "the allowed cores are all on one socket");
}

bool spread_find_cores(const cpu_set_t *allowed,
		       struct cores by_spread[SPREAD_COUNT])
{
	struct core_list list = {0};
	hwloc_topology_t topology;
	bool loaded;

	if (hwloc_topology_init(&topology))
		return false;
	loaded = !hwloc_topology_load(topology);
	if (loaded) {
		list_allowed(topology, allowed, &list);
		find_same_cache(list, &by_spread[SPREAD_SAME_CACHE]);
		find_same_socket(list, &by_spread[SPREAD_SAME_SOCKET]);
		find_cross_socket(list, &by_spread[SPREAD_CROSS_SOCKET]);
		cores_set(&by_spread[SPREAD_UNPINNED], &list, NULL);
	}
	hwloc_topology_destroy(topology);
	return loaded;
}
