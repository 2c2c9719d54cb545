/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Packets from the network: an endpoint with open operations parses a few, and
 * takes those that pass. When their sender is lost, nothing is left open. The
 * carrier is on loopback, and nothing is sent through it.
 */
#include <stdlib.h>

#include "base/route.h"
#include "base/settings.h"
#include "core/message.h"
#include "fuzz.h"
#include "net/choice.h"
#include "net/conn_mgr.h"
#include "net/net.h"
#include "net/op.h"

#define BUFFER_SIZE 5000
#define PACKETS 6
#define KEY 1

static struct rig endpoint;
static struct smr_net *net;
static struct smr_route route;
static struct fid_mr *mr;
static void *region, *buffer;

const char *__lsan_default_suppressions(void);

/* libfabric 1.17 leaks an fi_info with each of its tcp endpoints. */
const char *__lsan_default_suppressions(void)
{
	return "leak:fi_dupinfo";
}

static void open_once(void)
{
	if (net)
		return;
	rig_open(&endpoint);
	smr_settings.network = "auto";
	smr_settings.network_domain = "lo";
	RIG_CHECK(smr_carrier_info());
	RIG_CHECK(!smr_net_create(endpoint.ctx, smr_carrier_info(), &route,
				  &endpoint.ctx->transports[1]));
	net = smr_net_of(endpoint.ctx->transports[1]);
	route.place[0]++;
	region = calloc(1, BUFFER_SIZE);
	buffer = calloc(1, BUFFER_SIZE);
	RIG_CHECK(!fi_mr_reg(endpoint.domain, region, BUFFER_SIZE,
			     FI_REMOTE_READ | FI_REMOTE_WRITE, 0, KEY, 0, &mr,
			     NULL));
}

/* The link looks as if the carrier were full, so its packets stay queued. */
static struct smr_net_link *open_link(void)
{
	struct smr_packet done = {.header = {.kind = SMR_PACKET_DONE}};
	struct smr_net_link *link;

	route.secret++;
	link = smr_net_link_get(&net->links, &route);
	RIG_CHECK(link && link->state == SMR_CONN_OPEN);
	link->sends = UINT32_MAX / 2;
	RIG_CHECK(!smr_net_deliver(&net->links, link, &done));
	return link;
}

static uint32_t open_op(struct smr_net_conn *conn, enum smr_opcode opcode,
			bool is_long)
{
	struct smr_request request;
	struct smr_net_op *op;

	smr_request_init(&request, opcode, FI_SEND, 0);
	if (opcode == SMR_OP_READ)
		iov_list_single(&request.result, buffer, is_long ? 5000 : 8);
	op = smr_net_op_for(conn, &request);
	op->is_long = is_long;
	if (opcode != SMR_OP_READ && is_long)
		smr_buf_from_buffer(&op->push.source, buffer, BUFFER_SIZE);
	smr_net_op_launch(op);
	return op->id;
}

/* Gives the body the spans and the ends that the header calls for. */
static size_t make_body(struct fuzz_input *input,
			const struct smr_packet_header *header, uint8_t *body)
{
	struct smr_span span = {fuzz_number(input), header->len, KEY};
	uint64_t ends[SMR_IOV_LIMIT] = {0, span.addr, header->len, header->len};
	size_t len = header->span_count * sizeof(span);

	memcpy(body, &span, sizeof(span));
	if (!(header->flags & SMR_PACKET_LONG))
		return len + fuzz_byte(input) % 3 * (header->len % BUFFER_SIZE);
	memcpy(body + len, ends, sizeof(ends));
	return len + fuzz_byte(input) % 2 * sizeof(ends);
}

/* A packet that is nearly sound, in a block of just its size. */
static uint8_t *make_packet(struct fuzz_input *input, const uint32_t ids[4],
			    size_t *len)
{
	struct smr_packet_header header = {.version = SMR_PACKET_VERSION};
	uint8_t whole[3 * BUFFER_SIZE] = {0}, *bytes;

	header.kind = fuzz_byte(input) % SMR_PACKET_KINDS;
	header.flags = fuzz_byte(input);
	header.span_count = fuzz_byte(input) % (SMR_IOV_LIMIT + 2);
	header.datatype = fuzz_byte(input) % 20;
	header.atomic_op = fuzz_byte(input) % 20;
	header.id = ids[fuzz_byte(input) % 4];
	header.error = (uint32_t) fuzz_number(input);
	header.offset = fuzz_number(input);
	header.len = fuzz_number(input);
	*len = sizeof(header) +
	       make_body(input, &header, whole + sizeof(header));
	memcpy(whole, &header, sizeof(header));
	for (int flips = fuzz_byte(input) / 64; flips; flips--) {
		uint8_t at = fuzz_byte(input);

		whole[at] ^= fuzz_byte(input);
	}
	bytes = malloc(*len);
	memcpy(bytes, whole, *len);
	return bytes;
}

static void take(struct smr_net_link *link, const uint8_t *bytes, size_t len)
{
	struct smr_packet packet;

	if (smr_packet_parse(&packet, bytes, len))
		return;
	RIG_CHECK(packet.payload + packet.payload_len <= bytes + len);
	if (packet.header.kind < SMR_PACKET_HELLO)
		RIG_CHECK(!smr_net_deliver(&net->links, link, &packet));
}

static void lose(struct smr_net_link *link)
{
	struct fi_cq_err_entry done;

	smr_net_link_fail(&net->links, link, "the input has ended");
	while (link->conn)
		net->base.ops->progress(&net->base);
	fi_cancel(&endpoint.ep->fid, buffer);
	smr_messages_drop(endpoint.ctx);
	while (rig_poll(&endpoint, &done))
		;
	RIG_CHECK(!endpoint.ctx->ops_open && !net->pieces);
	RIG_CHECK(dlist_empty(&endpoint.ctx->conns));
	/* An endpoint remembers its lost peers, but a long run has millions. */
	hash_remove(&net->links.by_secret, &link->node);
	dlist_remove(&link->entry);
	free(link);
}

void fuzz_one(struct fuzz_input *input)
{
	struct smr_net_link *link;
	uint32_t ids[4];

	open_once();
	link = open_link();
	take(link, input->at, input->left);
	for (int i = 0; i < 4; i++)
		ids[i] = open_op(link->conn, i / 2 ? SMR_OP_READ : SMR_OP_MSG,
				 i % 2);
	RIG_CHECK(!fi_recv(endpoint.ep, buffer, BUFFER_SIZE, NULL,
			   FI_ADDR_UNSPEC, buffer));
	for (int i = 0; i < PACKETS && input->left; i++) {
		size_t len;
		uint8_t *bytes = make_packet(input, ids, &len);

		take(link, bytes, len);
		free(bytes);
	}
	lose(link);
}
