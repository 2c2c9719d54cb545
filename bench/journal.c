/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Times the send calls of one endpoint, and nothing else: its peer is in the
 * same thread, and receives between batches. bench/journal-cost runs this.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "harness/harness.h"

/* Few enough to fit any queue, and enough to hide the clock. */
#define BATCH 32
#define BATCH_BYTES ((size_t) 16 * 1024)

static size_t len, count;

static double send_batch(struct ft_ep *from, struct ft_ep *to, void *buf,
			 size_t batch)
{
	double start, took;

	for (size_t i = 0; i < batch; i++)
		FT_POST(fi_trecv(to->fid, (char *) buf + len, len, NULL,
				 FI_ADDR_UNSPEC, 0, 0, NULL));
	start = ft_now_ms();
	for (size_t i = 0; i < batch; i++)
		FT_POST(fi_tsend(from->fid, buf, len, NULL, 0, 0, NULL));
	took = ft_now_ms() - start;
	ft_drain(&to->rx, batch);
	ft_drain(&from->tx, batch);
	return took;
}

/* Prints the nanoseconds of a send, and the most resident kilobytes. */
static void send_all(void)
{
	struct ft_ep *from = ft_open(.threading = FI_THREAD_DOMAIN);
	struct ft_ep *to = ft_open(.threading = FI_THREAD_DOMAIN);
	size_t batch = len * BATCH <= BATCH_BYTES ? BATCH : 1, sent = 0;
	void *buf = ft_payload(2 * len, 1);
	struct rusage usage;
	double took = 0;

	ft_insert(from, to->name);
	send_batch(from, to, buf, batch);
	for (; sent < count; sent += batch)
		took += send_batch(from, to, buf, batch);
	getrusage(RUSAGE_SELF, &usage);
	printf("result %.1f %ld\n", took * 1e6 / (double) sent,
	       usage.ru_maxrss);
}

int main(int argc, char **argv)
{
	static const struct ft_case job = {FT_CASE(send_all), .ranks = 1,
					   .timeout_s = 1800};

	if (argc != 3 || !(count = strtoul(argv[2], NULL, 10))) {
		fprintf(stderr, "usage: %s BYTES MESSAGES\n", argv[0]);
		return EXIT_FAILURE;
	}
	len = strtoul(argv[1], NULL, 10);
	return ft_main(1, (char *[]){argv[0], NULL}, &job, 1);
}
