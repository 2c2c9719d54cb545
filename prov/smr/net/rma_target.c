/* SPDX-License-Identifier: BSD-2-Clause */
/* A short access is done at once, and a long one moves in pieces. */
#include "net/rma_target.h"

#include "net/op.h"

struct long_write {
	struct smr_net_pull pull;
	struct smr_rma rma;
};

static void long_write_done(struct smr_net_pull *pull)
{
	struct long_write *write = owner_of(pull, struct long_write, pull);
	struct smr_conn *conn = &pull->conn->base;
	int err = pull->error;

	smr_pin(&conn->ctx->pin);
	if (!err && write->rma.commits)
		err = smr_buf_commit(&pull->dest);
	if (!err)
		smr_rma_report(conn, &write->rma, &pull->dest);
	smr_unpin(&conn->ctx->pin);
	if (!pull->said_last)
		smr_net_respond(pull->conn, pull->id, err);
	free(write);
}

static int serve_long_write(struct smr_net_conn *conn,
			    const struct smr_packet *packet,
			    const struct smr_buf *target)
{
	struct long_write *write = malloc(sizeof(*write));

	if (!write)
		return -FI_ENOMEM;
	write->rma = smr_packet_rma(&packet->header);
	smr_net_pull_init(&write->pull, conn, packet);
	write->pull.dest = *target;
	write->pull.done = long_write_done;
	smr_net_pull_start(&write->pull);
	return 0;
}

static void long_read_done(struct smr_net_push *push)
{
	struct smr_net_op *op = owner_of(push, struct smr_net_op, push);
	struct smr_conn *conn = &op->conn->base;

	smr_pin(&conn->ctx->pin);
	if (!push->error)
		smr_rma_report(conn, &op->rma, &push->source);
	smr_unpin(&conn->ctx->pin);
	smr_net_op_destroy(op);
}

static int serve_long_read(struct smr_net_conn *conn,
			   const struct smr_packet *packet,
			   const struct smr_buf *target)
{
	struct smr_net_op *op = smr_net_op_create(conn);

	if (!op)
		return -FI_ENOMEM;
	op->rma = smr_packet_rma(&packet->header);
	op->push.source = *target;
	op->push.done = long_read_done;
	smr_net_tell(conn, (struct smr_packet_header){.kind = SMR_PACKET_READY,
						      .id = packet->header.id,
						      .read_id = op->id});
	return 0;
}

/* An atomic cannot be repeated, so the buffer for its result comes first. */
static int serve_short(struct smr_net_conn *conn,
		       const struct smr_packet *packet,
		       const struct smr_rma *rma, const struct smr_buf *target)
{
	struct smr_net_links *links = &conn->net->links;
	bool has_result = rma->op == SMR_OP_READ ||
			  (rma->op == SMR_OP_ATOMIC && rma->fetches);
	struct smr_packet_header done = {.kind = SMR_PACKET_DONE,
					 .id = packet->header.id};
	struct smr_post *post =
		smr_net_link_compose(links, &done, has_result ? rma->len : 0);

	if (!post)
		return -FI_ENOMEM;
	done.error = smr_rma_apply(rma, target, packet->payload,
				   post->buf + sizeof(done));
	if (done.error) {
		memcpy(post->buf, &done, sizeof(done));
		post->len = sizeof(done);
	} else {
		smr_rma_report(&conn->base, rma, target);
	}
	smr_net_link_queue(links, conn->link, post);
	return 0;
}

int smr_net_serve(struct smr_net_conn *conn, const struct smr_packet *packet)
{
	const struct smr_packet_header *header = &packet->header;
	struct smr_rma rma = smr_packet_rma(header);
	struct smr_ep_ctx *ctx = conn->base.ctx;
	bool is_long = header->flags & SMR_PACKET_LONG;
	struct smr_buf target;
	int refusal, err = 0;

	smr_pin(&ctx->pin);
	refusal = smr_rma_open(ctx, &rma, packet->spans, header->span_count,
			       &target);
	if (!refusal && !is_long)
		err = serve_short(conn, packet, &rma, &target);
	smr_unpin(&ctx->pin);
	if (refusal)
		smr_net_respond(conn, header->id, refusal);
	else if (is_long && rma.op == SMR_OP_WRITE)
		err = serve_long_write(conn, packet, &target);
	else if (is_long)
		err = serve_long_read(conn, packet, &target);
	return err;
}
