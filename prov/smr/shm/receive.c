/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/receive.h"

#include "base/fault.h"
#include "shm/deliver.h"
#include "shm/message.h"
#include "shm/method/sar.h"
#include "shm/responses.h"
#include "shm/rma_target.h"
#include "shm/rma_word.h"

/* Commands from one sender in one poll. */
#define COMMAND_BATCH 64

static int pass_to_journal(struct smr_shm_conn *conn,
			   const struct smr_command *command)
{
	struct smr_session *session = conn->base.session;
	int err = session ? session->receive(&conn->base,
					     command->detail.datatype,
					     command->tag, command->data) :
			    -FI_EIO;

	/* The peer may be asleep, with more to say. */
	conn->base.peer_awaits_room = true;
	return err == -FI_EIO ?
		       smr_shm_damage(conn, "a note about no journal") :
		       err;
}

static int dispatch(struct smr_shm_conn *conn,
		    const struct smr_command *command)
{
	switch (command->op) {
	case SMR_OP_MSG:
	case SMR_OP_TAGGED:
		return smr_shm_take_message(conn, command);
	case SMR_OP_DATA:
		smr_sar_take_segment(conn, command);
		return 0;
	case SMR_OP_REPLY:
		return smr_op_take_reply(conn, command);
	case SMR_OP_JOURNAL:
		return pass_to_journal(conn, command);
	case SMR_OP_WRAP:
		return 0;
	default:
		return smr_serve(conn, command);
	}
}

static bool serve_command(struct smr_shm_conn *conn, struct smr_slot *slot)
{
	struct smr_command command;
	int err;

	if (conn->damaged)
		return false;
	if (!smr_command_read(conn, slot, &command))
		return !smr_shm_damage(conn, "a malformed command");
	err = dispatch(conn, &command);
	if (unlikely(err)) {
		if (err == -FI_ENOMEM && !conn->rx.short_of_memory)
			smr_out_of_memory(
				"a message, which waits in its queue");
		conn->rx.short_of_memory = err == -FI_ENOMEM;
		return false;
	}
	conn->rx.short_of_memory = false;
	smr_command_consume(conn, &command);
	SMR_FAULT("command-consumed");
	/* Refilled at once, a swap buffer keeps the peer from waiting. */
	if (smr_command_is_swapped(&command) && !dlist_empty(&conn->tx.sar_txs))
		smr_sar_txs_push(conn);
	return true;
}

static NOINLINE bool serve_slow(struct smr_shm_conn *conn,
				struct smr_slot *slot)
{
	uint32_t before = conn->rx.ring.pos;

	if (!smr_deliver_one(conn, slot, true)) {
		if (smr_rma_word_serve(conn, slot))
			return true;
		if (!serve_command(conn, slot))
			return false;
	}
	smr_distance_signal(conn->shm->header, conn->rx.ring.pos);
	/*
	 * A few such commands fill the ring, so the sender needs it back soon.
	 */
	if (conn->rx.ring.pos - before > SMR_RING_COMMAND_SLOTS) {
		smr_consumer_credit(&conn->rx.ring, conn->link.in);
		smr_swap_begin(conn);
	}
	return true;
}

/* Gives the command that it stopped at, or NULL if none is left. */
static NOINLINE struct smr_slot *serve_batch(struct smr_shm_conn *conn,
					     struct smr_slot *slot)
{
	for (uint32_t left = COMMAND_BATCH - 1, served; slot && left;
	     left -= served) {
		served = smr_deliver_batch(conn, slot, left);
		if (!served && !(served = serve_slow(conn, slot)))
			break;
		slot = smr_consumer_peek(&conn->rx.ring);
	}
	return slot;
}

/* The first message skips the set-up of a batch, for latency. */
void smr_progress_commands(struct smr_shm_conn *conn)
{
	struct smr_slot *slot = smr_consumer_slot(&conn->rx.ring);

	if ((smr_deliver_one(conn, slot, false) || serve_slow(conn, slot)) &&
	    (slot = smr_consumer_peek(&conn->rx.ring)))
		slot = serve_batch(conn, slot);
	smr_consumer_credit(&conn->rx.ring, conn->link.in);
	/* A sender of replies may be asleep, waiting for the room just made. */
	if (unlikely(conn->base.peer_awaits_room)) {
		/* Its reply may be stuck behind commands of any kind. */
		conn->base.peer_awaits_room = conn->base.accesses;
		smr_link_notify(&conn->link);
	}
	if (unlikely(slot && (!conn->hot || conn->rx.short_of_memory)))
		smr_conn_schedule(&conn->base);
}

bool smr_progress_visit(struct smr_shm_conn *conn)
{
	uint32_t before = conn->rx.ring.pos;

	if (smr_consumer_peek(&conn->rx.ring))
		smr_progress_commands(conn);
	return (conn->base.awaiting && smr_ops_poll(conn)) ||
	       conn->rx.ring.pos != before;
}

/*
 * The queues bound what there can be, unless the peer's last threads add more.
 */
bool smr_progress_drain(struct smr_shm_conn *conn)
{
	for (unsigned i = 0; i < SMR_RESPONSES_OWED / COMMAND_BATCH; i++)
		if (conn->damaged || !smr_progress_visit(conn))
			break;
	/* The fast path may since have taken what waited for memory. */
	return conn->damaged || !conn->rx.short_of_memory ||
	       !smr_consumer_peek(&conn->rx.ring);
}
