/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Accesses of about a word, one after another to a target that polls, which is
 * when both ends take their quick path.
 */
#include "harness/harness.h"

#define SIZE 64
#define LONGEST 17
#define KEY 1
#define READ_ONLY_KEY 2
#define SPLIT_KEY 3

static struct ft_ep *join(void)
{
	return ft_meet(
		ft_join(.caps = FI_TAGGED | FI_RMA | FI_ATOMIC | FI_RMA_EVENT,
			.counters = FI_READ | FI_WRITE | FI_REMOTE_READ |
				    FI_REMOTE_WRITE));
}

static void write_and_read_back(struct ft_ep *ep, size_t at, size_t len,
				uint64_t key)
{
	char *out = ft_payload(len, at + len), *in = ft_alloc(len);

	ft_note("%zu bytes at %zu", len, at);
	ft_write(ep, out, len, 1, .addr = at, .key = key);
	ft_expect(&ep->tx, .context = out, .flags = FI_RMA | FI_WRITE);
	ft_read(ep, in, len, 1, .addr = at, .key = key);
	ft_expect(&ep->tx, .context = in, .flags = FI_RMA | FI_READ);
	ft_verify(in, len, at + len);
	ft_free(out);
	ft_free(in);
}

static void every_length_is_moved_and_counted(void)
{
	struct ft_ep *ep = join();
	char *memory = ft_alloc(SIZE);

	ft_register(ep, memory, SIZE, FT_REMOTE, KEY);
	ft_barrier();
	for (size_t len = 1; !ft_rank && len <= LONGEST; len++) {
		write_and_read_back(ep, 0, len, KEY);
		write_and_read_back(ep, SIZE - len, len, KEY);
	}
	ft_await_count(ep->cntr[ft_rank ? FT_REMOTE_WRITES : FT_WRITES],
		       2UL * LONGEST, 0);
	ft_await_count(ep->cntr[ft_rank ? FT_REMOTE_READS : FT_READS],
		       2UL * LONGEST, 0);
	if (ft_rank)
		ft_verify_blank(memory + LONGEST, SIZE - 2 * LONGEST);
}

static void word_across_two_buffers(void)
{
	struct iovec halves[] = {{ft_alloc(5), 5}, {ft_alloc(11), 11}};
	struct ft_ep *ep = join();
	struct fid_mr *region;

	FT_OK(fi_mr_regv(ep->domain, halves, 2, FT_REMOTE, 0, SPLIT_KEY, 0,
			 &region, NULL));
	ft_barrier();
	for (size_t at = 0; !ft_rank && at <= 8; at++)
		write_and_read_back(ep, at, 8, SPLIT_KEY);
	ft_barrier();
	FT_OK(fi_close(&region->fid));
}

static void expect_refusal(struct ft_ep *ep, uint64_t at, uint64_t key, int err)
{
	uint64_t word = 1, old;

	ft_write(ep, &word, sizeof(word), 1, .addr = at, .key = key);
	ft_await_error(&ep->tx, &word, err);
	FT_POST(fi_fetch_atomic(ep->fid, &word, 1, NULL, &old, NULL, 1, at, key,
				FI_UINT64, FI_SUM, &old));
	ft_await_error(&ep->tx, &old, err);
}

static void refusals_change_nothing(void)
{
	struct ft_ep *ep = join();
	char *memory = ft_alloc(SIZE);

	ft_register(ep, memory, SIZE, FT_REMOTE, KEY);
	ft_register(ep, memory, SIZE, FI_REMOTE_READ, READ_ONLY_KEY);
	ft_barrier();
	for (int i = 0; !ft_rank && i < 3; i++) {
		expect_refusal(ep, 0, 99, FI_EKEYREJECTED);
		expect_refusal(ep, 0, READ_ONLY_KEY, FI_EACCES);
		expect_refusal(ep, SIZE - 7, KEY, FI_EACCES);
		expect_refusal(ep, UINT64_MAX - 3, KEY, FI_EACCES);
	}
	ft_barrier();
	ft_verify_blank(memory, SIZE);
	ft_await_count(ep->cntr[FT_REMOTE_WRITES], 0, 0);
}

static void count_up(struct ft_ep *ep, uint32_t from)
{
	uint32_t one = 1, expected = from + 2, swapped = from + 3, old[3];

	FT_POST(fi_inject_atomic(ep->fid, &one, 1, 1, 4, KEY, FI_UINT32,
				 FI_SUM));
	FT_POST(fi_fetch_atomic(ep->fid, &one, 1, NULL, &old[0], NULL, 1, 4,
				KEY, FI_UINT32, FI_SUM, NULL));
	FT_POST(fi_compare_atomic(ep->fid, &swapped, 1, NULL, &expected, NULL,
				  &old[1], NULL, 1, 4, KEY, FI_UINT32, FI_CSWAP,
				  NULL));
	FT_POST(fi_fetch_atomic(ep->fid, NULL, 1, NULL, &old[2], NULL, 1, 4,
				KEY, FI_UINT32, FI_ATOMIC_READ, NULL));
	ft_drain(&ep->tx, 3);
	for (uint32_t i = 0; i < 3; i++)
		FT_EQ(old[i], from + 1 + i);
}

static void atomics_keep_their_order(void)
{
	const uint32_t rounds = 500;
	struct ft_ep *ep = join();
	uint32_t words[3] = {0};

	ft_register(ep, words, sizeof(words), FT_REMOTE, KEY);
	ft_barrier();
	for (uint32_t i = 0; !ft_rank && i < rounds; i++)
		count_up(ep, 3 * i);
	ft_barrier();
	FT_EQ(words[0] | words[2], 0);
	FT_EQ(words[1], ft_rank ? 3 * rounds : 0);
}

static const struct ft_case cases[] = {
	{FT_CASE(every_length_is_moved_and_counted)},
	{FT_CASE(word_across_two_buffers)},
	{FT_CASE(refusals_change_nothing)},
	{FT_CASE(atomics_keep_their_order)},
};

FT_MAIN(cases)
