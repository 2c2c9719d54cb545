/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Encodes commands into the command queue (wire/ring.h), and decodes and checks
 * them. This is also the eager protocol, for up to the inject size:
 *
 *	sender                               receiver
 *	reserve slots
 *	copy payload: inline, or to an
 *	inject buffer taken from the pool
 *	publish ---------------------------> match, or queue a copy
 *	write the completion                 free slots and buffer
 *
 * With SMR_SLOT_ACK, the completion waits for a response instead.
 *
 * Invariant: a command is published whole or not at all, and the receiver
 * copies each length and offset to private memory before it checks it.
 */
#ifndef SMR_SHM_COMMAND_H
#define SMR_SHM_COMMAND_H

#include "base/settings.h"
#include "mem/hmem/gpu.h"
#include "mem/iov.h"
#include "shm/swap.h"

/* How much of a long payload is pushed without waiting for the receiver. */
enum smr_eager {
	SMR_EAGER_NONE,
	SMR_EAGER_PART,
	SMR_EAGER_ALL,
};

/* What a long command has in place of a vector, for SMR_METHOD_CUDA_IPC. */
struct smr_ipc_source {
	struct smr_ipc_name name;
	uint64_t offset;
};

/*
 * Where a long payload is. Under any other method, an empty vector says that it
 * is on a device, and so can come by SAR alone.
 */
union smr_remote {
	struct iov_list vector;
	struct smr_ipc_source ipc;
};

struct smr_command {
	uint8_t op;
	uint8_t flags;
	uint64_t tag;
	uint64_t data;
	struct smr_detail detail;
	const struct smr_span *spans;
	bool swaps; /* a message is to go in a swap buffer, and one is held */
	union smr_remote remote; /* if long; a sender sets only ipc */

	/* Of a command that was read. */
	uint32_t slots;
	const uint8_t *payload; /* in shared memory; NULL if long */
	struct smr_span span_space[SMR_IOV_LIMIT];
};

/* Up to this size, a payload fits the smallest ring and is best off in it. */
#define SMR_SHORT_PAYLOAD ((size_t) 768)

/* From this size, a swap buffer is faster than even a warm ring. */
#define SMR_SWAP_BEATS_RING ((size_t) 3072)

/*
 * Whether a payload of count slots may go inline, and is not part of a burst.
 */
static inline bool smr_command_is_lone(const struct smr_shm_conn *conn,
				       size_t len, uint32_t count)
{
	return len <= smr_settings.inline_size &&
	       !smr_producer_is_cold(&conn->tx.ring) &&
	       smr_producer_fits(&conn->tx.ring, count);
}

/*
 * Whether a payload should go inline. Between messages, the sender can warm the
 * ring's lines (smr_producer_warm()); a burst leaves no time for that. Without
 * warm lines, a far peer is better served by non-temporal stores.
 */
static inline bool smr_command_suits_queue(const struct smr_shm_conn *conn,
					   size_t len, uint32_t count)
{
	if (len <= SMR_SHORT_PAYLOAD)
		return len <= smr_settings.inline_size;
	if (len >= SMR_SWAP_BEATS_RING && conn->swap.held)
		return false;
	return smr_command_is_lone(conn, len, count) &&
	       (!conn->distance.far ||
		smr_producer_has_claimed(&conn->tx.ring, count));
}

/* The most that a long command takes: four spans and a vector of four. */
#define SMR_LONG_COMMAND_SLOTS 3

static inline void smr_command_from_request(struct smr_command *command,
					    const struct smr_request *request)
{
	command->op = request->op;
	command->flags =
		(request->flags & FI_REMOTE_CQ_DATA ? SMR_SLOT_CQ_DATA : 0) |
		(request->kind & FI_READ ? SMR_SLOT_FETCH : 0);
	command->tag = request->tag;
	command->data = request->data;
	command->detail = (struct smr_detail){.spans = request->span_count,
					      .datatype = request->datatype,
					      .atomic_op = request->atomic_op,
					      .len = request->len};
	command->spans = request->spans;
	command->swaps = false;
}

/*
 * Publishes a command, or gives -FI_EAGAIN and leaves no trace. The payload
 * goes inline or by inject buffer; for a long command, its vector goes.
 */
int smr_command_post(struct smr_shm_conn *conn, struct smr_command *command,
		     const struct iov_list *payload);

/* The most payload that one segment can carry through the queue itself. */
#define SMR_SEGMENT_INLINE_MAX                                                \
	((size_t) (SMR_RING_COMMAND_SLOTS - 1) * CACHE_LINE + SMR_SLOT_BODY - \
	 sizeof(struct smr_detail))

/* Fills in a reserved slot up to the payload, whose place it gives. */
uint8_t *smr_command_write(struct smr_slot *slot,
			   const struct smr_command *command, size_t tail);

/* Copies a command out of the queue and checks it. False if it is damaged. */
bool smr_command_read(struct smr_shm_conn *conn, struct smr_slot *slot,
		      struct smr_command *command);

static inline bool smr_command_is_swapped(const struct smr_command *command)
{
	return command->flags & SMR_SLOT_POOLED &&
	       command->detail.buffer & SMR_SWAP_MARK;
}

/* Whether nothing that comes later will use the command's pool buffer. */
static inline bool smr_command_frees_buffer(const struct smr_command *command)
{
	return command->flags & SMR_SLOT_POOLED &&
	       !(command->op >= SMR_OP_DATA && command->flags & SMR_SLOT_KEEP);
}

/* Frees the slots and the buffer of a command that has been dealt with. */
static inline void smr_command_consume(struct smr_shm_conn *conn,
				       const struct smr_command *command)
{
	if (smr_command_is_swapped(command))
		smr_swap_keep(conn, smr_swap_named(command->detail.buffer));
	else if (smr_command_frees_buffer(command))
		smr_pool_free(&conn->rx.pool, command->detail.buffer);
	if (command->op == SMR_OP_WRAP)
		smr_consumer_wrap(&conn->rx.ring);
	else
		conn->rx.ring.pos += command->slots;
}

#endif
