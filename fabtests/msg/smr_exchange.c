/* SPDX-License-Identifier: BSD-2-Clause */
/* Both ranks send at once, which has payloads travel in swap buffers. */
#include "harness/harness.h"

#define MOST 6
#define FITS_SWAP 60000

static const size_t sizes[] = {769,   2048,  4096,   4097,   32768,  65535,
			       65536, 65537, 131072, 131073, 700001, 8};

static size_t size_at(uint64_t step, int sender)
{
	/* At first the two directions are alike, and later they drift apart. */
	return sizes[(step + sender * (step / 50)) % FT_COUNT(sizes)];
}

static uint64_t tag_of(uint64_t step, int sender)
{
	return 2 * step + sender;
}

static void exchange(struct ft_ep *ep, uint64_t first, size_t count,
		     bool is_expected)
{
	uint64_t level = first % 3 ? 0 : FI_DELIVERY_COMPLETE;
	int peer = !ft_rank;
	void *in[MOST], *out[MOST];

	for (size_t i = 0; i < count; i++) {
		uint64_t step = first + i;

		in[i] = ft_alloc(size_at(step, peer));
		out[i] = ft_payload(size_at(step, ft_rank),
				    tag_of(step, ft_rank));
		if (is_expected)
			ft_recv(ep, in[i], size_at(step, peer), peer,
				.tag = step);
		ft_send(ep, out[i], size_at(step, ft_rank), peer, level,
			.tag = step);
	}
	for (size_t i = count; i-- && !is_expected;)
		ft_recv(ep, in[i], size_at(first + i, peer), peer,
			.tag = first + i);
	for (size_t i = 0; i < count; i++) {
		ft_await(&ep->rx, in[i]);
		ft_await(&ep->tx, out[i]);
		ft_verify(in[i], size_at(first + i, peer),
			  tag_of(first + i, peer));
		ft_free(in[i]);
		ft_free(out[i]);
	}
}

static void every_size_and_depth(void)
{
	struct ft_ep *ep = ft_meet(ft_join(0));

	for (uint64_t step = 0, round = 0; step < 600; round++) {
		size_t count = 1 + round % MOST;

		exchange(ep, step, count, round % 5);
		step += count;
	}
}

/* Rank 0's next message then goes in a buffer of its own region. */
static void trade_buffers(struct ft_ep *ep)
{
	for (uint64_t tag = 0; tag < 2; tag++) {
		if (ft_rank == (int) tag)
			ft_send_checked(ep, !ft_rank, FITS_SWAP, tag);
		else
			ft_recv_checked(ep, !ft_rank, FITS_SWAP, tag);
	}
}

/* The sender is gone before the receiver polls. */
static void message_outlives_its_sender(void)
{
	struct ft_ep *ep = ft_meet(ft_join(0));
	char closed = 1;

	trade_buffers(ep);
	if (ft_rank) {
		ft_hear_idle(0, &closed, sizeof(closed));
		for (uint64_t tag = 2; tag < 4; tag++)
			ft_recv_checked(ep, FI_ADDR_UNSPEC, FITS_SWAP, tag);
		return;
	}
	for (uint64_t tag = 2; tag < 4; tag++)
		ft_send_checked(ep, 1, FITS_SWAP, tag);
	ft_close(ep);
	ft_tell(1, &closed, sizeof(closed));
}

static const struct ft_case cases[] = {
	{FT_CASE(every_size_and_depth), .variants = ft_cma_on_off},
	{FT_CASE(message_outlives_its_sender)},
};

FT_MAIN(cases)
