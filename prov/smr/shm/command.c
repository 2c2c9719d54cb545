/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/command.h"

#include <rdma/fi_domain.h>
#include <string.h>

#include "base/settings.h"
#include "mem/atomic_op.h"
#include "shm/buf_ref.h"

/* After this long without an inject buffer, the ring grows instead. */
#define STARVATION SMR_SEC

#define PREFETCHED ((size_t) 1024)

/* The first span's key and length are implied, to fit a small put in a slot. */
static size_t spans_size(unsigned count)
{
	return count ? sizeof(uint64_t) +
			       (count - 1) * sizeof(struct smr_span) :
		       0;
}

static size_t head_size(const struct smr_command *command)
{
	if (!(command->flags & SMR_SLOT_DETAIL))
		return 0;
	return sizeof(struct smr_detail) + spans_size(command->detail.spans);
}

uint8_t *smr_command_write(struct smr_slot *slot,
			   const struct smr_command *command, size_t tail)
{
	unsigned spans = command->detail.spans;
	uint8_t *at = smr_slot_body(slot);

	slot->op = command->op;
	slot->flags = command->flags;
	slot->size = (uint16_t) (head_size(command) + tail);
	slot->tag = spans ? command->spans[0].key : command->tag;
	slot->data = command->data;
	if (!(command->flags & SMR_SLOT_DETAIL))
		return at;
	memcpy(at, &command->detail, sizeof(command->detail));
	at += sizeof(command->detail);
	if (!spans)
		return at;
	memcpy(at, &command->spans[0].addr, sizeof(uint64_t));
	if (spans > 1)
		memcpy(at + sizeof(uint64_t), &command->spans[1],
		       (spans - 1) * sizeof(struct smr_span));
	return at + spans_size(spans);
}

static void gather(uint8_t *to, const struct iov_list *payload, size_t offset,
		   size_t len)
{
	const char *from = payload->iov[0].iov_base;

	if (payload->count != 1)
		iov_gather(to, payload, offset, len, copy_cached);
	else if (len <= COPY_SMALL_MAX)
		copy_small(to, from + offset, len);
	else
		copy_cached(to, from + offset, len);
}

/* The receiver polls the first line, so it is written last and all at once. */
static ALWAYS_INLINE void publish(struct smr_shm_conn *conn, uint32_t count)
{
	smr_conn_before_publish(&conn->base);
	smr_producer_publish(&conn->tx.ring, count);
}

static int post_inline(struct smr_shm_conn *conn,
		       const struct smr_command *command,
		       const struct iov_list *tail)
{
	size_t head = head_size(command);
	size_t near = MIN(tail->len, SMR_SLOT_BODY - MIN(head, SMR_SLOT_BODY));
	uint32_t count = smr_ring_slots_for(head + tail->len);
	struct smr_slot *slot = smr_producer_reserve(&conn->tx.ring, count);

	if (!slot)
		return -FI_EAGAIN;
	if (near < tail->len)
		gather(smr_slot_body(slot) + head + near, tail, near,
		       tail->len - near);
	if (near)
		gather(smr_slot_body(slot) + head, tail, 0, near);
	smr_command_write(slot, command, tail->len);
	publish(conn, count);
	return 0;
}

static int post_long(struct smr_shm_conn *conn, struct smr_command *command,
		     const struct iov_list *payload)
{
	struct smr_range ranges[IOV_LIST_MAX];
	size_t count = iov_is_host(payload) ? payload->count : 0;
	struct iov_list tail;

	smr_ranges_from_list(ranges, payload);
	if (unlikely(command->detail.method == SMR_METHOD_CUDA_IPC))
		iov_list_single(&tail, &command->remote.ipc,
				sizeof(command->remote.ipc));
	else
		iov_list_single(&tail, ranges, count * sizeof(*ranges));
	return post_inline(conn, command, &tail);
}

/*
 * Goes inline if the pool has none of our buffers: others may never free
 * theirs.
 */
static int post_without_buffer(struct smr_shm_conn *conn,
			       const struct smr_command *command,
			       const struct iov_list *payload)
{
	uint32_t count = smr_ring_slots_for(head_size(command) + payload->len);

	if (!smr_producer_consumed(&conn->tx.ring, conn->tx.pool_mark))
		return -FI_EAGAIN;
	if (!smr_producer_fits(&conn->tx.ring, count)) {
		if (!conn->tx.no_buffer_since)
			conn->tx.no_buffer_since = smr_now();
		if (smr_now() - conn->tx.no_buffer_since < STARVATION)
			return -FI_EAGAIN;
		smr_producer_force_fit(&conn->tx.ring, count);
	}
	return post_inline(conn, command, payload);
}

static int post_pooled(struct smr_shm_conn *conn, struct smr_command *command,
		       const struct iov_list *payload)
{
	uint32_t count = smr_ring_slots_for(sizeof(struct smr_detail) +
					    spans_size(command->detail.spans));
	struct smr_slot *slot = smr_producer_reserve(&conn->tx.ring, count);
	bool far = conn->distance.far;
	struct smr_buf_ref buf_ref;

	if (!slot)
		return -FI_EAGAIN;
	if (!smr_buf_ref_take(conn, &buf_ref, SMR_POOL_INJECT, far))
		return post_without_buffer(conn, command, payload);
	iov_gather(buf_ref.bytes, payload, 0, payload->len,
		   far ? copy_streaming : copy_cached);
	command->flags |= SMR_SLOT_DETAIL | SMR_SLOT_POOLED;
	smr_buf_ref_describe(&buf_ref, 0, &command->detail);
	smr_command_write(slot, command, 0);
	publish(conn, count);
	conn->tx.pool_mark = conn->tx.ring.pos;
	conn->tx.no_buffer_since = 0;
	conn->shm->usage.pooled++;
	if (command->op < SMR_MESSAGE_OPS)
		smr_volume_add(&conn->shm->usage.pooled_messages, payload->len);
	smr_buf_ref_count_demand(conn, payload->len);
	return 0;
}

static int post_short(struct smr_shm_conn *conn, struct smr_command *command,
		      const struct iov_list *payload)
{
	uint32_t count = smr_ring_slots_for(head_size(command) + payload->len);
	int err = -FI_EAGAIN;

	if (smr_command_suits_queue(conn, payload->len, count)) {
		err = post_inline(conn, command, payload);
		if (payload->len <= SMR_SHORT_PAYLOAD)
			return err;
	} else if (smr_command_is_lone(conn, payload->len, count)) {
		smr_producer_expect(&conn->tx.ring, count);
	}
	if (err)
		err = post_pooled(conn, command, payload);
	if (!err)
		smr_distance_sample(&conn->distance, conn->link.out.header);
	return err;
}

static int post_swapped(struct smr_shm_conn *conn, struct smr_command *command,
			const struct iov_list *payload)
{
	struct smr_slot *slot = smr_producer_reserve(&conn->tx.ring, 1);
	unsigned number;

	if (!slot)
		return -FI_EAGAIN;
	number = smr_swap_take(&conn->swap);
	iov_gather(smr_swap_bytes(conn, number), payload, 0, payload->len,
		   copy_to_shared);
	command->flags |= SMR_SLOT_DETAIL | SMR_SLOT_POOLED;
	command->detail.buffer = (uint8_t) (SMR_SWAP_MARK | number);
	smr_command_write(slot, command, 0);
	publish(conn, 1);
	conn->shm->usage.pooled++;
	smr_volume_add(&conn->shm->usage.pooled_messages, payload->len);
	return 0;
}

int smr_command_post(struct smr_shm_conn *conn, struct smr_command *command,
		     const struct iov_list *payload)
{
	uint32_t before = conn->tx.ring.pos;
	int err;

	if (command->flags & SMR_SLOT_LONG)
		err = post_long(conn, command, payload);
	else if (command->swaps)
		err = post_swapped(conn, command, payload);
	else
		err = post_short(conn, command, payload);
	/* Even a refusal may have published a wrap. */
	if (conn->tx.ring.pos != before)
		smr_link_notify(&conn->link);
	return err;
}

/* The part of a command's body that has yet to be read. */
struct reader {
	const uint8_t *at;
	size_t left;
};

static bool take(struct reader *body, void *to, size_t len)
{
	if (len > body->left)
		return false;
	memcpy(to, body->at, len);
	/* Keeps the compiler from reading shared memory again after a check. */
	atomic_signal_fence(memory_order_seq_cst);
	body->at += len;
	body->left -= len;
	return true;
}

static bool read_spans(struct reader *body, struct smr_command *command)
{
	struct smr_span *spans = command->span_space;
	unsigned count = command->detail.spans;

	command->spans = spans;
	if (!count || count > SMR_IOV_LIMIT ||
	    !take(body, &spans[0].addr, sizeof(spans[0].addr)))
		return false;
	spans[0].key = command->tag;
	spans[0].len = command->detail.len;
	for (unsigned i = 1; i < count; i++) {
		if (!take(body, &spans[i], sizeof(spans[i])) ||
		    spans[i].len > spans[0].len)
			return false;
		spans[0].len -= spans[i].len;
	}
	return true;
}

static bool read_vector(struct reader *body, struct smr_command *command)
{
	struct iov_list *vector = &command->remote.vector;
	struct smr_range ranges[IOV_LIST_MAX];
	size_t count = body->left / sizeof(*ranges);

	return count <= IOV_LIST_MAX &&
	       take(body, ranges, count * sizeof(*ranges)) &&
	       smr_ranges_to_list(vector, ranges, count) &&
	       (count ? vector->len == command->detail.len :
			command->detail.method == SMR_METHOD_SAR);
}

static bool read_ipc_source(struct reader *body, struct smr_command *command)
{
	struct smr_ipc_source *source = &command->remote.ipc;

	return take(body, source, sizeof(*source)) &&
	       source->offset <= source->name.size &&
	       command->detail.len <= source->name.size - source->offset;
}

static bool read_remote(struct reader *body, struct smr_command *command)
{
	command->payload = NULL;
	return command->op <= SMR_OP_WRITE && command->detail.len &&
	       (command->flags & (SMR_SLOT_ACK | SMR_SLOT_POOLED)) ==
		       SMR_SLOT_ACK &&
	       command->detail.method < SMR_METHOD_COUNT &&
	       (command->detail.method == SMR_METHOD_CUDA_IPC ?
			read_ipc_source(body, command) :
			read_vector(body, command));
}

/* In units of the operation's length. */
static unsigned payload_copies(const struct smr_command *command)
{
	const struct smr_detail *detail = &command->detail;

	if (command->op == SMR_OP_READ || command->op == SMR_OP_RMA_NOTIFY)
		return 0;
	if (command->op != SMR_OP_ATOMIC)
		return 1;
	if (detail->atomic_op == FI_ATOMIC_READ)
		return 0;
	return 1 + smr_atomic_valid(detail->datatype, detail->atomic_op,
				    SMR_ATOMIC_COMPARE);
}

static bool find_swapped(struct smr_shm_conn *conn, struct smr_command *command)
{
	size_t len = command->detail.len;

	command->payload =
		smr_swap_bytes(conn, smr_swap_named(command->detail.buffer));
	if (!command->payload)
		return false;
	/* The first lines travel while the message is matched. */
	for (size_t at = 0; at < MIN(len, PREFETCHED); at += CACHE_LINE)
		__builtin_prefetch(command->payload + at);
	return (command->op < SMR_MESSAGE_OPS || command->op == SMR_OP_DATA) &&
	       len <= SMR_SWAP_SIZE;
}

static bool find_payload(struct smr_shm_conn *conn, const struct reader *body,
			 struct smr_command *command)
{
	unsigned copies = payload_copies(command);
	size_t len = copies * command->detail.len;
	size_t most =
		command->op == SMR_OP_DATA || command->op == SMR_OP_REPLY ?
			SMR_SAR_BUFFER_SIZE :
			SMR_INJECT_MAX;

	if (smr_command_is_swapped(command))
		return find_swapped(conn, command);
	if (copies && command->detail.len > most / copies)
		return false;
	if (!(command->flags & SMR_SLOT_POOLED)) {
		command->payload = body->at;
		return body->left == len;
	}
	command->payload = smr_buf_ref_find(conn, &command->detail, len);
	if (command->payload && smr_command_frees_buffer(command))
		smr_pool_prepare_free(&conn->rx.pool, command->detail.buffer);
	return command->payload;
}

bool smr_command_read(struct smr_shm_conn *conn, struct smr_slot *slot,
		      struct smr_command *command)
{
	struct reader body = {smr_slot_body(slot), slot->size};

	command->op = slot->op;
	command->flags = slot->flags;
	command->tag = slot->tag;
	command->data = slot->data;
	/* As in take(). */
	atomic_signal_fence(memory_order_seq_cst);
	command->slots = smr_ring_slots_for(body.left);
	if (command->op >= SMR_OP_COUNT ||
	    !smr_consumer_open(&conn->rx.ring, command->slots))
		return false;
	if (!(command->flags & SMR_SLOT_DETAIL)) {
		command->detail = (struct smr_detail){.len = body.left};
		command->payload = body.at;
		return !(command->flags & ~SMR_SLOT_CQ_DATA) &&
		       body.left <= SMR_INJECT_MAX &&
		       (command->op <= SMR_OP_TAGGED ||
			command->op == SMR_OP_WRAP);
	}
	if (!take(&body, &command->detail, sizeof(command->detail)))
		return false;
	if (command->op >= SMR_OP_WRITE && command->op <= SMR_OP_RMA_NOTIFY &&
	    command->op != SMR_OP_JOURNAL && !read_spans(&body, command))
		return false;
	return command->flags & SMR_SLOT_LONG ?
		       read_remote(&body, command) :
		       find_payload(conn, &body, command);
}
