/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef FT_HEAP_H
#define FT_HEAP_H

/* Short forms of the calls of fi_smr_heap(3). */
#include <rdma/fi_ext_smr.h>

#include "child.h"
#include "harness.h"
#include "observe.h"
#include "sandbox.h"

#define MIB ((size_t) 1 << 20)

static struct fi_smr_heap_ops *ft_heap;
static struct fid_domain *ft_heap_domain;

#define HEAP(call, ...) ft_heap->call(ft_heap_domain, __VA_ARGS__)

static inline struct ft_ep *heap_open(struct ft_ep *ep)
{
	ft_heap_domain = ep->domain;
	FT_OK(fi_open_ops(&ep->domain->fid, FI_SMR_HEAP_OPS, 0,
			  (void **) &ft_heap, NULL));
	FT_EQ(ft_heap->size, sizeof(*ft_heap));
	return ep;
}

/* Inlined, gcc 12 takes the result for the address of a local. */
static __attribute__((noinline, unused)) void *heap_alloc(size_t len,
							  uint64_t flags)
{
	void *buf;

	FT_OK(HEAP(alloc, len, 0, flags, &buf));
	return buf;
}

static inline struct fi_smr_heap_stats heap_stats(void)
{
	struct fi_smr_heap_stats stats;

	FT_OK(HEAP(stats, &stats));
	return stats;
}

static inline struct fi_smr_buffer_info heap_query(const void *addr)
{
	struct fi_smr_buffer_info info;

	FT_OK(HEAP(query, addr, &info));
	return info;
}

#endif
