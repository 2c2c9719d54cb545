/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What two endpoints send each other over the carrier. A packet is a header,
 * the spans of an RMA or atomic operation, and a payload. Numbers are in the
 * machine's byte order, so both machines must have the same one. Several short
 * packets may share one message of the carrier.
 */
#ifndef SMR_NET_PACKET_H
#define SMR_NET_PACKET_H

#include "base/name.h"
#include "core/rma_target.h"

#define SMR_PACKET_VERSION 1

/* The largest payload. Longer data moves in pieces: see pieces.h. */
#define SMR_PACKET_PAYLOAD_MAX ((size_t) 64 * 1024)

/* The kinds up to SMR_OP_ATOMIC are requests, and have its numbers. */
enum smr_packet_kind {
	SMR_PACKET_GET = SMR_OP_ATOMIC + 1, /* send me this piece */
	SMR_PACKET_READY, /* a long read may now get its pieces */
	SMR_PACKET_DONE,  /* a request has ended; may hold its result */

	/* The link handles these itself. */
	SMR_PACKET_HELLO, /* the first packet, with the sender's route */
	SMR_PACKET_PING,
	SMR_PACKET_STATUS, /* only a header; also the answer to a ping */
	SMR_PACKET_BYE,	   /* the last packet */
	SMR_PACKET_KINDS,
};

enum smr_packet_flag {
	SMR_PACKET_CQ_DATA = 1 << 0,
	SMR_PACKET_LONG = 1 << 1,  /* the payload lists the sender's buffers */
	SMR_PACKET_ACK = 1 << 2,   /* the sender waits for a DONE, or a HELLO */
	SMR_PACKET_MATCH = 1 << 3, /* the DONE must not precede the match */
	SMR_PACKET_FETCH = 1 << 4,
	SMR_PACKET_COMMIT = 1 << 5,
	SMR_PACKET_FENCE = 1 << 6,
	SMR_PACKET_LAST = 1 << 7, /* in a GET: no DONE will follow */
	SMR_PACKET_IDLE = 1 << 7, /* in a HELLO: all sends have completed */
};

struct smr_packet_header {
	/* The link fills these in. */
	uint64_t to; /* the secrets in the two endpoints' routes */
	uint64_t from;
	uint32_t sequence;
	uint32_t consumed; /* the cost of all requests taken so far */
	uint8_t version;
	uint8_t restraints;

	uint8_t kind;
	uint8_t flags;
	uint8_t span_count;
	uint8_t datatype;
	uint8_t atomic_op;
	uint8_t words; /* its size / 8 if another packet follows it, else 0 */
	uint32_t id;   /* of the operation, on the side that has it open */
	union {
		uint32_t error;	  /* DONE */
		uint32_t read_id; /* READY: the id to put in each GET */
		int32_t rank;	  /* HELLO */
	};
	union {
		uint64_t tag;
		struct { /* HELLO: see restart.h */
			uint32_t epoch;
			uint32_t your_epoch;
		};
	};
	union {
		uint64_t data;
		uint64_t offset; /* GET */
		struct {	 /* HELLO: counts of packets and pieces */
			uint32_t sent;
			uint32_t received;
		};
	};
	uint64_t len;
};

#define SMR_PACKET_OVERHEAD                 \
	(sizeof(struct smr_packet_header) + \
	 SMR_IOV_LIMIT * sizeof(struct smr_span))

/* A packet that has been checked. The payload stays where it arrived. */
struct smr_packet {
	struct smr_packet_header header;
	struct smr_span spans[SMR_IOV_LIMIT];
	uint64_t ends[SMR_IOV_LIMIT]; /* of the buffers of a long payload */
	const uint8_t *payload;
	size_t payload_len;
};

static inline bool smr_packet_is_request(const struct smr_packet_header *header)
{
	return header->kind <= SMR_OP_ATOMIC;
}

/*
 * Reads the first packet of a message, which ends where its payload does.
 * Returns NULL, or says what is wrong with it.
 */
const char *smr_packet_parse(struct smr_packet *packet, const void *bytes,
			     size_t len);

/* The RMA or atomic operation that a header asks for. */
struct smr_rma smr_packet_rma(const struct smr_packet_header *header);

#endif
