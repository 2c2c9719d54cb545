/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_NOSYS_H
#define SMR_API_NOSYS_H

/* Stubs for unsupported calls: libfabric calls most without a NULL check. */

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

/* Defines a function with these parameters that gives -FI_ENOSYS. */
#define SMR_NOSYS(type, name, ...)                                   \
	__attribute__((unused)) static inline type name(__VA_ARGS__) \
	{                                                            \
		return -FI_ENOSYS;                                   \
	}

/* clang-format off */
SMR_NOSYS(int, smr_no_spare, void)

SMR_NOSYS(int, smr_no_bind, struct fid *fid, struct fid *other, uint64_t flags)
SMR_NOSYS(int, smr_no_control, struct fid *fid, int command, void *arg)
SMR_NOSYS(int, smr_no_ops_open, struct fid *fid, const char *name,
	  uint64_t flags, void **ops, void *context)

SMR_NOSYS(ssize_t, smr_no_cancel, struct fid *fid, void *context)
SMR_NOSYS(int, smr_no_tx_ctx, struct fid_ep *sep, int index,
	  struct fi_tx_attr *attr, struct fid_ep **ep, void *context)
SMR_NOSYS(int, smr_no_rx_ctx, struct fid_ep *sep, int index,
	  struct fi_rx_attr *attr, struct fid_ep **ep, void *context)
SMR_NOSYS(ssize_t, smr_no_size_left, struct fid_ep *ep)

SMR_NOSYS(int, smr_no_setname, struct fid *fid, void *addr, size_t len)
SMR_NOSYS(int, smr_no_getname, struct fid *fid, void *addr, size_t *len)
SMR_NOSYS(int, smr_no_getpeer, struct fid_ep *ep, void *addr, size_t *len)
SMR_NOSYS(int, smr_no_connect, struct fid_ep *ep, const void *addr,
	  const void *param, size_t len)
SMR_NOSYS(int, smr_no_listen, struct fid_pep *pep)
SMR_NOSYS(int, smr_no_accept, struct fid_ep *ep, const void *param, size_t len)
SMR_NOSYS(int, smr_no_reject, struct fid_pep *pep, fid_t handle,
	  const void *param, size_t len)
SMR_NOSYS(int, smr_no_shutdown, struct fid_ep *ep, uint64_t flags)
SMR_NOSYS(int, smr_no_join, struct fid_ep *ep, const void *addr,
	  uint64_t flags, struct fid_mc **mc, void *context)
/* clang-format on */

/* The initialisers for all of fi_ops_ep but cancel, getopt and setopt. */
#define SMR_NO_EP_CONTEXTS                                \
	.tx_ctx = smr_no_tx_ctx, .rx_ctx = smr_no_rx_ctx, \
	.rx_size_left = smr_no_size_left, .tx_size_left = smr_no_size_left

/* The initialisers for all of fi_ops_cm but setname and getname. */
#define SMR_NO_CONNECTIONS                                    \
	.getpeer = smr_no_getpeer, .connect = smr_no_connect, \
	.listen = smr_no_listen, .accept = smr_no_accept,     \
	.reject = smr_no_reject, .shutdown = smr_no_shutdown, \
	.join = smr_no_join

extern struct fi_ops_collective smr_no_collective_ops;

#endif
