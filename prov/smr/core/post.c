/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/post.h"

#include "core/message.h"
#include "core/mpich.h"
#include "core/stall.h"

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
					   recv->buffer.count == 1 &&
					   iov_is_host(&recv->buffer) ?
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

	if (!message || (ctx->config.serves_mpich &&
			 smr_mpich_hides_from_peek(message, &wanted))) {
		ctx->srx->allowance.call_failed = true;
		smr_recv_report_peek(ctx, request, NULL);
		return 0;
	}
	smr_recv_report_peek(ctx, request, &message->envelope);
	if (request->flags & FI_DISCARD)
		smr_message_discard(message);
	else if (request->flags & FI_CLAIM)
		smr_message_claim(message, request->context);
	return 0;
}

static int claim(struct smr_ep_ctx *ctx, const struct smr_recv_request *request)
{
	struct smr_message *message =
		smr_message_find_claimed(ctx->srx, request->context);
	struct smr_recv *recv;
	int err;

	if (!message) {
		SMR_WARN(EP_DATA, "FI_CLAIM needs the context of a peek that "
				  "claimed a message\n");
		return -FI_EINVAL;
	}
	if (request->flags & FI_DISCARD) {
		smr_recv_report_peek(ctx, request, &message->envelope);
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
	if (source && source->recvs == 1 && !source->conn && !source->died)
		smr_recv_watch_source(ctx, source);
	return 0;
}
