/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Litmus tests: outcomes that the queues forbid, and so must direct access. A
 * missing fence shows only on two real cores, and some only on ARM; tests/weak
 * checks them all under a model.
 */
#include <sched.h>
#include <stdatomic.h>

#include "harness/heap.h"

#define KEY 7
#define ROUNDS 200000
#define LONGEST_MS 1000
#define SPINS_BEFORE_YIELD 2000

/* The words of each rank's region, a cache line apart. */
enum {
	X = 0,
	Y = 8,
	WORDS = 16
};

/* In ft_scratch(). Sequentially consistent, between both ranks. */
struct judge {
	_Alignas(64) atomic_ulong arrivals;
	_Alignas(64) atomic_ulong seen[2];
	atomic_bool over;
};

static struct ft_ep *ep;
static _Atomic uint64_t *words;
static struct judge *judge;

#define LOAD(word) atomic_load_explicit(&(word), memory_order_seq_cst)
#define STORE(word, v) atomic_store_explicit(&(word), v, memory_order_seq_cst)

/* The harness's barrier would not let the two set off close together. */
static void line_up(void)
{
	static unsigned long expected;

	expected += 2;
	atomic_fetch_add_explicit(&judge->arrivals, 1, memory_order_seq_cst);
	for (int spins = 1; LOAD(judge->arrivals) < expected; spins++)
		if (!ft_arg || spins % SPINS_BEFORE_YIELD == 0)
			ft_progress();
}

static void await_one(void)
{
	struct fi_cq_tagged_entry entry;
	ssize_t got;

	while ((got = fi_cq_read(ep->tx.fid, &entry, 1)) == -FI_EAGAIN)
		ft_progress();
	FT_RETURNS(got, 1);
}

/* The rank's own accesses are relaxed: only the provider may order them. */
static uint64_t load(int word)
{
	return atomic_load_explicit(&words[word], memory_order_relaxed);
}

static void store(int word, uint64_t value)
{
	atomic_store_explicit(&words[word], value, memory_order_relaxed);
}

#define AT(rank, word) (rank), (word) * sizeof(uint64_t), KEY

static void put(int rank, int word, uint64_t value)
{
	FT_POST(fi_write(ep->fid, &value, sizeof(value), NULL, AT(rank, word),
			 NULL));
	await_one();
}

static uint64_t get(int rank, int word)
{
	uint64_t value;

	FT_POST(fi_read(ep->fid, &value, sizeof(value), NULL, AT(rank, word),
			NULL));
	await_one();
	return value;
}

static uint64_t fetch(int rank, int word, enum fi_op op)
{
	uint64_t one = 1, value;

	FT_POST(fi_fetch_atomic(ep->fid, &one, 1, NULL, &value, NULL,
				AT(rank, word), FI_UINT64, op, NULL));
	await_one();
	return value;
}

/* Each side sets a word and reads the other's, and one must see it set. */
static uint64_t put_then_load(uint64_t round)
{
	put(!ft_rank, X, round);
	return load(X);
}

/* A vector of two takes the general path. */
static uint64_t vector_then_load(uint64_t round)
{
	struct iovec halves[] = {{&round, 4}, {(char *) &round + 4, 4}};

	FT_POST(fi_writev(ep->fid, halves, NULL, 2, AT(!ft_rank, X), NULL));
	await_one();
	return load(X);
}

static uint64_t add_then_load(uint64_t round)
{
	fetch(!ft_rank, X, FI_SUM);
	return load(X);
}

static uint64_t store_then_get(uint64_t round)
{
	store(X, round);
	return get(!ft_rank, X);
}

static uint64_t store_then_atomic_read(uint64_t round)
{
	store(X, round);
	return fetch(!ft_rank, X, FI_ATOMIC_READ);
}

static uint64_t inject_then_get(uint64_t round)
{
	FT_POST(fi_inject_write(ep->fid, &round, sizeof(round),
				AT(0, ft_rank ? X : Y)));
	return get(0, ft_rank ? Y : X);
}

/* A reader that sees the flag must see the data. Gives 0 if it does not. */
static uint64_t flag_after_data(uint64_t round)
{
	if (ft_rank) {
		store(Y, round);
		put(0, X, round);
		return 0;
	}
	return get(0, X) == round && get(1, Y) != round ? 0 : round;
}

static void run(uint64_t (*step)(uint64_t round))
{
	double end = ft_now_ms() + LONGEST_MS;

	ep = heap_open(ft_join(.caps = FI_RMA | FI_ATOMIC,
			       .threading = FI_THREAD_DOMAIN,
			       .order = FI_ORDER_RMA_RAW | FI_ORDER_RMA_RAR,
			       .tx_op_flags = FI_DELIVERY_COMPLETE));
	words = (ft_arg ? heap_alloc(WORDS * sizeof(*words), 0) :
			  ft_alloc(WORDS * sizeof(*words)));
	store(X, 0);
	store(Y, 0);
	ft_register(ep, (void *) words, WORDS * sizeof(*words), FT_REMOTE, KEY);
	judge = ft_scratch();
	ft_barrier();
	for (uint64_t round = 1; !LOAD(judge->over); round++) {
		line_up();
		STORE(judge->seen[ft_rank], step(round));
		line_up();
		if (LOAD(judge->seen[0]) != round &&
		    LOAD(judge->seen[1]) != round)
			FT_FAIL("the forbidden outcome, in round %lu", round);
		if (!ft_rank && (round == ROUNDS || ft_now_ms() > end))
			STORE(judge->over, true);
		line_up();
	}
}

#define EACH_TEST(X)              \
	X(put_then_load)          \
	X(vector_then_load)       \
	X(add_then_load)          \
	X(store_then_get)         \
	X(store_then_atomic_read) \
	X(inject_then_get)        \
	X(flag_after_data)

#define DEFINE(step)                 \
	static void run_##step(void) \
	{                            \
		run(step);           \
	}

EACH_TEST(DEFINE)

#define ROWS(step)                             \
	{#step "/heap", run_##step, .arg = 1}, \
		{#step "/queued", run_##step, .arg = 0},

static const struct ft_case cases[] = {EACH_TEST(ROWS)};

FT_MAIN(cases)
