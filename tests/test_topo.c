/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <linux/mempolicy.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fault.h"
#include "util/topo.h"

#define TWO_SOCKETS "pack:2 numa:1 l3:2 l2:2 l1:2 core:1 pu:2"

TestSuite(topo, .fini = topo_unload);

static void pretend(const char *machine)
{
	topo_unload();
	cr_assert_eq(setenv("HWLOC_SYNTHETIC", machine, 1), 0);
}

Test(topo, finds_the_lowest_shared_cache_and_the_node)
{
	pretend(TWO_SOCKETS);
	cr_assert_not(topo_is_loaded());
	cr_assert_eq(topo_shared_cache(0, 0), 1);
	cr_assert_eq(topo_shared_cache(0, 1), 1);
	cr_assert_eq(topo_shared_cache(0, 2), 2);
	cr_assert_eq(topo_shared_cache(7, 0), 3);
	cr_assert_eq(topo_shared_cache(7, 8), 0);
	cr_assert_eq(topo_shared_cache(0, 16), 0);
	cr_assert_eq(topo_node_of(15), 0);
	cr_assert_eq(topo_node_of(16), 1);
}

Test(topo, finds_nodes_inside_a_package)
{
	pretend("pack:2 die:2 numa:1 core:2 pu:1");
	cr_assert_eq(topo_node_of(5), 2);
	pretend("pack:1 l3:1 numa:2 l2:2 pu:1");
	cr_assert_eq(topo_node_of(2), 1);
	cr_assert_eq(topo_shared_cache(0, 2), 3);
}

Test(topo, uses_the_kernels_numbers)
{
	pretend("numa:2(indexes=8,3) l2:1 pu:2(indexes=0,2,1,5)");
	cr_assert_eq(topo_shared_cache(0, 2), 2);
	cr_assert_eq(topo_shared_cache(0, 1), 0);
	cr_assert_eq(topo_node_of(2), 8);
	cr_assert_eq(topo_node_of(5), 3);
	cr_assert_eq(topo_node_of(4), -1);
}

Test(topo, what_is_unknown_shares_nothing)
{
	pretend(TWO_SOCKETS);
	cr_assert_eq(topo_shared_cache(-1, -1), 0);
	cr_assert_eq(topo_shared_cache(32, INT_MAX), 0);
	pretend("core:2 pu:1");
	cr_assert_eq(topo_shared_cache(0, 1), 0);
	for (size_t skip = 0; skip < 2; skip++) {
		pretend(TWO_SOCKETS);
		fault_fail_allocations(skip, 1);
		cr_assert_eq(topo_shared_cache(0, 1), 0);
	}
}

static void *ask(void *level)
{
	*(int *) level = topo_shared_cache(0, 4);
	return NULL;
}

Test(topo, threads_load_it_together)
{
	pthread_t threads[4];
	int levels[4];

	pretend(TWO_SOCKETS);
	for (int i = 0; i < 4; i++)
		cr_assert(!pthread_create(&threads[i], NULL, ask, &levels[i]));
	for (int i = 0; i < 4; i++)
		cr_assert(!pthread_join(threads[i], NULL) && levels[i] == 3);
}

static int count_loads(struct dl_phdr_info *info, size_t size, void *loads)
{
	*(unsigned long long *) loads = info->dlpi_adds;
	return 1;
}

Test(topo, loading_leaves_the_process_as_it_was)
{
	unsigned long long loads_before, loads_after;
	cpu_set_t before, after;

	unsetenv("HWLOC_PLUGINS_PATH");
	dl_iterate_phdr(count_loads, &loads_before);
	cr_assert_eq(sched_getaffinity(0, sizeof(before), &before), 0);
	cr_assert_geq(topo_node_of(sched_getcpu()), 0);
	cr_assert_eq(sched_getaffinity(0, sizeof(after), &after), 0);
	dl_iterate_phdr(count_loads, &loads_after);

	cr_assert(CPU_EQUAL(&before, &after));
	cr_assert_eq(loads_after, loads_before, "hwloc loaded a plugin");
	cr_assert_null(getenv("HWLOC_PLUGINS_PATH"));
}

Test(topo, the_local_node_needs_no_hwloc_and_yields_to_the_user)
{
	unsigned long nodes[16] = {0};
	int node;

	if (syscall(SYS_set_mempolicy, MPOL_DEFAULT, NULL, 0UL))
		cr_skip_test("this system refuses memory policies");
	node = topo_local_node();
	cr_assert_geq(node, 0);
	if (!topo_has_several_nodes())
		cr_assert_not(topo_is_loaded());
	nodes[node / 64] = 1UL << node % 64;
	cr_assert(!syscall(SYS_set_mempolicy, MPOL_INTERLEAVE, nodes, 1024UL));
	cr_assert_eq(topo_local_node(), -1);
}

static void *page_map(int fd)
{
	void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	cr_assert_neq(page, MAP_FAILED);
	return page;
}

Test(topo, placement_holds_for_every_mapping)
{
	int fd = memfd_create("topo", 0), policy = -1, ret;
	void *page;

	cr_assert_eq(ftruncate(fd, 1), 0);
	page = page_map(fd);
	cr_assert_eq(topo_place(page, 1, -1), -EINVAL);
	ret = topo_place(page, 1, topo_node_of(sched_getcpu()));
	if (ret == -ENOSYS || ret == -EPERM)
		cr_skip_test("this system refuses mbind");
	cr_assert_eq(ret, 0);
	cr_assert(!syscall(SYS_get_mempolicy, &policy, NULL, 0UL, page_map(fd),
			   (unsigned long) MPOL_F_ADDR));
	cr_assert_eq(policy, MPOL_PREFERRED);
}
