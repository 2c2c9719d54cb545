/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks all that can be known about a packet without any connection. */
#include "net/packet.h"

#include <assert.h>
#include <limits.h>

#include "base/route.h"
#include "mem/atomic_op.h"

#define BAD_LENGTH "has the wrong length"

static_assert(sizeof(struct smr_packet_header) == 64, "no hidden padding");

struct smr_rma smr_packet_rma(const struct smr_packet_header *header)
{
	return (struct smr_rma){
		.op = header->kind,
		.datatype = header->datatype,
		.atomic_op = header->atomic_op,
		.fetches = header->flags & SMR_PACKET_FETCH,
		.commits = header->flags & SMR_PACKET_COMMIT,
		.fenced = header->flags & SMR_PACKET_FENCE,
		.has_data = header->flags & SMR_PACKET_CQ_DATA,
		.data = header->data,
		.len = header->len,
	};
}

static const char *expect_payload(const struct smr_packet *packet, uint64_t len)
{
	return packet->payload_len == len ? NULL : BAD_LENGTH;
}

static const char *parse_spans(struct smr_packet *packet)
{
	unsigned count = packet->header.span_count;
	size_t size = count * sizeof(struct smr_span);
	uint64_t left = packet->header.len;

	if (!count || count > SMR_IOV_LIMIT || size > packet->payload_len)
		return "has a bad number of spans";
	memcpy(packet->spans, packet->payload, size);
	packet->payload += size;
	packet->payload_len -= size;
	for (unsigned i = 0; i < count; i++) {
		if (packet->spans[i].len > left)
			return "has spans that exceed its length";
		left -= packet->spans[i].len;
	}
	return left ? "has spans that fall short of its length" : NULL;
}

/* The payload of a message or a write. */
static const char *parse_data(struct smr_packet *packet)
{
	uint64_t end = 0;

	if (!(packet->header.flags & SMR_PACKET_LONG))
		return expect_payload(packet, packet->header.len);
	if (packet->payload_len != sizeof(packet->ends))
		return BAD_LENGTH;
	memcpy(packet->ends, packet->payload, sizeof(packet->ends));
	for (int i = 0; i < SMR_IOV_LIMIT; end = packet->ends[i++])
		if (packet->ends[i] < end)
			return "has buffers that are out of order";
	return end == packet->header.len ? NULL : BAD_LENGTH;
}

static const char *parse_atomic(const struct smr_packet *packet)
{
	struct smr_rma rma = smr_packet_rma(&packet->header);
	unsigned arrays = rma.atomic_op != FI_ATOMIC_READ;

	if (!smr_rma_is_sound_atomic(&rma) ||
	    packet->header.flags & SMR_PACKET_LONG)
		return "asks for an unknown atomic operation";
	arrays += smr_atomic_valid(rma.datatype, rma.atomic_op,
				   SMR_ATOMIC_COMPARE);
	return expect_payload(packet, arrays * rma.len);
}

static const char *parse_access(struct smr_packet *packet)
{
	const struct smr_packet_header *header = &packet->header;
	const char *fault = parse_spans(packet);

	if (fault)
		return fault;
	if (header->kind == SMR_OP_ATOMIC)
		return parse_atomic(packet);
	if (header->kind == SMR_OP_WRITE)
		return parse_data(packet);
	if (!(header->flags & SMR_PACKET_LONG) &&
	    header->len > SMR_PACKET_PAYLOAD_MAX)
		return "reads more than a packet holds";
	return expect_payload(packet, 0);
}

static const char *parse_hello(const struct smr_packet *packet)
{
	struct smr_route route;

	if (packet->payload_len != sizeof(route))
		return BAD_LENGTH;
	memcpy(&route, packet->payload, sizeof(route));
	if (!smr_route_is_valid(&route) || route.secret != packet->header.from)
		return "has a bad address";
	return NULL;
}

static const char *parse_body(struct smr_packet *packet)
{
	switch (packet->header.kind) {
	case SMR_OP_MSG:
	case SMR_OP_TAGGED:
		return parse_data(packet);
	case SMR_OP_WRITE:
	case SMR_OP_READ:
	case SMR_OP_ATOMIC:
		return parse_access(packet);
	case SMR_PACKET_HELLO:
		return parse_hello(packet);
	case SMR_PACKET_DONE:
		return packet->header.error > UINT16_MAX ? "has a bad error" :
							   NULL;
	default:
		return expect_payload(packet, 0);
	}
}

const char *smr_packet_parse(struct smr_packet *packet, const void *bytes,
			     size_t len)
{
	struct smr_packet_header *header = &packet->header;

	if (len < sizeof(*header))
		return "is shorter than a header";
	memcpy(header, bytes, sizeof(*header));
	if (header->words) {
		size_t size = header->words * sizeof(uint64_t);

		if (size < sizeof(*header) || size >= len)
			return BAD_LENGTH;
		len = size;
	}
	packet->payload = (const uint8_t *) bytes + sizeof(*header);
	packet->payload_len = len - sizeof(*header);
	if (header->version != SMR_PACKET_VERSION)
		return "is not from this version of smr";
	if (header->kind >= SMR_PACKET_KINDS ||
	    header->restraints > SMR_RESTRAIN_ALL)
		return "is of an unknown kind";
	if (header->len > SSIZE_MAX)
		return BAD_LENGTH;
	return parse_body(packet);
}
