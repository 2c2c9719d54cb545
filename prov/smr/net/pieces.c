/* SPDX-License-Identifier: BSD-2-Clause */
/* Both sides of the transfer of a long payload. */
#include "net/pieces.h"
#include "mem/hmem/device.h"

#define PIECE_MAX ((size_t) 4 << 20)

/* Small enough to be still in the cache when it is copied. */
#define STAGED_PIECE_MAX ((size_t) 256 << 10)

#define PIECES_PER_PEER 32

struct piece {
	struct smr_post post;
	struct dlist entry;
	struct smr_net_conn *conn; /* NULL once nobody waits for it */
	struct smr_net_pull *pull; /* or else it is pushed */
	struct smr_net_push *push;
	size_t offset;
	bool is_staged;
	uint8_t stage[];
};

/* The buffer that holds the start of a range, if the carrier may have it. */
static struct iovec find_direct(const struct smr_buf *buf, size_t offset,
				size_t len)
{
	struct iov_list slice;

	if (buf->span_count || !iov_is_host(&buf->list))
		return (struct iovec){0};
	iov_slice(&slice, &buf->list, offset, len);
	return slice.iov[0];
}

static struct piece *create(struct smr_net_conn *conn, enum smr_post_kind kind,
			    struct iovec direct, size_t offset)
{
	bool is_staged = !direct.iov_base;
	struct piece *piece =
		malloc(sizeof(*piece) + (is_staged ? direct.iov_len : 0));

	if (!piece)
		return NULL;
	*piece = (struct piece){
		.post = {.kind = kind,
			 .buf = is_staged ? piece->stage : direct.iov_base,
			 .len = direct.iov_len},
		.conn = conn,
		.offset = offset,
		.is_staged = is_staged,
	};
	return piece;
}

static void destroy(struct piece *piece)
{
	smr_post_deregister(&piece->post);
	free(piece);
}

static int post(struct piece *piece)
{
	struct smr_net_conn *conn = piece->conn;
	int err = smr_net_link_post_piece(&conn->net->links, conn->link,
					  &piece->post);

	if (!err) {
		dlist_append(&conn->pieces, &piece->entry);
		conn->net->pieces++;
	}
	return err;
}

void smr_net_pull_init(struct smr_net_pull *pull, struct smr_net_conn *conn,
		       const struct smr_packet *packet)
{
	const struct smr_packet_header *header = &packet->header;

	*pull = (struct smr_net_pull){
		.conn = conn,
		.id = header->id,
		.needs_ack = header->flags & SMR_PACKET_ACK,
	};
	if (smr_packet_is_request(header) && header->flags & SMR_PACKET_LONG)
		memcpy(pull->ends, packet->ends, sizeof(pull->ends));
	dlist_init(&pull->entry);
}

static void settle_pull(struct smr_net_pull *pull)
{
	struct smr_net_conn *conn = pull->conn;

	if (pull->pieces || (!pull->error && pull->received < pull->dest.len))
		return;
	dlist_detach(&pull->entry);
	conn->base.receiving--;
	pull->done(pull);
}

static struct piece *next_piece(struct smr_net_pull *pull)
{
	const struct fi_info *info = pull->conn->net->links.carrier.info;
	size_t len = MIN(pull->dest.len - pull->asked,
			 MIN(info->ep_attr->max_msg_size, PIECE_MAX));
	struct iovec direct;

	for (int i = 0; i < SMR_IOV_LIMIT; i++)
		if (pull->ends[i] > pull->asked)
			len = MIN(len, pull->ends[i] - pull->asked);
	direct = find_direct(&pull->dest, pull->asked, len);
	/* Without any ends, the sender stages a region. */
	if (!direct.iov_base)
		direct.iov_len = MIN(len, STAGED_PIECE_MAX);
	else if (!pull->ends[SMR_IOV_LIMIT - 1])
		direct.iov_len = MIN(direct.iov_len, STAGED_PIECE_MAX);
	return create(pull->conn, SMR_POST_PIECE_IN, direct, pull->asked);
}

/* One silent peer may hold only a share of the carrier's receive queue. */
static bool may_ask(const struct smr_net_conn *conn)
{
	return conn->pieces_in < PIECES_PER_PEER &&
	       conn->pieces_in < conn->net->links.carrier.piece_room;
}

static bool ask(struct smr_net_pull *pull)
{
	struct smr_net_conn *conn = pull->conn;
	struct piece *piece = may_ask(conn) ? next_piece(pull) : NULL;

	if (!piece)
		return false;
	piece->pull = pull;
	piece->post.tag = conn->net->next_tag++;
	if (post(piece)) {
		destroy(piece);
		return false;
	}
	conn->pieces_in++;
	pull->pieces++;
	pull->asked += piece->post.len;
	if (pull->asked == pull->dest.len) {
		dlist_detach(&pull->entry);
		pull->said_last = !pull->needs_ack;
	}
	smr_net_tell(conn,
		     (struct smr_packet_header){
			     .kind = SMR_PACKET_GET,
			     .flags = pull->said_last ? SMR_PACKET_LAST : 0,
			     .id = pull->id,
			     .tag = piece->post.tag,
			     .offset = piece->offset,
			     .len = piece->post.len});
	return true;
}

bool smr_net_pieces_advance(struct smr_net_conn *conn)
{
	bool moved = false;

	dlist_foreach(&conn->unsent, struct piece, piece, entry) {
		dlist_remove(&piece->entry);
		if (post(piece)) {
			dlist_append(conn->unsent.next, &piece->entry);
			break;
		}
		moved = true;
	}
	while (!dlist_empty(&conn->pulls) &&
	       ask(dlist_first(&conn->pulls, struct smr_net_pull, entry)))
		moved = true;
	if (!dlist_empty(&conn->unsent) || !dlist_empty(&conn->pulls))
		smr_conn_schedule(&conn->base);
	return moved;
}

void smr_net_pull_start(struct smr_net_pull *pull)
{
	struct smr_net_conn *conn = pull->conn;

	conn->base.receiving++;
	if (!pull->dest.len) {
		settle_pull(pull);
		return;
	}
	dlist_append(&conn->pulls, &pull->entry);
	smr_net_pieces_advance(conn);
}

static bool copy_from_stage(struct piece *piece)
{
	struct smr_pin *pin = &piece->conn->base.ctx->pin;
	const struct smr_buf *dest = &piece->pull->dest;
	bool copied;

	smr_buf_pin(pin, dest);
	copied = smr_buf_write(dest, piece->offset, piece->stage,
			       piece->post.len);
	smr_buf_unpin(pin, dest);
	return copied;
}

static void fail_pull(struct smr_net_pull *pull, int err)
{
	pull->error = pull->error ? pull->error : err;
	dlist_detach(&pull->entry);
}

static void finish_pulled(struct piece *piece)
{
	struct smr_net_pull *pull = piece->pull;
	const struct smr_post *post = &piece->post;

	if (post->error)
		fail_pull(pull, SMR_EGONE);
	else if (post->received < post->len)
		/* Only the source of a read, which has no ends, is a region. */
		fail_pull(pull, pull->ends[SMR_IOV_LIMIT - 1] ?
					SMR_ECOPY :
					FI_EKEYREJECTED);
	else if (piece->is_staged && !copy_from_stage(piece))
		fail_pull(pull, smr_buf_error(&pull->dest));
	else
		pull->received += post->len;
	pull->conn->pieces_in--;
	pull->pieces--;
	settle_pull(pull);
}

static void settle_push(struct smr_net_push *push)
{
	if (push->is_over && !push->pieces)
		push->done(push);
}

void smr_net_push_end(struct smr_net_push *push, int err)
{
	push->is_over = true;
	push->error = push->error ? push->error : err;
	settle_push(push);
}

static void finish_pushed(struct piece *piece)
{
	struct smr_net_push *push = piece->push;

	if (piece->post.error)
		push->error = SMR_EGONE;
	push->pieces--;
	settle_push(push);
}

static void copy_to_stage(struct piece *piece)
{
	struct smr_pin *pin = &piece->conn->base.ctx->pin;
	const struct smr_buf *source = &piece->push->source;

	smr_buf_pin(pin, source);
	if (!smr_buf_read(source, piece->offset, piece->stage, piece->post.len,
			  copy_cached)) {
		piece->push->error = smr_buf_error(source);
		piece->post.len = 0;
	}
	smr_buf_unpin(pin, source);
}

int smr_net_push_piece(struct smr_net_conn *conn, struct smr_net_push *push,
		       const struct smr_packet_header *get)
{
	struct iovec direct = find_direct(&push->source, get->offset, get->len);
	struct piece *piece;

	if (direct.iov_len < get->len)
		direct = (struct iovec){.iov_len = get->len};
	piece = create(conn, SMR_POST_PIECE_OUT, direct, get->offset);
	if (!piece)
		return -FI_ENOMEM;
	piece->push = push;
	piece->post.tag = get->tag;
	if (piece->is_staged)
		copy_to_stage(piece);
	push->pieces++;
	push->is_over = get->flags & SMR_PACKET_LAST;
	dlist_append(&conn->unsent, &piece->entry);
	smr_net_pieces_advance(conn);
	return 0;
}

/* Reports the piece to its pull or push, and leaves it without either. */
static void release(struct piece *piece)
{
	dlist_remove(&piece->entry);
	if (piece->pull)
		finish_pulled(piece);
	else
		finish_pushed(piece);
	piece->conn = NULL;
}

void smr_net_pieces_finish(struct smr_net *net)
{
	dlist_foreach(&net->links.pieces, struct piece, piece, post.entry) {
		struct smr_net_conn *conn = piece->conn;

		dlist_remove(&piece->post.entry);
		smr_post_deregister(&piece->post);
		if (conn) {
			net->pieces--;
			release(piece);
			smr_net_pieces_advance(conn);
		}
		destroy(piece);
	}
}

/* Nobody need wait for a staged piece, since its memory is ours. */
void smr_net_pieces_cancel(struct smr_net_conn *conn)
{
	dlist_foreach(&conn->pieces, struct piece, piece, entry) {
		smr_carrier_cancel(&conn->net->links.carrier, &piece->post);
		if (piece->is_staged) {
			conn->net->pieces--;
			piece->post.error = FI_ECANCELED;
			release(piece);
		}
	}
}

void smr_net_pieces_abort(struct smr_net_conn *conn)
{
	dlist_foreach(&conn->unsent, struct piece, piece, entry) {
		piece->post.error = FI_ECANCELED;
		release(piece);
		destroy(piece);
	}
	dlist_foreach(&conn->pulls, struct smr_net_pull, pull, entry) {
		fail_pull(pull, SMR_EGONE);
		settle_pull(pull);
	}
}
