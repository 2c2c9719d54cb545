/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/wire/region.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/huge.h"
#include "base/settings.h"
#include "shm/wire/distance.h"
#include "shm/wire/pool.h"
#include "util/freestack.h"
#include "util/topo.h"

/* The first extent has the channels with swap buffers, and the rest these. */
#define EXTENT_CHANNELS 32u

/*
 * This many channels from SMR_TIER_LARGE on each cost the rings' budget a page.
 */
#define LARGE_TIER_PAGES 96u

/*
 * Huge pages are all taken at once and cannot be counted on later. So they hold
 * the header, the pools and the first extent; the rest has small pages.
 */
#define HUGE_SIZE channel_offset(SMR_SWAP_CHANNELS)

/* The owner maps channels a group at a time. */
struct smr_extent {
	char *channels;
	struct freestack *unused;
};

static size_t channel_offset(uint32_t index)
{
	return SMR_CHANNELS_OFFSET + index * SMR_CHANNEL_SIZE +
	       MIN(index, SMR_SWAP_CHANNELS) * SMR_SWAP_AREA;
}

static size_t channel_size(uint32_t index)
{
	return SMR_CHANNEL_SIZE +
	       (index < SMR_SWAP_CHANNELS ? SMR_SWAP_AREA : 0);
}

static uint32_t first_channel(uint32_t extent)
{
	return extent ? SMR_SWAP_CHANNELS + (extent - 1) * EXTENT_CHANNELS : 0;
}

static uint32_t extent_of(uint32_t index)
{
	return index < SMR_SWAP_CHANNELS ?
		       0 :
		       1 + (index - SMR_SWAP_CHANNELS) / EXTENT_CHANNELS;
}

static size_t extent_size(uint32_t extent)
{
	return channel_offset(first_channel(extent + 1)) -
	       channel_offset(first_channel(extent));
}

static size_t in_file(size_t offset)
{
	return SMR_BULK_SIZE + offset;
}

static char *map_file(int fd, size_t offset, size_t size)
{
	return smr_map_shared(fd, offset, size, PROT_READ | PROT_WRITE);
}

static char *map(int fd, size_t offset, size_t size)
{
	return map_file(fd, in_file(offset), size);
}

static char *map_huge_start(struct smr_region *region)
{
	size_t size = HUGE_SIZE;
	char *base;
	int fd;

	if (!smr_settings.hugepages.bits && !smr_settings.hugepages.mount)
		return NULL;
	fd = smr_huge_create("smr-region", 0, &size);
	base = fd < 0 ? NULL : map_file(fd, 0, size);
	if (!base) {
		smr_fd_close(fd);
		return NULL;
	}
	region->huge_fd = fd;
	region->huge_size = size;
	return base;
}

static bool is_huge(size_t huge_size, uint32_t index)
{
	return huge_size && index < SMR_SWAP_CHANNELS;
}

static char *start_of(struct smr_header *header)
{
	return (char *) header - SMR_HEADER_OFFSET;
}

/*
 * Every page goes to the node that the owner was on at first. Left alone, it
 * would go wherever a sender or the service thread ran when it touched it.
 */
static void place(const struct smr_region *region, void *at, size_t size)
{
	if (region->node >= 0)
		(void) topo_place(at, size, region->node);
}

int smr_region_create(struct smr_region *region)
{
	int fd = smr_memfd_create("smr-region", in_file(SMR_CHANNELS_OFFSET));
	char *base;

	if (fd < 0)
		return fd;
	*region = (struct smr_region){.fd = fd, .huge_fd = -1};
	base = map_huge_start(region);
	if (!base)
		base = map(fd, 0, SMR_CHANNELS_OFFSET);
	if (!base) {
		smr_fd_close(fd);
		return -ENOMEM;
	}
	region->node = topo_has_several_nodes() ? topo_local_node() : -1;
	place(region, base, SMR_CHANNELS_OFFSET);
	region->header = (struct smr_header *) (base + SMR_HEADER_OFFSET);
	region->header->version = SMR_LAYOUT_VERSION;
	smr_header_set_cpu(region->header, sched_getcpu());
	return 0;
}

void smr_region_destroy(struct smr_region *region)
{
	for (uint32_t i = 0; i < region->extent_count; i++) {
		if (!is_huge(region->huge_size, first_channel(i)))
			munmap(region->extents[i].channels, extent_size(i));
		free(region->extents[i].unused);
	}
	free(region->extents);
	smr_bulk_pool_unmap(smr_region_bulk(region));
	munmap(start_of(region->header),
	       MAX(region->huge_size, SMR_CHANNELS_OFFSET));
	smr_fd_close(region->huge_fd);
	smr_fd_close(region->fd);
}

static int add_extent(struct smr_region *region)
{
	uint32_t first = first_channel(region->extent_count);
	uint32_t count = first_channel(region->extent_count + 1) - first;
	size_t offset = channel_offset(first);
	size_t size = extent_size(region->extent_count);
	struct smr_extent *extent;
	int err;

	extent = reallocarray(region->extents, region->extent_count + 1,
			      sizeof(*extent));
	if (!extent)
		return -ENOMEM;
	region->extents = extent;
	extent += region->extent_count;

	err = smr_memfd_grow(region->fd, in_file(offset + size));
	if (err)
		return err;
	extent->unused = malloc(freestack_size(count));
	if (!extent->unused)
		return -ENOMEM;
	extent->channels = region->huge_size && !region->extent_count ?
				   start_of(region->header) + offset :
				   map(region->fd, offset, size);
	if (!extent->channels) {
		free(extent->unused);
		return -ENOMEM;
	}
	place(region, extent->channels, size);
	freestack_init(extent->unused, count);
	region->extent_count++;
	return 0;
}

static uint32_t large_tier_pages(uint32_t index)
{
	return index >= SMR_TIER_LARGE &&
	       index < SMR_TIER_LARGE + LARGE_TIER_PAGES;
}

int smr_region_add_channel(struct smr_region *region)
{
	uint32_t index, i = 0;

	while (i < region->extent_count &&
	       freestack_empty(region->extents[i].unused))
		i++;
	if (i == region->extent_count) {
		int err = add_extent(region);

		if (err)
			return err;
	}
	index = first_channel(i) + freestack_pop(region->extents[i].unused);
	region->has_many_peers |= index >= SMR_TIER_COMPACT;
	/* Relaxed: the counts protect no data. */
	atomic_fetch_add_explicit(&region->header->ring_pages,
				  large_tier_pages(index),
				  memory_order_relaxed);
	return (int) index;
}

struct smr_channel *smr_region_channel(struct smr_region *region,
				       uint32_t index)
{
	char *channels = region->extents[extent_of(index)].channels;

	return (void *) (channels + (index - first_channel(extent_of(index))) *
					    channel_size(index));
}

void smr_region_remove_channel(struct smr_region *region, uint32_t index)
{
	struct smr_channel *channel = smr_region_channel(region, index);
	struct smr_pool pool;

	smr_pool_init(&pool, region->header, index);
	pool.bulk = smr_region_bulk(region);
	smr_pool_reclaim(&pool);
	/* Relaxed: the counts protect no data. */
	atomic_fetch_sub_explicit(
		&region->header->ring_pages,
		large_tier_pages(index) +
			atomic_load_explicit(&channel->ring_pages,
					     memory_order_relaxed),
		memory_order_relaxed);
	if (is_huge(region->huge_size, index) ||
	    !smr_memfd_decommit(region->fd, in_file(channel_offset(index)),
				channel_size(index)))
		memset(channel, 0, sizeof(*channel));
	freestack_push(region->extents[extent_of(index)].unused,
		       index - first_channel(extent_of(index)));
}

/* Populated, so that no payload and no trial of a method pays for faults. */
int smr_bulk_pool_map(struct smr_bulk_pool **bulk, int fd)
{
	size_t size;
	void *at;

	if (smr_memfd_size(fd, &size) || size < SMR_BULK_SIZE)
		return -EPROTO;
	at = mmap(NULL, SMR_BULK_SIZE, PROT_READ | PROT_WRITE,
		  MAP_SHARED | MAP_POPULATE, fd, 0);
	if (at == MAP_FAILED)
		return -ENOMEM;
	madvise(at, SMR_BULK_SIZE, MADV_DONTDUMP);
	*bulk = at;
	return 0;
}

void smr_bulk_pool_unmap(struct smr_bulk_pool *bulk)
{
	if (bulk)
		munmap(bulk, SMR_BULK_SIZE);
}

/* The file keeps the placement, which must come before the pages do. */
static void place_bulk(const struct smr_region *region)
{
	char *at = region->node < 0 ? NULL :
				      map_file(region->fd, 0, SMR_BULK_SIZE);

	if (!at)
		return;
	place(region, at, SMR_BULK_SIZE);
	munmap(at, SMR_BULK_SIZE);
}

int smr_region_open_bulk(struct smr_region *region)
{
	struct smr_bulk_pool *bulk = smr_region_bulk(region);
	int err;

	if (region->has_many_peers)
		return -ENOSPC;
	if (!bulk)
		place_bulk(region);
	err = bulk ? 0 : smr_bulk_pool_map(&bulk, smr_fd_own(region->fd));
	if (!err)
		/* Release, to smr_region_bulk(). */
		atomic_store_explicit(&region->bulk, bulk,
				      memory_order_release);
	return err;
}

void smr_region_review_bulk(struct smr_region *region)
{
	struct smr_bulk_pool *bulk = smr_region_bulk(region);

	if (!bulk || !region->has_many_peers || region->bulk_closed ||
	    !smr_bulk_pool_seize(bulk))
		return;
	smr_memfd_decommit(region->fd, 0, sizeof(bulk->buffers));
	region->bulk_closed = true;
}

static size_t view_size(const struct smr_view *view)
{
	return SMR_CHANNEL_SIZE + (view->has_swap ? SMR_SWAP_AREA : 0);
}

static size_t halves_size(const struct smr_view *view)
{
	return view->half_pool ? sizeof(struct smr_pool_half) :
				 sizeof(struct smr_pool_mem);
}

/* Where the header lies in the mapping that also holds the pool. */
static size_t header_in_view(const struct smr_view *view)
{
	return view->index % SMR_POOLS ? 0 : halves_size(view);
}

static void unmap_front(const struct smr_view *view)
{
	munmap((char *) view->header - header_in_view(view),
	       SMR_HEADER_SIZE + halves_size(view));
}

int smr_view_map(struct smr_view *view, int fd, uint32_t index, uint32_t peers)
{
	struct smr_view made = {.index = index,
				.half_pool = peers >= SMR_TIER_HALF_POOL,
				.has_swap = index < SMR_SWAP_CHANNELS &&
					    peers < SMR_TIER_LARGE};
	size_t size, front_size = SMR_HEADER_SIZE + halves_size(&made);
	char *front, *channel;

	if (smr_memfd_size(fd, &size) ||
	    size < in_file(channel_offset(index)) + channel_size(index))
		return -EPROTO;
	front = map(fd, SMR_HEADER_OFFSET - header_in_view(&made), front_size);
	if (!front)
		return -errno;
	channel = map(fd, channel_offset(index), view_size(&made));
	if (!channel) {
		munmap(front, front_size);
		return -ENOMEM;
	}
	made.header = (struct smr_header *) (front + header_in_view(&made));
	made.channel = (struct smr_channel *) channel;
	*view = made;
	return 0;
}

int smr_view_map_huge(struct smr_view *view, int fd, int huge_fd,
		      uint32_t index)
{
	size_t size = align_up(HUGE_SIZE, smr_file_page_size(huge_fd));
	struct stat status;
	char *base;
	int err;

	if (fstat(huge_fd, &status) || (size_t) status.st_size != size)
		return -EPROTO;
	base = map_file(huge_fd, 0, size);
	err = base ? smr_view_map(view, fd, index, 0) : -ENOMEM;
	if (err) {
		if (base)
			munmap(base, size);
		return err;
	}
	unmap_front(view);
	view->header = (struct smr_header *) (base + SMR_HEADER_OFFSET);
	view->huge_size = size;
	if (is_huge(size, index)) {
		munmap(view->channel, view_size(view));
		view->channel = (void *) (base + channel_offset(index));
	}
	return 0;
}

void smr_view_unmap(struct smr_view *view)
{
	if (view->huge_size)
		munmap(start_of(view->header), view->huge_size);
	else
		unmap_front(view);
	if (!is_huge(view->huge_size, view->index))
		munmap(view->channel, view_size(view));
}
