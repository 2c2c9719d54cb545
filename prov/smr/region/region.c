/* SPDX-License-Identifier: BSD-2-Clause */
#include "region/region.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "region/pool.h"
#include "util/freestack.h"
#include "util/topo.h"

#define EXTENT_CHANNELS 32u
#define EXTENT_SIZE (EXTENT_CHANNELS * SMR_CHANNEL_SIZE)
#define VIEW_SIZE (sizeof(struct smr_bank) + SMR_PART_ALIGN)

/* The owner maps channels a group at a time. */
struct smr_extent {
	char *channels;
	struct freestack *unused;
};

static size_t channel_offset(uint32_t index)
{
	return SMR_CHANNELS_OFFSET + index * SMR_CHANNEL_SIZE;
}

static char *map(int fd, size_t offset, size_t size)
{
	void *at = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
			(off_t) offset);

	return at == MAP_FAILED ? NULL : at;
}

int smr_region_create(struct smr_region *region)
{
	int fd = smr_memfd_create("smr-region", SMR_CHANNELS_OFFSET);
	char *base;

	if (fd < 0)
		return fd;
	base = map(fd, 0, SMR_CHANNELS_OFFSET);
	if (!base) {
		smr_fd_close(fd);
		return -ENOMEM;
	}
	topo_place_here(base, SMR_CHANNELS_OFFSET);
	*region = (struct smr_region){
		.header = (struct smr_header *) (base + SMR_HEADER_OFFSET),
		.fd = fd,
	};
	region->header->version = SMR_LAYOUT_VERSION;
	region->header->cpu = sched_getcpu();
	return 0;
}

void smr_region_destroy(struct smr_region *region)
{
	for (uint32_t i = 0; i < region->extent_count; i++) {
		munmap(region->extents[i].channels, EXTENT_SIZE);
		free(region->extents[i].unused);
	}
	free(region->extents);
	munmap((char *) region->header - SMR_HEADER_OFFSET,
	       SMR_CHANNELS_OFFSET);
	smr_fd_close(region->fd);
}

static int add_extent(struct smr_region *region)
{
	size_t offset = channel_offset(region->extent_count * EXTENT_CHANNELS);
	struct smr_extent *extent;
	int err;

	extent = reallocarray(region->extents, region->extent_count + 1,
			      sizeof(*extent));
	if (!extent)
		return -ENOMEM;
	region->extents = extent;
	extent += region->extent_count;

	err = smr_memfd_grow(region->fd, offset + EXTENT_SIZE);
	if (err)
		return err;
	extent->unused = malloc(freestack_size(EXTENT_CHANNELS));
	if (!extent->unused)
		return -ENOMEM;
	extent->channels = map(region->fd, offset, EXTENT_SIZE);
	if (!extent->channels) {
		free(extent->unused);
		return -ENOMEM;
	}
	topo_place_here(extent->channels, EXTENT_SIZE);
	freestack_init(extent->unused, EXTENT_CHANNELS);
	region->extent_count++;
	return 0;
}

int smr_region_add_channel(struct smr_region *region)
{
	uint32_t i = 0;

	while (i < region->extent_count &&
	       freestack_empty(region->extents[i].unused))
		i++;
	if (i == region->extent_count) {
		int err = add_extent(region);

		if (err)
			return err;
	}
	return (int) (i * EXTENT_CHANNELS) +
	       freestack_pop(region->extents[i].unused);
}

struct smr_channel *smr_region_channel(struct smr_region *region,
				       uint32_t index)
{
	char *channels = region->extents[index / EXTENT_CHANNELS].channels;

	return (void *) (channels + index % EXTENT_CHANNELS * SMR_CHANNEL_SIZE);
}

void smr_region_remove_channel(struct smr_region *region, uint32_t index)
{
	struct smr_channel *channel = smr_region_channel(region, index);
	struct smr_pool pool;

	smr_pool_init(&pool, region->header, index);
	smr_pool_reclaim(&pool);
	/* Relaxed: the counts guard no data. */
	atomic_fetch_sub_explicit(&region->header->ring_pages,
				  atomic_load_explicit(&channel->ring_pages,
						       memory_order_relaxed),
				  memory_order_relaxed);
	if (fallocate(region->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		      (off_t) channel_offset(index), SMR_CHANNEL_SIZE))
		memset(channel, 0, sizeof(*channel));
	freestack_push(region->extents[index / EXTENT_CHANNELS].unused,
		       index % EXTENT_CHANNELS);
}

/* Where the header lies in the mapping that also holds a channel's bank. */
static size_t header_in_view(uint32_t index)
{
	return index % SMR_BANKS ? 0 : sizeof(struct smr_bank);
}

int smr_view_map(struct smr_view *view, int fd, uint32_t index)
{
	char *front, *channel;
	size_t size;

	if (smr_memfd_size(fd, &size) ||
	    size < channel_offset(index) + SMR_CHANNEL_SIZE)
		return -EPROTO;
	front = map(fd, SMR_HEADER_OFFSET - header_in_view(index), VIEW_SIZE);
	if (!front)
		return -errno;
	channel = map(fd, channel_offset(index), SMR_CHANNEL_SIZE);
	if (!channel) {
		munmap(front, VIEW_SIZE);
		return -ENOMEM;
	}
	view->header = (struct smr_header *) (front + header_in_view(index));
	view->channel = (struct smr_channel *) channel;
	view->index = index;
	return 0;
}

void smr_view_unmap(struct smr_view *view)
{
	munmap((char *) view->header - header_in_view(view->index), VIEW_SIZE);
	munmap(view->channel, SMR_CHANNEL_SIZE);
}
