/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The lock-free code of shm/wire and mem/keys.c under the model of checker.h.
 * Each scenario must hold, and must fail once the orders of any function that
 * it needs are relaxed.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "checker.h"

/* NOLINTBEGIN(bugprone-suspicious-include): they need the checker's atomics. */
#include "mem/keys.c"
#include "shm/wire/pool.c"
#include "shm/wire/ring.c"
/* NOLINTEND(bugprone-suspicious-include) */

#include "shm/wire/access.h"
#include "shm/wire/copy_chunk.h"
#include "shm/wire/doorbell.h"
#include "shm/wire/response.h"

#define KEY 7
#define NEEDS_MAX 6

static struct smr_header header;
static struct smr_channel channel, reverse;
static struct smr_keys keys;
static struct smr_key_ref key;

/* Plain data, words that RMA races on, and what each thread saw. */
static uint64_t data, offer;
static _Atomic uint64_t words[2];
static uint64_t seen[2];

/* The lines that the scenarios use: a few responses, control, a few slots. */
static void clear_channel(struct smr_channel *cleared)
{
	char *first = (char *) smr_response_at(cleared, 3);

	memset(first, 0, (char *) &cleared->slots[4] - first);
}

static void prepare(void)
{
	clear_channel(&channel);
	clear_channel(&reverse);
	memset(&header, 0, sizeof(header));
	memset((void *) words, 0, sizeof(words));
	data = offer = seen[0] = seen[1] = 0;
}

static void publish_data(struct smr_producer *ring)
{
	smr_producer_init(ring, &channel, &header);
	weak_write(&data, 1);
	smr_producer_publish_one(ring, smr_producer_slot(ring));
}

static bool has_command(struct smr_consumer *ring)
{
	smr_consumer_init(ring, &channel);
	return smr_consumer_peek(ring);
}

static void send_and_reuse(void)
{
	struct smr_producer ring;

	publish_data(&ring);
	if (smr_producer_consumed(&ring, ring.pos))
		weak_write(&data, 2);
}

static void receive_and_credit(void)
{
	struct smr_consumer ring;

	if (!has_command(&ring))
		return;
	weak_assert(weak_read(&data) == 1);
	ring.pos++;
	smr_consumer_credit(&ring, &channel);
}

static void respond_and_ack_all(void)
{
	weak_write(&data, 1);
	smr_response_put(&channel, &(struct smr_response_cursor){0},
			 smr_resp_for(0, 0, 0));
	smr_response_ack_all(&channel, 1);
}

/* A response taken after the cumulative ack would end an operation twice. */
static void take_responses(void)
{
	uint64_t acked = smr_response_acked(&channel);
	struct smr_resp resp;

	if (smr_response_take(&channel, &(struct smr_response_cursor){0},
			      &resp))
		weak_read(&data);
	else
		weak_assert(!acked);
}

static void prepare_held_buffer(void)
{
	prepare();
	atomic_store_explicit(&header.owners[0][SMR_INJECT_BUFFERS].holder, 1,
			      memory_order_relaxed);
}

static void read_and_free_buffer(void)
{
	struct smr_pool pool = {.owners = header.owners[0], .holder = 1};

	weak_read(&data);
	smr_pool_free(&pool, SMR_INJECT_BUFFERS);
}

static void take_and_fill_buffer(void)
{
	struct smr_pool pool = {
		.owners = header.owners[0], .holder = 3, .halves = 1};

	if (smr_pool_take(&pool, SMR_POOL_SAR) == SMR_INJECT_BUFFERS)
		weak_write(&data, 1);
}

static void offer_and_collect(void)
{
	weak_write(&offer, 1);
	smr_chunk_set(channel.chunks, SMR_CHUNK_OFFERED);
	if (smr_chunk_state(channel.chunks) == SMR_CHUNK_DONE)
		weak_assert(weak_read(&data) == 1);
	else if (smr_chunk_claim(channel.chunks, SMR_CHUNK_FREE))
		weak_write(&data, 1);
}

static void take_and_do_chunk(void)
{
	if (!smr_chunk_claim(channel.chunks, SMR_CHUNK_TAKEN))
		return;
	weak_write(&data, weak_read(&offer));
	smr_chunk_set(channel.chunks, SMR_CHUNK_DONE);
}

static void publish_and_ring(void)
{
	publish_data(&(struct smr_producer){0});
	smr_bell_ring(&header, 0);
}

static void answer_bell(void)
{
	if (smr_bell_take(&header.summary))
		weak_assert(smr_bell_take(&header.bells[0]) &&
			    has_command(&(struct smr_consumer){0}));
}

/* A channel whose bell was taken with another's summary bit. */
static void answer_word_alone(void)
{
	if (smr_bell_take(&header.bells[0]))
		weak_assert(has_command(&(struct smr_consumer){0}));
}

static void prepare_polled_rx_flags(void)
{
	prepare();
	smr_rx_flags_store(&channel, SMR_RX_FLAG_POLLED | SMR_RX_FLAG_FENCE);
}

static void publish_and_look_at_rx_flags(void)
{
	publish_data(&(struct smr_producer){0});
	seen[0] = smr_rx_flags_want_bell(&channel);
}

static void stop_polling(void)
{
	smr_rx_flags_store(&channel, 0);
	full_fence();
	seen[1] = has_command(&(struct smr_consumer){0});
}

static void one_must_see(void)
{
	weak_assert(seen[0] || seen[1]);
}

static void drop_key(void)
{
	if (key.entry && smr_key_holds(&key))
		smr_keys_revoke(&keys, key.entry);
	if (key.entry)
		smr_keys_free(&keys, key.entry);
}

static void prepare_entry(void)
{
	drop_key();
	prepare();
	weak_assert(!smr_keys_take(&keys, KEY, &key.entry));
	key.version = 2 * keys.levels[0]->registrations + 1;
}

static void prepare_key(void)
{
	prepare_entry();
	smr_keys_publish(&keys, key.entry, KEY);
}

static void register_memory(void)
{
	weak_write(&data, 1);
	smr_keys_publish(&keys, key.entry, KEY);
}

static void find_key(void)
{
	if (smr_keys_find(&keys, KEY, &(struct smr_key_ref){0}))
		weak_read(&data);
}

static void set_hazard_and_write(void)
{
	smr_access_set_hazard(&channel, key.entry->number);
	if (smr_access_check(&key))
		weak_write(&data, 1);
	smr_access_set_hazard(&channel, 0);
}

static void close_and_reuse(void)
{
	smr_keys_revoke(&keys, key.entry);
	if (!smr_access_hazard(&channel))
		weak_write(&data, 2);
}

/* An application's words race by design, so its accesses are relaxed. */
static uint64_t load(int word)
{
	return atomic_load_explicit(&words[word], memory_order_relaxed);
}

static void store(int word)
{
	atomic_store_explicit(&words[word], 1, memory_order_relaxed);
}

static void copy_to_word(void *to, const void *from, size_t len)
{
	store((int) ((_Atomic uint64_t *) to - words));
}

static void copy_from_word(void *to, const void *from, size_t len)
{
	*(uint64_t *) to =
		load((int) ((const _Atomic uint64_t *) from - words));
}

static void put(int word)
{
	smr_access_put(word ? &channel : &reverse, copy_to_word,
		       (void *) &words[word], &(struct iovec){0});
}

static uint64_t get(int word)
{
	uint64_t value;

	smr_access_get(copy_from_word, (void *) &words[word],
		       &(struct iovec){&value, sizeof(value)});
	return value;
}

static void put_then_load(void)
{
	put(0);
	seen[0] = load(1);
}

static void store_then_get(void)
{
	store(1);
	seen[1] = get(0);
}

static void store_then_put_flag(void)
{
	store(0);
	put(1);
}

static void get_flag_then_load(void)
{
	weak_assert(!get(1) || load(0));
}

static const struct {
	const char *name;
	struct weak_scenario scenario;
	const char *needs[NEEDS_MAX];
} checks[] = {
	{"command queue",
	 {prepare, {send_and_reuse, receive_and_credit}, NULL},
	 {"smr_producer_publish_one", "smr_consumer_peek",
	  "smr_consumer_credit", "head"}},
	{"response queue",
	 {prepare, {respond_and_ack_all, take_responses}, NULL},
	 {"smr_response_put", "smr_response_ready", "smr_response_ack_all",
	  "smr_response_acked"}},
	{"pool buffer",
	 {prepare_held_buffer,
	  {read_and_free_buffer, take_and_fill_buffer},
	  NULL},
	 {"smr_pool_free", "try_take"}},
	{"split copy",
	 {prepare, {offer_and_collect, take_and_do_chunk}, NULL},
	 {"smr_chunk_set", "smr_chunk_state"}},
	{"doorbell summary",
	 {prepare, {publish_and_ring, answer_bell}, NULL},
	 {"smr_bell_take"}},
	{"doorbell word",
	 {prepare, {publish_and_ring, answer_word_alone}, NULL},
	 {"smr_bell_ring", "smr_bell_take"}},
	{"rx flags",
	 {prepare_polled_rx_flags,
	  {publish_and_look_at_rx_flags, stop_polling},
	  one_must_see},
	 {"smr_rx_flags_want_bell"}},
	{"registration",
	 {prepare_entry, {register_memory, find_key}, NULL},
	 {"set_version", "version_of"}},
	{"close of a region",
	 {prepare_key, {set_hazard_and_write, close_and_reuse}, NULL},
	 {"smr_access_set_hazard", "smr_access_hazard", "smr_access_check",
	  "smr_keys_revoke"}},
	{"lock from put and get",
	 {prepare, {put_then_load, store_then_get}, one_must_see},
	 {"smr_access_after_write", "smr_access_before_read"}},
	{"flag after data",
	 {prepare, {store_then_put_flag, get_flag_then_load}, NULL},
	 {"smr_access_before_write", "smr_access_after_read"}},
};

static bool is_as_expected(size_t check, const char *weakened)
{
	struct weak_result result =
		weak_check(&checks[check].scenario, weakened);
	bool expected = !result.fault == !weakened;

	printf("%-22s %-26s %6lu runs  %s%s\n", checks[check].name,
	       weakened ? weakened : "(whole)", result.runs,
	       result.fault ? result.fault : "holds",
	       expected ? "" : "  UNEXPECTED");
	return expected;
}

int main(void)
{
	bool all_right = true;

	if (smr_keys_create(&keys))
		return EXIT_FAILURE;
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		all_right &= is_as_expected(i, NULL);
		for (size_t need = 0; need < NEEDS_MAX && checks[i].needs[need];
		     need++)
			all_right &= is_as_expected(i, checks[i].needs[need]);
	}
	return all_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
