/* SPDX-License-Identifier: BSD-2-Clause */
/* Order, flow control and signs of life between two remote endpoints. */
#include "net/link.h"

#include "base/route.h"
#include "base/settings.h"

/* A request costs its length and a little more, so short ones count too. */
#define WINDOW ((uint32_t) 512 * 1024)
#define PACKET_COST 192

/* How far ahead of its turn a packet may arrive. */
#define EARLY_MAX 65536

#define PINGS_PER_TIMEOUT 4

/* A send to an absent peer is slow to fail. After this, only ticks retry it. */
#define EAGER_TICKS 5

/* A copy of a packet that cannot be delivered yet. */
struct kept_packet {
	struct dlist entry;
	struct smr_net_link *link;
	struct smr_packet packet;
	uint8_t payload[];
};

static uint32_t cost_of(size_t payload_len)
{
	return PACKET_COST + (uint32_t) payload_len;
}

static struct smr_packet_header *header_of(struct smr_post *post)
{
	return (struct smr_packet_header *) (void *) post->buf;
}

static void free_kept(struct dlist *list)
{
	dlist_foreach(list, struct kept_packet, kept, entry)
		free(kept);
	dlist_init(list);
}

static void drop_queue(struct smr_net_links *links, struct smr_net_link *link)
{
	dlist_foreach(&link->queue, struct smr_post, post, entry)
		smr_carrier_put_packet(&links->carrier, post);
	dlist_init(&link->queue);
	dlist_detach(&link->busy);
}

static void end(struct smr_net_links *links, struct smr_net_link *link,
		enum smr_conn_state state)
{
	link->state = state;
	dlist_remove(&link->entry);
	dlist_append(&links->ended, &link->entry);
}

static void hear_bye(struct smr_net_links *links, struct smr_net_link *link)
{
	links->farewells -= link->state == SMR_CONN_CLOSED && !link->heard_bye;
	link->heard_bye = true;
}

void smr_net_link_fail(struct smr_net_links *links, struct smr_net_link *link,
		       const char *reason)
{
	struct smr_name name;

	drop_queue(links, link);
	hear_bye(links, link);
	if (link->state != SMR_CONN_OPEN)
		return;
	end(links, link, SMR_CONN_DEAD);
	free_kept(&link->early);
	if (link->addr == FI_ADDR_NOTAVAIL)
		return;
	smr_route_name(&link->route, &name);
	smr_tell_user("lost %s on another machine: %s",
		      smr_label_of(&name, link->rank).text, reason);
}

void smr_net_link_forget_address(struct smr_net_links *links,
				 struct smr_net_link *link)
{
	drop_queue(links, link);
	hear_bye(links, link);
	if (link->addr != FI_ADDR_NOTAVAIL)
		smr_carrier_remove(&links->carrier, link->addr);
	link->addr = FI_ADDR_NOTAVAIL;
}

void smr_net_links_complain(struct smr_net_links *links, const char *fault)
{
	if (links->has_warned)
		SMR_WARN(EP_DATA, "dropped a packet that %s\n", fault);
	else
		smr_tell_user("dropped a packet from the network that %s; "
			      "check who else sends to this process's port",
			      fault);
	links->has_warned = true;
}

/* A peer that stops reading may take only a share of the carrier's queue. */
static bool may_send(const struct smr_net_links *links,
		     const struct smr_net_link *link)
{
	return link->addr != FI_ADDR_NOTAVAIL &&
	       link->sends <= links->carrier.send_room / 2;
}

static int transmit(struct smr_net_links *links, struct smr_net_link *link,
		    struct smr_post *post)
{
	struct smr_packet_header *header = header_of(post);
	int ret;

	if (!may_send(links, link))
		return -FI_EAGAIN;
	header->to = link->route.secret;
	header->from = links->route.secret;
	header->sequence = link->next_out;
	header->consumed = link->consumed;
	header->version = SMR_PACKET_VERSION;
	header->restraints = link->restraints_out;
	post->owner = link;
	ret = smr_carrier_send_packet(&links->carrier, post, link->addr);
	if (ret < 0) {
		if (ret != -FI_EAGAIN)
			smr_net_link_fail(links, link, fi_strerror(-ret));
		return ret;
	}
	link->sends += !ret;
	link->next_out++;
	link->reported = link->consumed;
	return 0;
}

static void flush(struct smr_net_links *links, struct smr_net_link *link)
{
	while (!dlist_empty(&link->queue)) {
		struct smr_post *post =
			dlist_first(&link->queue, struct smr_post, entry);
		int err;

		dlist_remove(&post->entry);
		err = transmit(links, link, post);
		if (err == -FI_EAGAIN) {
			dlist_append(link->queue.next, &post->entry);
			break;
		}
		if (err)
			smr_carrier_put_packet(&links->carrier, post);
	}
	if (dlist_empty(&link->queue) || link->silent_ticks >= EAGER_TICKS)
		dlist_detach(&link->busy);
	else if (dlist_empty(&link->busy))
		dlist_append(&links->busy, &link->busy);
}

struct smr_post *smr_net_link_compose(struct smr_net_links *links,
				      const struct smr_packet_header *header,
				      size_t body_len)
{
	struct smr_post *post = smr_carrier_get_packet(
		&links->carrier, sizeof(*header) + body_len);

	if (post)
		*header_of(post) = *header;
	return post;
}

static void say_hello(struct smr_net_links *links, struct smr_net_link *link)
{
	struct smr_packet_header header = {.kind = SMR_PACKET_HELLO,
					   .rank = links->rank};
	struct smr_post *post =
		smr_net_link_compose(links, &header, sizeof(links->route));

	link->said_hello = true;
	if (!post) {
		smr_net_link_fail(links, link, "no memory for a packet");
		return;
	}
	memcpy(post->buf + sizeof(header), &links->route, sizeof(links->route));
	dlist_append(&link->queue, &post->entry);
}

void smr_net_link_queue(struct smr_net_links *links, struct smr_net_link *link,
			struct smr_post *post)
{
	if (!post) {
		smr_net_link_fail(links, link, "no memory for a packet");
		return;
	}
	if (!link->said_hello && link->state == SMR_CONN_OPEN)
		say_hello(links, link);
	if (link->state != SMR_CONN_OPEN) {
		smr_carrier_put_packet(&links->carrier, post);
		return;
	}
	dlist_append(&link->queue, &post->entry);
	flush(links, link);
}

void smr_net_link_tell(struct smr_net_links *links, struct smr_net_link *link,
		       const struct smr_packet_header *header)
{
	smr_net_link_queue(links, link, smr_net_link_compose(links, header, 0));
}

static void tell_kind(struct smr_net_links *links, struct smr_net_link *link,
		      enum smr_packet_kind kind)
{
	smr_net_link_tell(links, link,
			  &(struct smr_packet_header){.kind = kind});
}

bool smr_net_link_has_room(struct smr_net_links *links,
			   struct smr_net_link *link)
{
	if (unlikely(!link->said_hello))
		say_hello(links, link);
	if (unlikely(!dlist_empty(&link->queue)))
		flush(links, link);
	return link->state == SMR_CONN_OPEN && dlist_empty(&link->queue) &&
	       link->sent - link->acked < WINDOW && may_send(links, link);
}

int smr_net_link_request(struct smr_net_links *links, struct smr_net_link *link,
			 struct smr_post *post)
{
	uint32_t cost =
		cost_of(post->len - sizeof(struct smr_packet_header) -
			header_of(post)->span_count * sizeof(struct smr_span));
	int err = transmit(links, link, post);

	if (err)
		smr_carrier_put_packet(&links->carrier, post);
	else
		link->sent += cost;
	return err ? -FI_EAGAIN : 0;
}

int smr_net_link_post_piece(struct smr_net_links *links,
			    struct smr_net_link *link, struct smr_post *post,
			    uint64_t tag)
{
	bool is_send = post->kind == SMR_POST_PIECE_OUT;
	int err;

	if (link->state != SMR_CONN_OPEN)
		return -SMR_EGONE;
	if (is_send && !may_send(links, link))
		return -FI_EAGAIN;
	post->owner = link;
	err = smr_carrier_post_piece(&links->carrier, post, link->addr, tag);
	if (err && err != -FI_EAGAIN)
		smr_net_link_fail(links, link, fi_strerror(-err));
	link->sends += is_send && !err;
	return err;
}

/* A peer that has heard nothing from us, and said nothing, needs no BYE. */
void smr_net_link_close(struct smr_net_links *links, struct smr_net_link *link)
{
	if (link->next_out || link->next_in) {
		tell_kind(links, link, SMR_PACKET_BYE);
	} else {
		drop_queue(links, link);
		link->heard_bye = true;
	}
	if (link->state != SMR_CONN_OPEN)
		return;
	links->farewells += !link->heard_bye;
	end(links, link, SMR_CONN_CLOSED);
}

static struct smr_net_link *find_or_add(struct smr_net_links *links,
					uint64_t secret)
{
	struct hash_node *node =
		hash_first(&links->by_secret, hash_mix(secret));
	struct smr_net_link *link;

	/* No two secrets have the same hash. */
	if (likely(node))
		return owner_of(node, struct smr_net_link, node);
	link = malloc(sizeof(*link));
	if (!link)
		return NULL;
	*link = (struct smr_net_link){.state = SMR_CONN_OPEN,
				      .route.secret = secret,
				      .addr = FI_ADDR_NOTAVAIL,
				      .rank = -1};
	dlist_init(&link->busy);
	dlist_init(&link->queue);
	dlist_init(&link->early);
	dlist_append(&links->open, &link->entry);
	hash_insert(&links->by_secret, &link->node, hash_mix(secret));
	return link;
}

static void learn_route(struct smr_net_links *links, struct smr_net_link *link,
			const struct smr_route *route)
{
	struct smr_name name;

	if (link->addr != FI_ADDR_NOTAVAIL || link->state != SMR_CONN_OPEN)
		return;
	link->route = *route;
	smr_route_name(route, &name);
	if (smr_name_is_remote(&name) &&
	    route->carrier_len == links->route.carrier_len &&
	    !smr_carrier_insert(&links->carrier, route, &link->addr))
		return;
	link->addr = FI_ADDR_NOTAVAIL;
	smr_tell_user("the carrier cannot use the address of %s; give all "
		      "machines the same FI_SMR_NETWORK",
		      name.text);
	smr_net_link_fail(links, link, "its address is of no use");
}

struct smr_net_link *smr_net_link_get(struct smr_net_links *links,
				      const struct smr_route *route)
{
	struct smr_net_link *link = find_or_add(links, route->secret);

	if (link)
		learn_route(links, link, route);
	return link;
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
		link->consumed += cost_of(packet->payload_len);
	if (links->deliver(links, link, packet)) {
		if (smr_packet_is_request(&packet->header))
			link->consumed -= cost_of(packet->payload_len);
		return false;
	}
	if (link->consumed - link->reported >= WINDOW / 2 &&
	    dlist_empty(&link->queue))
		tell_kind(links, link, SMR_PACKET_STATUS);
	return true;
}

static void greet(struct smr_net_links *links, struct smr_net_link *link,
		  const struct smr_packet *packet)
{
	struct smr_route route;

	memcpy(&route, packet->payload, sizeof(route));
	link->rank = MAX(packet->header.rank, -1);
	learn_route(links, link, &route);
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
		hear_bye(links, link);
		if (link->state == SMR_CONN_OPEN)
			smr_net_link_close(links, link);
	} else if (link->state != SMR_CONN_OPEN) {
		return;
	} else if (header->kind == SMR_PACKET_HELLO) {
		greet(links, link, packet);
	} else if (link->addr == FI_ADDR_NOTAVAIL) {
		smr_net_links_complain(links, "has no known sender");
	} else if (header->kind == SMR_PACKET_PING) {
		tell_kind(links, link, SMR_PACKET_STATUS);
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
		smr_net_links_complain(links, "is out of sequence");
	else
		keep(links, link, packet, after->next);
}

static void take_early(struct smr_net_links *links, struct smr_net_link *link,
		       bool delivers)
{
	while (!dlist_empty(&link->early) &&
	       !lead_of(link, packet_at(link->early.next))) {
		struct kept_packet *kept =
			dlist_first(&link->early, struct kept_packet, entry);

		dlist_remove(&kept->entry);
		take_in_turn(links, link, &kept->packet, delivers);
		free(kept);
	}
}

static void receive(struct smr_net_links *links, const struct smr_post *post,
		    bool delivers)
{
	struct smr_packet packet;
	const char *fault =
		smr_packet_parse(&packet, post->buf, post->received);
	struct smr_net_link *link;

	if (!fault && packet.header.to != links->route.secret)
		fault = "is not addressed to this endpoint";
	if (unlikely(fault)) {
		smr_net_links_complain(links, fault);
		return;
	}
	link = find_or_add(links, packet.header.from);
	if (unlikely(!link || link->state == SMR_CONN_DEAD || link->heard_bye))
		return;
	if (unlikely(lead_of(link, &packet))) {
		keep_early(links, link, &packet);
		return;
	}
	take_in_turn(links, link, &packet, delivers);
	take_early(links, link, delivers);
}

static void complete(struct smr_net_links *links, struct smr_post *post,
		     bool delivers)
{
	struct smr_net_link *link = post->owner;

	if (post->kind == SMR_POST_PACKET_IN) {
		if (!post->error)
			receive(links, post, delivers);
		else if (post->error == FI_ETRUNC)
			smr_net_links_complain(links, "is too long");
		smr_carrier_put_packet(&links->carrier, post);
		return;
	}
	link->sends -= post->kind != SMR_POST_PIECE_IN;
	if (post->error)
		smr_net_link_fail(links, link, fi_strerror(post->error));
	else if (post->kind == SMR_POST_PIECE_IN)
		link->silent_ticks = 0;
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
		flush(links, link);
	links->is_polling = false;
	return moved || count;
}

/* Ticks are counted, not seconds, so a job that was suspended loses nobody. */
static void watch(struct smr_net_links *links, struct smr_net_link *link)
{
	uint64_t limit = smr_settings.network_timeout * (SMR_SEC / SMR_TICK);

	if (!link->is_awaited && link->sent == link->acked &&
	    dlist_empty(&link->queue))
		link->silent_ticks = 0;
	else if (++link->silent_ticks > limit && limit)
		smr_net_link_fail(links, link,
				  "it has not answered; if it is only slow or "
				  "stopped, raise FI_SMR_NETWORK_TIMEOUT");
	else if (link->silent_ticks == limit / PINGS_PER_TIMEOUT)
		tell_kind(links, link, SMR_PACKET_PING);
	else
		flush(links, link);
}

void smr_net_links_tick(struct smr_net_links *links, uint64_t now)
{
	if (now < links->ticked_at + SMR_TICK)
		return;
	links->ticked_at = now < links->ticked_at + 2 * SMR_TICK ?
				   links->ticked_at + SMR_TICK :
				   now;
	links->ticks++;
	dlist_foreach(&links->open, struct smr_net_link, link, entry)
		watch(links, link);
	dlist_foreach(&links->busy, struct smr_net_link, link, busy)
		link->silent_ticks += link->state != SMR_CONN_OPEN;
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
		drop_queue(links, link);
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
