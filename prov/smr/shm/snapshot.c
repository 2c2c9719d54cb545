/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/snapshot.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/message.h"
#include "shm/method/method.h"
#include "shm/setup/ctrl.h"

static_assert(SMR_FIGURE_SAR + SMR_METHOD_COUNT == SMR_FIGURE_NETWORK,
	      "each method has a figure, in the same order");

struct snapshot {
	struct smr_report *report;
	size_t listed[SMR_ITEM_KINDS];
};

static void list(struct snapshot *snapshot, struct smr_item item,
		 const struct smr_peer *peer)
{
	struct smr_report *report = snapshot->report;

	if (snapshot->listed[item.kind] == SMR_REPORT_LISTED) {
		report->omitted[item.kind]++;
		return;
	}
	if (peer)
		item.peer = peer->name;
	snapshot->listed[item.kind]++;
	report->items[report->item_count++] = item;
}

static void note_recv(struct snapshot *snapshot, const struct smr_recv *recv,
		      uint8_t op)
{
	struct smr_item item = {.kind = SMR_ITEM_RECV,
				.state = SMR_ITEM_POSTED,
				.is_tagged = op == SMR_OP_TAGGED,
				.tag = recv->match.tag,
				.ignore = recv->match.ignore,
				.len = recv->buffer.len};

	snapshot->report->figures[SMR_FIGURE_POSTED]++;
	list(snapshot, item, recv->match.source);
}

static void note_messages(struct snapshot *snapshot, const struct dlist *queue)
{
	uint64_t *figures = snapshot->report->figures;

	dlist_foreach(queue, struct smr_message, message, match.order) {
		const struct smr_envelope *envelope = &message->envelope;
		struct smr_item item = {
			.kind = SMR_ITEM_MESSAGE,
			.state = SMR_ITEM_WITH_SENDER,
			.is_tagged = envelope->op == SMR_OP_TAGGED,
			.tag = envelope->tag,
			.len = envelope->len,
		};

		if (message->match_state == SMR_MESSAGE_CLAIMED)
			item.state = SMR_ITEM_CLAIMED;
		else if (message->state == SMR_MESSAGE_HERE)
			item.state = SMR_ITEM_HERE;
		figures[SMR_FIGURE_UNEXPECTED]++;
		figures[SMR_FIGURE_UNEXPECTED_BYTES] += envelope->len;
		list(snapshot, item, envelope->source);
	}
}

static void note_srx(struct snapshot *snapshot, const struct smr_srx *srx)
{
	for (uint8_t op = 0; op < SMR_MESSAGE_OPS; op++) {
		dlist_foreach(&srx->posted[op].order, struct smr_recv, recv,
			      match.order)
			note_recv(snapshot, recv, op);
		note_messages(snapshot, &srx->unexpected[op].order);
	}
	note_messages(snapshot, &srx->claimed);
	snapshot->report->figures[SMR_FIGURE_HELD_BYTES] = srx->allowance.held;
}

static void note_peer(struct snapshot *snapshot, const struct smr_peer *peer)
{
	const struct smr_conn *conn = peer->conn;
	uint64_t *figures = snapshot->report->figures;
	struct smr_item item = {.kind = SMR_ITEM_PEER,
				.state = SMR_ITEM_ABSENT};

	if (conn) {
		item.state = conn->restraints & SMR_RESTRAIN_THROTTLED ?
				     SMR_ITEM_THROTTLED :
				     SMR_ITEM_CONNECTED;
		item.sent = conn->traffic.sent;
		item.received = conn->traffic.received;
		item.pending = conn->awaiting;
		figures[SMR_FIGURE_PEERS]++;
	} else if (peer->died) {
		item.state = SMR_ITEM_DEAD;
		figures[SMR_FIGURE_DEAD_PEERS]++;
	}
	list(snapshot, item, peer);
}

static void note_traffic(uint64_t *figures, const struct smr_shm *shm)
{
	const struct smr_ep_ctx *ctx = shm->base.ctx;
	struct smr_traffic traffic = smr_ep_ctx_traffic(ctx);
	const struct smr_shm_usage *usage = &shm->usage;
	uint64_t rest = traffic.sent + ctx->usage.accesses;

	figures[SMR_FIGURE_PENDING] = ctx->ops_open;
	figures[SMR_FIGURE_SENT] = traffic.sent;
	figures[SMR_FIGURE_SENT_BYTES] = traffic.sent_bytes;
	figures[SMR_FIGURE_RECEIVED] = traffic.received;
	figures[SMR_FIGURE_RECEIVED_BYTES] = traffic.received_bytes;
	figures[SMR_FIGURE_ACCESSES] = ctx->usage.accesses;
	figures[SMR_FIGURE_SERVED] = ctx->usage.served;
	figures[SMR_FIGURE_INJECT] = usage->pooled;
	figures[SMR_FIGURE_DIRECT] = usage->direct;
	figures[SMR_FIGURE_NETWORK] =
		ctx->usage.network_sent + ctx->usage.network_accesses;
	for (int method = 0; method < SMR_METHOD_COUNT; method++)
		figures[SMR_FIGURE_SAR + method] = usage->by_method[method];

	/* The fast path counts nothing more, so inline is what remains. */
	for (int way = SMR_FIGURE_INJECT; way < SMR_FIGURE_COUNT; way++)
		rest -= MIN(rest, figures[way]);
	figures[SMR_FIGURE_INLINE] = rest;
}

void smr_snapshot_give_if_due(struct smr_shm *shm)
{
	struct smr_ep_ctx *ctx = shm->base.ctx;
	struct snapshot snapshot = {0};

	if (likely(!smr_report_take_request(&shm->ep)))
		return;
	/* Without memory, the caller makes do with the outline. */
	snapshot.report = malloc(smr_report_size(SMR_REPORT_ITEMS));
	if (!snapshot.report)
		return;
	smr_report_begin(snapshot.report, &shm->ep);
	snapshot.report->is_full = true;
	note_traffic(snapshot.report->figures, shm);
	note_srx(&snapshot, ctx->srx);
	dlist_foreach(&ctx->map.linked, struct smr_peer, peer, entry)
		note_peer(&snapshot, peer);
	dlist_foreach(&ctx->map.unlinked, struct smr_peer, peer, entry)
		note_peer(&snapshot, peer);
	smr_ctrl_report(&shm->ep, snapshot.report);
	free(snapshot.report);
}

static void report_volume(const char *method, struct smr_volume volume)
{
	if (volume.messages)
		smr_log_report("sent %s %" PRIu64 " %" PRIu64, method,
			       volume.messages, volume.bytes);
}

/* The fast path counts no method, so inline is what remains. */
void smr_snapshot_log(const struct smr_shm *shm)
{
	struct smr_traffic total = smr_ep_ctx_traffic(shm->base.ctx);
	const struct smr_shm_usage *usage = &shm->usage;
	struct smr_volume network = {shm->base.ctx->usage.network_sent,
				     shm->base.ctx->usage.network_sent_bytes};
	struct smr_volume rest = {total.sent - network.messages -
					  usage->pooled_messages.messages,
				  total.sent_bytes - network.bytes -
					  usage->pooled_messages.bytes};

	for (int method = 0; method < SMR_METHOD_COUNT; method++) {
		report_volume(smr_methods[method].name,
			      usage->long_messages[method]);
		rest.messages -= usage->long_messages[method].messages;
		rest.bytes -= usage->long_messages[method].bytes;
	}
	report_volume("network", network);
	report_volume("inject", usage->pooled_messages);
	report_volume("inline", rest);
	smr_log_report("closed %" PRIu64 " %" PRIu64,
		       shm->base.ctx->usage.accesses, usage->fallbacks);
}
