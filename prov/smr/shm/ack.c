/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/ack.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_CAPACITY 8u

bool smr_ack_expect(struct smr_shm_conn *conn)
{
	struct smr_acks *acks = &conn->rx.acks;

	if (unlikely(acks->held + acks->owed == acks->capacity)) {
		uint32_t capacity = MAX(2 * acks->capacity, FIRST_CAPACITY);
		uint32_t *ids = reallocarray(acks->ids, capacity, sizeof(*ids));

		if (!ids)
			return false;
		acks->ids = ids;
		acks->capacity = capacity;
	}
	acks->owed++;
	acks->messages = conn->base.traffic.received + 1;
	return true;
}

void smr_ack_forget(struct smr_shm_conn *conn)
{
	conn->rx.acks.owed--;
	conn->rx.acks.messages--;
	if (conn->rx.acks.fence.number == conn->rx.acks.messages)
		conn->rx.acks.fence.state = SMR_FENCE_NONE;
}

/* Reads the sender's cache line only when the last reading is used up. */
static bool has_room(struct smr_shm_conn *conn, uint32_t most)
{
	uint32_t tail = conn->rx.resp.count;

	if (likely(tail - conn->rx.acks.head < most))
		return true;
	conn->rx.acks.head = tail - smr_response_backlog(conn->link.out.channel,
							 &conn->rx.resp);
	return tail - conn->rx.acks.head < most;
}

bool smr_ack_has_any_room(struct smr_shm_conn *conn)
{
	return has_room(conn, SMR_RESPONSES_OWED);
}

static void ack_all(struct smr_shm_conn *conn, uint64_t count)
{
	conn->rx.acks.held = 0;
	smr_response_ack_all(conn->link.out.channel, count);
	smr_link_notify(&conn->link);
}

/* A message fails only when its link ends, which fails it at the sender too. */
void smr_ack_send(struct smr_shm_conn *conn, uint32_t id, int err,
		  uint64_t cost)
{
	struct smr_acks *acks = &conn->rx.acks;

	if (unlikely(acks->fence.state == SMR_FENCE_ARRIVING) &&
	    id == acks->fence.id && !err) {
		acks->fence.state = SMR_FENCE_MATCHED;
		smr_conn_schedule(&conn->base);
		return;
	}
	acks->owed--;
	if (likely(has_room(conn, SMR_RESPONSES_TO_MESSAGES)) ||
	    (err && acks->is_closing && smr_ack_has_any_room(conn))) {
		smr_shm_respond(conn, smr_resp_for(id, err, cost));
	} else if (!err) {
		acks->ids[acks->held++] = id;
		smr_conn_schedule(&conn->base);
	} else {
		acks->lost_failure = true;
	}
	if (unlikely(acks->held) && !acks->owed && !acks->lost_failure)
		ack_all(conn, acks->messages);
}

static void send_held(struct smr_shm_conn *conn, uint32_t most)
{
	struct smr_acks *acks = &conn->rx.acks;
	uint32_t sent = 0;

	for (; sent < acks->held && has_room(conn, most); sent++)
		smr_shm_respond(conn, smr_resp_for(acks->ids[sent], 0, 0));
	acks->held -= sent;
	memmove(acks->ids, acks->ids + sent, acks->held * sizeof(*acks->ids));
}

/* Waits until half the share is free, so that the memmove is seldom done. */
bool smr_ack_flush(struct smr_shm_conn *conn)
{
	if (!has_room(conn, SMR_RESPONSES_TO_MESSAGES / 2))
		return false;
	send_held(conn, SMR_RESPONSES_TO_MESSAGES);
	return true;
}

/* Once a failure has found no room, nothing more can be acknowledged. */
void smr_ack_close(struct smr_shm_conn *conn, uint64_t first_unsure)
{
	struct smr_acks *acks = &conn->rx.acks;

	if (acks->fence.state == SMR_FENCE_MATCHED) {
		first_unsure = MIN(first_unsure, acks->fence.number);
		smr_ack_send(conn, acks->fence.id, FI_ECONNRESET, 0);
	}
	if (acks->held)
		send_held(conn, SMR_RESPONSES_OWED);
	if (acks->held)
		ack_all(conn, MIN(first_unsure, acks->messages));
	acks->lost_failure = true;
}

void smr_ack_destroy(struct smr_shm_conn *conn)
{
	free(conn->rx.acks.ids);
	conn->rx.acks = (struct smr_acks){.lost_failure = true};
}
