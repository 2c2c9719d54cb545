/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Messages, RMA and atomics on the heap. Without CMA, only a mapping can finish
 * an operation whose other side makes no call: that is the proof used here.
 */
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "harness/heap.h"

#define CAPS (FI_TAGGED | FI_RMA | FI_ATOMIC)
#define NO_CMA "FI_SMR_DISABLE_CMA=1"
#define KEY 7
#define ADDS 20000

enum {
	INITIATOR,
	TARGET
};

enum {
	HEAP_SOURCE = 1,
	HEAP_DEST = 2
};

static struct ft_ep *join(void)
{
	return ft_meet(heap_open(ft_join(.caps = CAPS)));
}

static void pass(struct ft_ep *ep, char *buf, size_t len, uint64_t seed)
{
	struct iovec iov[3];
	uint64_t random = seed + ft_rank;

	ft_split(iov, FT_COUNT(iov), buf, len, &random);
	if (ft_rank == INITIATOR) {
		ft_fill(buf, len, seed);
		ft_send(ep, buf, .peer = TARGET, .iov = iov, .iov_count = 3);
		ft_await(&ep->tx, buf);
	} else {
		ft_recv(ep, buf, .iov = iov, .iov_count = 3);
		ft_expect(&ep->rx, .context = buf, .len = len);
		ft_verify(buf, len, seed);
	}
}

static void messages(void)
{
	bool in_heap =
		ft_arg & (ft_rank == INITIATOR ? HEAP_SOURCE : HEAP_DEST);
	struct ft_ep *ep = join();

	for (size_t len = 1; len < 8 * MIB; len = 3 * len + 1) {
		char *buf =
			in_heap ? heap_alloc(len + 3, 0) : ft_alloc(len + 3);

		ft_note("%zu bytes", len);
		for (int round = 0; round < 3; round++)
			pass(ep, buf + 3, len, len + round);
		if (in_heap)
			FT_OK(HEAP(free, buf));
	}
}

static void await_peer_segments(size_t count)
{
	while (FT_AT(heap_stats()).peer_segments != count)
		ft_sleep_ms(1);
}

static void sender_asleep(void)
{
	struct ft_ep *ep = join();
	char *buf = heap_alloc(3 * MIB, 0);

	pass(ep, buf, 3 * MIB, 1);
	if (ft_rank == TARGET) {
		await_peer_segments(1);
		pass(ep, buf, 3 * MIB, 2);
		ft_barrier();
		return;
	}
	ft_fill(buf, 3 * MIB, 2);
	ft_send(ep, buf, 3 * MIB, TARGET);
	ft_barrier_idle();
	ft_await(&ep->tx, buf);
}

/* A shared buffer that is freed keeps its bytes, for a stale mapping to show.
 */
static void reused_address(void)
{
	struct ft_ep *ep = join();
	char *last = NULL;
	int reuses = 0;

	for (int round = 0; round < 40; round++) {
		char *buf = heap_alloc(MIB, FI_SMR_SHARED);

		reuses += buf == last;
		pass(ep, buf, MIB, round);
		FT_OK(HEAP(free, last = buf));
	}
	FT_CHECK(reuses || ft_rank == TARGET);
	ft_barrier();
	await_peer_segments(0);
	FT_EQ(ft_count_mappings("smr-heap"), 0);
}

static uint64_t fetch_add(struct ft_ep *ep, fi_addr_t peer, uint64_t addr)
{
	uint64_t one = 1, old;

	FT_POST(fi_fetch_atomic(ep->fid, &one, 1, NULL, &old, NULL, peer, addr,
				KEY, FI_UINT64, FI_SUM, &old));
	ft_await(&ep->tx, &old);
	return old;
}

static void try_atomics(struct ft_ep *ep, uint64_t addr)
{
	uint32_t values[3] = {1, 2, 3}, old[3], expected = 2, next = 9;

	FT_POST(fi_atomic(ep->fid, values, 3, NULL, TARGET, addr, KEY,
			  FI_UINT32, FI_ATOMIC_WRITE, values));
	ft_expect(&ep->tx, .context = values, .flags = FI_ATOMIC | FI_WRITE);
	FT_POST(fi_compare_atomic(ep->fid, &next, 1, NULL, &expected, NULL, old,
				  NULL, TARGET, addr + 4, KEY, FI_UINT32,
				  FI_CSWAP, old));
	ft_expect(&ep->tx, .context = old, .flags = FI_ATOMIC | FI_READ);
	FT_EQ(old[0], 2);
	FT_POST(fi_fetch_atomic(ep->fid, NULL, 3, NULL, old, NULL, TARGET, addr,
				KEY, FI_UINT32, FI_ATOMIC_READ, old));
	ft_await(&ep->tx, old);
	FT_CHECK(old[0] == 1 && old[1] == 9 && old[2] == 3);
	FT_EQ(fetch_add(ep, TARGET, addr + 16), 0);
	FT_EQ(fetch_add(ep, TARGET, addr + 16), 1);
}

static void target_asleep(void)
{
	struct ft_ep *ep = join();
	char *buf = memset(heap_alloc(8 * MIB, 0), 0, 8 * MIB);

	ft_register(ep, buf, 8 * MIB, FT_REMOTE, KEY);
	ft_barrier_idle();
	if (ft_rank == INITIATOR) {
		try_atomics(ep, 0);
		FT_EACH_SIZE(len) {
			void *out = ft_payload(len, len), *in = ft_alloc(len);

			ft_write(ep, out, len, TARGET, .addr = 65, .key = KEY);
			ft_await(&ep->tx, out);
			ft_read(ep, in, len, TARGET, .addr = 65, .key = KEY);
			ft_await(&ep->tx, in);
			ft_verify(in, len, len);
		}
	}
	ft_barrier_idle();
	if (ft_rank == TARGET)
		ft_verify(buf + 65, ft_sizes[FT_SIZES - 1],
			  ft_sizes[FT_SIZES - 1]);
}

/* Each pair of writes finds the window on the other segment. */
static void two_segments(void)
{
	struct ft_ep *ep = join();
	uint32_t *words[2];

	for (int i = 0; i < 2; i++) {
		words[i] = heap_alloc(sizeof(uint64_t), FI_SMR_SHARED);
		ft_register(ep, words[i], sizeof(uint64_t), FT_REMOTE, i);
	}
	ft_barrier_idle();
	for (uint32_t n = 0; n < 8 && ft_rank == INITIATOR; n++) {
		ft_write(ep, &n, sizeof(n), TARGET, .addr = n % 2 * sizeof(n),
			 .key = n / 2 % 2);
		ft_await(&ep->tx, &n);
	}
	ft_barrier_idle();
	if (ft_rank == INITIATOR)
		FT_EQ(heap_stats().peer_segments, 2);
	for (int i = 0; i < 4 && ft_rank == TARGET; i++)
		FT_EQ(words[i / 2][i % 2], 4 + i);
	ft_barrier_idle();
}

static void expect_write(struct ft_ep *ep, uint64_t addr, uint64_t key, int err)
{
	uint64_t word = 5;

	ft_write(ep, &word, sizeof(word), TARGET, .addr = addr, .key = key);
	ft_await_error(&ep->tx, &word, err);
}

/* Each refusal follows a success, which has primed the quick path. */
static void checks(void)
{
	struct ft_ep *ep = join();
	uint64_t *words = memset(heap_alloc(256, 0), 0, 256), word;
	struct fid_mr *mr;

	FT_OK(fi_mr_reg(ep->domain, words, 64, FT_REMOTE, 0, KEY, 0, &mr,
			NULL));
	ft_register(ep, words + 16, 64, FI_REMOTE_READ, KEY + 1);
	ft_barrier_idle();
	if (ft_rank == INITIATOR) {
		expect_write(ep, 56, KEY, 0);
		expect_write(ep, 57, KEY, FI_EACCES);
		expect_write(ep, UINT64_MAX - 3, KEY, FI_EACCES);
		expect_write(ep, 0, KEY + 2, FI_EKEYREJECTED);
		ft_read(ep, &word, sizeof(word), TARGET, .key = KEY + 1);
		ft_await(&ep->tx, &word);
		expect_write(ep, 0, KEY + 1, FI_EACCES);
		expect_write(ep, 56, KEY, 0);
	}
	ft_barrier_idle();
	FT_OK(fi_close(&mr->fid));
	ft_barrier_idle();
	if (ft_rank == INITIATOR)
		expect_write(ep, 0, KEY, FI_EKEYREJECTED);
	ft_barrier_idle();
	for (int i = 0; i < 32 && ft_rank == TARGET; i++)
		FT_EQ(words[i], i == 7 ? 5 : 0);
}

/* A misaligned element holds up the aligned one behind it, in the queue. */
static void add_through_queue(struct ft_ep *ep)
{
	uint64_t one = 1;

	FT_POST(fi_inject_atomic(ep->fid, &one, 1, TARGET, 9, KEY, FI_UINT64,
				 FI_SUM));
	fetch_add(ep, TARGET, 0);
}

static void mixed_atomics(void)
{
	struct ft_ep *ep = join();
	uint64_t *words = memset(heap_alloc(64, 0), 0, 64), misaligned;

	ft_register(ep, words, 64, FT_REMOTE, KEY);
	ft_barrier();
	for (int i = 0; i < ADDS; i++) {
		if (ft_rank == TARGET && i % 20 == 0)
			add_through_queue(ep);
		else
			fetch_add(ep, TARGET, 0);
	}
	ft_barrier();
	memcpy(&misaligned, (char *) words + 9, sizeof(misaligned));
	FT_EQ(words[0], ft_rank == TARGET ? 2 * ADDS : 0);
	FT_EQ(misaligned, ft_rank == TARGET ? ADDS / 20 : 0);
}

static void needs_queue(void)
{
	struct ft_ep *ep = join();
	uint64_t *words = memset(heap_alloc(64, 0), 0, 64), one[2] = {1};
	bool wide = ft_arg;

	ft_register(ep, words, 64, FT_REMOTE, KEY);
	ft_barrier_idle();
	if (ft_rank == INITIATOR) {
		fetch_add(ep, TARGET, 0);
		FT_POST(fi_atomic(ep->fid, one, 1, NULL, TARGET, wide ? 24 : 12,
				  KEY, wide ? FI_DOUBLE_COMPLEX : FI_UINT64,
				  FI_SUM, one));
		ft_expect_none(&ep->tx);
	}
	ft_barrier_idle();
	if (ft_rank == INITIATOR)
		ft_await(&ep->tx, one);
}

static void target_is_told(void)
{
	struct ft_ep *ep = ft_meet(heap_open(
		ft_join(.caps = CAPS | FI_RMA_EVENT,
			.counters = FI_REMOTE_WRITE | FI_REMOTE_READ)));
	uint64_t *word = heap_alloc(8, 0);

	ft_register(ep, word, 8, FT_REMOTE, KEY);
	ft_barrier_idle();
	for (int i = 0; i < 3 && ft_rank == INITIATOR; i++) {
		ft_write(ep, word, 8, TARGET, FI_REMOTE_CQ_DATA, .data = 4,
			 .key = KEY);
		ft_await(&ep->tx, word);
		fetch_add(ep, TARGET, 0);
	}
	ft_barrier_idle();
	if (ft_rank == INITIATOR)
		return;
	FT_EQ(ft_next(&ep->rx).data, 4);
	ft_await_count(ep->cntr[FT_REMOTE_WRITES], 3, 0);
	ft_await_count(ep->cntr[FT_REMOTE_READS], 3, 0);
}

/* The close races with the quick path, and no store may land after it. */
static void closed_under_fire(void)
{
	struct ft_ep *ep = join();
	volatile uint64_t *word = heap_alloc(8, 0);
	uint64_t one = 1;
	struct fid_mr *mr;

	for (uint64_t key = 0; key < 100; key++) {
		*word = 0;
		FT_OK(fi_mr_reg(ep->domain, (void *) word, 8, FT_REMOTE, 0, key,
				0, &mr, NULL));
		ft_barrier_idle();
		for (int err = 0; ft_rank == INITIATOR && !err;
		     err = ft_next(&ep->tx).err)
			ft_write(ep, &one, 8, TARGET, .key = key);
		while (ft_rank == TARGET && !*word)
			ft_sleep_ms(0.05);
		FT_OK(fi_close(&mr->fid));
		*word = 0;
		ft_barrier_idle();
		FT_EQ(*word, 0);
	}
}

static void closed_without_membarrier(void)
{
	ft_refuse_call(SYS_membarrier, EPERM);
	closed_under_fire();
}

static void target_dies(void)
{
	struct ft_ep *ep = join();
	uint64_t *word = heap_alloc(8, 0);
	ssize_t ret;

	ft_register(ep, word, 8, FT_REMOTE, KEY);
	ft_barrier_idle();
	while (ft_rank == TARGET)
		ft_sleep_ms(100);
	expect_write(ep, 0, KEY, 0);
	ft_kill(TARGET);
	await_peer_segments(0);
	ret = FT_RETRY(ft_try_write(ep, FT_OP(word, 8, TARGET, .key = KEY)));
	FT_CHECK(ret || ft_next(&ep->tx).err == FI_ECONNRESET);
}

static const struct ft_case cases[] = {
	{"from_heap", messages, ft_cma_on_off, .arg = HEAP_SOURCE},
	{"into_heap", messages, ft_every_method, .arg = HEAP_DEST},
	{"heap_to_heap", messages, ft_cma_on_off,
	 .arg = HEAP_SOURCE | HEAP_DEST},
	{FT_CASE(sender_asleep), .env = NO_CMA},
	{FT_CASE(reused_address), ft_cma_on_off},
	{FT_CASE(target_asleep), .env = NO_CMA},
	{FT_CASE(two_segments), .env = NO_CMA},
	{FT_CASE(checks), .env = NO_CMA},
	{FT_CASE(mixed_atomics)},
	{"misaligned_needs_queue", needs_queue, .arg = false},
	{"wide_needs_queue", needs_queue, .arg = true},
	{FT_CASE(target_is_told)},
	{FT_CASE(closed_under_fire)},
	{FT_CASE(closed_without_membarrier)},
	{FT_CASE(target_dies)},
};

FT_MAIN(cases)
