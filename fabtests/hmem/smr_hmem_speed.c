/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Prints the bandwidth of device-to-device messages between two processes,
 * beside that of cuMemcpyDtoD within one. Only with FT_REAL_CUDA=1 do the
 * figures mean anything.
 */
#include <stdio.h>

#include "buffer.h"

#define WINDOW 8

static double gb_per_s(size_t bytes, double start_ms)
{
	return (double) bytes / (ft_now_ms() - start_ms) / 1e6;
}

static double time_copies(const struct buffer *dst, int rounds)
{
	void *src = device_alloc(dst->len);
	double start = 0, speed;

	/* The first round warms up. */
	for (int round = -1; round < rounds; round++) {
		if (!round)
			start = ft_now_ms();
		for (int i = 0; i < WINDOW; i++)
			CUDA(cuMemcpyDtoD_v2, (uintptr_t) dst->addr,
			     (uintptr_t) src, dst->len);
		CUDA(cuCtxSynchronize);
	}
	speed = gb_per_s(dst->len * WINDOW * rounds, start);
	device_free(src);
	return speed;
}

/* The receives of a round are posted before its sends. */
static double time_messages(struct ft_ep *ep, struct buffer *buffer, int rounds)
{
	double start = 0;

	for (int round = -1; round < rounds; round++) {
		if (!round)
			start = ft_now_ms();
		if (ft_rank == 0)
			ft_await_flush(ep);
		for (int i = 0; i < WINDOW; i++) {
			if (ft_rank == 0)
				buffer_send(ep, buffer, 1, 1);
			else
				buffer_recv(ep, buffer, 1);
		}
		if (ft_rank == 1)
			ft_flush(ep, 0);
		ft_drain(ft_rank == 0 ? &ep->tx : &ep->rx, WINDOW);
	}
	return gb_per_s(buffer->len * WINDOW * rounds, start);
}

static void measure(struct ft_ep *ep, size_t len, int rounds)
{
	struct buffer buffer = buffer_open(ep, len, DEVICE);
	double messages, copies;

	if (ft_rank == 0)
		buffer_fill(&buffer, len, len);
	messages = time_messages(ep, &buffer, rounds);
	buffer_verify(&buffer, len, len);
	ft_barrier_idle();
	if (ft_rank == 1) {
		copies = time_copies(&buffer, rounds);
		printf("%10zu %10.1f %18.1f %6.0f%%\n", len / 1024, messages,
		       copies, 100 * messages / copies);
	}
	ft_barrier_idle();
	buffer_close(&buffer);
}

static void bandwidth(void)
{
	struct ft_ep *ep = device_join(0);
	bool is_real = device_is_real();
	size_t longest = (size_t) (is_real ? 256 : 1) << 20;

	if (ft_rank == 1)
		printf("%s%10s %10s %18s %7s\n",
		       is_real ? "" :
				 "These are the stand-in's, not a GPU's.\n",
		       "KiB", "smr GB/s", "cuMemcpyDtoD GB/s", "ratio");
	for (size_t len = (size_t) 64 << 10; len <= longest; len *= 4)
		measure(ep, len, is_real ? 20 : 2);
}

static const struct ft_case cases[] = {
	{FT_CASE(bandwidth), .env = "FT_DEVICE=cuda FI_SMR_CUDA=1",
	 .timeout_s = 120},
};

int main(int argc, char **argv)
{
	return device_main(argc, argv, cases, FT_COUNT(cases));
}
