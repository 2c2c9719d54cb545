/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the carrier for all links: puts packets in order, and notices silence.
 */
#include "net/links.h"

#include "base/settings.h"
#include "net/restart.h"

/* How far ahead of its turn a packet may arrive. */
#define EARLY_MAX 65536

#define PINGS_PER_TIMEOUT 4
#define TICKS_PER_HELLO 3

/* A copy of a packet that cannot be delivered yet. */
struct kept_packet {
	struct dlist entry;
	struct smr_net_link *link;
	struct smr_packet packet;
	uint8_t payload[];
};

static void free_kept(struct dlist *list)
{
	dlist_foreach(list, struct kept_packet, kept, entry)
		free(kept);
	dlist_init(list);
}

void smr_net_links_warn_dropped(struct smr_net_links *links, const char *fault)
{
	if (links->has_warned)
		SMR_WARN(EP_DATA, "dropped a packet that %s\n", fault);
	else
		smr_tell_user("dropped a packet from the network that %s; "
			      "check who else sends to this process's port",
			      fault);
	links->has_warned = true;
}

/* Adds a copy of the packet before a place in a list. */
static void keep(struct smr_net_links *links, struct smr_net_link *link,
		 const struct smr_packet *packet, struct dlist *before)
{
	struct kept_packet *kept = malloc(sizeof(*kept) + packet->payload_len);

	if (!kept) {
		smr_net_link_fail(links, link, "no memory for its packets");
		return;
	}
	kept->link = link;
	kept->packet = *packet;
	kept->packet.payload = kept->payload;
	memcpy(kept->payload, packet->payload, packet->payload_len);
	dlist_append(before, &kept->entry);
}

/* The answer to a request can report it as taken, so it is counted first. */
static bool deliver(struct smr_net_links *links, struct smr_net_link *link,
		    const struct smr_packet *packet)
{
	if (smr_packet_is_request(&packet->header))
		link->consumed += smr_net_cost_of(packet->payload_len);
	if (links->deliver(links, link, packet)) {
		if (smr_packet_is_request(&packet->header))
			link->consumed -= smr_net_cost_of(packet->payload_len);
		return false;
	}
	if (link->consumed - link->reported >= SMR_NET_WINDOW / 2 &&
	    dlist_empty(&link->queue))
		smr_net_link_signal(links, link, SMR_PACKET_STATUS);
	return true;
}

static void take_in_turn(struct smr_net_links *links, struct smr_net_link *link,
			 const struct smr_packet *packet, bool delivers)
{
	const struct smr_packet_header *header = &packet->header;

	link->next_in++;
	link->silent_ticks = 0;
	link->restraints_in = header->restraints;
	if (header->consumed - link->acked <= link->sent - link->acked)
		link->acked = header->consumed;
	if (header->kind == SMR_PACKET_BYE) {
		smr_net_link_end_farewell(links, link);
		if (link->state == SMR_CONN_OPEN)
			smr_net_link_close(links, link);
	} else if (link->state != SMR_CONN_OPEN) {
		return;
	} else if (link->addr == FI_ADDR_NOTAVAIL) {
		smr_net_links_warn_dropped(links, "has no known sender");
	} else if (header->kind == SMR_PACKET_PING) {
		smr_net_link_signal(links, link, SMR_PACKET_STATUS);
	} else if (header->kind != SMR_PACKET_STATUS &&
		   (!delivers || !dlist_empty(&links->inbox) ||
		    !deliver(links, link, packet))) {
		keep(links, link, packet, &links->inbox);
	}
}

static uint32_t lead_of(const struct smr_net_link *link,
			const struct smr_packet *packet)
{
	return packet->header.sequence - link->next_in;
}

static const struct smr_packet *packet_at(struct dlist *entry)
{
	return &owner_of(entry, struct kept_packet, entry)->packet;
}

/* A carrier may complete a short packet before a longer, earlier one. */
static void keep_early(struct smr_net_links *links, struct smr_net_link *link,
		       const struct smr_packet *packet)
{
	uint32_t lead = lead_of(link, packet);
	struct dlist *after = link->early.prev;

	while (after != &link->early && lead_of(link, packet_at(after)) > lead)
		after = after->prev;
	if (lead >= EARLY_MAX ||
	    (after != &link->early && lead_of(link, packet_at(after)) == lead))
		smr_net_links_warn_dropped(links, "is out of sequence");
	else
		keep(links, link, packet, after->next);
}

static void take_early(struct smr_net_links *links, struct smr_net_link *link,
		       bool delivers)
{
	dlist_foreach(&link->early, struct kept_packet, kept, entry) {
		if (lead_of(link, &kept->packet))
			break;
		dlist_remove(&kept->entry);
		take_in_turn(links, link, &kept->packet, delivers);
		free(kept);
	}
}

static void take(struct smr_net_links *links, const struct smr_packet *packet,
		 bool delivers)
{
	struct smr_net_link *link =
		smr_net_link_find(links, packet->header.from);

	if (unlikely(!link || link->state == SMR_CONN_DEAD || link->heard_bye))
		return;
	if (unlikely(packet->header.kind == SMR_PACKET_HELLO)) {
		smr_net_link_hear_hello(links, link, packet);
	} else if (unlikely(lead_of(link, packet))) {
		keep_early(links, link, packet);
		return;
	} else {
		take_in_turn(links, link, packet, delivers);
	}
	take_early(links, link, delivers);
}

static void receive(struct smr_net_links *links, const struct smr_post *post,
		    bool delivers)
{
	const uint8_t *at = post->buf, *end = at + post->received;
	struct smr_packet packet;

	do {
		const char *fault = smr_packet_parse(&packet, at, end - at);

		if (!fault && packet.header.to != links->route.secret)
			fault = "is not addressed to this endpoint";
		if (unlikely(fault)) {
			smr_net_links_warn_dropped(links, fault);
			return;
		}
		take(links, &packet, delivers);
		at = packet.payload + packet.payload_len;
	} while (at != end);
}

static void complete(struct smr_net_links *links, struct smr_post *post,
		     bool delivers)
{
	struct smr_net_link *link = post->owner;

	if (post->kind == SMR_POST_PACKET_IN) {
		if (!post->error)
			receive(links, post, delivers);
		else if (post->error == FI_ETRUNC)
			smr_net_links_warn_dropped(links, "is too long");
		smr_carrier_put_packet(&links->carrier, post);
		return;
	}
	link->sends -= post->kind != SMR_POST_PIECE_IN;
	link->hello_sends -= smr_net_post_is_hello(post);
	if (post->error && !smr_net_post_is_hello(post)) {
		smr_net_link_fail(links, link, fi_strerror(post->error));
	} else if (post->kind == SMR_POST_PIECE_IN) {
		link->silent_ticks = 0;
		link->pieces_received++;
	}
	if (post->kind == SMR_POST_PACKET_OUT)
		smr_carrier_put_packet(&links->carrier, post);
	else
		dlist_append(&links->pieces, &post->entry);
}

static bool deliver_inbox(struct smr_net_links *links)
{
	bool moved = false;

	dlist_foreach(&links->inbox, struct kept_packet, kept, entry) {
		if (!deliver(links, kept->link, &kept->packet))
			break;
		dlist_remove(&kept->entry);
		free(kept);
		moved = true;
	}
	return moved;
}

bool smr_net_links_poll(struct smr_net_links *links, bool delivers)
{
	struct smr_post *done[SMR_CARRIER_BATCH];
	size_t count;
	bool moved;

	if (links->is_polling)
		return false;
	links->is_polling = true;
	moved = delivers && deliver_inbox(links);
	count = smr_carrier_poll(&links->carrier, done);
	for (size_t i = 0; i < count; i++)
		complete(links, done[i], delivers);
	dlist_foreach(&links->busy, struct smr_net_link, link, busy)
		smr_net_link_flush(links, link);
	links->is_polling = false;
	return moved || count;
}

/* A restart holds traffic up, so its HELLOs are repeated at every tick. */
static bool should_repeat_hello(const struct smr_net_links *links,
				const struct smr_net_link *link)
{
	if (!link->sent_hello)
		return false;
	if (!link->heard_hello)
		return link->silent_ticks % TICKS_PER_HELLO == 0;
	return smr_epoch_is_draining(links->epoch) ||
	       !smr_net_link_is_confirmed(links, link);
}

/* Ticks are counted, not seconds, so a job that was suspended loses nobody. */
static void watch(struct smr_net_links *links, struct smr_net_link *link)
{
	uint64_t limit = smr_settings.network_timeout * (SMR_SEC / SMR_TICK);
	bool awaits_hello =
		link->said_hello && !smr_net_link_is_ready(links, link);

	if (!link->is_awaited && !awaits_hello && link->sent == link->acked &&
	    dlist_empty(&link->queue))
		link->silent_ticks = 0;
	else if (++link->silent_ticks > limit && limit)
		smr_net_link_fail(links, link,
				  "it has not answered; if it is only slow or "
				  "stopped, raise FI_SMR_NETWORK_TIMEOUT");
	else if (should_repeat_hello(links, link))
		smr_net_link_ask_for_hello(links, link);
	else if (link->silent_ticks == limit / PINGS_PER_TIMEOUT &&
		 !awaits_hello)
		smr_net_link_signal(links, link, SMR_PACKET_PING);
	else
		smr_net_link_flush(links, link);
}

void smr_net_links_tick(struct smr_net_links *links, uint64_t now)
{
	if (now < links->ticked_at + SMR_TICK)
		return;
	links->ticked_at = now < links->ticked_at + 2 * SMR_TICK ?
				   links->ticked_at + SMR_TICK :
				   now;
	links->ticks++;
	smr_net_restart_advance(links);
	dlist_foreach(&links->open, struct smr_net_link, link, entry)
		watch(links, link);
	dlist_foreach(&links->busy, struct smr_net_link, link, busy)
		link->silent_ticks += link->state != SMR_CONN_OPEN;
}

void smr_net_links_retire(struct smr_net_links *links,
			  struct smr_net_link *link)
{
	free_kept(&link->early);
	dlist_remove(&link->entry);
	dlist_append(&links->forgotten, &link->entry);
}

void smr_net_links_drop_inbox(struct smr_net_links *links)
{
	free_kept(&links->inbox);
}

int smr_net_links_open(struct smr_net_links *links, struct fi_info *info,
		       struct smr_route *route)
{
	int err;

	*links = (struct smr_net_links){.rank = -1};
	dlist_init(&links->open);
	dlist_init(&links->busy);
	dlist_init(&links->forgotten);
	dlist_init(&links->inbox);
	dlist_init(&links->pieces);
	dlist_init(&links->ended);
	err = smr_carrier_open(&links->carrier, info, route);
	links->route = *route;
	return err;
}

static void free_links(struct smr_net_links *links, struct dlist *list)
{
	dlist_foreach(list, struct smr_net_link, link, entry) {
		smr_net_link_drop_queue(links, link);
		free_kept(&link->early);
		free(link);
	}
}

void smr_net_links_destroy(struct smr_net_links *links)
{
	smr_carrier_shut(&links->carrier);
	free_kept(&links->inbox);
	free_links(links, &links->open);
	free_links(links, &links->ended);
	free_links(links, &links->forgotten);
	hash_destroy(&links->by_secret);
	smr_carrier_close(&links->carrier);
}
