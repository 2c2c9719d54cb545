/* SPDX-License-Identifier: BSD-2-Clause */
/* The buffers that a busy sender earns, and that a crowd takes away again. */
#include "harness/harness.h"
#include "harness/observe.h"

#define POOL_KIB 2048
#define CROWD 64
#define BURST 24

/* Pinned, so that the distance between the cores is never measured. */
#define BY_SAR "FI_SMR_METHOD=sar"

/* Whole buffers, parts of them, and tails that go through the queue. */
static const size_t sizes[] = {4097, 9000, 20000, 32768, 33000, 70001, 140000};

/* Rank 0 sends rank 1 a burst, and learns whether that now has its pool. */
static bool burst_finds_pool(struct ft_ep *ep)
{
	static uint64_t tag;
	void *buffers[BURST];
	bool has_pool;

	for (size_t i = 0; i < BURST; i++) {
		size_t len = sizes[(tag + i) % FT_COUNT(sizes)];

		buffers[i] = ft_rank ? ft_alloc(len) : ft_payload(len, tag + i);
		if (ft_rank)
			ft_recv(ep, buffers[i], len, 0, .tag = tag + i);
		else
			ft_send(ep, buffers[i], len, 1, .tag = tag + i);
	}
	for (size_t i = 0; i < BURST; i++, tag++) {
		ft_await(ft_rank ? &ep->rx : &ep->tx, buffers[i]);
		ft_verify(buffers[i], sizes[tag % FT_COUNT(sizes)], tag);
		ft_free(buffers[i]);
	}
	has_pool = ft_memfd_kib() >= POOL_KIB;
	if (ft_rank)
		ft_tell(0, &has_pool, sizeof(has_pool));
	else
		ft_hear(1, &has_pool, sizeof(has_pool));
	return has_pool;
}

static void earned_by_traffic(void)
{
	struct ft_ep *ep = ft_meet(ft_join(0));

	FT_CHECK(!burst_finds_pool(ep));
	while (!burst_finds_pool(ep))
		;
	/* Several laps of the pool. */
	for (int i = 0; i < 20; i++)
		FT_CHECK(burst_finds_pool(ep));
}

static void can_be_turned_off(void)
{
	struct ft_ep *ep = ft_meet(ft_join(0));

	for (int i = 0; i < 12; i++)
		FT_CHECK(!burst_finds_pool(ep));
}

static void bring_crowd(struct ft_ep *ep)
{
	for (int i = 0; i < CROWD; i++) {
		if (ft_rank)
			ft_recv_checked(ep, FI_ADDR_UNSPEC, 0, UINT64_MAX);
		else
			ft_send_checked(ft_open(.sibling = ep), 1, 0,
					UINT64_MAX);
	}
}

/* Payloads are under way while the buffers are seized. */
static void given_up_for_a_crowd(void)
{
	struct ft_ep *ep = ft_meet(ft_join(0));

	while (!burst_finds_pool(ep))
		;
	bring_crowd(ep);
	while (burst_finds_pool(ep))
		;
	for (int i = 0; i < 8; i++)
		FT_CHECK(!burst_finds_pool(ep));
}

static void refused_in_a_crowd(void)
{
	struct ft_ep *ep = ft_meet(ft_join(0));

	bring_crowd(ep);
	for (int i = 0; i < 12; i++)
		FT_CHECK(!burst_finds_pool(ep));
}

static const struct ft_case cases[] = {
	{FT_CASE(earned_by_traffic), .env = BY_SAR},
	{FT_CASE(can_be_turned_off),
	 .env = BY_SAR " FI_SMR_DEEP_POOL_AFTER=1G"},
	{FT_CASE(given_up_for_a_crowd), .env = BY_SAR},
	{FT_CASE(refused_in_a_crowd), .env = BY_SAR},
};

FT_MAIN(cases)
