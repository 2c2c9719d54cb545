/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef FT_TRANSFER_H
#define FT_TRANSFER_H

/* Short forms of the *msg calls, for tests that are not about the call. */
#include "endpoint.h"

#define FT_LONG 300001 /* bytes that no eager protocol carries */
#define FT_REMOTE (FI_REMOTE_READ | FI_REMOTE_WRITE)

/* A size for each way that a payload can travel, in ascending order. */
#define FT_SIZES 9
extern const size_t ft_sizes[FT_SIZES];

/* Loops over those sizes, naming the current one in a failure. */
#define FT_EACH_SIZE(len)                                          \
	for (size_t ft_at_ = 0, len;                               \
	     ft_at_ < FT_SIZES &&                                  \
	     (ft_note("%zu bytes", len = ft_sizes[ft_at_]), true); \
	     ft_at_++)

/* Steps through every size to two cache lines, then around powers of two. */
size_t ft_next_size(size_t len);

/* The calls by which a buffer can be sent or written; the last three inject. */
enum ft_call {
	FT_CALL_PLAIN,
	FT_CALL_VECTOR,
	FT_CALL_WITH_DATA,
	FT_CALL_INJECT_FLAG,
	FT_CALL_INJECT,
	FT_CALL_INJECT_DATA,
	FT_CALLS
};

struct ft_op {
	void *buf;
	size_t len;
	fi_addr_t peer;
	uint64_t flags; /* FI_COMPLETION is added */
	bool silent;	/* unless this is set */
	void *context;	/* buf if unset */
	uint64_t data;
	const struct iovec *iov; /* instead of buf and len */
	size_t iov_count;
	bool untagged;
	uint64_t tag, ignore;
	uint64_t addr, key;
};

#define FT_OP(...) (&(struct ft_op){.buf = __VA_ARGS__})

/* One attempt, as in ft_try_send(ep, FT_OP(buf, len, .peer = 1)). */
ssize_t ft_try_send(struct ft_ep *ep, const struct ft_op *op);
ssize_t ft_try_recv(struct ft_ep *ep, const struct ft_op *op);
ssize_t ft_try_read(struct ft_ep *ep, const struct ft_op *op);
ssize_t ft_try_write(struct ft_ep *ep, const struct ft_op *op);

/* These post the operation, as in ft_send(ep, buf, len, .peer = 1). */
#define ft_send(ep, ...) FT_POST(ft_try_send(ep, FT_OP(__VA_ARGS__)))
#define ft_recv(ep, ...) FT_POST(ft_try_recv(ep, FT_OP(__VA_ARGS__)))
#define ft_read(ep, ...) FT_POST(ft_try_read(ep, FT_OP(__VA_ARGS__)))
#define ft_write(ep, ...) FT_POST(ft_try_write(ep, FT_OP(__VA_ARGS__)))

/* A whole tagged message, from making its payload to checking it. */
#define ft_send_checked(ep, peer, len, tag) \
	FT_AT(ft_transfer_send(ep, peer, len, tag))
#define ft_recv_checked(ep, peer, len, tag) \
	FT_AT(ft_transfer_recv(ep, peer, len, tag))

/*
 * When ft_await_flush() returns, all that was sent before the matching
 * ft_flush() has arrived, expected or not.
 */
#define FT_FLUSH_TAG 0xf1a5f1a5f1a5ULL
#define ft_flush(ep, peer) ft_send_checked(ep, peer, 0, FT_FLUSH_TAG)
#define ft_await_flush(ep) ft_recv_checked(ep, FI_ADDR_UNSPEC, 0, FT_FLUSH_TAG)

/* Collective: gets first contact over with, among ranks that have joined. */
struct ft_ep *ft_meet(struct ft_ep *ep);

/* Cuts a buffer into count pieces at random places; some may be empty. */
void ft_split(struct iovec *iov, size_t count, void *buf, size_t len,
	      uint64_t *random);

/* Skips the case unless the kernel lets this rank read the next one. */
void ft_require_cma(void);

void ft_transfer_send(struct ft_ep *ep, fi_addr_t peer, size_t len,
		      uint64_t tag);
struct ft_done ft_transfer_recv(struct ft_ep *ep, fi_addr_t peer, size_t len,
				uint64_t tag);

#endif
