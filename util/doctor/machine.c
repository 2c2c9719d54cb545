/* SPDX-License-Identifier: BSD-2-Clause */
#include <glob.h>
#include <hwloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "doctor/finding.h"
#include "util/compiler.h"

#define HUGE_POOLS "/sys/kernel/mm/hugepages/hugepages-"

/* A peer's channel, its region's header and its life word. */
#define MAPPINGS_PER_PEER 3
#define ENOUGH_MAPPINGS 16384
#define ENOUGH_DESCRIPTORS 256

void check_huge_pages(void)
{
	const char *wanted = getenv("FI_SMR_HUGEPAGES");
	char size[CLI_SIZE_TEXT];
	bool has_some = false;
	glob_t pools;

	glob(HUGE_POOLS "*kB/free_hugepages", 0, NULL, &pools);
	for (size_t i = 0; i < pools.gl_pathc; i++) {
		const char *file = pools.gl_pathv[i];
		size_t kib = strtoul(file + strlen(HUGE_POOLS), NULL, 10);
		long count = strtol(finding_read_line(file), NULL, 10);

		if (count)
			finding_report(VERDICT_OK, NULL, "%ld free, of %s",
				       count, cli_size_format(kib << 10, size));
		has_some |= count;
	}
	globfree(&pools);
	if (has_some)
		return;
	if (wanted && *wanted)
		finding_report(
			VERDICT_WARN,
			"reserve some with the sysctl vm.nr_hugepages",
			"none is free, so FI_SMR_HUGEPAGES has no effect");
	else
		finding_report(VERDICT_OK, NULL,
			       "none is free; smr uses them only on request");
}

static rlim_t limit_of(int resource)
{
	struct rlimit limit;

	return getrlimit(resource, &limit) ? RLIM_INFINITY : limit.rlim_cur;
}

static void warn_if_limited(int resource, const char *what, const char *remedy)
{
	char size[CLI_SIZE_TEXT];

	if (limit_of(resource) != RLIM_INFINITY)
		finding_report(VERDICT_WARN, remedy,
			       "%s is limited to %s, which caps the peers",
			       what, cli_size_format(limit_of(resource), size));
}

void check_limits(void)
{
	unsigned long long descriptors = limit_of(RLIMIT_NOFILE);
	long mappings = strtol(finding_read_line("/proc/sys/vm/max_map_count"),
			       NULL, 10);
	bool is_low = descriptors < ENOUGH_DESCRIPTORS;

	finding_report(is_low ? VERDICT_WARN : VERDICT_OK,
		       is_low ? "raise ulimit -n to 1024" : NULL,
		       "%llu descriptors; a peer needs one only during contact",
		       descriptors);
	is_low = mappings < ENOUGH_MAPPINGS;
	if (mappings)
		finding_report(is_low ? VERDICT_WARN : VERDICT_OK,
			       is_low ? "raise the sysctl vm.max_map_count" :
					NULL,
			       "%ld mappings, for at most %ld peers a process",
			       mappings, mappings / MAPPINGS_PER_PEER);
	warn_if_limited(RLIMIT_AS, "address space", "raise ulimit -v");
	warn_if_limited(RLIMIT_FSIZE, "file size", "raise ulimit -f");
}

static void report_cache(hwloc_topology_t topology, hwloc_obj_type_t type)
{
	hwloc_obj_t cache = hwloc_get_obj_by_type(topology, type, 0);
	char size[CLI_SIZE_TEXT];

	if (cache)
		finding_report(
			VERDICT_OK, NULL, "L%u: %d of %s, each for %d CPU%s",
			cache->attr->cache.depth,
			hwloc_get_nbobjs_by_type(topology, type),
			cli_size_format(cache->attr->cache.size, size),
			hwloc_bitmap_weight(cache->cpuset),
			hwloc_bitmap_weight(cache->cpuset) > 1 ? "s" : "");
}

void check_topology(void)
{
	hwloc_topology_t topology;

	if (hwloc_topology_init(&topology)) {
		finding_report(VERDICT_WARN, NULL, "hwloc is out of memory");
		return;
	}
	if (hwloc_topology_load(topology)) {
		finding_report(VERDICT_WARN, "mount /sys",
			       "hwloc cannot read the machine's layout");
	} else {
		finding_report(
			VERDICT_OK, NULL, "NUMA nodes: %d, cores: %d, CPUs: %d",
			hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_NUMANODE),
			hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_CORE),
			hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU));
		report_cache(topology, HWLOC_OBJ_L1CACHE);
		report_cache(topology, HWLOC_OBJ_L2CACHE);
		report_cache(topology, HWLOC_OBJ_L3CACHE);
	}
	hwloc_topology_destroy(topology);
}
