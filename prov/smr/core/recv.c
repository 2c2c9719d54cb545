/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/recv.h"

#include "base/log.h"
#include "core/message.h"
#include "core/mpich.h"
#include "core/stall.h"
#include "journal/position.h"
#include "shm/conn_mgr.h"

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

/* The report after which a replay would be the message's second coming. */
static ALWAYS_INLINE void report_last(const struct smr_envelope *envelope,
				      union smr_completion completion,
				      bool wanted)
{
	const struct smr_cqueue *queue =
		unlikely(envelope->sender) ? envelope->ctx->rx_cq : NULL;
	uint32_t tail = queue ? queue->tail : 0;

	report(envelope, completion, wanted);
	if (unlikely(envelope->sender) &&
	    (!completion.error || completion.error == FI_ETRUNC))
		smr_position_complete(envelope, queue && queue->tail != tail);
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

void smr_recv_deliver(struct smr_recv *recv,
		      const struct smr_envelope *envelope, const void *payload)
{
	struct smr_placement placement = smr_recv_place(recv, envelope);

	iov_scatter(&recv->buffer, placement.offset, payload, placement.len,
		    copy_cached);
	smr_recv_finish(&placement, envelope, 0);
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

static int resolve_source(struct smr_ep_ctx *ctx, fi_addr_t addr,
			  struct smr_peer **source)
{
	*source = NULL;
	if (addr == FI_ADDR_UNSPEC || !ctx->config.directed)
		return 0;
	return smr_map_resolve(&ctx->map, addr, source);
}

static int create(struct smr_ep_ctx *ctx,
		  const struct smr_recv_request *request,
		  struct smr_peer *source, struct smr_recv **created)
{
	struct smr_srx *srx = ctx->srx;
	struct smr_recv *recv = bufpool_alloc(&srx->recvs);

	if (!recv && !bufpool_at_cap(&srx->recvs))
		return smr_out_of_memory("a receive");
	if (!recv) {
		smr_stall_refuse(ctx, SMR_STALL_RX_SIZE, NULL);
		return -FI_EAGAIN;
	}
	recv->match.tag = request->tag;
	recv->match.ignore = request->ignore;
	recv->context = request->context;
	recv->flags = request->flags & (FI_COMPLETION | FI_MULTI_RECV);
	recv->ctx = ctx;
	recv->buffer = request->buffer;
	if (!recv->buffer.count)
		iov_list_single(&recv->buffer, NULL, 0);
	recv->fast_limit = ctx->plain_recvs && recv->flags == FI_COMPLETION &&
					   recv->buffer.count == 1 ?
				   recv->buffer.len + 1 :
				   0;
	recv->used = recv->fills = recv->error = 0;
	recv->spent = false;
	smr_recv_enqueue(&srx->posted[request->op], recv, source);
	*created = recv;
	return 0;
}

static int peek(struct smr_ep_ctx *ctx, const struct smr_recv_request *request,
		struct smr_peer *source)
{
	struct smr_match_entry wanted = {.tag = request->tag,
					 .ignore = request->ignore,
					 .source = source};
	struct smr_message *message =
		smr_message_find(ctx->srx, request->op, &wanted);
	union smr_completion completion;

	if (!message || (ctx->config.serves_mpich &&
			 smr_mpich_hides_from_peek(message, &wanted))) {
		ctx->srx->allowance.call_failed = true;
		report_bare(ctx, request->context, smr_recv_kind(request->op),
			    FI_ENOMSG);
		return 0;
	}
	completion = describe(&message->envelope, request->context);
	if (request->flags & FI_DISCARD) {
		report_last(&message->envelope, completion, true);
		smr_message_discard(message);
		return 0;
	}
	report(&message->envelope, completion, true);
	if (request->flags & FI_CLAIM)
		smr_message_claim(message, request->context);
	return 0;
}

static int claim(struct smr_ep_ctx *ctx, const struct smr_recv_request *request)
{
	struct smr_message *message =
		smr_message_find_claimed(ctx->srx, request->context);
	union smr_completion completion;
	struct smr_recv *recv;
	int err;

	if (!message) {
		SMR_WARN(EP_DATA, "FI_CLAIM needs the context of a peek that "
				  "claimed a message\n");
		return -FI_EINVAL;
	}
	if (request->flags & FI_DISCARD) {
		completion = describe(&message->envelope, request->context);
		completion.entry.len = 0;
		report_last(&message->envelope, completion,
			    request->flags & FI_COMPLETION);
		smr_message_discard(message);
		return 0;
	}
	err = create(ctx, request, NULL, &recv);
	if (!err)
		smr_message_match(message, recv);
	return err;
}

int smr_recv_post(struct smr_ep_ctx *ctx,
		  const struct smr_recv_request *request)
{
	struct smr_message *message;
	struct smr_peer *source;
	struct smr_recv *recv;
	int err = smr_ep_ctx_check(ctx);

	if (err)
		return err;
	if ((request->flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM)
		return claim(ctx, request);
	err = resolve_source(ctx, request->addr, &source);
	if (err)
		return err;
	if (request->flags & FI_PEEK)
		return peek(ctx, request, source);
	err = create(ctx, request, source, &recv);
	if (err)
		return err;
	do
		message = smr_message_find(ctx->srx, request->op, &recv->match);
	while (message && smr_message_match(message, recv));
	if (source && source->recvs == 1 && !source->link && !source->died)
		smr_conn_mgr_watch(ctx, source);
	return 0;
}
