/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/setup/mapping.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/huge.h"
#include "base/liveness.h"
#include "base/log.h"
#include "base/service.h"
#include "mem/heap/segment.h"

#define REST SMR_SEC

/* A mapping must be aligned to this to use transparent huge pages. */
#define HUGE_PAGE ((size_t) 2 << 20)

static struct smr_mapping *follow(struct smr_mapping *_Atomic *pointer)
{
	/* Acquire, from point(). */
	return atomic_load_explicit(pointer, memory_order_acquire);
}

static void point(struct smr_mapping *_Atomic *pointer, struct smr_mapping *to)
{
	/* Release, to follow(): the mapping, and the segment table. */
	atomic_store_explicit(pointer, to, memory_order_release);
}

/* Under the service lock. A child starts from none. */
static size_t *live_count(void)
{
	static unsigned fork_depth;
	static size_t count;

	if (fork_depth != smr_fork_depth())
		count = 0;
	fork_depth = smr_fork_depth();
	return &count;
}

size_t smr_mapping_count(void)
{
	size_t count;

	smr_service_lock();
	count = *live_count();
	smr_service_unlock();
	return count;
}

static bool is_current(const struct smr_mappings *mappings,
		       const struct smr_mapping *mapping)
{
	/* Acquire, from the owner's set_segment_table(). */
	return atomic_load_explicit(
		       &mappings->segment_table[mapping->segment.slot],
		       memory_order_acquire) == mapping->segment.serial;
}

static int map_segment_table(struct smr_mappings *mappings, int fd)
{
	size_t size;
	void *at;

	if (mappings->segment_table)
		return 0;
	if (smr_memfd_size(fd, &size) || size != SMR_SEGMENT_TABLE_SIZE)
		return -EPROTO;
	at = smr_map_shared(fd, 0, size, PROT_READ);
	if (!at)
		return -errno;
	mappings->segment_table = at;
	return 0;
}

static bool is_sound(const struct smr_segment_desc *desc, int fd)
{
	struct stat status;

	return desc->slot < SMR_SEGMENTS_MAX && desc->serial && desc->len &&
	       !fstat(fd, &status) &&
	       desc->len == align_up(MIN(desc->len, (size_t) status.st_size),
				     smr_file_page_size(fd));
}

int smr_mappings_add(struct smr_mappings *mappings,
		     const struct smr_segment_desc *desc,
		     const struct smr_fds *fds)
{
	struct smr_mapping *mapping;
	void *local;
	int err;

	if (fds->count != 2 || !is_sound(desc, fds->fd[0]))
		return -EPROTO;
	err = map_segment_table(mappings, fds->fd[1]);
	if (err)
		return err;
	mapping = calloc(1, sizeof(*mapping));
	err = mapping ? smr_map_unforked(fds->fd[0], desc->len, HUGE_PAGE,
					 desc->writable, &local) :
			-ENOMEM;
	if (err) {
		free(mapping);
		return err;
	}
	madvise(local, desc->len, MADV_DONTDUMP);
	madvise(local, desc->len, MADV_HUGEPAGE);
	mapping->segment = *desc;
	mapping->local = local;
	mapping->fork_depth = smr_fork_depth();
	point(&mapping->next, follow(&mappings->first));
	point(&mappings->first, mapping);
	++*live_count();
	return 0;
}

uint64_t smr_mappings_retry_after(struct smr_mappings *mappings)
{
	/* Relaxed: a stale time only moves the next attempt. */
	return atomic_load_explicit(&mappings->retry_after,
				    memory_order_relaxed);
}

/* A segment that was freed in the meantime says nothing about the others. */
void smr_mappings_fail(struct smr_mappings *mappings,
		       const struct smr_name *peer, int err)
{
	if (err == -EAGAIN || err == -ENOENT)
		return;
	if (!smr_mappings_retry_after(mappings) && peer)
		smr_log_fallback(
			"cannot map the heap of %s, so it is treated as "
			"ordinary memory: %s",
			peer->text, smr_explain(err));
	/* Relaxed: see smr_mappings_retry_after(). */
	atomic_store_explicit(&mappings->retry_after, smr_now() + REST,
			      memory_order_relaxed);
}

static void blank_out(struct smr_mapping *mapping)
{
	mapping->blank =
		mmap(mapping->local, mapping->segment.len,
		     PROT_READ | PROT_WRITE,
		     MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
		     -1, 0) != MAP_FAILED;
	*live_count() -= mapping->blank;
}

void smr_mappings_review(struct smr_mappings *mappings,
			 const _Atomic uint32_t *liveness)
{
	for (struct smr_mapping *mapping = follow(&mappings->first); mapping;
	     mapping = follow(&mapping->next))
		if (!mapping->blank && (!is_current(mappings, mapping) ||
					smr_liveness_ended(liveness)))
			blank_out(mapping);
}

/* A child never had the mapping, and may have something else there. */
static void unmap(struct smr_mapping *_Atomic *pointer)
{
	struct smr_mapping *mapping = follow(pointer);

	point(pointer, follow(&mapping->next));
	if (mapping->fork_depth == smr_fork_depth()) {
		munmap(mapping->local, mapping->segment.len);
		*live_count() -= !mapping->blank;
	}
	free(mapping);
}

void smr_mappings_destroy(struct smr_mappings *mappings)
{
	while (follow(&mappings->first))
		unmap(&mappings->first);
	if (mappings->segment_table)
		munmap((void *) mappings->segment_table,
		       SMR_SEGMENT_TABLE_SIZE);
}

void smr_mappings_prune(struct smr_mappings *mappings)
{
	struct smr_mapping *_Atomic *pointer = &mappings->first;
	struct smr_mapping *mapping;

	while ((mapping = follow(pointer))) {
		if (is_current(mappings, mapping))
			pointer = &mapping->next;
		else
			unmap(pointer);
	}
}

struct smr_mapping *smr_mappings_find(struct smr_mappings *mappings,
				      uint64_t addr)
{
	struct smr_mapping *mapping = follow(&mappings->first);

	while (mapping &&
	       (addr - mapping->segment.base >= mapping->segment.len ||
		!is_current(mappings, mapping)))
		mapping = follow(&mapping->next);
	return mapping;
}
