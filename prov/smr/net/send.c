/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A short request goes to the carrier during the call, or is refused. So no
 * message that has completed waits here for the application to poll again.
 */
#include "net/send.h"

#include "base/settings.h"
#include "core/stall.h"
#include "mem/hmem/device.h"
#include "net/op.h"

/* Bounds the results that a target must hold for one initiator. */
#define ACCESSES_MAX 256

/* Up to here, a payload takes little more of a receiver than its header. */
#define SHORT_PAYLOAD 256

#define ACKED_LEVELS \
	(FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

/* A payload can stay here only if a completion will free its buffer. */
static bool is_held_back(const struct smr_net_conn *conn,
			 const struct smr_request *request)
{
	return conn->link->restraints_in & SMR_RESTRAIN_RENDEZVOUS &&
	       !smr_request_is_access(request) &&
	       request->len > SHORT_PAYLOAD &&
	       (request->flags & FI_COMPLETION ||
		conn->base.ctx->counters[SMR_CNTR_TYPE_SEND]);
}

static bool is_long(const struct smr_net_conn *conn,
		    const struct smr_request *request)
{
	size_t eager = MIN(MAX(smr_settings.eager_size, SMR_INJECT_MAX),
			   smr_net_payload_max(conn->net));

	if (request->op == SMR_OP_ATOMIC || request->flags & FI_INJECT)
		return false;
	return request->len > eager ||
	       (!request->done && is_held_back(conn, request));
}

static uint8_t flags_of(const struct smr_net_conn *conn,
			const struct smr_request *request)
{
	bool is_access = smr_request_is_access(request);
	uint64_t flags = request->flags;

	return (flags & FI_REMOTE_CQ_DATA ? SMR_PACKET_CQ_DATA : 0) |
	       (is_long(conn, request) ? SMR_PACKET_LONG : 0) |
	       (is_access || flags & ACKED_LEVELS ? SMR_PACKET_ACK : 0) |
	       (!is_access && flags & FI_MATCH_COMPLETE ? SMR_PACKET_MATCH :
							  0) |
	       (request->kind & FI_READ ? SMR_PACKET_FETCH : 0) |
	       (flags & FI_COMMIT_COMPLETE ? SMR_PACKET_COMMIT : 0) |
	       (flags & FI_FENCE ? SMR_PACKET_FENCE : 0);
}

static void list_ends(uint8_t *body, const struct iov_list *payload)
{
	uint64_t end = 0;

	for (size_t i = 0; i < SMR_IOV_LIMIT; i++) {
		end += i < payload->count ? payload->iov[i].iov_len : 0;
		memcpy(body + i * sizeof(end), &end, sizeof(end));
	}
}

static size_t payload_len(const struct smr_request *request, uint8_t flags)
{
	return flags & SMR_PACKET_LONG && request->payload.len ?
		       SMR_IOV_LIMIT * sizeof(uint64_t) :
		       request->payload.len;
}

/* False if a device fails to copy. */
static bool fill_payload(uint8_t *payload, const struct smr_request *request,
			 uint8_t flags)
{
	if (!request->payload.len)
		return true;
	if (!(flags & SMR_PACKET_LONG))
		return iov_gather(payload, &request->payload, 0,
				  request->payload.len, copy_cached);
	list_ends(payload, &request->payload);
	return true;
}

/* A long request cannot end without a poll, nor soon if others are open. */
static bool may_wait(const struct smr_net_conn *conn, uint8_t flags)
{
	return flags & SMR_PACKET_LONG && conn->base.awaiting;
}

static int transmit(struct smr_net_conn *conn,
		    const struct smr_request *request, uint8_t flags,
		    uint32_t id)
{
	struct smr_packet_header header = {
		.kind = request->op,
		.flags = flags,
		.span_count = request->span_count,
		.datatype = request->datatype,
		.atomic_op = request->atomic_op,
		.id = id,
		.tag = request->tag,
		.data = request->data,
		.len = request->len,
	};
	struct smr_net_links *links = &conn->net->links;
	size_t spans = request->span_count * sizeof(struct smr_span);
	struct smr_post *post = smr_net_link_compose(
		links, &header, spans + payload_len(request, flags));

	if (!post)
		return smr_out_of_memory("a packet");
	memcpy(post->buf + sizeof(header), request->spans, spans);
	if (fill_payload(post->buf + sizeof(header) + spans, request, flags))
		return smr_net_link_request(links, conn->link, post,
					    may_wait(conn, flags));
	smr_carrier_put_packet(&links->carrier, post);
	return -SMR_ECOPY;
}

static int send_awaited(struct smr_net_conn *conn,
			const struct smr_request *request, uint8_t flags)
{
	struct smr_net_op *op = smr_net_op_for(conn, request);
	int err;

	if (!op)
		return smr_out_of_memory("an operation");
	op->is_long = flags & SMR_PACKET_LONG;
	if (op->is_long && request->payload.len)
		smr_buf_from_list(&op->push.source, &request->payload);
	err = transmit(conn, request, flags, op->id);
	if (err) {
		smr_net_op_destroy(op);
		return err;
	}
	/* Another thread may be asleep, and this one may not poll. */
	if (may_wait(conn, flags))
		smr_conn_schedule(&conn->base);
	smr_net_op_launch(op);
	return 0;
}

static void count(struct smr_conn *conn, const struct smr_request *request)
{
	struct smr_usage *usage = &conn->ctx->usage;

	if (smr_request_is_access(request)) {
		usage->accesses++;
		usage->network_accesses++;
		return;
	}
	conn->traffic.sent++;
	conn->traffic.sent_bytes += request->len;
	usage->network_sent++;
	usage->network_sent_bytes += request->len;
}

static int send_locked(struct smr_net_conn *conn,
		       const struct smr_request *request)
{
	struct smr_tx_comp tx_comp = smr_tx_comp_for(request);
	uint8_t flags = flags_of(conn, request);
	int err;

	/* If the link has just ended, the next try is refused for good. */
	if (!smr_net_link_has_room(&conn->net->links, conn->link,
				   may_wait(conn, flags)))
		return -FI_EAGAIN;
	if (smr_request_is_access(request)) {
		if (conn->base.accesses >= ACCESSES_MAX)
			return -FI_EAGAIN;
	} else if (smr_restraints_refuse(conn->link->restraints_in,
					 flags & SMR_PACKET_LONG)) {
		return smr_stall_refuse(conn->base.ctx, SMR_STALL_THROTTLED,
					&conn->base);
	}
	if (flags & (SMR_PACKET_LONG | SMR_PACKET_ACK))
		return send_awaited(conn, request, flags);
	err = transmit(conn, request, flags, 0);
	if (!err)
		smr_tx_comp_write(conn->base.ctx, &tx_comp, 0);
	return err;
}

int smr_net_send(struct smr_conn *base, const struct smr_request *request)
{
	struct smr_net_conn *conn = smr_net_conn_of(base);
	struct smr_net *net = conn->net;
	int err;

	smr_net_lock(net);
	err = send_locked(conn, request);
	if (!err) {
		count(base, request);
	} else if (err == -FI_EAGAIN) {
		/* The caller may try again without reading any queue. */
		conn->link->is_awaited = true;
		smr_net_links_poll(&net->links, false);
	}
	net->has_sent = true;
	smr_net_unlock(net);
	return err;
}
