/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Payloads that land in memory which this process never wrote. CI runs it under
 * Valgrind, which cannot see a peer write there.
 */
#include <stdlib.h>

#include "harness/harness.h"

#define KEY 7
#define LEN ((size_t) 2 << 20)
#define MESSAGES 16

static void messages(void)
{
	struct ft_ep *ep = ft_meet(ft_join(0));
	char *out = ft_payload(LEN, 1);

	for (int i = 0; i < MESSAGES; i++) {
		char *in = malloc(LEN);

		if (ft_rank)
			ft_recv(ep, in, LEN, 0);
		ft_barrier();
		if (ft_rank) {
			ft_await(&ep->rx, in);
			ft_verify(in, LEN, 1);
		} else {
			ft_send(ep, out, LEN, 1);
			ft_await(&ep->tx, out);
		}
		free(in);
	}
}

static void remote_write(void)
{
	struct ft_ep *ep = ft_join(.caps = FI_RMA);
	char *out = ft_payload(LEN, 1), *in = malloc(LEN);

	ft_register(ep, in, LEN, FI_REMOTE_WRITE, KEY);
	ft_barrier();
	ft_write(ep, out, LEN, !ft_rank, .key = KEY);
	ft_await(&ep->tx, out);
	ft_barrier();
	ft_verify(in, LEN, 1);
	ft_close(ep);
	free(in);
}

static const struct ft_case cases[] = {
	{FT_CASE(messages), .env = "FI_SMR_METHOD=cma-split", .timeout_s = 120},
	{FT_CASE(remote_write), .timeout_s = 120},
};

FT_MAIN(cases)
