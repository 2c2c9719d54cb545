/* SPDX-License-Identifier: BSD-2-Clause */
/* Two ranks bounce checked messages of every power of two in size. */
#include "harness/harness.h"

#define MAX_SIZE (4 << 20)
#define TAG 7

enum {
	PLAIN,
	TAGGED
};

static void send_one(struct ft_ep *ep, void *buf, size_t len, uint64_t seed)
{
	ft_fill(buf, len, seed);
	if (ft_arg == TAGGED)
		FT_POST(fi_tsend(ep->fid, buf, len, NULL, !ft_rank, TAG, buf));
	else
		FT_POST(fi_send(ep->fid, buf, len, NULL, !ft_rank, buf));
	ft_expect(&ep->tx, .context = buf,
		  .flags = FI_SEND | (ft_arg == TAGGED ? FI_TAGGED : FI_MSG));
}

static void receive_one(struct ft_ep *ep, void *buf, size_t len, uint64_t seed)
{
	if (ft_arg == TAGGED)
		FT_POST(fi_trecv(ep->fid, buf, len, NULL, FI_ADDR_UNSPEC, TAG,
				 0, buf));
	else
		FT_POST(fi_recv(ep->fid, buf, len, NULL, FI_ADDR_UNSPEC, buf));
	ft_expect(&ep->rx, .context = buf, .len = len,
		  .flags = FI_RECV | (ft_arg == TAGGED ? FI_TAGGED : FI_MSG));
	ft_verify(buf, len, seed);
}

static void pingpong(void)
{
	struct ft_ep *ep = ft_join(.threading = FI_THREAD_DOMAIN);
	uint64_t seed = 0;

	for (size_t len = 0; len <= MAX_SIZE; len = len ? 2 * len : 1) {
		int hops = len <= 16384 ? 20 : 4;
		void *buf = ft_alloc(len);

		ft_note("%zu bytes", len);
		for (int hop = 0; hop < hops; hop++) {
			if (hop % 2 == ft_rank)
				send_one(ep, buf, len, seed++);
			else
				receive_one(ep, buf, len, seed++);
		}
		ft_free(buf);
	}
}

static const struct ft_case cases[] = {
	{"plain", pingpong, .variants = ft_cma_on_off, .arg = PLAIN},
	{"tagged", pingpong, .variants = ft_every_method, .arg = TAGGED},
};

FT_MAIN(cases)
