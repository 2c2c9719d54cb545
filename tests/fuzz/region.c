/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A damaged peer. The input is a script in which a victim posts operations and
 * polls, while its peer forges commands, responses and jobs, and scribbles on
 * all that the two share. Each buffer is a heap block that is freed when its
 * operation completes, so ASan sees a stray or late access. In the end every
 * operation has completed once, and a bystander is still heard.
 */
#include <rdma/fi_atomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

#include "fuzz.h"
#include "mem/atomic_op.h"
#include "shm/buf_ref.h"
#include "shm/command.h"
#include "shm/conn_mgr.h"
#include "shm/poll.h"
#include "shm/wire/copy_chunk.h"

#define BUFFER_MAX 70000
#define MEMORY_SIZE 20000
#define KEY 1
#define WORDS_SIZE 24
#define WORDS_KEY 2
#define IDS 4
#define TAIL_MAX 1000
#define BYSTANDER_TAG 0xb157a2de2b157a2d

struct buffer {
	struct dlist entry;
	bool is_multi;
	char *bytes;
};

struct party {
	struct rig rig;
	struct rig_route to_other;
	struct fid_mr *mr;
	struct iovec memory[2];
	struct fid_mr *words_mr;
	void *words; /* one buffer, as the fast path wants */
};

static struct party victim, rogue;
static struct rig bystander;
static struct dlist buffers = {&buffers, &buffers};
static struct smr_key_entry *rogue_key;
static int cma_error;

/* The rogue's address space is make-believe: only our side is touched. */
static ssize_t fake_cma(const struct iovec *local, unsigned long count)
{
	ssize_t total = 0;

	for (; count && !cma_error; count--, local++) {
		memset(local->iov_base, 0, local->iov_len);
		total += (ssize_t) local->iov_len;
	}
	errno = cma_error;
	return cma_error ? -1 : total;
}

ssize_t process_vm_readv(pid_t pid, const struct iovec *local,
			 unsigned long local_count, const struct iovec *remote,
			 unsigned long remote_count, unsigned long flags)
{
	return fake_cma(local, local_count);
}

ssize_t process_vm_writev(pid_t pid, const struct iovec *local,
			  unsigned long local_count, const struct iovec *remote,
			  unsigned long remote_count, unsigned long flags)
{
	return fake_cma(local, local_count);
}

static struct buffer *buffer_create(size_t len)
{
	struct buffer *buffer = calloc(1, sizeof(*buffer));

	RIG_CHECK(buffer && (buffer->bytes = calloc(1, len)));
	dlist_append(&buffers, &buffer->entry);
	return buffer;
}

static void buffer_free(struct buffer *buffer)
{
	dlist_remove(&buffer->entry);
	free(buffer->bytes);
	free(buffer);
}

static void victim_poll(struct fuzz_input *input)
{
	struct fi_cq_err_entry done;

	while (rig_poll(&victim.rig, &done)) {
		struct buffer *buffer = done.op_context;

		if (buffer && (!buffer->is_multi || done.flags & FI_MULTI_RECV))
			buffer_free(buffer);
	}
}

static void victim_receive(struct fuzz_input *input)
{
	size_t len = fuzz_number(input) % BUFFER_MAX;
	struct buffer *buffer = buffer_create(len);
	struct iovec iov = {buffer->bytes, len};
	struct fi_msg msg = {&iov, NULL, 1, victim.to_other.addr, buffer, 0};
	uint8_t kind = fuzz_byte(input) % 3;

	buffer->is_multi = kind == 1;
	if (kind == 2 ? fi_trecv(victim.rig.ep, buffer->bytes, len, NULL,
				 msg.addr, 0, UINT8_MAX, buffer) :
			fi_recvmsg(victim.rig.ep, &msg,
				   buffer->is_multi ? FI_MULTI_RECV : 0))
		buffer_free(buffer);
}

static ssize_t initiate(uint8_t kind, struct buffer *buffer, size_t len)
{
	static const uint64_t flags[] = {0, FI_DELIVERY_COMPLETE, FI_FENCE};
	struct iovec iov = {buffer->bytes, len};
	fi_addr_t addr = victim.to_other.addr;
	struct fi_msg msg = {&iov, NULL, 1, addr, buffer, 0};
	struct fid_ep *ep = victim.rig.ep;

	switch (kind % 6) {
	case 3:
		return fi_read(ep, buffer->bytes, len, NULL, addr, 0, KEY,
			       buffer);
	case 4:
		return fi_write(ep, buffer->bytes, len, NULL, addr, 0, KEY,
				buffer);
	case 5:
		return fi_fetch_atomic(ep, buffer->bytes, len, NULL,
				       buffer->bytes, NULL, addr, 0, KEY,
				       FI_UINT8, FI_SUM, buffer);
	default:
		return fi_sendmsg(ep, &msg, flags[kind % 6]);
	}
}

static void victim_initiate(struct fuzz_input *input)
{
	uint8_t kind = fuzz_byte(input);
	size_t len = fuzz_number(input) % BUFFER_MAX * (kind < 224 ? 1 : 16);
	struct buffer *buffer = buffer_create(len);

	if (initiate(kind, buffer, len))
		buffer_free(buffer);
}

static void victim_doze(struct fuzz_input *input)
{
	smr_ep_ctx_trywait(victim.rig.ctx);
}

static void victim_tick(struct fuzz_input *input)
{
	rig_tick(&victim.rig);
}

/* The first damage ends the peer, so most choices keep to what is sound. */
static uint64_t mostly(struct fuzz_input *input, uint64_t sound)
{
	return fuzz_byte(input) < 252 ? sound : fuzz_number(input);
}

/* An operation of the victim's that is open, or IDS if there is none. */
static uint16_t open_id(struct fuzz_input *input)
{
	unsigned first = fuzz_byte(input);

	for (unsigned i = 0; i < IDS; i++)
		if (bufpool_at(&victim.rig.shm->ops, (first + i) % IDS))
			return (first + i) % IDS;
	return IDS;
}

static uint8_t sound_flags(uint8_t op, uint8_t wanted)
{
	uint8_t flags = wanted | SMR_SLOT_DETAIL | SMR_SLOT_ACK;

	if (op > SMR_OP_WRITE)
		flags &= ~SMR_SLOT_LONG;
	return flags & SMR_SLOT_LONG ? flags & ~SMR_SLOT_POOLED : flags;
}

static void read_access(struct fuzz_input *input, struct smr_command *command)
{
	struct smr_detail *detail = &command->detail;

	detail->datatype = mostly(input, fuzz_byte(input) % FI_FLOAT);
	detail->atomic_op = mostly(input, fuzz_byte(input) % FI_ATOMIC_READ);
	if (command->op == SMR_OP_ATOMIC)
		detail->len = mostly(input, detail->len % 512 & ~7);
	detail->spans = 1 + fuzz_byte(input) % SMR_IOV_LIMIT;
	for (unsigned i = 0; i < detail->spans; i++)
		command->span_space[i] = (struct smr_span){
			fuzz_number(input), mostly(input, detail->len / 4),
			mostly(input, KEY)};
}

/* Now and then names the bulk pool while it is not open. */
static void read_buf_ref(struct fuzz_input *input, struct smr_detail *detail)
{
	bool bulk = smr_region_bulk(&victim.rig.shm->ep.region) ||
		    !(fuzz_byte(input) % 8);
	unsigned count = SMR_POOL_BUFFERS + (bulk ? SMR_BULK_BUFFERS : 0);
	size_t places;

	detail->buffer = mostly(input, fuzz_byte(input) % count);
	places = smr_pool_buffer_size(detail->buffer) / SMR_BUF_REF_UNIT;
	detail->buffer_kib = mostly(input, fuzz_byte(input) % places);
}

static void read_command(struct fuzz_input *input, struct smr_command *command)
{
	struct smr_detail *detail = &command->detail;

	*command = (struct smr_command){.spans = command->span_space};
	command->op = mostly(input, fuzz_byte(input) % SMR_OP_REPLY);
	command->flags =
		mostly(input, sound_flags(command->op, fuzz_byte(input)));
	command->tag = fuzz_byte(input) % 2 ? fuzz_number(input) : 0;
	command->data = fuzz_byte(input);
	detail->len = fuzz_number(input);
	if (command->op != SMR_OP_READ && !(command->flags & SMR_SLOT_LONG))
		detail->len = mostly(input, detail->len % TAIL_MAX);
	detail->id = fuzz_byte(input) % IDS;
	detail->method = mostly(input, fuzz_byte(input) % SMR_METHOD_COUNT);
	detail->eager = mostly(input, fuzz_byte(input) % 4);
	if (command->flags & SMR_SLOT_POOLED)
		read_buf_ref(input, detail);
	if (command->op >= SMR_OP_WRITE && command->op <= SMR_OP_RMA_NOTIFY)
		read_access(input, command);
	if (command->op == SMR_OP_DATA && !(fuzz_byte(input) % 4))
		command->op = SMR_OP_REPLY;
}

static void publish(const struct smr_command *command, size_t tail,
		    struct smr_range start_of_tail)
{
	struct smr_producer *ring = &rogue.to_other.conn->tx.ring;
	struct smr_slot *slot =
		smr_producer_reserve(ring, SMR_RING_COMMAND_SLOTS);

	if (!slot)
		return;
	memcpy(smr_command_write(slot, command, tail % TAIL_MAX),
	       &start_of_tail, sizeof(start_of_tail));
	smr_producer_publish(ring, smr_ring_slots_for(slot->size));
	smr_link_notify(&rogue.to_other.conn->link);
}

static void forge_command(struct fuzz_input *input)
{
	struct smr_command command;
	struct smr_range range;
	size_t tail;

	read_command(input, &command);
	range = (struct smr_range){4096, command.detail.len};
	tail = command.op == SMR_OP_READ || command.op == SMR_OP_RMA_NOTIFY ?
		       0 :
		       command.detail.len;
	if (command.flags & SMR_SLOT_LONG)
		tail = sizeof(range);
	publish(&command, mostly(input, tail), range);
}

/* Gives how many operands a sound command of this kind carries. */
static size_t read_word_atomic(struct fuzz_input *input,
			       struct smr_command *command)
{
	struct smr_detail *detail = &command->detail;
	bool compares;

	detail->datatype = mostly(input, fuzz_byte(input) % FI_LONG_DOUBLE);
	detail->atomic_op = mostly(input, fuzz_byte(input) % (FI_MSWAP + 1));
	detail->len = mostly(input, smr_atomic_width(detail->datatype));
	compares = smr_atomic_valid(detail->datatype, detail->atomic_op,
				    SMR_ATOMIC_COMPARE);
	if (compares || detail->atomic_op == FI_ATOMIC_READ ||
	    fuzz_byte(input) % 2)
		command->flags |= SMR_SLOT_FETCH;
	return (detail->atomic_op != FI_ATOMIC_READ) + compares;
}

/* An access of about a word, in or just beyond a short region. */
static void forge_word(struct fuzz_input *input)
{
	struct smr_command command = {
		.op = SMR_OP_WRITE + fuzz_byte(input) % 3,
		.flags = SMR_SLOT_DETAIL | SMR_SLOT_ACK,
		.detail = {.spans = 1, .len = 1 + fuzz_byte(input) % 9}};
	struct smr_span span = {.addr = fuzz_byte(input) % (WORDS_SIZE + 2)};
	size_t operands = command.op == SMR_OP_WRITE;
	struct smr_range values;

	if (command.op == SMR_OP_ATOMIC)
		operands = read_word_atomic(input, &command);
	else if (command.op == SMR_OP_READ)
		command.flags |= SMR_SLOT_FETCH;
	command.op = mostly(input, command.op);
	command.flags = mostly(input, command.flags);
	span.addr = mostly(input, span.addr);
	span.key = mostly(input, WORDS_KEY);
	command.spans = &span;
	values = (struct smr_range){fuzz_number(input), fuzz_byte(input)};
	publish(&command, mostly(input, operands * command.detail.len), values);
}

/* What the victim's service thread does for a busy sender, and in a crowd. */
static void change_bulk_pool(struct fuzz_input *input)
{
	struct smr_region *region = &victim.rig.shm->ep.region;

	smr_service_lock();
	region->has_many_peers |= !(fuzz_byte(input) % 4);
	smr_region_open_bulk(region);
	smr_region_review_bulk(region);
	smr_service_unlock();
}

/* Has a buffer of the bulk pool held by the rogue, or by anybody. */
static void forge_owner(struct fuzz_input *input)
{
	struct smr_bulk_pool *bulk =
		smr_region_bulk(&victim.rig.shm->ep.region);
	unsigned buffer = fuzz_byte(input) % SMR_BULK_BUFFERS;
	uint32_t holder = mostly(input, rogue.to_other.conn->tx.pool.holder);

	if (bulk)
		atomic_store_explicit(&bulk->owners[buffer].holder, holder,
				      memory_order_relaxed);
}

static void forge_response(struct fuzz_input *input)
{
	struct smr_resp answer = {.id = open_id(input)};
	uint8_t code = fuzz_byte(input);

	answer.code = code % 4;
	answer.value = fuzz_number(input);
	if (code >= 240)
		smr_response_ack_all(rogue.to_other.conn->link.out.channel,
				     answer.value);
	else if (mostly(input, answer.id != IDS))
		smr_shm_respond(rogue.to_other.conn, answer);
}

/* Offers the victim a job, or reports on one that the victim has offered. */
static void forge_chunk(struct fuzz_input *input)
{
	struct smr_link *link = &rogue.to_other.conn->link;
	uint8_t which = fuzz_byte(input);
	struct smr_channel *channel =
		which & 128 ? link->in : link->out.channel;
	struct smr_copy_chunk *chunk =
		&channel->chunks[which % SMR_COPY_CHUNKS];

	chunk->id = open_id(input);
	chunk->offset = fuzz_number(input);
	chunk->dest = (struct smr_range){4096, fuzz_number(input)};
	smr_chunk_set(chunk, fuzz_byte(input) % (SMR_CHUNK_FAILED + 2));
	smr_link_notify(link);
}

static void scribble(struct fuzz_input *input)
{
	struct smr_link *link = &rogue.to_other.conn->link;
	const size_t control = offsetof(struct smr_channel, slots) -
			       offsetof(struct smr_channel, rx_flags);
	const struct iovec areas[] = {
		{link->out.channel->slots, 4 * sizeof(struct smr_slot)},
		{link->out.channel, sizeof(struct smr_channel)},
		{&link->out.channel->rx_flags, control},
		{link->out.header, sizeof(struct smr_header)},
		{&link->in->rx_flags, control},
		{rogue.rig.shm->header, sizeof(struct smr_header)},
		{rogue_key, sizeof(*rogue_key)},
	};
	struct iovec area = areas[fuzz_byte(input) % ARRAY_SIZE(areas)];
	size_t at =
		(fuzz_byte(input) + 256 * fuzz_number(input)) % area.iov_len;
	size_t len = 1 + fuzz_byte(input) % 8;

	fuzz_read(input, (char *) area.iov_base + at,
		  MIN(len, area.iov_len - at));
}

static void break_cma(struct fuzz_input *input)
{
	static const int errors[] = {0, EFAULT, EPERM};

	cma_error = errors[fuzz_byte(input) % ARRAY_SIZE(errors)];
}

static void (*const steps[])(struct fuzz_input *input) = {
	victim_poll,	victim_receive, victim_initiate, victim_doze,
	victim_tick,	forge_command,	forge_command,	 forge_command,
	forge_response, forge_chunk,	scribble,	 break_cma,
	forge_word,	forge_word,	forge_owner,	 change_bulk_pool,
};

static void party_open(struct party *party)
{
	rig_open(&party->rig);
	party->words = calloc(1, WORDS_SIZE);
	for (size_t i = 0; i < ARRAY_SIZE(party->memory); i++)
		party->memory[i] =
			(struct iovec){calloc(1, MEMORY_SIZE), MEMORY_SIZE};
	RIG_CHECK(!fi_mr_regv(
		party->rig.domain, party->memory, ARRAY_SIZE(party->memory),
		FI_REMOTE_READ | FI_REMOTE_WRITE, 0, KEY, 0, &party->mr, NULL));
	RIG_CHECK(!fi_mr_reg(party->rig.domain, party->words, WORDS_SIZE,
			     FI_REMOTE_READ | FI_REMOTE_WRITE, 0, WORDS_KEY, 0,
			     &party->words_mr, NULL));
}

static void party_stop(struct party *party)
{
	rig_stop(&party->rig);
	RIG_CHECK(!fi_av_remove(party->rig.av, &party->to_other.addr, 1, 0));
}

/* The rogue first mends what would make its own close wait or go astray. */
static void play(struct fuzz_input *input)
{
	struct smr_key_entry sound;
	struct smr_key_ref ref;

	RIG_CHECK(smr_keys_find(rogue.rig.ctx->keys, KEY, &ref));
	rogue_key = ref.entry;
	memcpy(&sound, rogue_key, sizeof(sound));
	cma_error = 0;
	victim.to_other.conn->link.cma = SMR_CMA_WORKS;
	while (input->left)
		steps[fuzz_byte(input) % ARRAY_SIZE(steps)](input);
	victim_poll(input);
	memcpy(rogue_key, &sound, sizeof(sound));
	atomic_store_explicit(&rogue.to_other.conn->link.in->writing, 0,
			      memory_order_relaxed);
}

static void check_aftermath(fi_addr_t from_bystander)
{
	struct buffer *buffer;

	smr_conn_mgr_accept(victim.rig.shm);
	rig_tick(&victim.rig);
	victim_poll(NULL);
	RIG_CHECK(!victim.rig.ctx->ops_open);
	dlist_foreach(&buffers, struct buffer, posted, entry)
		fi_cancel(&victim.rig.ep->fid, posted);
	buffer = buffer_create(0);
	RIG_CHECK(!fi_trecv(victim.rig.ep, NULL, 0, NULL, FI_ADDR_UNSPEC,
			    BYSTANDER_TAG, 0, buffer));
	RIG_CHECK(!fi_tinject(bystander.ep, NULL, 0, from_bystander,
			      BYSTANDER_TAG));
	victim_poll(NULL);
	RIG_CHECK(dlist_empty(&buffers));
}

void fuzz_one(struct fuzz_input *input)
{
	fi_addr_t from_bystander;

	if (bystander.ep) {
		rig_start(&victim.rig);
		rig_start(&rogue.rig);
	} else {
		rig_open(&bystander);
		party_open(&victim);
		party_open(&rogue);
	}
	from_bystander = rig_connect(&bystander, &victim.rig).addr;
	rogue.to_other = rig_connect(&rogue.rig, &victim.rig);
	victim.to_other = rig_connect(&victim.rig, &rogue.rig);
	play(input);
	party_stop(&rogue);
	check_aftermath(from_bystander);
	party_stop(&victim);
	RIG_CHECK(!fi_av_remove(bystander.av, &from_bystander, 1, 0));
	rig_tick(&bystander);
}
