/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef FT_COMPLETION_H
#define FT_COMPLETION_H

#include <rdma/fi_eq.h>

#include "check.h"

/* A completion, good or bad. Fields that its format lacks are zero. */
struct ft_done {
	void *context;
	uint64_t flags;
	size_t len;
	void *buf;
	uint64_t data;
	uint64_t tag;
	fi_addr_t source;
	int err;
	size_t olen;
	size_t err_data_size;
	char err_data[64];
};

/* A completion queue, and the entries read while looking for another. */
struct ft_cq {
	struct fid_cq *fid;
	struct ft_done *held;
	size_t held_count;
};

/* Takes the oldest completion if there is one. Drives only that queue. */
bool ft_poll(struct ft_cq *cq, struct ft_done *done);

/* These wait, driving progress, and give the completion. */
#define ft_next(cq) FT_AT(ft_cq_next(cq))
#define ft_await(cq, context) ft_await_error(cq, context, 0)
#define ft_await_error(cq, context, err) FT_AT(ft_cq_await(cq, context, err))

/*
 * Awaits the completion with the given context and compares it with the other
 * fields named, as in ft_expect(cq, .context = buf, .len = 8). err and olen
 * are always compared, flags, len, buf, data and tag unless they are zero.
 */
#define ft_expect(cq, ...) \
	FT_AT(ft_cq_expect(cq, &(struct ft_done){__VA_ARGS__}))

/* Awaits that many successes, whatever their contexts. */
#define ft_drain(cq, count) FT_AT(ft_cq_drain(cq, count))

/* Drives progress for a few milliseconds, in which nothing may complete. */
#define ft_expect_none(cq) FT_AT(ft_cq_expect_none(cq))

/* Drives progress until the counter has exactly these values. */
#define ft_await_count(cntr, good, bad) FT_AT(ft_cntr_await(cntr, good, bad))

struct ft_done ft_cq_next(struct ft_cq *cq);
struct ft_done ft_cq_await(struct ft_cq *cq, const void *context, int err);
struct ft_done ft_cq_expect(struct ft_cq *cq, const struct ft_done *want);
void ft_cq_drain(struct ft_cq *cq, size_t count);
void ft_cq_expect_none(struct ft_cq *cq);
void ft_cntr_await(struct fid_cntr *cntr, uint64_t good, uint64_t bad);

#endif
