/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * hwloc's topology is reduced to a few words per CPU and destroyed at once.
 * That saves memory, and hwloc chooses its plugins per process: while a
 * topology without them lived, the application's own would lack them too.
 */
#include "util/topo.h"

#include <errno.h>
#include <fcntl.h>
#include <hwloc.h>
#include <limits.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/cancel.h"
#include "util/compiler.h"
#include "util/fork_mutex.h"

#define CACHE_LEVELS 5
#define NODE_LIMIT 1024
#define LONG_BITS (sizeof(long) * CHAR_BIT)

/* Each number is stored plus one, so that zero means unknown. */
struct cpu_place {
	unsigned node;
	unsigned cache[CACHE_LEVELS];
};

DEFINE_FORK_MUTEX(machine)

static struct {
	bool loaded; /* also after a failure, which is not retried */
	struct cpu_place *cpus;
	size_t cpu_count;
	char **environment;
} machine;

/*
 * hwloc's plugins pull in X11, OpenCL and libxml2, and only the environment
 * turns them off. setenv could free the array under another thread's getenv,
 * so a longer copy stands in for a moment, and is kept for late readers.
 */
static int topology_init_without_plugins(hwloc_topology_t *topology)
{
	static char no_plugins[] = "HWLOC_PLUGINS_PATH=";
	char **original = environ;
	size_t count = 0;
	int ret;

	while (original && original[count])
		count++;
	machine.environment = calloc(count + 2, sizeof(char *));
	if (!machine.environment)
		return -1;
	for (size_t i = 0; i < count; i++)
		machine.environment[i] = original[i];
	machine.environment[count] = no_plugins;

	/* Release: another thread's getenv reads the array by dependency. */
	__atomic_store_n(&environ, machine.environment, __ATOMIC_RELEASE);
	ret = hwloc_topology_init(topology);
	environ = original;
	return ret;
}

static void topology_trim(hwloc_topology_t topology)
{
	/* A peer in another cgroup may run on CPUs that are denied to us. */
	unsigned long flags = HWLOC_TOPOLOGY_FLAG_WHOLE_SYSTEM;

#if HWLOC_API_VERSION >= 0x00020100
	/* This component binds the thread to each CPU in turn. */
	hwloc_topology_set_components(
		topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
#endif
#if HWLOC_API_VERSION >= 0x00020800
	flags |= HWLOC_TOPOLOGY_FLAG_NO_DISTANCES |
		 HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS |
		 HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS;
#endif
	hwloc_topology_set_flags(topology, flags);
	hwloc_topology_set_all_types_filter(topology,
					    HWLOC_TYPE_FILTER_KEEP_NONE);
	/* Without these, NUMA nodes would hang from the machine as a whole. */
	hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PACKAGE,
				       HWLOC_TYPE_FILTER_KEEP_ALL);
	hwloc_topology_set_type_filter(topology, HWLOC_OBJ_GROUP,
				       HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
	hwloc_topology_set_cache_types_filter(topology,
					      HWLOC_TYPE_FILTER_KEEP_ALL);
	hwloc_topology_set_icache_types_filter(topology,
					       HWLOC_TYPE_FILTER_KEEP_NONE);
}

static void cpu_describe(struct cpu_place *place, hwloc_obj_t cpu)
{
	for (hwloc_obj_t obj = cpu; obj; obj = obj->parent) {
		hwloc_obj_t memory = obj->memory_first_child;

		if (!place->node && memory)
			place->node = memory->os_index + 1;
		if (hwloc_obj_type_is_dcache(obj->type))
			place->cache[obj->type - HWLOC_OBJ_L1CACHE] =
				obj->logical_index + 1;
	}
}

static void cpus_describe(hwloc_topology_t topology)
{
	hwloc_const_cpuset_t all = hwloc_topology_get_topology_cpuset(topology);
	int last = hwloc_bitmap_last(all);
	hwloc_obj_t cpu = NULL;

	if (last < 0)
		return;
	machine.cpus = calloc((size_t) last + 1, sizeof(*machine.cpus));
	if (!machine.cpus)
		return;
	machine.cpu_count = (size_t) last + 1;
	while ((cpu = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, cpu)))
		if (cpu->os_index < machine.cpu_count)
			cpu_describe(&machine.cpus[cpu->os_index], cpu);
}

static void machine_load(void)
{
	DEFER_CANCEL();
	hwloc_topology_t topology;

	machine.loaded = true;
	if (topology_init_without_plugins(&topology))
		return;
	topology_trim(topology);
	if (!hwloc_topology_load(topology))
		cpus_describe(topology);
	hwloc_topology_destroy(topology);
}

static struct cpu_place cpu_place_of(int cpu)
{
	struct cpu_place place = {0};

	if (cpu < 0)
		return place;
	machine_lock();
	if (!machine.loaded)
		machine_load();
	if ((size_t) cpu < machine.cpu_count)
		place = machine.cpus[cpu];
	machine_unlock();
	return place;
}

int topo_shared_cache(int cpu_a, int cpu_b)
{
	struct cpu_place a = cpu_place_of(cpu_a), b = cpu_place_of(cpu_b);

	for (int i = 0; i < CACHE_LEVELS; i++)
		if (a.cache[i] && a.cache[i] == b.cache[i])
			return i + 1;
	return 0;
}

int topo_node_of(int cpu)
{
	return (int) cpu_place_of(cpu).node - 1;
}

int topo_place(void *addr, size_t len, int node)
{
	unsigned long nodes[NODE_LIMIT / LONG_BITS] = {0};

	if (node < 0 || node >= NODE_LIMIT)
		return -EINVAL;
	nodes[node / LONG_BITS] = 1UL << node % LONG_BITS;
	/* The kernel reads one bit fewer than it is told. */
	if (syscall(SYS_mbind, addr, len, MPOL_PREFERRED, nodes,
		    NODE_LIMIT + 1UL, 0))
		return -errno;
	return 0;
}

/* The file holds a list, such as "0" or "0-3" or "0,8". */
bool topo_has_several_nodes(void)
{
	DEFER_CANCEL();
	int fd = open("/sys/devices/system/node/online", O_RDONLY | O_CLOEXEC);
	char list[16] = "";
	ssize_t len;

	if (fd < 0)
		return false;
	len = read(fd, list, sizeof(list) - 1);
	close(fd);
	return len > 0 && strpbrk(list, ",-");
}

/*
 * The kernel is asked first. hwloc reads files for every CPU, which all the
 * ranks of a job would do at once as they start. It is needed only where the
 * CPU's own node has no memory for us.
 */
int topo_local_node(void)
{
	unsigned long allowed[NODE_LIMIT / LONG_BITS] = {0};
	int policy = MPOL_DEFAULT;
	unsigned cpu, node;

	if (syscall(SYS_get_mempolicy, &policy, NULL, 0UL, NULL, 0UL) ||
	    (policy != MPOL_DEFAULT && policy != MPOL_LOCAL) ||
	    syscall(SYS_getcpu, &cpu, &node, NULL) ||
	    syscall(SYS_get_mempolicy, NULL, allowed, NODE_LIMIT + 1UL, NULL,
		    (unsigned long) MPOL_F_MEMS_ALLOWED))
		return -1;
	if (node < NODE_LIMIT &&
	    allowed[node / LONG_BITS] >> node % LONG_BITS & 1)
		return (int) node;
	return topo_node_of((int) cpu);
}

bool topo_is_loaded(void)
{
	bool loaded;

	machine_lock();
	loaded = machine.loaded;
	machine_unlock();
	return loaded;
}

void topo_unload(void)
{
	machine_lock();
	free(machine.cpus);
	free(machine.environment);
	memset(&machine, 0, sizeof(machine));
	machine_unlock();
}
