/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/rma_target.h"

#include <rdma/fi_domain.h>
#include <stdlib.h>
#include <string.h>

#include "base/fault.h"
#include "base/log.h"
#include "mem/atomic_op.h"
#include "mem/sharing.h"
#include "shm/method/sar.h"
#include "shm/rndv.h"
#include "shm/setup/cma.h"

/* What is reported here when an access has succeeded. */
struct event {
	uint64_t kind; /* such as FI_RMA | FI_REMOTE_WRITE */
	uint64_t data;
	size_t len;
	bool modifies;
};

struct long_write {
	struct smr_rndv_rx rndv;
	struct event event;
};

struct reply {
	struct smr_sar_tx sar;
	struct event event;
	uint8_t copy[]; /* of a short result, which later commands cannot change
			 */
};

static struct event event_of(const struct smr_command *command)
{
	bool atomic = (command->op == SMR_OP_RMA_NOTIFY ?
			       command->detail.method :
			       command->op) == SMR_OP_ATOMIC;
	bool fetches = command->flags & SMR_SLOT_FETCH;

	return (struct event){
		.kind = (atomic ? FI_ATOMIC : FI_RMA) |
			(fetches ? FI_REMOTE_READ : FI_REMOTE_WRITE) |
			(command->flags & SMR_SLOT_CQ_DATA ? FI_REMOTE_CQ_DATA :
							     0),
		.data = command->data,
		.len = command->detail.len,
		.modifies =
			atomic ? command->detail.atomic_op != FI_ATOMIC_READ :
				 !fetches,
	};
}

/* Once for each region that was touched. Needs the pin. */
static void count_in_regions(const struct smr_buf *memory)
{
	for (unsigned i = 0; i < memory->span_count; i++) {
		const struct smr_key_ref *ref = &memory->spans[i].ref;
		unsigned first = 0;

		while (memory->spans[first].ref.entry != ref->entry)
			first++;
		if (first == i && smr_key_holds(ref))
			smr_serve_count_change(ref->entry);
	}
}

/* Needs the pin. */
static void report(struct smr_conn *conn, const struct event *event,
		   const struct smr_buf *memory)
{
	struct smr_ep_ctx *ctx = conn->ctx;

	if (event->kind & FI_REMOTE_CQ_DATA) {
		union smr_completion completion = {
			.entry = {.flags = event->kind,
				  .len = event->len,
				  .data = event->data},
			.source = FI_ADDR_NOTAVAIL,
		};

		if (ctx->config.reports_source)
			smr_map_source(&ctx->map, conn->source,
				       &completion.source);
		smr_cqueue_append(ctx->rx_cq, &completion, 1);
	}
	if (event->modifies)
		count_in_regions(memory);
	smr_serve_count(ctx, event->kind & FI_REMOTE_READ);
}

static void report_late(struct smr_conn *conn, const struct event *event,
			const struct smr_buf *memory)
{
	smr_shm_ep_begin_access(&conn->ctx->shm);
	report(conn, event, memory);
	smr_shm_ep_end_access(&conn->ctx->shm);
}

static void respond(struct smr_conn *conn, const struct smr_command *command,
		    int err, uint64_t value)
{
	SMR_FAULT("access-served");
	smr_conn_respond(conn, smr_resp_for(command->detail.id, err, value));
}

static bool commits(const struct smr_command *command)
{
	return unlikely(command->flags & SMR_SLOT_COMMIT) &&
	       event_of(command).modifies;
}

/* The outcome of an access whose bytes have all landed, or have not. */
static int settle(const struct smr_command *command,
		  const struct smr_buf *memory, bool landed)
{
	if (!landed)
		return FI_EKEYREJECTED;
	return commits(command) ? smr_buf_commit(memory) : 0;
}

static void long_write_done(struct smr_rndv_rx *rndv, int err)
{
	struct long_write *write = owner_of(rndv, struct long_write, rndv);

	if (!err)
		report_late(rndv->conn, &write->event, &rndv->dest);
	free(write);
}

static int serve_write(struct smr_conn *conn, const struct smr_command *command,
		       const struct smr_buf *memory)
{
	struct event event = event_of(command);
	struct long_write *write;
	int err;

	if (command->payload) {
		err = settle(
			command, memory,
			smr_buf_write(memory, 0, command->payload, event.len));
		respond(conn, command, err, 0);
		if (!err)
			report(conn, &event, memory);
		return 0;
	}
	write = malloc(sizeof(*write));
	if (!write)
		return -FI_ENOMEM;
	write->event = event;
	write->rndv.done = long_write_done;
	write->rndv.dest = *memory;
	smr_rndv_rx_init(&write->rndv, conn, command);
	smr_rndv_rx_start(&write->rndv, true);
	return 0;
}

static void reply_done(struct smr_conn *conn, struct smr_sar_tx *sar, int err)
{
	struct reply *reply = owner_of(sar, struct reply, sar);

	if (!err && sar->source.span_count)
		report_late(conn, &reply->event, &sar->source);
	free(reply);
}

/* Only queues it: a stream takes the pin that our caller holds. */
static void queue_reply(struct smr_conn *conn, struct reply *reply,
			const struct smr_command *command)
{
	struct smr_sar_tx *sar = &reply->sar;

	reply->event = event_of(command);
	sar->offset = 0;
	sar->end = sar->source.len;
	sar->id = command->detail.id;
	sar->op = SMR_OP_REPLY;
	sar->non_temporal = false;
	sar->error = 0;
	sar->done = reply_done;
	dlist_append(&conn->sar_txs, &sar->entry);
	smr_conn_schedule(conn);
}

/* An atomic cannot be repeated, so room to keep its result comes first. */
static bool reserve_reply(struct smr_ep_ctx *ctx, size_t len)
{
	if (len > sizeof(uint64_t) && !ctx->spare_reply)
		ctx->spare_reply =
			malloc(sizeof(struct reply) + SMR_INJECT_MAX);
	return len <= sizeof(uint64_t) || ctx->spare_reply;
}

static void send_result(struct smr_conn *conn,
			const struct smr_command *command,
			const uint8_t *result)
{
	struct reply *reply = conn->ctx->spare_reply, *smaller;
	size_t len = command->detail.len;
	uint64_t value = 0;

	if (len <= sizeof(value)) {
		copy_small(&value, result, len);
		respond(conn, command, 0, value);
		return;
	}
	if (smr_sar_reply_now(conn, command->detail.id, result, len))
		return;
	smaller = malloc(sizeof(*reply) + len);
	if (smaller)
		reply = smaller;
	else
		conn->ctx->spare_reply = NULL;
	memcpy(reply->copy, result, len);
	smr_buf_from_buffer(&reply->sar.source, reply->copy, len);
	queue_reply(conn, reply, command);
}

static int serve_read(struct smr_conn *conn, const struct smr_command *command,
		      const struct smr_buf *memory)
{
	struct event event = event_of(command);
	uint8_t result[SMR_INJECT_MAX];
	struct reply *reply;

	if (event.len > sizeof(result)) {
		reply = malloc(sizeof(*reply));
		if (!reply)
			return -FI_ENOMEM;
		reply->sar.source = *memory;
		queue_reply(conn, reply, command);
	} else if (!reserve_reply(conn->ctx, event.len)) {
		return -FI_ENOMEM;
	} else if (smr_buf_read(memory, 0, result, event.len, copy_cached)) {
		send_result(conn, command, result);
		report(conn, &event, memory);
	} else {
		respond(conn, command, FI_EKEYREJECTED, 0);
	}
	return 0;
}

/* False if the registration has ended. */
static bool update(const struct smr_command *command,
		   const struct smr_buf *memory, uint8_t *result)
{
	struct smr_atomic_args args = {.datatype = command->detail.datatype,
				       .op = command->detail.atomic_op};
	int width_bits = __builtin_ctzl(smr_atomic_width(args.datatype));
	struct iov_list slice;

	for (size_t done = 0; done < memory->len;
	     done += slice.iov[0].iov_len) {
		if (!smr_buf_slice(memory, done, memory->len - done, &slice,
				   NULL))
			return false;
		args.target = slice.iov[0].iov_base;
		args.count = slice.iov[0].iov_len >> width_bits;
		args.operand = command->payload + done;
		args.compare = command->payload + memory->len + done;
		args.result = result ? result + done : NULL;
		smr_atomic_apply(&args);
	}
	return true;
}

static bool is_sound_atomic(const struct smr_command *command)
{
	const struct smr_detail *detail = &command->detail;
	unsigned type = detail->datatype, op = detail->atomic_op;
	bool valid =
		command->flags & SMR_SLOT_FETCH ?
			smr_atomic_valid(type, op, SMR_ATOMIC_FETCH) ||
				smr_atomic_valid(type, op, SMR_ATOMIC_COMPARE) :
			smr_atomic_valid(type, op, SMR_ATOMIC_WRITE);

	return valid && detail->len <= SMR_INJECT_MAX &&
	       !(detail->len & (smr_atomic_width(type) - 1));
}

/* Most regions have no shared part at all, which is looked up only once. */
static bool is_shared(struct smr_key_entry *entry, const struct iovec *segment)
{
	/* Relaxed: any thread that looks it up finds the same. */
	uint32_t sharing =
		atomic_load_explicit(&entry->sharing, memory_order_relaxed);
	struct iov_list whole;

	if (sharing == SMR_SHARING_UNKNOWN &&
	    smr_ranges_to_list(&whole, entry->ranges, entry->count)) {
		sharing = SMR_SHARING_NONE;
		for (size_t i = 0; i < whole.count; i++)
			if (smr_range_is_shared(&whole.iov[i]))
				sharing = SMR_SHARING_SOME;
		atomic_store_explicit(&entry->sharing, sharing,
				      memory_order_relaxed);
	}
	return sharing != SMR_SHARING_NONE && smr_range_is_shared(segment);
}

static int refuse_shared_target(void)
{
	SMR_WARN(EP_DATA,
		 "an atomic operation on shared memory needs elements of at "
		 "most 16 bytes, aligned to their size; align them, or use "
		 "private memory\n");
	return FI_EOPNOTSUPP;
}

/*
 * Gives a positive error if an element cannot be updated atomically: because a
 * region's vector splits it, or because that takes a lock which the other
 * processes that have this memory would not see.
 */
static int check_elements(const struct smr_buf *memory, unsigned datatype)
{
	const struct smr_key_ref *ref;
	struct iov_list slice;

	for (size_t done = 0;
	     done < memory->len &&
	     smr_buf_slice(memory, done, memory->len - done, &slice, &ref);
	     done += slice.iov[0].iov_len) {
		if (slice.iov[0].iov_len & (smr_atomic_width(datatype) - 1))
			return FI_EINVAL;
		if (!smr_atomic_is_native(datatype, slice.iov[0].iov_base) &&
		    is_shared(ref->entry, slice.iov))
			return refuse_shared_target();
	}
	return 0;
}

static int serve_atomic(struct smr_conn *conn,
			const struct smr_command *command,
			const struct smr_buf *memory)
{
	bool fetches = command->flags & SMR_SLOT_FETCH;
	struct event event = event_of(command);
	uint8_t result[SMR_INJECT_MAX];
	int err;

	if (!is_sound_atomic(command))
		return smr_conn_damage(conn, "an unknown atomic operation");
	if (fetches && !reserve_reply(conn->ctx, event.len))
		return -FI_ENOMEM;
	err = check_elements(memory, command->detail.datatype);
	if (!err)
		err = settle(command, memory,
			     update(command, memory, fetches ? result : NULL));
	if (err) {
		respond(conn, command, err, 0);
		return 0;
	}
	if (fetches)
		send_result(conn, command, result);
	else
		respond(conn, command, 0, 0);
	report(conn, &event, memory);
	return 0;
}

static unsigned rights_needed(const struct smr_command *command)
{
	struct event event = event_of(command);

	return (commits(command) ? SMR_RIGHT_COMMIT : 0) |
	       (event.modifies || command->op == SMR_OP_WRITE ?
			SMR_RIGHT_WRITE :
			0) |
	       (event.kind & FI_REMOTE_READ || command->op == SMR_OP_READ ?
			SMR_RIGHT_READ :
			0);
}

static int serve_pinned(struct smr_conn *conn,
			const struct smr_command *command)
{
	struct smr_buf memory;
	int err = smr_buf_from_spans(&memory, conn->ctx->shm.keys,
				     command->spans, command->detail.spans,
				     rights_needed(command));

	if (command->op == SMR_OP_RMA_NOTIFY) {
		struct event event = event_of(command);

		/* The access was good, even if its region has closed since. */
		if (err)
			memory.span_count = 0;
		report(conn, &event, &memory);
		return 0;
	}
	/* All that the fence waited for has landed, if not on the disk. */
	if (!err && unlikely(command->flags & SMR_SLOT_FENCE) &&
	    command->flags & SMR_SLOT_COMMIT)
		err = smr_buf_commit_all(conn->ctx->shm.keys);
	if (err) {
		respond(conn, command, err, 0);
		return 0;
	}
	if (command->op == SMR_OP_WRITE)
		return serve_write(conn, command, &memory);
	if (command->op == SMR_OP_READ)
		return serve_read(conn, command, &memory);
	return serve_atomic(conn, command, &memory);
}

int smr_serve(struct smr_conn *conn, const struct smr_command *command)
{
	int err;

	smr_shm_ep_begin_access(&conn->ctx->shm);
	err = serve_pinned(conn, command);
	smr_shm_ep_end_access(&conn->ctx->shm);
	return err;
}
