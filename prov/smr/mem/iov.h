/* SPDX-License-Identifier: BSD-2-Clause */
/* A short vector of buffers, treated as one run of bytes. */
#ifndef SMR_MEM_IOV_H
#define SMR_MEM_IOV_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

#include "mem/copy.h"

#define IOV_LIST_MAX 4

struct iov_list {
	struct iovec iov[IOV_LIST_MAX];
	uint32_t count;
	union {
		/* Each piece's: 0 for host memory, else see hmem/device.h. */
		uint8_t devices[IOV_LIST_MAX];
		uint32_t any_device;
	};
	size_t len; /* of all pieces together */
};

/* False if there are too many pieces, or if their total overflows. */
bool iov_list_init(struct iov_list *list, const struct iovec *iov,
		   size_t count);

static inline void iov_list_single(struct iov_list *list, void *buf, size_t len)
{
	list->iov[0].iov_base = buf;
	list->iov[0].iov_len = len;
	list->count = 1;
	list->any_device = 0;
	list->len = len;
}

/* Empties a list, without the cost of clearing all of it. */
static inline void iov_list_empty(struct iov_list *list)
{
	list->count = list->any_device = 0;
	list->len = 0;
}

/* Whether the processor may touch the buffers. If not, use the calls below. */
static inline bool iov_is_host(const struct iov_list *list)
{
	return likely(!list->any_device);
}

/* Adds a piece of host memory, for which the list must have room. */
static inline void iov_list_append(struct iov_list *list, struct iovec piece)
{
	list->iov[list->count++] = piece;
	list->len += piece.iov_len;
}

/* The functions below ignore any part of a range beyond the list's end. */

/* These two are false if a device has failed to copy. */
bool iov_gather(void *dst, const struct iov_list *list, size_t offset,
		size_t len, copy_fn *copy);
bool iov_scatter(const struct iov_list *list, size_t offset, const void *src,
		 size_t len, copy_fn *copy);

/* Describes a range in out, which must not be list, with no empty piece. */
void iov_slice(struct iov_list *out, const struct iov_list *list, size_t offset,
	       size_t len);

/* A range of one process's address space, for CMA. */
struct smr_range {
	uint64_t addr;
	uint64_t len;
};

/* Describes a peer's ranges as a list. False if they cannot be one. */
bool smr_ranges_to_list(struct iov_list *list, const struct smr_range *ranges,
			size_t count);

void smr_ranges_from_list(struct smr_range *ranges,
			  const struct iov_list *list);

#endif
