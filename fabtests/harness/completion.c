/* SPDX-License-Identifier: BSD-2-Clause */
#include "completion.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "endpoint.h"

/* Long enough for the provider's own short delays to pass. */
#define QUIET_MS 5
#define QUIET_POLLS 20

static bool read_entry(struct fid_cq *cq, struct ft_done *done)
{
	/* Every entry format is a prefix of this one. */
	struct fi_cq_err_entry entry = {0};
	ssize_t ret;

	*done = (struct ft_done){.source = FI_ADDR_NOTAVAIL};
	ret = fi_cq_readfrom(cq, &entry, 1, &done->source);
	if (ret == -FI_EAVAIL) {
		entry.err_data = done->err_data;
		entry.err_data_size = sizeof(done->err_data);
		ret = fi_cq_readerr(cq, &entry, 0);
	}
	if (ret == -FI_EAGAIN)
		return false;
	ft_check_return(ret, 1, "reading the completion queue");
	done->context = entry.op_context;
	done->flags = entry.flags;
	done->len = entry.len;
	done->buf = entry.buf;
	done->data = entry.data;
	done->tag = entry.tag;
	done->err = entry.err;
	done->olen = entry.olen;
	done->err_data_size = entry.err_data_size;
	return true;
}

static void hold(struct ft_cq *cq, const struct ft_done *done)
{
	cq->held = realloc(cq->held, (cq->held_count + 1) * sizeof(*done));
	if (!cq->held)
		ft_fail("no memory to hold a completion");
	cq->held[cq->held_count++] = *done;
}

static struct ft_done take_held(struct ft_cq *cq, size_t index)
{
	struct ft_done done = cq->held[index];

	cq->held_count--;
	memmove(&cq->held[index], &cq->held[index + 1],
		(cq->held_count - index) * sizeof(done));
	return done;
}

bool ft_poll(struct ft_cq *cq, struct ft_done *done)
{
	if (!cq->held_count)
		return read_entry(cq->fid, done);
	*done = take_held(cq, 0);
	return true;
}

struct ft_done ft_cq_next(struct ft_cq *cq)
{
	struct ft_done done;

	while (!ft_poll(cq, &done))
		ft_progress();
	return done;
}

static struct ft_done find(struct ft_cq *cq, const void *context)
{
	struct ft_done done;

	for (size_t i = 0; i < cq->held_count; i++)
		if (cq->held[i].context == context)
			return take_held(cq, i);
	for (;;) {
		if (!read_entry(cq->fid, &done))
			ft_progress();
		else if (done.context == context)
			return done;
		else
			hold(cq, &done);
	}
}

struct ft_done ft_cq_await(struct ft_cq *cq, const void *context, int err)
{
	struct ft_done done = find(cq, context);

	ft_check_return(-done.err, -err, "the operation");
	return done;
}

static void compare_if_named(uint64_t got, uint64_t want, const char *field)
{
	if (want)
		ft_check_equal((int64_t) got, (int64_t) want, field);
}

struct ft_done ft_cq_expect(struct ft_cq *cq, const struct ft_done *want)
{
	struct ft_done got = ft_cq_await(cq, want->context, want->err);

	compare_if_named(got.flags, want->flags, "the completion's flags");
	compare_if_named(got.len, want->len, "the completion's len");
	compare_if_named((uintptr_t) got.buf, (uintptr_t) want->buf,
			 "the completion's buf");
	compare_if_named(got.data, want->data, "the completion's data");
	compare_if_named(got.tag, want->tag, "the completion's tag");
	ft_check_equal((int64_t) got.olen, (int64_t) want->olen,
		       "the completion's olen");
	return got;
}

void ft_cq_drain(struct ft_cq *cq, size_t count)
{
	while (count--)
		ft_check_return(-ft_cq_next(cq).err, 0, "an operation");
}

void ft_cq_expect_none(struct ft_cq *cq)
{
	double end = ft_now_ms() + QUIET_MS;
	struct ft_done done;

	for (int i = 0; i < QUIET_POLLS || ft_now_ms() < end; i++) {
		ft_progress();
		if (ft_poll(cq, &done))
			ft_fail("a stray completion: context %p, flags "
				"%#" PRIx64 ", len %zu, %s",
				done.context, done.flags, done.len,
				fi_strerror(done.err));
	}
}

void ft_cntr_await(struct fid_cntr *cntr, uint64_t good, uint64_t bad)
{
	while (fi_cntr_read(cntr) + fi_cntr_readerr(cntr) < good + bad)
		ft_progress();
	ft_check_equal((int64_t) fi_cntr_readerr(cntr), (int64_t) bad,
		       "the count of errors");
	ft_check_equal((int64_t) fi_cntr_read(cntr), (int64_t) good,
		       "the count");
}
