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
static void *region, *buffer;

static void open_once(void)
{
	struct fid_mr *mr;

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

/* The body is made of numbers, as spans and the ends of buffers are. */
static uint8_t *make_packet(struct fuzz_input *input, const uint32_t ids[4],
			    size_t *len)
{
	struct smr_packet_header header = {.version = SMR_PACKET_VERSION};
	uint8_t *bytes;

	fuzz_read(input, &header.kind, 5);
	header.id = ids[fuzz_byte(input) % 4] + fuzz_byte(input) / 250;
	header.error = (uint32_t) fuzz_number(input);
	header.offset = fuzz_number(input);
	header.len = fuzz_number(input);
	*len = (sizeof(header) + fuzz_number(input)) % 10000;
	bytes = calloc(1, *len);
	memcpy(bytes, &header, MIN(*len, sizeof(header)));
	for (size_t at = sizeof(header); at + 8 <= MIN(*len, 200); at += 8) {
		uint64_t number = fuzz_number(input);

		memcpy(bytes + at, &number, sizeof(number));
	}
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
