/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The layout of an endpoint's region. Its owner receives all its traffic there;
 * any other process that maps it is a sender. (Processes also share the key
 * table, segment table, liveness page and named address vectors.)
 *
 *	| bulk pool | pool 0 | header | pool 1 | channel 0 | channel 1 | ...
 *
 * A sender maps its own channel, and the header with one adjacent pool, or just
 * the nearer half of that. A busy sender maps the bulk pool as well. The file
 * is sparse: only the pages that traffic has touched exist.
 */
#ifndef SMR_SHM_WIRE_LAYOUT_H
#define SMR_SHM_WIRE_LAYOUT_H

#include <assert.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

#include "base/limits.h"
#include "mem/keys.h"
#include "util/compiler.h"

#define SMR_PART_SIZE(type) \
	((sizeof(type) + SMR_PART_ALIGN - 1) / SMR_PART_ALIGN * SMR_PART_ALIGN)

/* As its channels reach these numbers, an endpoint trades speed for memory. */
#define SMR_TIER_HALF_POOL 8u /* it maps half of each new peer's pool */
#define SMR_TIER_COMPACT 64u  /* no bulk pool; responses keep to a page */
#define SMR_TIER_LARGE 256u   /* half of any pool; few rings grow */

/* The commands that only this transport has; see enum smr_opcode. */
enum smr_shm_opcode {
	SMR_OP_RMA_NOTIFY = SMR_OP_JOURNAL + 1, /* of a direct access */
	SMR_OP_DATA,  /* a segment of a long payload */
	SMR_OP_REPLY, /* a segment of what a read or an atomic fetched */
	SMR_OP_WRAP,  /* the next command is in slot 0 */
	SMR_OP_COUNT,
};

enum smr_slot_flag {
	SMR_SLOT_CQ_DATA = 1 << 0,
	SMR_SLOT_DETAIL = 1 << 1, /* the body starts with struct smr_detail */
	SMR_SLOT_POOLED = 1 << 2, /* the payload is in a pool buffer */
	SMR_SLOT_LONG = 1 << 3,	  /* the payload is still with the sender */
	SMR_SLOT_ACK = 1 << 4,	  /* the sender awaits a response */
	SMR_SLOT_MATCH = 1 << 5,  /* ...but not before the message is matched */
	SMR_SLOT_COMMIT = 1 << 5, /* ...or, of an access, is durable */
	SMR_SLOT_FETCH = 1 << 6,  /* the access reads the target's memory */
	SMR_SLOT_KEEP = 1 << 7,	  /* more segments will use this pool buffer */
	SMR_SLOT_FENCE = 1 << 7,  /* MATCH or COMMIT covers earlier commands */
};

#define SMR_SLOT_BODY SMR_FAST_SEND_MAX

/* The start of a command, as one word that a batch can compare. */
union smr_slot_hdr {
	struct {
		uint8_t op;
		uint8_t flags;
		uint16_t size;
	};
	uint32_t word;
};

/* A command's first cache line. A longer body runs on into the next slots. */
struct smr_slot {
	alignas(CACHE_LINE) _Atomic uint32_t stamp; /* position + 1 */
	union {
		struct {
			uint8_t op;
			uint8_t flags;
			uint16_t size; /* of the body */
		};
		uint32_t hdr;
	};
	uint64_t tag; /* or an access's first key, or a segment's offset */
	uint64_t data;
	uint8_t body[SMR_SLOT_BODY];
};

/*
 * Starts the body of all but plain inline messages. For an access there follow
 * the first span's address and the other spans. Last comes the payload, or for
 * a long one the sender's vector.
 */
struct smr_detail {
	uint32_t id; /* the initiator's operation */
	uint8_t buffer;
	union {
		/*
		 * Of a long payload; a segment's errno; a notification's
		 * opcode.
		 */
		uint8_t method;
		uint8_t datatype;
	};
	union {
		uint8_t eager;	    /* of a long payload: enum smr_eager */
		uint8_t buffer_kib; /* of a pooled one: where in the buffer */
	};
	uint8_t spans : 3;
	uint8_t atomic_op : 5;
	uint64_t len;
};

enum smr_method {
	SMR_METHOD_SAR,
	SMR_METHOD_SAR_NT, /* with non-temporal stores */
	SMR_METHOD_CMA,
	SMR_METHOD_CMA_SPLIT, /* both sides copy */
	SMR_METHOD_MAPPED,    /* the source is in the heap */
	SMR_METHOD_CUDA_IPC,  /* the source is on a GPU */
	SMR_METHOD_COUNT,
};

/* Operations are numbered below 2 to this power. */
#define SMR_ID_BITS 30

enum smr_response_code {
	SMR_RESPONSE_DONE,   /* the value is a result, or a transfer's cost */
	SMR_RESPONSE_FAILED, /* the value is a positive error */
	SMR_RESPONSE_GO, /* asks for segments, up to the byte in the value */
	SMR_RESPONSE_RESTART, /* the same, from byte 0 again */
};

struct smr_response {
	_Atomic uint32_t stamp; /* responses so far, this one included */
	uint32_t id : SMR_ID_BITS;
	uint32_t code : 2;
	uint64_t value;
};

enum smr_chunk_state {
	SMR_CHUNK_FREE,
	SMR_CHUNK_OFFERED, /* by the owner, who may take it back */
	SMR_CHUNK_TAKEN,   /* the sender is writing */
	SMR_CHUNK_DONE,
	SMR_CHUNK_FAILED,
};

/* Part of a long payload that the sender may write straight to its place. */
struct smr_copy_chunk {
	alignas(CACHE_LINE / 2) _Atomic uint32_t state;
	uint32_t id : SMR_ID_BITS;
	uint32_t in_heap : 1; /* dest is in the owner's heap */
	uint64_t offset;
	struct smr_range dest;
};

/*
 * The destination of the sender's next CMA write, which the kernel reads from
 * here. Its first range is empty, or else has a length that fails the call.
 */
struct smr_cma_vector {
	uint64_t no_addr;
	_Atomic uint64_t veto;
	struct smr_range ranges[SMR_IOV_LIMIT];
};

enum smr_rx_flag {
	SMR_RX_FLAG_POLLED = 1 << 0, /* no need to ring the doorbell */
	SMR_RX_FLAG_FENCE = 1 << 1,  /* fence before believing that */
	SMR_RX_FLAG_CLOSED = 1 << 2, /* the owner is done with this sender */
	SMR_RX_FLAG_BEHIND =
		1 << 3, /* the sender's predecessor has unread commands */
};

/* Above those flags lie the bits of enum smr_restraint. */
#define SMR_RX_RESTRAINTS_SHIFT 4

#define SMR_RING_SLOTS 1024u
#define SMR_RESPONSE_SLOTS 4368u
#define SMR_COPY_CHUNKS 8

/*
 * All that one sender gives the owner. The response queue grows down and the
 * command queue up from the page that holds the control lines, so a quiet
 * pair costs that page alone.
 */
struct smr_channel {
	struct smr_response responses[SMR_RESPONSE_SLOTS]; /* sender */

	/* The owner writes these seldom, and every send reads the rx flags. */
	alignas(CACHE_LINE) _Atomic uint32_t rx_flags;
	_Atomic uint32_t no_cma;     /* the owner cannot read the sender */
	_Atomic uint64_t channel_id; /* this use of the channel */
	_Atomic uint64_t reverse_id; /* channel_id of the reverse channel */

	/* The sender writes these, and the owner reads them seldom. */
	alignas(CACHE_LINE) _Atomic uint32_t
		writing;	     /* the hazard: see access.h */
	_Atomic uint32_t ring_pages; /* taken from the header's count */
	_Atomic uint64_t acked;	     /* see smr_response_ack_all() */
	struct smr_cma_vector cma_dest;

	/* The owner writes these often, and the sender reads them seldom. */
	alignas(CACHE_LINE) _Atomic uint32_t command_head;
	_Atomic uint32_t response_head;
	_Atomic uint32_t wants_room; /* set by a sender that goes to sleep */

	struct smr_copy_chunk chunks[SMR_COPY_CHUNKS];
	struct smr_slot slots[SMR_RING_SLOTS]; /* sender */
};

#define SMR_CHANNEL_SIZE SMR_PART_SIZE(struct smr_channel)

/* Each of a region's first channels is followed by these: see shm/swap.h. */
#define SMR_SWAP_CHANNELS 16u
#define SMR_SWAP_BUFFERS 2
#define SMR_SWAP_SIZE ((size_t) 64 * 1024)
#define SMR_SWAP_AREA (SMR_SWAP_BUFFERS * SMR_SWAP_SIZE)

#define SMR_POOLS 2
#define SMR_INJECT_BUFFERS 32
#define SMR_SAR_BUFFERS 8
#define SMR_POOL_BUFFERS (SMR_INJECT_BUFFERS + SMR_SAR_BUFFERS)
#define SMR_SAR_BUFFER_SIZE ((size_t) 32 * 1024)

#define SMR_POOL_HALVES 2
#define SMR_HALF_INJECTS (SMR_INJECT_BUFFERS / SMR_POOL_HALVES)
#define SMR_HALF_SARS (SMR_SAR_BUFFERS / SMR_POOL_HALVES)

struct smr_pool_half {
	uint8_t inject[SMR_HALF_INJECTS][SMR_INJECT_MAX];
	uint8_t sar[SMR_HALF_SARS][SMR_SAR_BUFFER_SIZE];
};

struct smr_pool_mem {
	struct smr_pool_half halves[SMR_POOL_HALVES];
};

/*
 * Who holds a pool buffer: a sender swaps in its channel + 1; a free stores 0.
 */
struct smr_buf_owner {
	alignas(CACHE_LINE) _Atomic uint32_t holder;
	_Atomic uint32_t claim; /* unused; a store fetches the line */
};

#define SMR_BULK_BUFFERS 64

/* The holder of every buffer in a bulk pool that has been closed. */
#define SMR_BUF_OWNER_CLOSED UINT32_MAX

/*
 * SAR buffers for all senders, numbered after those of a pool. Together they
 * exceed a core's own caches, so that a buffer has left the owner's when its
 * turn comes again. Writing it then need not take each line from that core.
 */
struct smr_bulk_pool {
	uint8_t buffers[SMR_BULK_BUFFERS][SMR_SAR_BUFFER_SIZE];
	struct smr_buf_owner owners[SMR_BULK_BUFFERS];
};

#define SMR_BULK_SIZE SMR_PART_SIZE(struct smr_bulk_pool)

#define SMR_BELL_WORDS 63
#define SMR_BELL_BITS (SMR_BELL_WORDS * 64)

struct smr_header {
	/* Constant once the region is visible. */
	uint32_t version;

	/* Where the owner ran lately. Relaxed at both ends: it is a hint. */
	_Atomic int32_t cpu;

	/* Whether a counter wants to hear of every direct access. */
	_Atomic uint32_t counts_accesses;

	/* Set for good once the domain registers memory of the heap. */
	_Atomic uint32_t has_heap;

	alignas(2 * CACHE_LINE) _Atomic uint32_t ring_pages; /* senders' sum */

	/* Bit n says that bells[n] rang. The top one is the owner's own. */
	alignas(2 * CACHE_LINE) _Atomic uint64_t summary;
	_Atomic uint32_t sleep; /* 0, or the number of the owner's sleep */
	_Atomic uint64_t bells[SMR_BELL_WORDS];

	/*
	 * The owner changes this, and a sender now and then times a load of it.
	 * It lies apart from all that might make a processor prefetch it.
	 */
	alignas(2048) _Atomic uint32_t probe_line;

	alignas(4096) struct smr_buf_owner owners[SMR_POOLS][SMR_POOL_BUFFERS];
};

/* Offsets count from pool 0, where a file of huge pages begins. */
#define SMR_HEADER_SIZE SMR_PART_SIZE(struct smr_header)
#define SMR_HEADER_OFFSET sizeof(struct smr_pool_mem)
#define SMR_CHANNELS_OFFSET \
	(SMR_POOLS * sizeof(struct smr_pool_mem) + SMR_HEADER_SIZE)

static_assert(sizeof(struct smr_slot) == CACHE_LINE, "one line a slot");
static_assert(sizeof(struct smr_detail) == 16, "leaves room for a small put");
static_assert(offsetof(struct smr_channel, rx_flags) % 4096 ==
		      16 * sizeof(struct smr_response),
	      "both queues start in the page of the control lines");
static_assert(sizeof(struct smr_pool_half) % SMR_PART_ALIGN == 0,
	      "half a pool can be mapped");

#endif
