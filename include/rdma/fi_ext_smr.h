/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef FI_EXT_SMR_H
#define FI_EXT_SMR_H

/*
 * What the smr provider offers beyond libfabric's own interface. Each table of
 * calls comes from fi_open_ops() and starts with its size, so it can grow.
 * Calls give 0 or a negative FI_E* code.
 */

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The shared heap, opened on a domain: see fi_smr_heap(3). */
#define FI_SMR_HEAP_OPS "smr heap"

#define FI_SMR_SHARED (1ULL << 0)    /* a buffer that can be exported */
#define FI_SMR_HUGE (1ULL << 1)	     /* on huge pages, if there are any */
#define FI_SMR_READ_ONLY (1ULL << 2) /* mapped without write access */
#define FI_SMR_CREATE (1ULL << 3)    /* if no buffer has the name */
#define FI_SMR_EXCLUSIVE (1ULL << 4) /* ...and fail if one has */
#define FI_SMR_UNSEALED (1ULL << 5)  /* accept a file that could shrink */

/* Huge pages of 2^bits bytes: 21 for 2 MiB, 30 for 1 GiB. */
#define FI_SMR_HUGE_SHIFT 8
#define FI_SMR_HUGE_SIZE(bits) \
	(FI_SMR_HUGE | (uint64_t) (bits) << FI_SMR_HUGE_SHIFT)

#define FI_SMR_NAME_MAX 48 /* bytes in a buffer's name, less the NUL */

/* Stands for a shared buffer in any process of this user and machine. */
struct fi_smr_handle {
	uint8_t bytes[32];
};

struct fi_smr_buffer_info {
	void *buf;
	size_t len; /* usable: at least what was asked for */
	void *segment;
	size_t segment_len;
	size_t page_size;
	uint64_t flags; /* which of SHARED, HUGE, READ_ONLY and UNSEALED */
};

/* Of the whole process. */
struct fi_smr_heap_stats {
	size_t buffers;
	size_t used_bytes;
	size_t segments;
	size_t segment_bytes;
	size_t huge_bytes;    /* the part of segment_bytes on huge pages */
	size_t peer_segments; /* other processes', mapped here for transfers */
};

struct fi_smr_heap_ops {
	size_t size;

	int (*alloc)(struct fid_domain *domain, size_t len, size_t align,
		     uint64_t flags, void **buf);
	int (*realloc)(struct fid_domain *domain, size_t len, size_t align,
		       void **buf);
	int (*free)(struct fid_domain *domain, void *buf);
	int (*query)(struct fid_domain *domain, const void *addr,
		     struct fi_smr_buffer_info *info);
	int (*stats)(struct fid_domain *domain,
		     struct fi_smr_heap_stats *stats);

	/* Shared buffers. Each one obtained here is given up with free. */
	int (*export_handle)(struct fid_domain *domain, void *buf,
			     struct fi_smr_handle *handle);
	int (*import_handle)(struct fid_domain *domain,
			     const struct fi_smr_handle *handle, uint64_t flags,
			     void **buf, size_t *len);
	int (*export_name)(struct fid_domain *domain, void *buf,
			   const char *name);
	int (*open_name)(struct fid_domain *domain, const char *name,
			 uint64_t flags, void **buf, size_t *len);
	int (*unlink_name)(struct fid_domain *domain, const char *name);
	int (*export_fd)(struct fid_domain *domain, void *buf, int *fd);
	int (*import_fd)(struct fid_domain *domain, int fd, uint64_t flags,
			 void **buf, size_t *len);
};

/* Recovery from senders' journals, on an endpoint: see fi_smr_journal(3). */
#define FI_SMR_JOURNAL_OPS "smr journal"

/*
 * Consecutive messages of one sender whose receives have completed. A position
 * is an array of runs, in which each sender's first starts at 0.
 */
struct fi_smr_run {
	char sender[64];  /* its address */
	uint64_t journal; /* tells its incarnations apart */
	uint64_t first;	  /* sequence number */
	uint64_t end;	  /* one past the last */
};

struct fi_smr_journal_ops {
	size_t size;

	int (*restore)(struct fid_ep *ep, const struct fi_smr_run *runs,
		       size_t count);
	int (*position)(struct fid_ep *ep, struct fi_smr_run *runs,
			size_t *count);
	int (*trim)(struct fid_ep *ep, const struct fi_smr_run *runs,
		    size_t count);
};

#ifdef __cplusplus
}
#endif

#endif
