/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/recv.h"
#include "mem/hmem/device.h"

/* How long a receive posted for a dead peer waits for it to be restarted. */
#define RESTART_GRACE (2 * SMR_TICK)

static struct smr_recv *recv_of(struct smr_match_entry *entry)
{
	return owner_of(entry, struct smr_recv, match);
}

static bool is_multi(const struct smr_recv *recv)
{
	return recv->flags & FI_MULTI_RECV;
}

static union smr_completion describe(const struct smr_envelope *envelope,
				     void *context)
{
	union smr_completion completion = {
		.entry = {.op_context = context,
			  .flags = smr_recv_kind(envelope->op) |
				   (envelope->has_data ? FI_REMOTE_CQ_DATA : 0),
			  .len = envelope->len,
			  .data = envelope->has_data ? envelope->data : 0,
			  .tag = envelope->tag},
		.source = FI_ADDR_NOTAVAIL,
	};

	return completion;
}

static void report(const struct smr_envelope *envelope,
		   union smr_completion completion, bool wanted)
{
	struct smr_ep_ctx *ctx = envelope->ctx;
	union smr_completion pair[2];

	if (!completion.error && ctx->config.reports_source &&
	    !smr_map_source(&ctx->map, envelope->source, &completion.source) &&
	    ctx->config.reports_unknown_source) {
		pair[0] = completion;
		pair[0].error = FI_EADDRNOTAVAIL;
		pair[0].overflow = 0;
		pair[1].unknown_source = envelope->source->name;
		smr_cqueue_append(ctx->rx_cq, pair, 2);
	} else if (wanted || completion.error) {
		smr_cqueue_append(ctx->rx_cq, &completion, 1);
	}
}

/*
 * Writes a message's final completion, and tells the journal not to replay it.
 */
static ALWAYS_INLINE void report_last(const struct smr_envelope *envelope,
				      union smr_completion completion,
				      bool wanted)
{
	struct smr_ep_ctx *ctx = envelope->ctx;
	const struct smr_cqueue *queue =
		unlikely(envelope->sender) ? ctx->rx_cq : NULL;
	uint32_t tail = queue ? queue->tail : 0;

	report(envelope, completion, wanted);
	if (unlikely(envelope->sender) &&
	    (!completion.error || completion.error == FI_ETRUNC))
		ctx->journal.on_completion(envelope,
					   queue && queue->tail != tail);
}

/* An entry that concerns a receive alone: its failure or its release. */
static void report_bare(struct smr_ep_ctx *ctx, void *context, uint64_t flags,
			int err)
{
	union smr_completion completion = {
		.entry = {.op_context = context, .flags = flags},
		.source = err ? 0 : FI_ADDR_NOTAVAIL,
		.error = err,
	};

	smr_cqueue_append(ctx->rx_cq, &completion, 1);
}

static void fail(struct smr_recv *recv, uint8_t op, int err)
{
	struct smr_ep_ctx *ctx = recv->ctx;
	union smr_completion completion = {
		.entry = {.op_context = recv->context,
			  .flags = smr_recv_kind(op) |
				   (recv->flags & FI_MULTI_RECV),
			  .tag = recv->match.tag},
		.error = err,
	};

	smr_cqueue_append(ctx->rx_cq, &completion, 1);
	smr_counter_count(ctx->counters[SMR_CNTR_TYPE_RECV], err);
	bufpool_free(&ctx->srx->recvs, recv);
}

struct smr_placement smr_recv_place(struct smr_recv *recv,
				    const struct smr_envelope *envelope)
{
	struct smr_srx *srx = envelope->ctx->srx;
	size_t offset = is_multi(recv) ? recv->used : 0;
	size_t room = recv->buffer.len - offset, len = MIN(envelope->len, room);

	if (is_multi(recv)) {
		recv->used += len;
		recv->fills++;
		recv->spent = room == len || room - len < srx->min_multi_recv;
	}
	if (!is_multi(recv) || recv->spent)
		smr_recv_dequeue(&srx->posted[envelope->op], recv);
	return (struct smr_placement){recv, offset, len};
}

void smr_recv_finish(const struct smr_placement *placement,
		     const struct smr_envelope *envelope, int err)
{
	struct smr_recv *recv = placement->recv;
	struct smr_ep_ctx *ctx = envelope->ctx;
	union smr_completion completion = describe(envelope, recv->context);
	bool last = !is_multi(recv) || (!--recv->fills && recv->spent);
	bool wanted = recv->flags & FI_COMPLETION;
	bool releases = last && is_multi(recv) && !recv->error;

	completion.entry.len = err ? 0 : placement->len;
	completion.error = err;
	if (!err && placement->len < envelope->len)
		completion.error = FI_ETRUNC;
	if (completion.error)
		completion.overflow = err ? 0 : envelope->len - placement->len;
	if (is_multi(recv))
		completion.entry.buf = (char *) recv->buffer.iov[0].iov_base +
				       placement->offset;
	if (releases && wanted && !completion.error &&
	    !ctx->config.reports_unknown_source) {
		completion.entry.flags |= FI_MULTI_RECV;
		releases = false;
	}
	report_last(envelope, completion, wanted);
	smr_counter_count(ctx->counters[SMR_CNTR_TYPE_RECV], completion.error);
	if (releases)
		report_bare(ctx, recv->context, FI_MULTI_RECV, 0);
	if (last && is_multi(recv) && recv->error)
		fail(recv, envelope->op, recv->error);
	else if (last)
		bufpool_free(&ctx->srx->recvs, recv);
}

void smr_recv_fill(const struct smr_placement *placement,
		   const struct smr_envelope *envelope, const void *payload)
{
	bool copied = iov_scatter(&placement->recv->buffer, placement->offset,
				  payload, placement->len, copy_from_shared);

	smr_recv_finish(placement, envelope, copied ? 0 : SMR_ECOPY);
}

void smr_recv_deliver(struct smr_recv *recv,
		      const struct smr_envelope *envelope, const void *payload)
{
	struct smr_placement placement = smr_recv_place(recv, envelope);

	smr_recv_fill(&placement, envelope, payload);
}

/* A buffer that messages are still filling fails after the last of them. */
static void withdraw(struct smr_recv *recv, uint8_t op, int err)
{
	smr_recv_dequeue(&recv->ctx->srx->posted[op], recv);
	if (is_multi(recv) && recv->fills) {
		recv->spent = true;
		recv->error = err;
	} else {
		fail(recv, op, err);
	}
}

bool smr_recv_cancel(struct smr_ep_ctx *ctx, void *context)
{
	for (uint8_t op = 0; op < SMR_MESSAGE_OPS; op++) {
		dlist_foreach(&ctx->srx->posted[op].order,
			      struct smr_match_entry, entry, order) {
			if (recv_of(entry)->context == context) {
				withdraw(recv_of(entry), op, FI_ECANCELED);
				return true;
			}
		}
	}
	return false;
}

void smr_recv_fail_from(struct smr_ep_ctx *ctx, struct smr_peer *source,
			int err)
{
	for (uint8_t op = 0; op < SMR_MESSAGE_OPS && source->recvs; op++)
		dlist_foreach(&ctx->srx->posted[op].order,
			      struct smr_match_entry, entry, order)
			if (entry->source == source)
				withdraw(recv_of(entry), op, err);
}

void smr_recv_fail_all(struct smr_ep_ctx *ctx, int err)
{
	for (uint8_t op = 0; op < SMR_MESSAGE_OPS; op++)
		dlist_foreach(&ctx->own_srx.posted[op].order,
			      struct smr_match_entry, entry, order)
			withdraw(recv_of(entry), op, err);
}

void smr_recv_disable_fastpath(struct smr_ep_ctx *ctx)
{
	ctx->plain_recvs = false;
	for (int op = 0; op < SMR_MESSAGE_OPS; op++)
		dlist_foreach(&ctx->srx->posted[op].order, struct smr_recv,
			      recv, match.order)
			recv->fast_limit = 0;
}

void smr_recv_refuse(struct smr_ep_ctx *ctx,
		     const struct smr_recv_request *request, int err)
{
	report_bare(ctx, request->context, smr_recv_kind(request->op), err);
	smr_counter_count(ctx->counters[SMR_CNTR_TYPE_RECV], err);
}

void smr_recv_report_peek(struct smr_ep_ctx *ctx,
			  const struct smr_recv_request *request,
			  const struct smr_envelope *envelope)
{
	union smr_completion completion;

	if (!envelope) {
		report_bare(ctx, request->context, smr_recv_kind(request->op),
			    FI_ENOMSG);
		return;
	}
	completion = describe(envelope, request->context);
	if (!(request->flags & FI_PEEK))
		completion.entry.len = 0;
	if (request->flags & FI_DISCARD)
		report_last(envelope, completion,
			    request->flags & (FI_PEEK | FI_COMPLETION));
	else
		report(envelope, completion, true);
}

void smr_recv_report_lost(struct smr_ep_ctx *ctx, uint64_t journal, int err)
{
	const union smr_completion failure = {
		.entry = {.flags = FI_RECV, .data = journal}, .error = err};

	smr_cqueue_append(ctx->rx_cq, &failure, 1);
	smr_counter_count(ctx->counters[SMR_CNTR_TYPE_RECV], err);
}

void smr_recv_watch_source(struct smr_ep_ctx *ctx, struct smr_peer *peer)
{
	if (smr_ep_ctx_contact(ctx, &peer->name, 0) != -FI_ECONNREFUSED ||
	    !smr_map_recalls_death(&ctx->map, peer))
		return;
	peer->died = true;
	if (!peer->dead_since)
		peer->dead_since = smr_now();
	if (smr_now() - peer->dead_since >= RESTART_GRACE)
		smr_recv_fail_from(ctx, peer, SMR_EGONE);
}
