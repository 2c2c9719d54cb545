/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The functions of libfabric and hwloc that this command uses, each of which
 * loads its library when it is first called. Linked in the usual way, libfabric
 * would delay every job by 0.2 s, which some of its providers' libraries spend
 * timing the processor.
 */
#include <dlfcn.h>
#include <hwloc.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "cli.h"

static void *find(const char *library, const char *name)
{
	void *handle = dlopen(library, RTLD_NOW | RTLD_GLOBAL);
	void *function = handle ? dlsym(handle, name) : NULL;

	if (!function)
		exit(cli_error("%s; install it, or add its directory to "
			       "LD_LIBRARY_PATH",
			       dlerror()));
	return function;
}

#define FORWARD(library, type, name, parameters, arguments)                   \
	type name parameters                                                  \
	{                                                                     \
		return ((__typeof__(name) *) find(library, #name)) arguments; \
	}
#define FABRIC(...) FORWARD("libfabric.so.1", __VA_ARGS__)
#define HWLOC(...) FORWARD("libhwloc.so.15", __VA_ARGS__)

/* clang-format off */
FABRIC(uint32_t, fi_version, (void), ())
FABRIC(const char *, fi_strerror, (int err), (err))
FABRIC(int, fi_getinfo,
       (uint32_t version, const char *node, const char *service, uint64_t flags,
	const struct fi_info *hints, struct fi_info **info),
       (version, node, service, flags, hints, info))
FABRIC(struct fi_info *, fi_dupinfo, (const struct fi_info *info), (info))
FABRIC(void, fi_freeinfo, (struct fi_info *info), (info))
FABRIC(int, fi_fabric,
       (struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context),
       (attr, fabric, context))
FABRIC(int, fi_getparams, (struct fi_param **params, int *count),
       (params, count))
FABRIC(void, fi_freeparams, (struct fi_param *params), (params))

HWLOC(int, hwloc_topology_init, (hwloc_topology_t *topology), (topology))
HWLOC(int, hwloc_topology_load, (hwloc_topology_t topology), (topology))
HWLOC(void, hwloc_topology_destroy, (hwloc_topology_t topology), (topology))
HWLOC(int, hwloc_get_type_depth,
      (hwloc_topology_t topology, hwloc_obj_type_t type), (topology, type))
HWLOC(unsigned, hwloc_get_nbobjs_by_depth,
      (hwloc_topology_t topology, int depth), (topology, depth))
HWLOC(hwloc_obj_t, hwloc_get_obj_by_depth,
      (hwloc_topology_t topology, int depth, unsigned index),
      (topology, depth, index))
HWLOC(int, hwloc_bitmap_weight, (hwloc_const_bitmap_t bitmap), (bitmap))
/* clang-format on */
