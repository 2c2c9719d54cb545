/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/nosys.h"

/* The parameters that collectives with a source and a result begin with. */
#define BUFFERS                                                       \
	struct fid_ep *ep, const void *buf, size_t count, void *desc, \
		void *result, void *result_desc, fi_addr_t group

/* clang-format off */
SMR_NOSYS(ssize_t, no_barrier, struct fid_ep *ep, fi_addr_t group,
	  void *context)
SMR_NOSYS(ssize_t, no_barrier2, struct fid_ep *ep, fi_addr_t group,
	  uint64_t flags, void *context)
SMR_NOSYS(ssize_t, no_broadcast, struct fid_ep *ep, void *buf, size_t count,
	  void *desc, fi_addr_t group, fi_addr_t root, enum fi_datatype type,
	  uint64_t flags, void *context)
SMR_NOSYS(ssize_t, no_exchange, BUFFERS, enum fi_datatype type, uint64_t flags,
	  void *context)
SMR_NOSYS(ssize_t, no_rooted_exchange, BUFFERS, fi_addr_t root,
	  enum fi_datatype type, uint64_t flags, void *context)
SMR_NOSYS(ssize_t, no_reduction, BUFFERS, enum fi_datatype type, enum fi_op op,
	  uint64_t flags, void *context)
SMR_NOSYS(ssize_t, no_rooted_reduction, BUFFERS, fi_addr_t root,
	  enum fi_datatype type, enum fi_op op, uint64_t flags, void *context)
SMR_NOSYS(ssize_t, no_msg, struct fid_ep *ep,
	  const struct fi_msg_collective *msg, struct fi_ioc *results,
	  void **descs, size_t count, uint64_t flags)
/* clang-format on */

struct fi_ops_collective smr_no_collective_ops = {
	.size = sizeof(struct fi_ops_collective),
	.barrier = no_barrier,
	.broadcast = no_broadcast,
	.alltoall = no_exchange,
	.allreduce = no_reduction,
	.allgather = no_exchange,
	.reduce_scatter = no_reduction,
	.reduce = no_rooted_reduction,
	.scatter = no_rooted_exchange,
	.gather = no_rooted_exchange,
	.msg = no_msg,
	.barrier2 = no_barrier2,
};
