/* SPDX-License-Identifier: BSD-2-Clause */
/* Creates and maps regions. Errors are negative errno values. */
#ifndef SMR_SHM_WIRE_REGION_H
#define SMR_SHM_WIRE_REGION_H

#include <stdbool.h>
#include <stddef.h>

#include "shm/wire/layout.h"

struct smr_extent;

/* A region as its owner sees it. The caller serialises the calls. */
struct smr_region {
	struct smr_header *header;
	int fd;
	int huge_fd; /* stands in for the start of fd; usually -1 */
	size_t huge_size;
	int node; /* the NUMA node for all its pages, or -1 for any */
	struct smr_extent *extents;
	uint32_t extent_count;
	bool has_many_peers; /* now or earlier: no bulk pool */
	bool bulk_closed;
	struct smr_bulk_pool *_Atomic bulk; /* NULL until a sender asks */
};

/* What a sender maps of another's region. */
struct smr_view {
	struct smr_header *header;
	struct smr_channel *channel;
	uint32_t index;
	bool has_swap;	  /* the channel's swap buffers are mapped */
	bool half_pool;	  /* it maps only half of its pool */
	size_t huge_size; /* 0 if the region has no huge pages */
};

int smr_region_create(struct smr_region *region);
void smr_region_destroy(struct smr_region *region);

/* Gives the number of a zeroed channel, growing the region if it must. */
int smr_region_add_channel(struct smr_region *region);
struct smr_channel *smr_region_channel(struct smr_region *region,
				       uint32_t index);

/* Frees a channel's memory and buffers. Its sender must never write again. */
void smr_region_remove_channel(struct smr_region *region, uint32_t index);

/* Gives the bulk pool its memory, if need be. -ENOSPC with many peers. */
int smr_region_open_bulk(struct smr_region *region);

/* With many peers, takes the bulk pool back as its buffers come free. */
void smr_region_review_bulk(struct smr_region *region);

/* Needs no lock. */
static inline struct smr_bulk_pool *smr_region_bulk(struct smr_region *region)
{
	/* Acquire, from smr_region_open_bulk(). */
	return atomic_load_explicit(&region->bulk, memory_order_acquire);
}

/* For a sender; -EPROTO if fd is no region. */
int smr_bulk_pool_map(struct smr_bulk_pool **bulk, int fd);
void smr_bulk_pool_unmap(struct smr_bulk_pool *bulk); /* NULL is allowed */

/*
 * A sender that has many other peers maps less. -EPROTO if fd is not a region
 * that has this channel.
 */
int smr_view_map(struct smr_view *view, int fd, uint32_t index, uint32_t peers);
int smr_view_map_huge(struct smr_view *view, int fd, int huge_fd,
		      uint32_t index);
void smr_view_unmap(struct smr_view *view);

#endif
