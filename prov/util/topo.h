/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The machine's caches and NUMA nodes, read through hwloc on first need. Any
 * thread may call these. CPUs and nodes go by the kernel's numbers.
 */
#ifndef UTIL_TOPO_H
#define UTIL_TOPO_H

#include <stdbool.h>
#include <stddef.h>

/* The lowest cache level that two CPUs share; 0 for none or unknown. */
int topo_shared_cache(int cpu_a, int cpu_b);

/* The NUMA node nearest to a CPU, or -1 if unknown. */
int topo_node_of(int cpu);

/*
 * Makes the future pages of a shared mapping prefer a node, whoever touches
 * them first. addr is page-aligned. Returns 0 or a negative errno.
 */
int topo_place(void *addr, size_t len, int node);

bool topo_has_several_nodes(void);

/*
 * The node for the calling thread's memory. -1 if that is unknown, or if the
 * user has chosen nodes, as with numactl: topo_place() would overrule that.
 */
int topo_local_node(void);

bool topo_is_loaded(void);

/* Frees what was read. A later call reads it again. */
void topo_unload(void);

#endif
