/* SPDX-License-Identifier: BSD-2-Clause */
/* The receiver's side of messages, short and long. */
#include "net/message.h"

#include "core/message.h"
#include "mem/hmem/device.h"
#include "net/pieces.h"

struct smr_net_rndv {
	struct smr_rndv base;
	struct dlist entry;
	struct smr_net_pull pull;
	bool is_fence;	  /* it has both FI_FENCE and FI_MATCH_COMPLETE */
	uint64_t arrival; /* its number among the context's messages */
};

bool smr_net_lift_fence(struct smr_net_conn *conn)
{
	if (smr_messages_wait_before(&conn->base, conn->fence->arrival))
		return false;
	smr_net_respond(conn, conn->fence->pull.id, 0);
	free(conn->fence);
	conn->fence = NULL;
	return true;
}

static void finish(struct smr_net_pull *pull)
{
	struct smr_net_rndv *rndv = owner_of(pull, struct smr_net_rndv, pull);
	struct smr_net_conn *conn = pull->conn;
	/* The sender of a fence has nothing else open, so one is the most. */
	bool waits = rndv->is_fence && !pull->error && !conn->fence;

	dlist_remove(&rndv->entry);
	/* As with truncation, a failed copy is not news for the sender. */
	if (!pull->said_last && !waits)
		smr_net_respond(conn, pull->id,
				pull->error == SMR_ECOPY ? 0 : pull->error);
	smr_rndv_done(&rndv->base, pull->error);
	if (waits) {
		conn->fence = rndv;
		smr_conn_schedule(&conn->base);
	} else {
		free(rndv);
	}
}

void smr_net_start_recv(struct smr_rndv *rndv, const struct iov_list *dest,
			bool prompt)
{
	struct smr_net_pull *pull =
		&owner_of(rndv, struct smr_net_rndv, base)->pull;
	struct smr_net *net = pull->conn->net;

	smr_buf_from_list(&pull->dest, dest);
	smr_net_lock(net);
	smr_net_pull_start(pull);
	net->has_sent = true;
	smr_net_unlock(net);
}

void smr_net_discard(struct smr_rndv *rndv)
{
	smr_net_start_recv(rndv, &(struct iov_list){.count = 0}, false);
}

static int arrive_as_rndv(struct smr_net_conn *conn,
			  const struct smr_packet *packet,
			  struct smr_arrival *arrival)
{
	struct smr_net_rndv *rndv = malloc(sizeof(*rndv));
	uint8_t flags = packet->header.flags;

	if (!rndv)
		return -FI_ENOMEM;
	rndv->base.conn = &conn->base;
	rndv->is_fence = flags & SMR_PACKET_FENCE && flags & SMR_PACKET_MATCH;
	rndv->arrival = conn->base.ctx->srx->arrivals;
	smr_net_pull_init(&rndv->pull, conn, packet);
	rndv->pull.done = finish;
	dlist_append(&conn->rndvs, &rndv->entry);
	arrival->rndv = &rndv->base;
	arrival->awaits_match = flags & SMR_PACKET_MATCH;
	if (!smr_message_arrive(&conn->base, arrival))
		return 0;
	dlist_remove(&rndv->entry);
	free(rndv);
	return -FI_ENOMEM;
}

int smr_net_take_message(struct smr_net_conn *conn,
			 const struct smr_packet *packet)
{
	const struct smr_packet_header *header = &packet->header;
	struct smr_arrival arrival = {
		.op = header->kind,
		.has_data = header->flags & SMR_PACKET_CQ_DATA,
		.tag = header->tag,
		.data = header->data,
		.len = header->len,
		.payload = header->flags & SMR_PACKET_LONG ? NULL :
							     packet->payload,
	};
	int err;

	if (header->flags & (SMR_PACKET_LONG | SMR_PACKET_MATCH))
		return arrive_as_rndv(conn, packet, &arrival);
	err = smr_message_arrive(&conn->base, &arrival);
	if (!err && header->flags & SMR_PACKET_ACK)
		smr_net_respond(conn, header->id, 0);
	return err;
}

void smr_net_messages_abort(struct smr_net_conn *conn)
{
	dlist_foreach(&conn->rndvs, struct smr_net_rndv, rndv, entry) {
		dlist_remove(&rndv->entry);
		smr_rndv_done(&rndv->base, SMR_EGONE);
		free(rndv);
	}
	free(conn->fence);
	conn->fence = NULL;
}
