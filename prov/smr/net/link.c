/* SPDX-License-Identifier: BSD-2-Clause */
/* The sending side of a link, and how a link begins and ends. */
#include "net/link.h"

#include "base/route.h"

/* A send to an absent peer is slow to fail. After this, only ticks retry it. */
#define EAGER_TICKS 5

/* The most bytes that share a message, and that a waiting request has. */
#define SHARED_MAX 1024
#define WAITING_MAX (SMR_PACKET_OVERHEAD + SMR_IOV_LIMIT * sizeof(uint64_t))

static struct smr_packet_header *header_of(struct smr_post *post)
{
	return (struct smr_packet_header *) (void *) post->buf;
}

bool smr_net_post_is_hello(struct smr_post *post)
{
	return post->kind == SMR_POST_PACKET_OUT &&
	       header_of(post)->kind == SMR_PACKET_HELLO;
}

void smr_net_link_drop_queue(struct smr_net_links *links,
			     struct smr_net_link *link)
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

void smr_net_link_end_farewell(struct smr_net_links *links,
			       struct smr_net_link *link)
{
	links->farewells -= link->state == SMR_CONN_CLOSED && !link->heard_bye;
	link->heard_bye = true;
}

void smr_net_link_fail(struct smr_net_links *links, struct smr_net_link *link,
		       const char *reason)
{
	struct smr_name name;

	smr_net_link_drop_queue(links, link);
	smr_net_link_end_farewell(links, link);
	if (link->state != SMR_CONN_OPEN)
		return;
	end(links, link, SMR_CONN_DEAD);
	if (link->addr == FI_ADDR_NOTAVAIL)
		return;
	smr_route_name(&link->route, &name);
	smr_tell_user("lost %s on another machine: %s",
		      smr_label_of(&name, link->rank).text, reason);
}

void smr_net_link_forget_address(struct smr_net_links *links,
				 struct smr_net_link *link)
{
	smr_net_link_drop_queue(links, link);
	smr_net_link_end_farewell(links, link);
	if (link->addr != FI_ADDR_NOTAVAIL)
		smr_carrier_remove(&links->carrier, link->addr);
	link->addr = FI_ADDR_NOTAVAIL;
}

/* A peer that stops reading may take only a share of the carrier's queue. */
static bool may_send(const struct smr_net_links *links,
		     const struct smr_net_link *link)
{
	return link->addr != FI_ADDR_NOTAVAIL &&
	       link->sends <= links->carrier.send_room / 2;
}

static struct smr_packet_header *next_header(struct smr_packet_header *header)
{
	return header->words ?
		       (void *) ((uint64_t *) (void *) header + header->words) :
		       NULL;
}

static void describe_state(const struct smr_net_links *links,
			   const struct smr_net_link *link,
			   struct smr_packet_header *hello)
{
	hello->flags &= SMR_PACKET_ACK;
	if (!smr_net_link_is_confirmed(links, link))
		hello->flags |= SMR_PACKET_ACK;
	if (!smr_net_link_is_sending(link))
		hello->flags |= SMR_PACKET_IDLE;
	hello->epoch = links->epoch;
	hello->your_epoch = link->peer_epoch;
	hello->sent = link->next_out + link->pieces_sent;
	hello->received = link->next_in + link->pieces_received;
}

/* Whether nothing was under way, in either direction, as the HELLO was sent. */
static bool counts_agree(const struct smr_net_link *link,
			 const struct smr_packet_header *hello)
{
	return hello->flags & SMR_PACKET_IDLE &&
	       hello->sent == link->next_in + link->pieces_received &&
	       hello->received == link->next_out + link->pieces_sent;
}

static int transmit(struct smr_net_links *links, struct smr_net_link *link,
		    struct smr_post *post)
{
	bool is_hello = smr_net_post_is_hello(post);
	uint32_t sequence = is_hello ? 0 : link->next_out;
	int ret;

	/* A peer that has said BYE takes no part in a restart. */
	if (!may_send(links, link) || !(smr_net_link_is_ready(links, link) ||
					is_hello || link->heard_bye))
		return -FI_EAGAIN;
	if (is_hello)
		describe_state(links, link, header_of(post));
	for (struct smr_packet_header *header = header_of(post); header;
	     header = next_header(header)) {
		header->to = link->route.secret;
		header->from = links->route.secret;
		header->sequence = sequence++;
		header->consumed = link->consumed;
		header->version = SMR_PACKET_VERSION;
		header->restraints = link->restraints_out;
	}
	post->owner = link;
	ret = smr_carrier_send_packet(&links->carrier, post, link->addr);
	if (ret < 0) {
		/* A peer that restarts cannot be reached for a moment. */
		if (ret != -FI_EAGAIN && !(is_hello && link->heard_hello))
			smr_net_link_fail(links, link, fi_strerror(-ret));
		return ret;
	}
	link->sends += !ret;
	link->hello_sends += !ret && is_hello;
	link->sent_hello = true;
	if (!is_hello)
		link->next_out = sequence;
	link->reported = link->consumed;
	return 0;
}

void smr_net_link_flush(struct smr_net_links *links, struct smr_net_link *link)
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
	else
		smr_net_link_mark_busy(links, link);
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

static void queue_hello(struct smr_net_links *links, struct smr_net_link *link,
			uint8_t flags)
{
	struct smr_packet_header header = {
		.kind = SMR_PACKET_HELLO, .flags = flags, .rank = links->rank};
	struct smr_post *post;

	link->said_hello = true;
	smr_net_link_mark_busy(links, link);
	if (!dlist_empty(&link->queue)) {
		post = dlist_first(&link->queue, struct smr_post, entry);
		if (smr_net_post_is_hello(post)) {
			header_of(post)->flags |= flags;
			return;
		}
	}
	post = smr_net_link_compose(links, &header, sizeof(links->route));
	if (!post) {
		smr_net_link_fail(links, link, "no memory for a packet");
		return;
	}
	memcpy(post->buf + sizeof(header), &links->route, sizeof(links->route));
	dlist_append(link->queue.next, &post->entry);
}

void smr_net_link_say_hello(struct smr_net_links *links,
			    struct smr_net_link *link)
{
	queue_hello(links, link, 0);
}

void smr_net_link_ask_for_hello(struct smr_net_links *links,
				struct smr_net_link *link)
{
	queue_hello(links, link, SMR_PACKET_ACK);
}

/* If the carrier has lost a packet, a link answers but never drains. */
static bool is_stuck(const struct smr_net_links *links,
		     const struct smr_net_link *link,
		     const struct smr_packet_header *hello)
{
	return smr_epoch_is_draining(links->epoch) &&
	       link->drained_epoch != links->epoch &&
	       hello->received == link->peer_received;
}

void smr_net_link_hear_hello(struct smr_net_links *links,
			     struct smr_net_link *link,
			     const struct smr_packet *packet)
{
	const struct smr_packet_header *hello = &packet->header;
	struct smr_route route;

	if (!link->heard_hello) {
		link->heard_hello = true;
		link->next_in = 1;
		link->rank = MAX(hello->rank, -1);
		memcpy(&route, packet->payload, sizeof(route));
		smr_net_link_learn_route(links, link, &route);
	}
	if (link->state == SMR_CONN_DEAD || link->addr == FI_ADDR_NOTAVAIL)
		return;
	link->peer_epoch = MAX(link->peer_epoch, hello->epoch);
	link->confirmed_epoch = MAX(link->confirmed_epoch, hello->your_epoch);
	if (hello->your_epoch == links->epoch && counts_agree(link, hello))
		link->drained_epoch = links->epoch;
	if (!is_stuck(links, link, hello))
		link->silent_ticks = 0;
	link->peer_received = hello->received;
	links->pauses += smr_epoch_is_draining(hello->epoch);
	if (hello->flags & SMR_PACKET_ACK)
		smr_net_link_say_hello(links, link);
	else
		smr_net_link_mark_busy(links, link);
}

/* The last buffer of the queue, if a packet of this length can join it. */
static struct smr_post *find_shared(const struct smr_net_link *link, size_t len)
{
	struct smr_post *last;

	if (dlist_empty(&link->queue))
		return NULL;
	last = owner_of(link->queue.prev, struct smr_post, entry);
	return !smr_net_post_is_hello(last) &&
			       last->len % sizeof(uint64_t) == 0 &&
			       last->len + len <=
				       MIN(last->capacity, SHARED_MAX) ?
		       last :
		       NULL;
}

/* Each message costs the carrier much more than its bytes do. */
static void append(struct smr_net_links *links, struct smr_net_link *link,
		   struct smr_post *post)
{
	struct smr_post *shared = find_shared(link, post->len);
	struct smr_packet_header *last;

	smr_net_link_mark_busy(links, link);
	if (!shared) {
		dlist_append(&link->queue, &post->entry);
		return;
	}
	for (last = header_of(shared); last->words;)
		last = next_header(last);
	last->words = (shared->buf + shared->len - (uint8_t *) last) /
		      sizeof(uint64_t);
	memcpy(shared->buf + shared->len, post->buf, post->len);
	shared->len += post->len;
	smr_carrier_put_packet(&links->carrier, post);
}

void smr_net_link_queue(struct smr_net_links *links, struct smr_net_link *link,
			struct smr_post *post)
{
	if (!post) {
		smr_net_link_fail(links, link, "no memory for a packet");
		return;
	}
	if (!link->said_hello && link->state == SMR_CONN_OPEN)
		smr_net_link_say_hello(links, link);
	if (link->state != SMR_CONN_OPEN) {
		smr_carrier_put_packet(&links->carrier, post);
		return;
	}
	append(links, link, post);
	if (!links->is_polling)
		smr_net_link_flush(links, link);
}

void smr_net_link_tell(struct smr_net_links *links, struct smr_net_link *link,
		       const struct smr_packet_header *header)
{
	smr_net_link_queue(links, link, smr_net_link_compose(links, header, 0));
}

void smr_net_link_signal(struct smr_net_links *links, struct smr_net_link *link,
			 enum smr_packet_kind kind)
{
	smr_net_link_tell(links, link,
			  &(struct smr_packet_header){.kind = kind});
}

bool smr_net_link_has_room(struct smr_net_links *links,
			   struct smr_net_link *link, bool may_wait)
{
	bool can_share = may_wait && find_shared(link, WAITING_MAX);

	if (unlikely(!link->said_hello))
		smr_net_link_say_hello(links, link);
	if (!dlist_empty(&link->queue) && !can_share &&
	    link->silent_ticks < EAGER_TICKS)
		smr_net_link_flush(links, link);
	return link->state == SMR_CONN_OPEN &&
	       smr_net_link_is_ready(links, link) &&
	       (can_share || dlist_empty(&link->queue)) &&
	       link->sent - link->acked < SMR_NET_WINDOW &&
	       may_send(links, link);
}

int smr_net_link_request(struct smr_net_links *links, struct smr_net_link *link,
			 struct smr_post *post, bool may_wait)
{
	uint32_t cost = smr_net_cost_of(
		post->len - sizeof(struct smr_packet_header) -
		header_of(post)->span_count * sizeof(struct smr_span));

	if (may_wait) {
		append(links, link, post);
	} else if (transmit(links, link, post)) {
		smr_carrier_put_packet(&links->carrier, post);
		return -FI_EAGAIN;
	}
	link->sent += cost;
	return 0;
}

int smr_net_link_post_piece(struct smr_net_links *links,
			    struct smr_net_link *link, struct smr_post *post)
{
	bool is_send = post->kind == SMR_POST_PIECE_OUT;
	int err;

	if (link->state != SMR_CONN_OPEN)
		return -SMR_EGONE;
	if (is_send &&
	    !(may_send(links, link) && smr_net_link_is_ready(links, link)))
		return -FI_EAGAIN;
	post->owner = link;
	err = smr_carrier_post_piece(&links->carrier, post, link->addr);
	if (err && err != -FI_EAGAIN)
		smr_net_link_fail(links, link, fi_strerror(-err));
	link->sends += is_send && !err;
	link->pieces_sent += is_send && !err;
	return err;
}

/* A peer that has heard nothing from us, and said nothing, needs no BYE. */
void smr_net_link_close(struct smr_net_links *links, struct smr_net_link *link)
{
	if (link->sent_hello || link->heard_hello) {
		smr_net_link_signal(links, link, SMR_PACKET_BYE);
	} else {
		smr_net_link_drop_queue(links, link);
		link->heard_bye = true;
	}
	if (link->state != SMR_CONN_OPEN)
		return;
	links->farewells += !link->heard_bye;
	end(links, link, SMR_CONN_CLOSED);
}

struct smr_net_link *smr_net_link_find(struct smr_net_links *links,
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
				      .rank = -1,
				      .next_out = 1};
	dlist_init(&link->busy);
	dlist_init(&link->queue);
	dlist_init(&link->early);
	dlist_append(&links->open, &link->entry);
	hash_insert(&links->by_secret, &link->node, hash_mix(secret));
	return link;
}

void smr_net_link_learn_route(struct smr_net_links *links,
			      struct smr_net_link *link,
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
	struct smr_net_link *link = smr_net_link_find(links, route->secret);

	if (link)
		smr_net_link_learn_route(links, link, route);
	return link;
}
