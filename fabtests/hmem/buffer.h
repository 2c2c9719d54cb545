/* SPDX-License-Identifier: BSD-2-Clause */
/* A registered buffer between guard bytes, in host or device memory. */
#ifndef FT_BUFFER_H
#define FT_BUFFER_H

#include "device.h"

/* Odd, so that no buffer is aligned or starts its allocation. */
#define BUFFER_GUARD ((size_t) 67)

enum place {
	HOST,
	DEVICE
};

struct buffer {
	char *addr;
	size_t len;
	enum place place;
	struct fid_mr *mr;
	void *desc;
	uint64_t key; /* ranks that open buffers in step get the same */
};

/* The buffer starts blank. Closing it checks the guards. */
struct buffer buffer_open(struct ft_ep *ep, size_t len, enum place place);
void buffer_unregister(struct buffer *buffer);
void buffer_close(struct buffer *buffer);

/* These work on the first len bytes, and the rest is blank. */
void buffer_fill(const struct buffer *buffer, size_t len, uint64_t seed);
#define buffer_verify(buffer, len, seed) FT_AT(buffer_check(buffer, len, seed))
void buffer_check(const struct buffer *buffer, size_t len, uint64_t seed);

/* These post a tagged message of the whole buffer, with it as the context. */
#define buffer_send(ep, buffer, peer, tag)                         \
	FT_POST(fi_tsend((ep)->fid, (buffer)->addr, (buffer)->len, \
			 (buffer)->desc, peer, tag, buffer))
#define buffer_recv(ep, buffer, tag)                               \
	FT_POST(fi_trecv((ep)->fid, (buffer)->addr, (buffer)->len, \
			 (buffer)->desc, FI_ADDR_UNSPEC, tag, 0, buffer))

/* Collective: rank 0's buffer goes to rank 1's, filled and checked. */
void buffer_pass(struct ft_ep *ep, struct buffer *buffer, uint64_t seed);

/* Collective: starts that with seed 1, and has the stand-in hold the copy. */
void buffer_hold_copy(struct ft_ep *ep, struct buffer *buffer);

#endif
