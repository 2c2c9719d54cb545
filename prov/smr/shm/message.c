/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/message.h"

#include <stdlib.h>

#include "shm/ack.h"
#include "shm/method/method.h"

static struct smr_rndv_rx *rx_of(struct smr_rndv *rndv)
{
	return &owner_of(rndv, struct smr_shm_rndv, base)->rx;
}

void smr_shm_start_recv(struct smr_rndv *rndv, const struct iov_list *dest,
			bool prompt)
{
	smr_buf_from_list(&rx_of(rndv)->dest, dest);
	smr_rndv_rx_start(rx_of(rndv), prompt);
}

void smr_shm_discard(struct smr_rndv *rndv)
{
	smr_rndv_rx_decline(rx_of(rndv), 0);
}

static void free_rndv(struct smr_shm_rndv *rndv)
{
	if (rndv->is_pooled)
		bufpool_free(&rndv->rx.conn->shm->rndv_pool, rndv);
	else
		free(rndv);
}

static void rndv_done(struct smr_rndv_rx *rx, int err)
{
	struct smr_shm_rndv *rndv = owner_of(rx, struct smr_shm_rndv, rx);

	smr_rndv_done(&rndv->base, err);
	free_rndv(rndv);
}

static int arrive_as_rndv(struct smr_shm_conn *conn,
			  const struct smr_command *command,
			  struct smr_arrival *arrival)
{
	struct smr_shm_rndv *rndv = bufpool_alloc(&conn->shm->rndv_pool);
	bool is_pooled = rndv;

	if (!rndv && !(rndv = malloc(sizeof(*rndv))))
		return -FI_ENOMEM;
	rndv->is_pooled = is_pooled;
	rndv->base.conn = &conn->base;
	rndv->rx.done = rndv_done;
	smr_rndv_rx_init(&rndv->rx, conn, command);
	arrival->rndv = &rndv->base;
	arrival->awaits_match = command->flags & SMR_SLOT_MATCH;
	arrival->is_coming = command->detail.eager == SMR_EAGER_ALL;
	if (!smr_message_arrive(&conn->base, arrival))
		return 0;
	dlist_remove(&rndv->rx.entry);
	free_rndv(rndv);
	return -FI_ENOMEM;
}

static int arrive_awaited(struct smr_shm_conn *conn,
			  const struct smr_command *command,
			  struct smr_arrival *arrival)
{
	bool is_rndv = command->flags & (SMR_SLOT_LONG | SMR_SLOT_MATCH);
	int err;

	if (!smr_ack_expect(conn))
		return -FI_ENOMEM;
	/* A fence waits for all open operations, so there is one at a time. */
	if (unlikely(command->flags & SMR_SLOT_FENCE) &&
	    command->flags & SMR_SLOT_MATCH)
		conn->rx.acks.fence = (struct smr_match_fence){
			SMR_FENCE_ARRIVING, command->detail.id,
			conn->base.traffic.received,
			conn->base.ctx->srx->arrivals};
	err = is_rndv ? arrive_as_rndv(conn, command, arrival) :
			smr_message_arrive(&conn->base, arrival);
	if (err)
		smr_ack_forget(conn);
	else if (!is_rndv)
		smr_ack_send(conn, command->detail.id, 0, 0);
	return err;
}

int smr_shm_take_message(struct smr_shm_conn *conn,
			 const struct smr_command *command)
{
	struct smr_arrival arrival = {
		.op = command->op,
		.has_data = command->flags & SMR_SLOT_CQ_DATA,
		.tag = command->tag,
		.data = command->data,
		.len = command->detail.len,
		.payload = command->payload,
	};

	if (arrival.len > SMR_SHORT_PAYLOAD)
		smr_swap_begin(conn);
	return command->flags & SMR_SLOT_ACK ?
		       arrive_awaited(conn, command, &arrival) :
		       smr_message_arrive(&conn->base, &arrival);
}

bool smr_shm_lift_fence(struct smr_shm_conn *conn)
{
	struct smr_match_fence *fence = &conn->rx.acks.fence;

	if (smr_messages_wait_before(&conn->base, fence->arrival))
		return false;
	fence->state = SMR_FENCE_NONE;
	smr_ack_send(conn, fence->id, 0, 0);
	return true;
}
