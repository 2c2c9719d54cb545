/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/send.h"

#include <sched.h>
#include <stdlib.h>

#include "base/fault.h"
#include "core/stall.h"
#include "mem/heap/segment.h"
#include "mem/hmem/device.h"
#include "shm/buf_ref.h"
#include "shm/method/ipc.h"
#include "shm/method/method.h"
#include "shm/method/tuner.h"
#include "shm/op.h"
#include "shm/rma_direct.h"
#include "util/topo.h"

#define SWAP_UNLESS_HEAP ((size_t) 16 * 1024)

/* Traffic of one kind says nothing of what suits another. */
enum traffic_kind {
	TRAFFIC_PLAIN,
	TRAFFIC_HEAP,
	TRAFFIC_HEAP_EXCHANGE,
	TRAFFIC_KINDS,
};

static bool receiver_may_cma(struct smr_shm_conn *conn)
{
	/* Relaxed: advice from the receiver's smr_shm_can_read(). */
	return !smr_settings.disable_cma &&
	       !atomic_load_explicit(&conn->link.out.channel->no_cma,
				     memory_order_relaxed);
}

/* hwloc's view stands until a measurement says otherwise. */
static void guess_distance(struct smr_shm_conn *conn)
{
	int here = sched_getcpu(),
	    there = smr_header_cpu(conn->link.out.header);

	if (!conn->distance.probe_line)
		conn->distance.far =
			here != there && !topo_shared_cache(here, there);
	conn->tx.has_guessed_distance = true;
}

/* A tuner starts over when its peer changes, so unlike peers cannot share. */
static struct smr_tuner *find_tuner(struct smr_shm_conn *conn, bool may_cma)
{
	struct smr_tuner **tuner = &conn->tx.tuner;

	if (unlikely(!conn->tx.has_guessed_distance))
		guess_distance(conn);
	if (conn->link.index >= SMR_TIER_COMPACT)
		tuner = &conn->shm->shared_tuners[conn->distance.far][may_cma];
	/* The weak symbol is null unless the heap library is preloaded. */
	if (unlikely(!*tuner))
		*tuner = calloc(&smr_preload_v1 ? TRAFFIC_KINDS : 1,
				sizeof(**tuner));
	return *tuner;
}

/*
 * A short payload that backpressure keeps here is best read without our help.
 */
static enum smr_method method_for_short(struct smr_shm_conn *conn)
{
	return smr_settings.method == SMR_FORCE_NONE && receiver_may_cma(conn) ?
		       SMR_METHOD_CMA :
		       SMR_METHOD_SAR;
}

static void ask_tuner(struct smr_op *op, size_t len, bool in_heap,
		      bool is_exchange)
{
	struct smr_shm_conn *conn = op->conn;
	bool may_cma = receiver_may_cma(conn);
	struct smr_tuner *tuners = find_tuner(conn, may_cma);
	struct smr_tuner_input input = {
		.may_cma = may_cma && len >= smr_settings.cma_size && !in_heap,
		.may_map = in_heap,
		.is_exchange = is_exchange,
		.far = conn->distance.far,
		.bulk = conn->tx.pool.bulk && !is_exchange,
		.idle = !conn->tx.long_ops};

	if (!tuners)
		return;
	op->tuner = &tuners[!in_heap	? TRAFFIC_PLAIN :
			    is_exchange ? TRAFFIC_HEAP_EXCHANGE :
					  TRAFFIC_HEAP];
	op->method = smr_tuner_choose(op->tuner, len, input);
}

static void choose_method(struct smr_op *op, const struct iov_list *payload)
{
	struct smr_shm_conn *conn = op->conn;
	bool is_short = payload->len <= conn->base.ctx->config.inject_size;
	bool is_forced = smr_settings.method != SMR_FORCE_NONE;
	bool in_heap = smr_heap_has(payload);

	if (in_heap &&
	    (is_short || is_forced || !smr_heap_is_from_malloc(payload))) {
		op->method = SMR_METHOD_MAPPED;
		return;
	}
	if (is_short) {
		op->method = method_for_short(conn);
		return;
	}
	smr_buf_ref_count_demand(conn, payload->len);
	op->method = is_forced ? smr_settings.method - SMR_FORCE_SAR :
				 SMR_METHOD_SAR;
	if (is_forced) {
		if (!smr_methods[op->method].by_segments &&
		    !receiver_may_cma(conn))
			op->method = SMR_METHOD_SAR;
		return;
	}
	op->sar.swaps = smr_swap_suits_exchange(conn);
	if (!op->sar.swaps || in_heap)
		ask_tuner(op, payload->len, in_heap, op->sar.swaps);
	else if (conn->distance.far)
		op->method = SMR_METHOD_SAR_NT;
}

static bool receiver_wants_headers(struct smr_shm_conn *conn)
{
	return unlikely(smr_shm_restraints(conn) & SMR_RESTRAIN_RENDEZVOUS);
}

/* By default, an exchange fills its swap buffers without being asked. */
static size_t eager_limit(const struct smr_op *op)
{
	return op->sar.swaps &&
			       !smr_setting_is_given(&smr_settings.eager_size) ?
		       SMR_SWAP_BUFFERS * SMR_SWAP_SIZE :
		       smr_settings.eager_size;
}

/* Behind other long payloads, waiting for the receiver's GO costs nothing. */
static enum smr_eager eagerness(const struct smr_op *op, size_t len)
{
	if (!smr_methods[op->method].by_segments || !smr_settings.eager_size ||
	    receiver_wants_headers(op->conn))
		return SMR_EAGER_NONE;
	if (len <= eager_limit(op))
		return SMR_EAGER_ALL;
	return op->conn->tx.long_ops ? SMR_EAGER_NONE : SMR_EAGER_PART;
}

static void prepare_long(struct smr_op *op, struct smr_command *command,
			 const struct iov_list *payload)
{
	struct smr_sar_tx *sar = &op->sar;

	sar->swaps = false;
	if (!iov_is_host(payload))
		op->method = smr_ipc_describe(payload, &command->remote.ipc) ?
				     SMR_METHOD_CUDA_IPC :
				     SMR_METHOD_SAR;
	else
		choose_method(op, payload);
	op->is_long = true;
	op->is_split = smr_methods[op->method].is_split;
	command->detail.method = op->method;
	command->detail.eager = iov_is_host(payload) ?
					eagerness(op, payload->len) :
					SMR_EAGER_NONE;
	smr_buf_from_list(&sar->source, payload);
	sar->offset = 0;
	sar->end = command->detail.eager == SMR_EAGER_NONE ?
			   0 :
			   MIN(payload->len, eager_limit(op));
	sar->op = SMR_OP_DATA;
	sar->non_temporal = smr_methods[op->method].non_temporal;
	sar->error = 0;
	sar->done = NULL;
}

static bool is_long(const struct smr_shm_conn *conn,
		    const struct smr_request *request)
{
	return request->payload.len > conn->base.ctx->config.inject_size &&
	       request->op != SMR_OP_ATOMIC;
}

/*
 * Whether backpressure turns an eager send into a rendezvous. That needs a
 * completion, which tells the application when its buffer is free, and gains
 * nothing for a payload about as small as a header.
 */
static bool is_held_back(struct smr_shm_conn *conn,
			 const struct smr_request *request)
{
	return receiver_wants_headers(conn) &&
	       request->len > SMR_SHORT_PAYLOAD && !request->done &&
	       !(request->flags & FI_INJECT) &&
	       (request->flags & FI_COMPLETION ||
		conn->base.ctx->counters[SMR_CNTR_TYPE_SEND]);
}

static int send_awaited(struct smr_shm_conn *conn,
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
	/* A payload that went whole in a swap buffer needs no rendezvous. */
	op->is_long &= !command->swaps;
	if (command->flags & SMR_SLOT_LONG) {
		/* The tuner must not count a payload that is then refused. */
		if (!smr_producer_reserve(&conn->tx.ring,
					  SMR_LONG_COMMAND_SLOTS)) {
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
		conn->shm->usage.by_method[op->method]++;
		if (!op->is_access)
			smr_volume_add(
				&conn->shm->usage.long_messages[op->method],
				request->len);
		if (op->sar.end)
			smr_sar_tx_start(conn, &op->sar);
	}
	return 0;
}

/*
 * What an idle sender has warmed the ring for is better off there, and a long
 * payload in the heap needs only one copy.
 */
static bool suits_swap(struct smr_shm_conn *conn,
		       const struct smr_request *request)
{
	size_t len = request->len;

	if (!conn->swap.held || len <= SMR_SHORT_PAYLOAD ||
	    len > SMR_SWAP_SIZE || smr_shm_restraints(conn) ||
	    !iov_is_host(&request->payload))
		return false;
	if (len <= conn->base.ctx->config.inject_size)
		return !smr_command_suits_queue(conn, len,
						smr_ring_slots_for(len));
	return smr_settings.method == SMR_FORCE_NONE &&
	       len <= smr_settings.eager_size &&
	       (len < SWAP_UNLESS_HEAP || !smr_heap_has(&request->payload) ||
		smr_heap_is_from_malloc(&request->payload));
}

static int send_message(struct smr_shm_conn *conn,
			const struct smr_request *request)
{
	struct smr_tx_comp tx_comp = smr_tx_comp_for(request);
	struct smr_command command;
	int err;

	smr_command_from_request(&command, request);
	command.swaps = suits_swap(conn, request);
	if (!command.swaps &&
	    (is_long(conn, request) || is_held_back(conn, request) ||
	     !iov_is_host(&request->payload)))
		command.flags |= SMR_SLOT_LONG;
	if (smr_restraints_refuse(smr_shm_restraints(conn),
				  command.flags & SMR_SLOT_LONG))
		return smr_stall_refuse(conn->base.ctx, SMR_STALL_THROTTLED,
					&conn->base);
	if (request->flags & (FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE) ||
	    command.flags & SMR_SLOT_LONG) {
		err = send_awaited(conn, request, &command);
	} else {
		err = smr_command_post(conn, &command, &request->payload);
		if (!err)
			smr_tx_comp_write(conn->base.ctx, &tx_comp, 0);
	}
	if (!err) {
		conn->base.traffic.sent++;
		conn->base.traffic.sent_bytes += request->len;
	}
	return err;
}

static int send_access(struct smr_shm_conn *conn,
		       const struct smr_request *request)
{
	int err = smr_direct_access(conn, request);
	struct smr_command command;

	if (err == SMR_DIRECT_DECLINED) {
		smr_command_from_request(&command, request);
		if (is_long(conn, request))
			command.flags |= SMR_SLOT_LONG;
		err = send_awaited(conn, request, &command);
	}
	conn->base.ctx->usage.accesses += !err;
	return err;
}

/* Sends as the fast path does, for a request that missed that path. */
static bool send_in_one_slot(struct smr_shm_conn *conn,
			     const struct smr_request *request)
{
	struct smr_tx_comp tx_comp = smr_tx_comp_for(request);

	if (request->len > MIN(SMR_SLOT_BODY, smr_settings.inline_size) ||
	    request->payload.count != 1 ||
	    request->flags & (FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE) ||
	    !smr_producer_has(&conn->tx.ring, 1) ||
	    smr_rx_flags_load(conn->link.out.channel) != SMR_RX_FLAG_POLLED)
		return false;
	smr_conn_before_publish(&conn->base);
	smr_send_fast(conn,
		      (struct smr_fast_message){
			      .op = request->op,
			      .flags = request->flags & FI_REMOTE_CQ_DATA ?
					       SMR_SLOT_CQ_DATA :
					       0,
			      .buf = request->payload.iov[0].iov_base,
			      .len = request->len,
			      .tag = request->tag,
			      .data = request->data});
	smr_link_notify(&conn->link);
	smr_tx_comp_write(conn->base.ctx, &tx_comp, 0);
	return true;
}

static int send_to_journal(struct smr_shm_conn *conn,
			   const struct smr_request *request)
{
	struct smr_command command;

	smr_command_from_request(&command, request);
	command.flags = SMR_SLOT_DETAIL;
	return smr_command_post(conn, &command, &(struct iov_list){.count = 0});
}

/* A short payload is staged here, as nothing may fail once it has a slot. */
static NOINLINE int send_from_device(struct smr_shm_conn *conn,
				     const struct smr_request *request)
{
	bool is_access = smr_request_is_access(request);
	uint8_t space[SMR_INJECT_MAX];
	struct smr_request staged;

	if (!is_long(conn, request) &&
	    (is_access || !is_held_back(conn, request))) {
		if (!smr_request_stage(&staged, space, request))
			return -SMR_ECOPY;
		staged.flags |= FI_INJECT;
		request = &staged;
	}
	return is_access ? send_access(conn, request) :
			   send_message(conn, request);
}

int smr_shm_send(struct smr_conn *base, const struct smr_request *request)
{
	struct smr_shm_conn *conn = smr_shm_conn_of(base);

	if (!iov_is_host(&request->payload))
		return send_from_device(conn, request);
	if (!smr_request_is_access(request))
		return send_in_one_slot(conn, request) ?
			       0 :
			       send_message(conn, request);
	return likely(request->op != SMR_OP_JOURNAL) ?
		       send_access(conn, request) :
		       send_to_journal(conn, request);
}
