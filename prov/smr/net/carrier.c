/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls that smr makes on the network provider. */
#include "net/carrier.h"

#include <poll.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>

#include "base/fd.h"
#include "net/packet.h"
#include "net/tcp_listener.h"

#define POSTED_PACKETS 32
#define POSTED_PIECES 256
#define POSTED_SENDS 1024
#define SPARES_KEPT 32
#define FALSE_ALARMS_MAX 3
#define QUIET_POLLS 1024

static const size_t packet_sizes[SMR_PACKET_SIZES] = {
	1024,
	SMR_PACKET_OVERHEAD + SMR_INJECT_MAX,
	SMR_PACKET_OVERHEAD + SMR_PACKET_PAYLOAD_MAX,
};

/* A newer libfabric has a longer entry than our headers know. */
union error_entry {
	struct fi_cq_err_entry entry;
	char space[256];
};

#define CLOSE(object)                             \
	do {                                      \
		if (object)                       \
			fi_close(&(object)->fid); \
		(object) = NULL;                  \
	} while (0)

void smr_post_deregister(struct smr_post *post)
{
	CLOSE(post->mr);
}

/* Registers the buffer if the carrier needs that. No peer gets access. */
static int describe(struct smr_carrier *carrier, struct smr_post *post,
		    void **desc)
{
	int mode = carrier->info->domain_attr->mr_mode, err = 0;
	bool is_incoming = post->kind == SMR_POST_PACKET_IN ||
			   post->kind == SMR_POST_PIECE_IN;

	*desc = NULL;
	if (!(mode & FI_MR_LOCAL) || !post->len)
		return 0;
	if (post->mr_generation != carrier->generation)
		smr_post_deregister(post);
	if (!post->mr) {
		post->mr_generation = carrier->generation;
		err = fi_mr_reg(carrier->domain, post->buf,
				MAX(post->len, post->capacity),
				is_incoming ? FI_RECV : FI_SEND, 0,
				++carrier->next_key, 0, &post->mr, NULL);
		if (err) {
			post->mr = NULL;
			return err;
		}
		if (mode & FI_MR_ENDPOINT &&
		    !(err = fi_mr_bind(post->mr, &carrier->ep->fid, 0)))
			err = fi_mr_enable(post->mr);
	}
	if (err)
		smr_post_deregister(post);
	else
		*desc = fi_mr_desc(post->mr);
	return err;
}

static struct smr_post *create_packet(enum smr_post_kind kind, size_t capacity)
{
	struct smr_post *post = malloc(sizeof(*post) + capacity);

	if (post)
		*post = (struct smr_post){.buf = (uint8_t *) (post + 1),
					  .len = capacity,
					  .capacity = capacity,
					  .kind = kind};
	return post;
}

static void free_packets(struct dlist *list)
{
	dlist_foreach(list, struct smr_post, post, entry) {
		smr_post_deregister(post);
		free(post);
	}
	dlist_init(list);
}

static unsigned size_index(size_t len)
{
	unsigned index = 0;

	while (index < SMR_PACKET_SIZES - 1 && packet_sizes[index] < len)
		index++;
	return index;
}

struct smr_post *smr_carrier_get_packet(struct smr_carrier *carrier, size_t len)
{
	unsigned index = size_index(len);
	struct smr_post *post;

	if (carrier->spare_counts[index]) {
		post = owner_of(carrier->spares[index].prev, struct smr_post,
				entry);
		dlist_remove(&post->entry);
		carrier->spare_counts[index]--;
	} else {
		post = create_packet(SMR_POST_PACKET_OUT, packet_sizes[index]);
	}
	if (post)
		post->len = len;
	return post;
}

void smr_carrier_put_packet(struct smr_carrier *carrier, struct smr_post *post)
{
	unsigned index = size_index(post->capacity);

	if (post->kind == SMR_POST_PACKET_IN) {
		dlist_append(&carrier->unposted, &post->entry);
	} else if (carrier->spare_counts[index] < SPARES_KEPT) {
		dlist_append(&carrier->spares[index], &post->entry);
		carrier->spare_counts[index]++;
	} else {
		smr_post_deregister(post);
		free(post);
	}
}

static int hand_over(struct smr_carrier *carrier, struct smr_post *post,
		     fi_addr_t addr)
{
	uint64_t tag = post->tag & carrier->tag_mask;
	void *desc;
	int err = describe(carrier, post, &desc);

	if (err)
		return err;
	switch (post->kind) {
	case SMR_POST_PACKET_IN:
		return (int) fi_recv(carrier->ep, post->buf, post->len, desc,
				     FI_ADDR_UNSPEC, &post->context);
	case SMR_POST_PACKET_OUT:
		return (int) fi_send(carrier->ep, post->buf, post->len, desc,
				     addr, &post->context);
	case SMR_POST_PIECE_IN:
		return (int) fi_trecv(carrier->ep, post->buf, post->len, desc,
				      FI_ADDR_UNSPEC, tag, 0, &post->context);
	default:
		return (int) fi_tsend(carrier->ep, post->buf, post->len, desc,
				      addr, tag, &post->context);
	}
}

static int post_receives(struct smr_carrier *carrier)
{
	dlist_foreach(&carrier->unposted, struct smr_post, post, entry) {
		int err = hand_over(carrier, post, FI_ADDR_UNSPEC);

		if (err)
			return err;
		dlist_remove(&post->entry);
		dlist_append(&carrier->posted, &post->entry);
	}
	return 0;
}

/* The count that limits posts of this kind. Incoming packets need none. */
static size_t *room_for(struct smr_carrier *carrier,
			const struct smr_post *post)
{
	return post->kind == SMR_POST_PIECE_IN ? &carrier->piece_room :
						 &carrier->send_room;
}

static int post_counted(struct smr_carrier *carrier, struct smr_post *post,
			fi_addr_t addr)
{
	size_t *room = room_for(carrier, post);
	int err = *room ? hand_over(carrier, post, addr) : -FI_EAGAIN;

	if (err)
		return err;
	--*room;
	dlist_append(&carrier->posted, &post->entry);
	return 0;
}

int smr_carrier_send_packet(struct smr_carrier *carrier, struct smr_post *post,
			    fi_addr_t addr)
{
	int err;

	if (!carrier->ep)
		return -FI_ESHUTDOWN;
	if (post->len > carrier->info->tx_attr->inject_size)
		return post_counted(carrier, post, addr);
	err = (int) fi_inject(carrier->ep, post->buf, post->len, addr);
	if (err)
		return err;
	smr_carrier_put_packet(carrier, post);
	return 1;
}

int smr_carrier_post_piece(struct smr_carrier *carrier, struct smr_post *post,
			   fi_addr_t addr)
{
	if (!carrier->ep)
		return -FI_ESHUTDOWN;
	return post_counted(carrier, post, addr);
}

void smr_carrier_cancel(struct smr_carrier *carrier, struct smr_post *post)
{
	if (carrier->ep)
		fi_cancel(&carrier->ep->fid, &post->context);
}

size_t smr_carrier_cancel_incoming_pieces(struct smr_carrier *carrier)
{
	size_t count = 0;

	dlist_foreach(&carrier->posted, struct smr_post, post, entry) {
		if (post->kind == SMR_POST_PIECE_IN) {
			smr_carrier_cancel(carrier, post);
			count++;
		}
	}
	return count;
}

static struct smr_post *take_back(struct smr_carrier *carrier, void *context,
				  size_t received, int error)
{
	struct smr_post *post = owner_of(context, struct smr_post, context);

	dlist_remove(&post->entry);
	if (post->kind != SMR_POST_PACKET_IN)
		++*room_for(carrier, post);
	post->received = MIN(received, post->len);
	post->error = error;
	return post;
}

/* A failed fi_inject has no context. The silence of its peer will show it. */
static size_t poll_error(struct smr_carrier *carrier, struct smr_post **done)
{
	union error_entry error = {.space = ""};

	if (fi_cq_readerr(carrier->cq, &error.entry, 0) != 1)
		return 0;
	SMR_INFO(EP_DATA, "the carrier reports: %s\n",
		 fi_strerror(abs(error.entry.err)));
	dlist_foreach(&carrier->posted, struct smr_post, post, entry) {
		if (&post->context == error.entry.op_context) {
			*done = take_back(carrier, &post->context, 0,
					  error.entry.err ?
						  abs(error.entry.err) :
						  FI_EIO);
			return 1;
		}
	}
	return 0;
}

static size_t poll_cancelled(struct smr_carrier *carrier,
			     struct smr_post **done)
{
	size_t count = 0;

	dlist_foreach(&carrier->cancelled, struct smr_post, post, entry)
		if (count < SMR_CARRIER_BATCH)
			done[count++] = take_back(carrier, &post->context, 0,
						  FI_ECANCELED);
	return count;
}

size_t smr_carrier_poll(struct smr_carrier *carrier,
			struct smr_post *done[SMR_CARRIER_BATCH])
{
	struct fi_cq_msg_entry entries[SMR_CARRIER_BATCH];
	ssize_t count;

	if (unlikely(!carrier->ep || !dlist_empty(&carrier->cancelled)))
		return poll_cancelled(carrier, done);
	post_receives(carrier);
	count = fi_cq_read(carrier->cq, entries, SMR_CARRIER_BATCH);
	if (count == -FI_EAVAIL)
		return poll_error(carrier, done);
	if (count > 0)
		carrier->false_alarms = 0;
	for (ssize_t i = 0; i < count; i++)
		done[i] = take_back(carrier, entries[i].op_context,
				    entries[i].len, 0);
	return MAX(count, 0);
}

/*
 * In libfabric 1.17, fi_trywait of the provider "net" leaves the descriptor
 * readable after any completion. Only a blocking read clears it.
 */
static bool wait_fd_is_quiet(struct smr_carrier *carrier)
{
	struct pollfd query = {.fd = carrier->wait_fd, .events = POLLIN};
	struct fi_cq_msg_entry none;

	if (poll(&query, 1, 0) <= 0) {
		carrier->false_alarms = 0;
		return true;
	}
	if (++carrier->false_alarms >= FALSE_ALARMS_MAX)
		fi_cq_sread(carrier->cq, &none, 0, NULL, 1);
	return false;
}

bool smr_carrier_trywait(struct smr_carrier *carrier)
{
	struct fid *cq = &carrier->cq->fid;

	if (!carrier->ep || !dlist_empty(&carrier->cancelled))
		return dlist_empty(&carrier->cancelled);
	post_receives(carrier);
	return carrier->wait_fd < 0 ||
	       (fi_trywait(carrier->fabric, &cq, 1) != -FI_EAGAIN &&
		wait_fd_is_quiet(carrier));
}

int smr_carrier_insert(struct smr_carrier *carrier,
		       const struct smr_route *route, fi_addr_t *addr)
{
	/* The carrier decides how much it reads, so it gets room to spare. */
	uint64_t padded[32] = {0};

	memcpy(padded, route->carrier, route->carrier_len);
	return fi_av_insert(carrier->av, padded, 1, addr, 0, NULL) == 1 ?
		       0 :
		       -FI_EADDRNOTAVAIL;
}

void smr_carrier_remove(struct smr_carrier *carrier, fi_addr_t addr)
{
	fi_av_remove(carrier->av, &addr, 1, 0);
}

static int open_cq(struct smr_carrier *carrier, size_t size)
{
	struct fi_cq_attr attr = {.size = size,
				  .format = FI_CQ_FORMAT_MSG,
				  .wait_obj = FI_WAIT_FD};
	int err = fi_cq_open(carrier->domain, &attr, &carrier->cq, NULL);

	if (!err) {
		if (fi_control(&carrier->cq->fid, FI_GETWAIT,
			       &carrier->wait_fd))
			carrier->wait_fd = -1;
		return 0;
	}
	attr.wait_obj = FI_WAIT_NONE;
	carrier->cq = NULL;
	return fi_cq_open(carrier->domain, &attr, &carrier->cq, NULL);
}

static int open_endpoint(struct smr_carrier *carrier, struct fi_info *info)
{
	int err = fi_endpoint(carrier->domain, info, &carrier->ep, NULL);

	if (err)
		carrier->ep = NULL;
	if (!err)
		err = fi_ep_bind(carrier->ep, &carrier->av->fid, 0);
	if (!err)
		err = fi_ep_bind(carrier->ep, &carrier->cq->fid,
				 FI_TRANSMIT | FI_RECV);
	return err ? err : fi_enable(carrier->ep);
}

static int open_objects(struct smr_carrier *carrier, struct fi_info *info)
{
	struct fi_av_attr av_attr = {.type = info->domain_attr->av_type};
	int err = fi_fabric(info->fabric_attr, &carrier->fabric, NULL);

	if (!err)
		err = fi_domain(carrier->fabric, info, &carrier->domain, NULL);
	if (!err)
		err = fi_av_open(carrier->domain, &av_attr, &carrier->av, NULL);
	if (!err)
		err = open_cq(carrier, POSTED_PACKETS + carrier->piece_room +
					       carrier->send_room);
	return err ? err : open_endpoint(carrier, info);
}

static int create_packet_buffers(struct smr_carrier *carrier, size_t count)
{
	while (count--) {
		struct smr_post *post =
			create_packet(SMR_POST_PACKET_IN, carrier->packet_max);

		if (!post)
			return -FI_ENOMEM;
		dlist_append(&carrier->unposted, &post->entry);
	}
	return post_receives(carrier);
}

/* A layered provider can only open if FI_PROVIDER lets it see its base. */
static void explain_failure(const struct fi_info *info, int err)
{
	const char *name = info->fabric_attr->prov_name;
	int base = (int) strcspn(name, ";");

	if (name[base] && err == -FI_EINVAL)
		smr_tell_user("cannot open the carrier %s; set "
			      "FI_PROVIDER='smr,%.*s;smr' so that it finds "
			      "%.*s, or choose another with FI_SMR_NETWORK",
			      name, base, name, base, name);
	else
		smr_tell_user("cannot open the carrier %s in the domain %s: "
			      "%s; choose another with FI_SMR_NETWORK or "
			      "FI_SMR_NETWORK_DOMAIN",
			      name,
			      smr_quote(info->domain_attr->name, SIZE_MAX).text,
			      err == -FI_ETOOSMALL ? "its address is too long" :
						     smr_explain(err));
}

int smr_carrier_open(struct smr_carrier *carrier, struct fi_info *info,
		     struct smr_route *route)
{
	DEFER_CANCEL();
	size_t packets = MIN(info->rx_attr->size / 2, POSTED_PACKETS);
	uint64_t tag_format = info->ep_attr->mem_tag_format;
	size_t len = sizeof(route->carrier);
	int err;

	*carrier = (struct smr_carrier){
		.info = info,
		.wait_fd = -1,
		.packet_max = MIN(info->ep_attr->max_msg_size,
				  packet_sizes[SMR_PACKET_SIZES - 1]),
		.tag_mask = UINT64_MAX >>
			    (tag_format ? __builtin_clzll(tag_format) : 0),
		.send_room = MIN(info->tx_attr->size, POSTED_SENDS),
		.piece_room = MIN(info->rx_attr->size - packets, POSTED_PIECES),
	};
	dlist_init(&carrier->posted);
	dlist_init(&carrier->unposted);
	dlist_init(&carrier->cancelled);
	for (int i = 0; i < SMR_PACKET_SIZES; i++)
		dlist_init(&carrier->spares[i]);
	smr_fd_begin_open();
	err = open_objects(carrier, info);
	smr_fd_end_open();
	if (!err)
		err = fi_getname(&carrier->ep->fid, route->carrier, &len);
	if (!err)
		err = create_packet_buffers(carrier, packets);
	route->carrier_len = (uint8_t) len;
	if (err) {
		explain_failure(info, err);
		smr_carrier_close(carrier);
	}
	return err;
}

static void move_posts(struct dlist *to, struct dlist *from)
{
	dlist_foreach(from, struct smr_post, post, entry)
		dlist_append(to, &post->entry);
	dlist_init(from);
}

/* Registrations stay, since fi_mr(3) has them close after their endpoint. */
void smr_carrier_shut(struct smr_carrier *carrier)
{
	if (!carrier->ep)
		return;
	CLOSE(carrier->ep);
	move_posts(&carrier->cancelled, &carrier->posted);
	move_posts(&carrier->cancelled, &carrier->unposted);
}

/* A provider handles only some of its sockets in one poll. */
static void discard_completions(struct smr_carrier *carrier)
{
	for (int empty = 0; empty < QUIET_POLLS;) {
		union error_entry error = {.space = ""};
		struct fi_cq_msg_entry entry;
		ssize_t count = fi_cq_read(carrier->cq, &entry, 1);

		if (count == -FI_EAVAIL)
			count = fi_cq_readerr(carrier->cq, &error.entry, 0);
		empty += count <= 0;
	}
}

static bool has_address(const struct smr_carrier *carrier,
			const struct smr_route *route)
{
	struct smr_route actual;
	size_t len = sizeof(actual.carrier);

	return !fi_getname(&carrier->ep->fid, actual.carrier, &len) &&
	       len == route->carrier_len &&
	       !memcmp(actual.carrier, route->carrier, len);
}

int smr_carrier_reopen(struct smr_carrier *carrier,
		       const struct smr_route *route)
{
	DEFER_CANCEL();
	struct fi_info info = *carrier->info;
	struct smr_route address = *route;
	int err;

	smr_tcp_listener_shut_down(route);
	discard_completions(carrier);
	smr_carrier_shut(carrier);
	discard_completions(carrier);
	carrier->generation++;
	info.src_addr = address.carrier;
	info.src_addrlen = address.carrier_len;
	smr_fd_begin_open();
	err = open_endpoint(carrier, &info);
	smr_fd_end_open();
	if (!err && !has_address(carrier, route))
		err = -FI_EADDRNOTAVAIL;
	if (err)
		smr_carrier_shut(carrier);
	return err;
}

void smr_carrier_repost(struct smr_carrier *carrier, struct smr_post *post)
{
	dlist_remove(&post->entry);
	dlist_append(&carrier->unposted, &post->entry);
}

void smr_carrier_close(struct smr_carrier *carrier)
{
	DEFER_CANCEL();

	smr_carrier_shut(carrier);
	free_packets(&carrier->cancelled);
	free_packets(&carrier->unposted);
	for (int i = 0; i < SMR_PACKET_SIZES; i++)
		free_packets(&carrier->spares[i]);
	CLOSE(carrier->cq);
	CLOSE(carrier->av);
	CLOSE(carrier->domain);
	CLOSE(carrier->fabric);
}
