/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/serve.h"

#include <rdma/fi_domain.h>
#include <stdlib.h>
#include <string.h>

#include "base/fault.h"
#include "base/log.h"
#include "heap/sharing.h"
#include "peer/cma.h"
#include "proto/atomic_op.h"
#include "proto/stream.h"
#include "proto/transfer.h"

/* What is reported here when an access has succeeded. */
struct event {
	uint64_t kind; /* such as FI_RMA | FI_REMOTE_WRITE */
	uint64_t data;
	size_t len;
	bool modifies;
};

struct long_write {
	struct smr_transfer transfer;
	struct event event;
};

struct reply {
	struct smr_stream stream;
	struct event event;
	uint8_t copy[]; /* of a short result, which later commands cannot change
			 */
};

static struct event event_of(const struct smr_command *command)
{
	bool atomic =
		(command->op == SMR_OP_NOTICE ? command->detail.method :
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
static void count_in_regions(const struct smr_memory *memory)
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
		   const struct smr_memory *memory)
{
	struct smr_port *port = conn->port;

	if (event->kind & FI_REMOTE_CQ_DATA) {
		union smr_completion completion = {
			.entry = {.flags = event->kind,
				  .len = event->len,
				  .data = event->data},
			.source = FI_ADDR_NOTAVAIL,
		};

		if (port->config.reports_source)
			smr_map_source(&port->map, conn->source,
				       &completion.source);
		smr_cqueue_append(port->rx_cq, &completion, 1);
	}
	if (event->modifies)
		count_in_regions(memory);
	smr_serve_count(port, event->kind & FI_REMOTE_READ);
}

static void report_late(struct smr_conn *conn, const struct event *event,
			const struct smr_memory *memory)
{
	smr_station_begin_access(&conn->port->station);
	report(conn, event, memory);
	smr_station_end_access(&conn->port->station);
}

static void respond(struct smr_conn *conn, const struct smr_command *command,
		    int err, uint64_t value)
{
	SMR_FAULT("access-served");
	smr_conn_respond(conn, smr_answer_for(command->detail.id, err, value));
}

static bool commits(const struct smr_command *command)
{
	return unlikely(command->flags & SMR_SLOT_COMMIT) &&
	       event_of(command).modifies;
}

/* The outcome of an access whose bytes have all landed, or have not. */
static int settle(const struct smr_command *command,
		  const struct smr_memory *memory, bool landed)
{
	if (!landed)
		return FI_EKEYREJECTED;
	return commits(command) ? smr_memory_commit(memory) : 0;
}

static void long_write_done(struct smr_transfer *transfer, int err)
{
	struct long_write *write =
		owner_of(transfer, struct long_write, transfer);

	if (!err)
		report_late(transfer->conn, &write->event, &transfer->dest);
	free(write);
}

static int serve_write(struct smr_conn *conn, const struct smr_command *command,
		       const struct smr_memory *memory)
{
	struct event event = event_of(command);
	struct long_write *write;
	int err;

	if (command->payload) {
		err = settle(command, memory,
			     smr_memory_write(memory, 0, command->payload,
					      event.len));
		respond(conn, command, err, 0);
		if (!err)
			report(conn, &event, memory);
		return 0;
	}
	write = malloc(sizeof(*write));
	if (!write)
		return -FI_ENOMEM;
	write->event = event;
	write->transfer.done = long_write_done;
	write->transfer.dest = *memory;
	smr_transfer_init(&write->transfer, conn, command);
	smr_transfer_start(&write->transfer, true);
	return 0;
}

static void reply_done(struct smr_conn *conn, struct smr_stream *stream,
		       int err)
{
	struct reply *reply = owner_of(stream, struct reply, stream);

	if (!err && stream->source.span_count)
		report_late(conn, &reply->event, &stream->source);
	free(reply);
}

/* Only queues it: a stream takes the pin that our caller holds. */
static void queue_reply(struct smr_conn *conn, struct reply *reply,
			const struct smr_command *command)
{
	struct smr_stream *stream = &reply->stream;

	reply->event = event_of(command);
	stream->offset = 0;
	stream->end = stream->source.len;
	stream->id = command->detail.id;
	stream->op = SMR_OP_REPLY;
	stream->non_temporal = false;
	stream->error = 0;
	stream->done = reply_done;
	dlist_append(&conn->streams, &stream->entry);
	smr_conn_schedule(conn);
}

/* An atomic cannot be repeated, so room to keep its result comes first. */
static bool reserve_reply(struct smr_port *port, size_t len)
{
	if (len > sizeof(uint64_t) && !port->spare_reply)
		port->spare_reply =
			malloc(sizeof(struct reply) + SMR_INJECT_MAX);
	return len <= sizeof(uint64_t) || port->spare_reply;
}

static void send_result(struct smr_conn *conn,
			const struct smr_command *command,
			const uint8_t *result)
{
	struct reply *reply = conn->port->spare_reply, *smaller;
	size_t len = command->detail.len;
	uint64_t value = 0;

	if (len <= sizeof(value)) {
		copy_small(&value, result, len);
		respond(conn, command, 0, value);
		return;
	}
	if (smr_stream_reply_now(conn, command->detail.id, result, len))
		return;
	smaller = malloc(sizeof(*reply) + len);
	if (smaller)
		reply = smaller;
	else
		conn->port->spare_reply = NULL;
	memcpy(reply->copy, result, len);
	smr_memory_from_buffer(&reply->stream.source, reply->copy, len);
	queue_reply(conn, reply, command);
}

static int serve_read(struct smr_conn *conn, const struct smr_command *command,
		      const struct smr_memory *memory)
{
	struct event event = event_of(command);
	uint8_t result[SMR_INJECT_MAX];
	struct reply *reply;

	if (event.len > sizeof(result)) {
		reply = malloc(sizeof(*reply));
		if (!reply)
			return -FI_ENOMEM;
		reply->stream.source = *memory;
		queue_reply(conn, reply, command);
	} else if (!reserve_reply(conn->port, event.len)) {
		return -FI_ENOMEM;
	} else if (smr_memory_read(memory, 0, result, event.len, copy_cached)) {
		send_result(conn, command, result);
		report(conn, &event, memory);
	} else {
		respond(conn, command, FI_EKEYREJECTED, 0);
	}
	return 0;
}

/* False if the registration has ended. */
static bool update(const struct smr_command *command,
		   const struct smr_memory *memory, uint8_t *result)
{
	struct smr_atomic_args args = {.datatype = command->detail.datatype,
				       .op = command->detail.atomic_op};
	int width_bits = __builtin_ctzl(smr_atomic_width(args.datatype));
	struct iov_list slice;

	for (size_t done = 0; done < memory->len;
	     done += slice.iov[0].iov_len) {
		if (!smr_memory_slice(memory, done, memory->len - done, &slice,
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
static bool is_shared(struct smr_key_entry *entry, const struct iovec *piece)
{
	/* Relaxed: any thread that looks it up finds the same. */
	uint32_t sharing =
		atomic_load_explicit(&entry->sharing, memory_order_relaxed);
	struct iov_list whole;

	if (sharing == SMR_SHARING_UNKNOWN &&
	    smr_ranges_to_list(&whole, entry->ranges, entry->count)) {
		sharing = SMR_SHARING_NONE;
		for (size_t i = 0; i < whole.count; i++)
			if (smr_memory_is_shared(&whole.iov[i]))
				sharing = SMR_SHARING_SOME;
		atomic_store_explicit(&entry->sharing, sharing,
				      memory_order_relaxed);
	}
	return sharing != SMR_SHARING_NONE && smr_memory_is_shared(piece);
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
static int check_elements(const struct smr_memory *memory, unsigned datatype)
{
	const struct smr_key_ref *ref;
	struct iov_list slice;

	for (size_t done = 0;
	     done < memory->len &&
	     smr_memory_slice(memory, done, memory->len - done, &slice, &ref);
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
			const struct smr_memory *memory)
{
	bool fetches = command->flags & SMR_SLOT_FETCH;
	struct event event = event_of(command);
	uint8_t result[SMR_INJECT_MAX];
	int err;

	if (!is_sound_atomic(command))
		return smr_conn_damage(conn, "an unknown atomic operation");
	if (fetches && !reserve_reply(conn->port, event.len))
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
	struct smr_memory memory;
	int err = smr_memory_from_spans(&memory, conn->port->station.keys,
					command->spans, command->detail.spans,
					rights_needed(command));

	if (command->op == SMR_OP_NOTICE) {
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
		err = smr_memory_commit_all(conn->port->station.keys);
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

	smr_station_begin_access(&conn->port->station);
	err = serve_pinned(conn, command);
	smr_station_end_access(&conn->port->station);
	return err;
}
