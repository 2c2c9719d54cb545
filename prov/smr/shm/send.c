/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/send.h"

#include <sched.h>
#include <stdlib.h>

#include "base/fault.h"
#include "base/log.h"
#include "base/settings.h"
#include "core/stall.h"
#include "journal/recorder.h"
#include "journal/replay.h"
#include "mem/heap/segment.h"
#include "shm/buf_ref.h"
#include "shm/command.h"
#include "shm/conn_mgr.h"
#include "shm/method/tuner.h"
#include "shm/rma_direct.h"
#include "util/topo.h"

/* A request in the backlog, with its payload if that is injected. */
struct held_request {
	struct dlist entry;
	struct smr_request request;
	uint8_t payload[];
};

static bool follows_long_access(const struct smr_conn *conn)
{
	return conn->long_accesses &&
	       conn->ctx->config.order & SMR_ORDER_AFTER_ACCESS;
}

void smr_send_update_fastpath(struct smr_conn *conn)
{
	bool clear = conn->confirmed && dlist_empty(&conn->backlog) &&
		     !follows_long_access(conn) && !conn->ctx->recorder;

	conn->fast_rx_flags = clear ? SMR_RX_FLAG_POLLED : SMR_RX_FLAG_NEVER;
}

static bool receiver_may_cma(struct smr_conn *conn)
{
	/* Relaxed: advice from the receiver's smr_fetch_possible(). */
	return !smr_settings.disable_cma &&
	       !atomic_load_explicit(&conn->link.out.channel->no_cma,
				     memory_order_relaxed);
}

/* hwloc's view stands until a measurement says otherwise. */
static void guess_distance(struct smr_conn *conn)
{
	int here = sched_getcpu(),
	    there = smr_header_cpu(conn->link.out.header);

	if (!conn->distance.probe_line)
		conn->distance.far =
			here != there && !topo_shared_cache(here, there);
	conn->has_guessed_distance = true;
}

/* A tuner starts over when its peer changes, so unlike peers cannot share. */
static struct smr_tuner *find_tuner(struct smr_conn *conn, bool may_cma)
{
	struct smr_tuner **tuner = &conn->tuner;

	if (unlikely(!conn->has_guessed_distance))
		guess_distance(conn);
	if (conn->link.index >= SMR_TIER_COMPACT)
		tuner = &conn->ctx->shared_tuners[conn->distance.far][may_cma];
	if (unlikely(!*tuner))
		*tuner = calloc(1, sizeof(**tuner));
	return *tuner;
}

static void choose_method(struct smr_op *op, size_t len)
{
	struct smr_conn *conn = op->conn;
	bool may_cma = receiver_may_cma(conn);

	smr_buf_ref_count_demand(conn, len);
	op->method = SMR_METHOD_SAR;
	if (smr_settings.method != SMR_PIN_NONE) {
		op->method = smr_settings.method - SMR_PIN_SAR;
		if (op->method > SMR_METHOD_SAR_NT && !may_cma)
			op->method = SMR_METHOD_SAR;
	} else if ((op->tuner = find_tuner(conn, may_cma))) {
		struct smr_tuner_input input = {
			.may_cma = may_cma && len >= smr_settings.cma_size,
			.far = conn->distance.far,
			.bulk = conn->tx_pool.bulk,
			.idle = !conn->long_ops};

		op->method = smr_tuner_choose(op->tuner, len, input);
	}
}

/* A short payload that stays here is best fetched without our help. */
static enum smr_method method_for_short(struct smr_conn *conn)
{
	return smr_settings.method == SMR_PIN_NONE && receiver_may_cma(conn) ?
		       SMR_METHOD_CMA :
		       SMR_METHOD_SAR;
}

static bool receiver_wants_headers(struct smr_conn *conn)
{
	return unlikely(smr_rx_flags_load(conn->link.out.channel) &
			SMR_RX_FLAG_RENDEZVOUS);
}

/* Behind other long payloads there is time to be asked. */
static enum smr_eager eagerness(const struct smr_op *op, size_t len)
{
	if (op->method > SMR_METHOD_SAR_NT || !smr_settings.eager_size ||
	    receiver_wants_headers(op->conn))
		return SMR_EAGER_NONE;
	if (len <= smr_settings.eager_size)
		return SMR_EAGER_ALL;
	return op->conn->long_ops ? SMR_EAGER_NONE : SMR_EAGER_PART;
}

static void prepare_long(struct smr_op *op, struct smr_command *command,
			 const struct iov_list *payload)
{
	struct smr_sar_tx *sar = &op->sar;

	if (smr_heap_has(payload))
		op->method = SMR_METHOD_MAPPED;
	else if (payload->len <= op->conn->ctx->config.inject_size)
		op->method = method_for_short(op->conn);
	else
		choose_method(op, payload->len);
	op->is_long = true;
	command->detail.method = op->method;
	command->detail.eager = eagerness(op, payload->len);
	smr_buf_from_list(&sar->source, payload);
	sar->offset = 0;
	sar->end = command->detail.eager == SMR_EAGER_NONE ?
			   0 :
			   MIN(payload->len, smr_settings.eager_size);
	sar->op = SMR_OP_DATA;
	sar->non_temporal = op->method == SMR_METHOD_SAR_NT;
	sar->error = 0;
	sar->done = NULL;
}

static bool is_long(const struct smr_conn *conn,
		    const struct smr_request *request)
{
	return request->payload.len > conn->ctx->config.inject_size &&
	       request->op != SMR_OP_ATOMIC;
}

/*
 * Whether a payload that would go at once should stay here instead. That takes
 * a completion, which tells the application when its buffer is free, and gains
 * nothing for a payload about as small as a header.
 */
static bool is_held_back(struct smr_conn *conn,
			 const struct smr_request *request)
{
	return receiver_wants_headers(conn) &&
	       request->len > SMR_SHORT_PAYLOAD &&
	       request->kind != SMR_KIND_REPLAY &&
	       !(request->flags & FI_INJECT) &&
	       (request->flags & FI_COMPLETION ||
		conn->ctx->counters[SMR_CNTR_TYPE_SEND]);
}

static int send_awaited(struct smr_conn *conn,
			const struct smr_request *request,
			struct smr_command *command)
{
	struct smr_op *op;
	int err = smr_op_create(conn, request, &op);

	if (err)
		return err;
	command->flags |= SMR_SLOT_DETAIL | SMR_SLOT_ACK;
	if (request->flags & FI_COMMIT_COMPLETE)
		command->flags |= SMR_SLOT_COMMIT;
	else if (request->flags & FI_MATCH_COMPLETE && !op->is_access)
		command->flags |= SMR_SLOT_MATCH;
	if (request->flags & FI_FENCE)
		command->flags |= SMR_SLOT_FENCE;
	command->detail.id = op->sar.id;
	if (command->flags & SMR_SLOT_LONG) {
		/* The tuner must not count a payload that is then refused. */
		if (!smr_producer_reserve(&conn->tx, SMR_LONG_COMMAND_SLOTS)) {
			smr_op_discard(op);
			smr_link_notify(&conn->link);
			return -FI_EAGAIN;
		}
		prepare_long(op, command, &request->payload);
	}
	err = smr_command_post(conn, command, &request->payload);
	if (err) {
		smr_op_discard(op);
		return err;
	}
	smr_op_launch(op);
	SMR_FAULT("op-launched");
	if (command->flags & SMR_SLOT_LONG) {
		conn->ctx->usage.by_method[op->method]++;
		if (!op->is_access)
			smr_volume_add(
				&conn->ctx->usage.long_messages[op->method],
				request->len);
		if (op->sar.end)
			smr_sar_tx_start(conn, &op->sar);
	}
	return 0;
}

int smr_send_message(struct smr_conn *conn, const struct smr_request *request)
{
	struct smr_tx_comp tx_comp = smr_tx_comp_for(request);
	struct smr_command command;
	int err;

	smr_command_from_request(&command, request);
	if (is_long(conn, request) || is_held_back(conn, request))
		command.flags |= SMR_SLOT_LONG;
	if (smr_rx_flags_refuse(smr_rx_flags_load(conn->link.out.channel),
				command.flags & SMR_SLOT_LONG))
		return smr_stall_refuse(conn->ctx, SMR_STALL_THROTTLED, conn);
	if (request->flags & (FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE) ||
	    command.flags & SMR_SLOT_LONG) {
		err = send_awaited(conn, request, &command);
	} else {
		err = smr_command_post(conn, &command, &request->payload);
		if (!err)
			smr_tx_comp_write(conn->ctx, &tx_comp, 0);
	}
	if (!err) {
		conn->traffic.sent++;
		conn->traffic.sent_bytes += request->len;
	}
	return err;
}

static int send_access(struct smr_conn *conn, const struct smr_request *request)
{
	int err = smr_direct_access(conn, request);
	struct smr_command command;

	if (err == SMR_DIRECT_DECLINED) {
		smr_command_from_request(&command, request);
		if (is_long(conn, request))
			command.flags |= SMR_SLOT_LONG;
		err = send_awaited(conn, request, &command);
	}
	conn->ctx->usage.accesses += !err;
	return err;
}

static int dispatch(struct smr_conn *conn, const struct smr_request *request)
{
	conn->fenced |= !!(request->flags & FI_FENCE);
	if (smr_request_is_access(request))
		return send_access(conn, request);
	return unlikely(conn->ctx->recorder) ?
		       smr_recorder_send(conn, request) :
		       smr_send_message(conn, request);
}

/* Commands are served in order, but an operation may end long after that. */
static bool must_wait(const struct smr_conn *conn,
		      const struct smr_request *request)
{
	return (request->flags & FI_FENCE && conn->awaiting) ||
	       follows_long_access(conn);
}

void smr_request_keep(struct smr_request *kept, uint8_t *space,
		      const struct smr_request *request)
{
	size_t copied = smr_request_injected(request);

	*kept = *request;
	if (copied) {
		iov_gather(space, &request->payload, 0, copied, copy_cached);
		iov_list_single(&kept->payload, space, copied);
	}
}

static int hold(struct smr_conn *conn, const struct smr_request *request)
{
	/* Held, it would take room that the replay before it may need. */
	int err = smr_request_is_access(request) ?
			  0 :
			  smr_recorder_check(conn->peer);
	struct held_request *held;

	if (err)
		return err;
	held = malloc(sizeof(*held) + smr_request_injected(request));
	if (!held)
		return smr_out_of_memory("an operation that must wait");
	smr_request_keep(&held->request, held->payload, request);
	dlist_append(&conn->backlog, &held->entry);
	conn->ctx->ops_open++;
	smr_send_update_fastpath(conn);
	return 0;
}

static void drop(struct smr_conn *conn, struct held_request *held, int err)
{
	struct smr_tx_comp tx_comp = smr_tx_comp_for(&held->request);

	if (err)
		smr_tx_comp_write(conn->ctx, &tx_comp, err);
	dlist_remove(&held->entry);
	free(held);
	conn->ctx->ops_open--;
	smr_send_update_fastpath(conn);
}

bool smr_send_backlog(struct smr_conn *conn)
{
	bool moved = false;

	dlist_foreach(&conn->backlog, struct held_request, held, entry) {
		int err;

		if (must_wait(conn, &held->request))
			break;
		err = dispatch(conn, &held->request);
		if (err == -FI_EAGAIN) {
			smr_conn_ask_room(conn);
			break;
		}
		drop(conn, held, -err);
		moved = true;
	}
	return moved;
}

void smr_send_fail_all(struct smr_conn *conn, int err)
{
	smr_ops_fail(conn, err);
	smr_sar_txs_abort(conn);
	/* With a journal, SMR_EGONE promises that a message is in it. */
	dlist_foreach(&conn->backlog, struct held_request, held, entry)
		drop(conn, held, conn->ctx->recorder ? FI_ECANCELED : err);
	free(conn->tuner);
	conn->tuner = NULL;
}

int smr_send(struct smr_ep_ctx *ctx, const struct smr_request *request)
{
	struct smr_conn *conn;
	int err = smr_ep_ctx_check(ctx);

	if (!err)
		err = smr_conn_mgr_get(ctx, request->addr, &conn);
	if (unlikely(err))
		return err;
	if (unlikely(smr_ep_ctx_tx_is_full(ctx)))
		return smr_stall_refuse(ctx, SMR_STALL_TX_SIZE, conn);
	if (ctx->tx_cq && !smr_cqueue_has_room(ctx->tx_cq) &&
	    !smr_cqueue_make_room(ctx->tx_cq))
		return smr_out_of_memory("a completion");
	if (unlikely(!dlist_empty(&conn->backlog) || must_wait(conn, request)))
		return hold(conn, request);
	return dispatch(conn, request);
}

int smr_send_or_hold(struct smr_ep_ctx *ctx, const struct smr_request *request)
{
	struct smr_conn *conn;
	int err = smr_send(ctx, request);

	if (err != -FI_EAGAIN || smr_ep_ctx_tx_is_full(ctx))
		return err;
	err = smr_conn_mgr_get(ctx, request->addr, &conn);
	if (!err)
		err = hold(conn, request);
	if (!err)
		smr_conn_schedule(conn);
	return err;
}

int smr_send_dgram_drop(struct smr_ep_ctx *ctx,
			const struct smr_request *request, int err)
{
	struct smr_tx_comp tx_comp = smr_tx_comp_for(request);

	if (err != -FI_EHOSTUNREACH || !ctx->config.datagrams ||
	    smr_request_is_access(request))
		return err;
	smr_tx_comp_write(ctx, &tx_comp, 0);
	return 0;
}
