/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Peers map the buffers that the preloaded library serves. Without CMA, only a
 * mapping can finish an operation whose other side makes no call: that is the
 * proof used here.
 */
#include "harness/heap.h"
#include "preloaded.h"

#define CAPS (FI_TAGGED | FI_RMA | FI_ATOMIC)

/* With any method pinned, the tuner is off and a heap buffer is mapped. */
#define NO_CMA "FI_SMR_DISABLE_CMA=1 FI_SMR_METHOD=sar"

#define LEN MIB
#define KEY 7

enum {
	SENDER,
	RECEIVER
};

/* Allocated by main(), before libfabric has loaded the plugin. */
static char *early;

static struct ft_ep *join(void)
{
	return ft_meet(heap_open(ft_join(.caps = CAPS)));
}

static void pass(struct ft_ep *ep, char *buf, size_t len, uint64_t seed)
{
	if (ft_rank == SENDER) {
		ft_fill(buf, len, seed);
		ft_send(ep, buf, len, RECEIVER);
		ft_await(&ep->tx, buf);
	} else {
		ft_recv(ep, buf, len);
		ft_expect(&ep->rx, .context = buf, .len = len);
		ft_verify(buf, len, seed);
	}
}

/* The first message makes the receiver map the segment. */
static void pass_by_mapping(struct ft_ep *ep, char *buf, uint64_t seed)
{
	pass(ep, buf, LEN, seed + 1000);
	if (ft_rank == RECEIVER) {
		while (!FT_AT(heap_stats()).peer_segments)
			ft_sleep_ms(1);
		pass(ep, buf, LEN, seed);
		ft_barrier();
		return;
	}
	ft_fill(buf, LEN, seed);
	ft_send(ep, buf, LEN, RECEIVER);
	ft_barrier_idle();
	ft_await(&ep->tx, buf);
}

static void before_and_after_libfabric(void)
{
	char *buf = served_payload(LEN, 1);

	for (int round = 0; round < 2; round++) {
		struct ft_ep *ep = join();

		pass_by_mapping(ep, buf, round);
		ft_barrier();
		ft_close(ep);
		ft_verify(buf, LEN, round);
		buf = realloc(buf, (round + 2) * LEN);
		ft_barrier();
	}
	free(buf);
	free(served_payload(100 * MIB, 1));
}

/* A rank is a child, so its copy of that buffer is ordinary memory. */
static void inherited_buffer(void)
{
	ft_verify(early, LEN, 1);
	FT_CHECK(!is_served(early));
	pass(join(), early, LEN, 2);
	FT_EQ(heap_stats().peer_segments, 0);
}

static void few_mappings(void)
{
	struct ft_ep *ep = join();
	char *bufs[100];

	for (size_t i = 0; i < FT_COUNT(bufs); i++) {
		bufs[i] = malloc(2 * MIB);
		pass(ep, bufs[i] + i, 100 * KIB, i);
		if (i % 3 == 0) {
			free(bufs[i]);
			malloc_trim(0);
		}
	}
	FT_CHECK(heap_stats().peer_segments <= 3);
}

static void overwrite(long buf)
{
	memset((char *) buf, 0, LEN);
}

static void across_fork(void)
{
	struct ft_ep *ep = join();
	char *buf = served_payload(LEN, 1);

	pass_by_mapping(ep, buf, 2);
	ft_reap(ft_spawn(overwrite, (long) buf), 0);
	ft_verify(buf, LEN, 2);
	pass_by_mapping(ep, buf, 3);
}

/* The file still has the old bytes, which a peer must not take. */
static void page_mapped_over(void)
{
	struct ft_ep *ep = join();
	char *buf = served_payload(LEN, 1);

	pass_by_mapping(ep, buf, 2);
	if (ft_rank == ft_arg)
		FT_CHECK(mmap(buf + LEN - PAGE, PAGE, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
			      0) != MAP_FAILED);
	for (int round = 0; round < 10; round++)
		pass(ep, buf, LEN, 3 + round);
	free(buf);
	pass_by_mapping(ep, served_payload(LEN, 1), 20);
}

static void descriptors_replaced(void)
{
	char *buf = served_payload(LEN, 1);
	struct ft_ep *ep;

	replace_descriptors();
	ep = join();
	for (int round = 0; round < 3; round++)
		pass(ep, buf, LEN, round);
	FT_EQ(heap_stats().peer_segments, 0);
	check_replacements();
}

static void target_asleep(void)
{
	struct ft_ep *ep = join();
	uint64_t *window = calloc(1, LEN), one = 1, old;
	char *buf = served_payload(LEN / 2, 1);

	ft_register(ep, window, LEN, FT_REMOTE, KEY);
	ft_barrier();
	if (ft_rank == RECEIVER) {
		ft_barrier_idle();
		FT_EQ(window[0], 1);
		ft_verify((char *) window + PAGE, LEN / 2, 1);
		return;
	}
	ft_write(ep, buf, LEN / 2, RECEIVER, .addr = PAGE, .key = KEY);
	ft_await(&ep->tx, buf);
	FT_POST(fi_fetch_atomic(ep->fid, &one, 1, NULL, &old, NULL, RECEIVER, 0,
				KEY, FI_UINT64, FI_SUM, &old));
	ft_await(&ep->tx, &old);
	FT_EQ(old, 0);
	ft_barrier();
}

static void not_a_heap_buffer(void)
{
	struct ft_ep *ep = heap_open(ft_open(.caps = CAPS));
	char *buf = served_payload(LEN, 1);
	struct fi_smr_buffer_info info;

	ft_register(ep, buf, LEN, FT_REMOTE, KEY);
	FT_RETURNS(HEAP(query, buf, &info), -FI_ENOENT);
	FT_RETURNS(HEAP(free, buf), -FI_EINVAL);
	ft_verify(buf, LEN, 1);
}

static const struct ft_case cases[] = {
	{FT_CASE(before_and_after_libfabric), .env = NO_CMA},
	{FT_CASE(inherited_buffer), .variants = ft_cma_on_off},
	{FT_CASE(few_mappings), .variants = ft_cma_on_off},
	{FT_CASE(across_fork), .env = NO_CMA},
	{"source_mapped_over", page_mapped_over, .env = NO_CMA, .arg = SENDER},
	{"destination_mapped_over", page_mapped_over, .env = NO_CMA,
	 .arg = RECEIVER},
	{FT_CASE(descriptors_replaced), .variants = ft_cma_on_off},
	{FT_CASE(target_asleep), .env = NO_CMA},
	{FT_CASE(not_a_heap_buffer), .ranks = 1},
};

int main(int argc, char **argv)
{
	preload(argv);
	early = served_payload(LEN, 1);
	return ft_main(argc, argv, cases, FT_COUNT(cases));
}
