/* SPDX-License-Identifier: BSD-2-Clause */
/* Every send and receive call, at every size, by every protocol. */
#include <sys/mman.h>
#include <unistd.h>

#include "harness/harness.h"

#define TAG 0x8000000000000001ULL
#define DATA 0xfedcba9876543210ULL
#define SWEEP_MAX (1 << 20)
#define MAX_IOVS 4

enum {
	SENDER,
	RECEIVER
};

/* What has become of a message by the time that its receive is posted. */
enum arrival {
	EXPECTED,
	UNEXPECTED,
	BUFFERED,
	ARRIVALS
};

static const struct ft_variant thresholds[] = {
	{"low", "FI_SMR_INLINE_SIZE=8 FI_SMR_INJECT_SIZE=512 "
		"FI_SMR_EAGER_SIZE=2k FI_SMR_CMA_SIZE=8k"},
	{"high", "FI_SMR_INLINE_SIZE=512 FI_SMR_EAGER_SIZE=16M"},
	{"zero", "FI_SMR_INLINE_SIZE=0 FI_SMR_EAGER_SIZE=0 FI_SMR_CMA_SIZE=0"},
	{0},
};

/* Posts this rank's half of a message, in the order that arrival asks for. */
static void post_pair(struct ft_ep *ep, struct ft_op *op, enum arrival arrival)
{
	op->peer = !ft_rank;
	if (ft_rank == RECEIVER) {
		if (arrival != EXPECTED)
			ft_await_flush(ep);
		FT_POST(ft_try_recv(ep, op));
		ft_barrier();
		return;
	}
	if (arrival == EXPECTED)
		ft_barrier();
	FT_POST(ft_try_send(ep, op));
	if (arrival == UNEXPECTED)
		ft_flush(ep, RECEIVER);
	ft_expect(&ep->tx, .context = op->buf,
		  .flags = FI_SEND | (op->untagged ? FI_MSG : FI_TAGGED));
	/* The buffer is the caller's again. */
	ft_blank(op->buf, op->len);
	if (arrival == BUFFERED)
		ft_flush(ep, RECEIVER);
	if (arrival != EXPECTED)
		ft_barrier();
}

/* Sends len bytes into room bytes, each side in pieces if iovs is set. */
static void transfer(struct ft_ep *ep, size_t len, size_t room, size_t iovs,
		     enum arrival arrival)
{
	static uint64_t seed;
	uint64_t random = 2 * ++seed + ft_rank;
	size_t mine = ft_rank == SENDER ? len : room;
	size_t kept = len < room ? len : room;
	size_t skew = ft_random(&random) % 64;
	char *block = ft_alloc(skew + mine), *buf = block + skew;
	struct iovec iov[MAX_IOVS];
	struct ft_op op = {
		.buf = buf,
		.len = mine,
		.untagged = seed % 2,
		.tag = TAG,
	};

	ft_note("%zu bytes into %zu, arrival %d", len, room, arrival);
	if (iovs) {
		ft_split(iov, iovs, buf, mine, &random);
		op.iov = iov;
		op.iov_count = iovs;
	}
	if (ft_rank == SENDER) {
		ft_fill(buf, len, seed);
		op.flags = FI_REMOTE_CQ_DATA;
		op.data = DATA + seed;
	}
	post_pair(ep, &op, arrival);
	if (ft_rank == RECEIVER) {
		struct ft_done done = ft_expect(
			&ep->rx, .context = buf, .data = DATA + seed,
			.flags = FI_RECV | FI_REMOTE_CQ_DATA |
				 (op.untagged ? FI_MSG : FI_TAGGED),
			.tag = op.untagged ? 0 : TAG, .olen = len - kept,
			.err = kept < len ? FI_ETRUNC : 0);

		FT_EQ(done.len, kept);
		ft_verify(buf, kept, seed);
		ft_verify_blank(buf + kept, room - kept);
	}
	ft_verify_blank(block, skew);
	ft_free(block);
}

static void sweep(void)
{
	struct ft_ep *ep = ft_join(0);

	for (size_t len = 0; len <= SWEEP_MAX + 1; len = ft_next_size(len))
		transfer(ep, len, len + len % 3 * 5, 0, ft_arg);
}

static void sweep_thresholds(void)
{
	struct ft_ep *ep = ft_join(0);

	for (size_t len = 0; len <= 32769; len = ft_next_size(len))
		for (int arrival = 0; arrival < ARRIVALS; arrival++)
			transfer(ep, len, len, 0, arrival);
}

static void vectors(void)
{
	struct ft_ep *ep = ft_join(0);

	FT_EQ(ep->info->tx_attr->iov_limit, MAX_IOVS);
	FT_EQ(ep->info->rx_attr->iov_limit, MAX_IOVS);
	FT_EACH_SIZE(len)
		for (size_t i = 0; i < MAX_IOVS * ARRIVALS; i++)
			transfer(ep, len, len + i % 2,
				 1 + (i + ft_rank) % MAX_IOVS, i % ARRIVALS);
}

static void truncation(void)
{
	struct ft_ep *ep = ft_join(0);

	FT_EACH_SIZE(len) {
		for (int arrival = 0; len && arrival < ARRIVALS; arrival++) {
			transfer(ep, len, 0, 0, arrival);
			transfer(ep, len, len / 3, MAX_IOVS, arrival);
			transfer(ep, len, len - 1, 0, arrival);
			transfer(ep, len, len, 0, arrival);
		}
	}
}

/* Pieces that lie in memory in the reverse of their order in the vector. */
static void scattered(void)
{
	struct ft_ep *ep = ft_join(0);

	FT_EACH_SIZE(len) {
		struct iovec iov[MAX_IOVS];
		char *buf = ft_alloc(MAX_IOVS * (len + 1));

		for (int i = 0; i < MAX_IOVS; i++) {
			iov[i].iov_base = buf + (MAX_IOVS - 1 - i) * (len + 1);
			iov[i].iov_len = len;
			if (ft_rank == SENDER)
				ft_fill(iov[i].iov_base, len, i);
		}
		post_pair(ep, FT_OP(buf, .iov = iov, .iov_count = MAX_IOVS),
			  EXPECTED);
		if (ft_rank == SENDER)
			continue;
		ft_expect(&ep->rx, .context = buf, .len = MAX_IOVS * len);
		for (int i = 0; i < MAX_IOVS; i++) {
			ft_verify(iov[i].iov_base, len, i);
			ft_verify_blank((char *) iov[i].iov_base + len, 1);
		}
	}
}

static ssize_t call_send(struct ft_ep *ep, enum ft_call call, void *buf,
			 size_t len)
{
	struct iovec iov = {buf, len};
	struct fid_ep *fid = ep->fid;
	fi_addr_t to = RECEIVER;

	switch (call) {
	case FT_CALL_PLAIN:
		return ft_arg ? fi_tsend(fid, buf, len, NULL, to, TAG, buf) :
				fi_send(fid, buf, len, NULL, to, buf);
	case FT_CALL_VECTOR:
		return ft_arg ? fi_tsendv(fid, &iov, NULL, 1, to, TAG, buf) :
				fi_sendv(fid, &iov, NULL, 1, to, buf);
	case FT_CALL_WITH_DATA:
		return ft_arg ? fi_tsenddata(fid, buf, len, NULL, DATA, to, TAG,
					     buf) :
				fi_senddata(fid, buf, len, NULL, DATA, to, buf);
	case FT_CALL_INJECT_FLAG:
		return ft_try_send(ep, FT_OP(buf, len, to, FI_INJECT,
					     .untagged = !ft_arg, .tag = TAG));
	case FT_CALL_INJECT:
		return ft_arg ? fi_tinject(fid, buf, len, to, TAG) :
				fi_inject(fid, buf, len, to);
	default:
		return ft_arg ? fi_tinjectdata(fid, buf, len, DATA, to, TAG) :
				fi_injectdata(fid, buf, len, DATA, to);
	}
}

static ssize_t call_recv(struct fid_ep *fid, bool vector, void *buf, size_t len)
{
	struct iovec iov = {buf, len};
	fi_addr_t any = FI_ADDR_UNSPEC;

	if (vector)
		return ft_arg ?
			       fi_trecvv(fid, &iov, NULL, 1, any, TAG, 0, buf) :
			       fi_recvv(fid, &iov, NULL, 1, any, buf);
	return ft_arg ? fi_trecv(fid, buf, len, NULL, any, TAG, 0, buf) :
			fi_recv(fid, buf, len, NULL, any, buf);
}

static void use_call(struct ft_ep *ep, enum ft_call call, size_t len)
{
	uint64_t kind = ft_arg ? FI_TAGGED : FI_MSG;
	bool has_data =
		call == FT_CALL_WITH_DATA || call == FT_CALL_INJECT_DATA;
	void *buf = ft_alloc(len);

	ft_note("%zu bytes, call %d", len, call);
	if (ft_rank == SENDER) {
		ft_fill(buf, len, call);
		FT_POST(call_send(ep, call, buf, len));
		if (call >= FT_CALL_INJECT_FLAG)
			ft_blank(buf, len);
		if (call < FT_CALL_INJECT)
			ft_expect(&ep->tx, .context = buf,
				  .flags = FI_SEND | kind);
		return;
	}
	FT_POST(call_recv(ep->fid, call % 2, buf, len));
	ft_expect(&ep->rx, .context = buf, .len = len, .tag = ft_arg ? TAG : 0,
		  .flags = FI_RECV | kind | (has_data ? FI_REMOTE_CQ_DATA : 0),
		  .data = has_data ? DATA : 0);
	ft_verify(buf, len, call);
}

static void every_call(void)
{
	struct ft_ep *ep = ft_join(0);

	FT_EQ(ep->info->domain_attr->cq_data_size, 8);
	FT_EACH_SIZE(len) {
		bool fits = len <= ep->info->tx_attr->inject_size;

		for (int call = 0;
		     call < (fits ? FT_CALLS : FT_CALL_INJECT_FLAG); call++)
			use_call(ep, call, len);
	}
	ft_barrier();
	ft_expect_none(&ep->tx);
	ft_expect_none(&ep->rx);
}

static void null_buffers(void)
{
	struct ft_ep *ep = ft_join(0);
	fi_addr_t peer = !ft_rank;

	FT_POST(fi_trecv(ep->fid, NULL, 0, NULL, peer, TAG, 0, ep));
	ft_recv(ep, NULL, .tag = TAG, .context = ep);
	FT_POST(fi_tsend(ep->fid, NULL, 0, NULL, peer, TAG, ep));
	ft_send(ep, NULL, .peer = peer, .tag = TAG, .context = ep);
	for (int i = 0; i < 2; i++) {
		FT_EQ(ft_await(&ep->rx, ep).len, 0);
		ft_await(&ep->tx, ep);
	}
}

#define WINDOW ((size_t) 32 << 20)
#define WINDOWS 128 /* together just too long for 32 bits */
#define TAIL 12345

/* Maps one window of memory over and over, and a private tail after it. */
static char *map_repeated(void)
{
	int fd = memfd_create("window", 0);
	char *base = mmap(NULL, WINDOWS * WINDOW + TAIL, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	FT_CHECK(fd >= 0 && base != MAP_FAILED && !ftruncate(fd, WINDOW));
	for (size_t i = 0; i < WINDOWS; i++)
		FT_CHECK(mmap(base + i * WINDOW, WINDOW, PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_FIXED | (i ? MAP_POPULATE : 0),
			      fd, 0) != MAP_FAILED);
	close(fd);
	return base;
}

static void beyond_4_gib(void)
{
	size_t len = WINDOWS * WINDOW + TAIL;

	if (FT_THREAD_SANITIZER)
		ft_skip("ThreadSanitizer would need 16 GiB of shadow memory");
	struct ft_ep *ep = ft_join(0);
	char *buf = map_repeated(), *tail = buf + len - TAIL;

	if (ft_rank == SENDER) {
		ft_fill(buf, WINDOW, 1);
		ft_fill(tail, TAIL, 2);
	}
	post_pair(ep, FT_OP(buf, .iov = &(struct iovec){buf, len}, 1),
		  EXPECTED);
	if (ft_rank == RECEIVER) {
		ft_expect(&ep->rx, .context = buf, .len = len);
		ft_verify(buf, WINDOW, 1);
		ft_verify(tail, TAIL, 2);
	}
}

static const struct ft_case cases[] = {
	{"expected", sweep, .variants = ft_every_method, .arg = EXPECTED},
	{"unexpected", sweep, .variants = ft_every_method, .arg = UNEXPECTED},
	{"buffered", sweep, .variants = ft_every_method, .arg = BUFFERED},
	{FT_CASE(sweep_thresholds), thresholds},
	{FT_CASE(vectors), ft_every_method},
	{FT_CASE(scattered), ft_every_method},
	{FT_CASE(truncation), ft_every_method},
	{"plain_calls", every_call, .variants = ft_cma_on_off, .arg = false},
	{"tagged_calls", every_call, .variants = ft_cma_on_off, .arg = true},
	{FT_CASE(null_buffers)},
	{FT_CASE(beyond_4_gib), ft_cma_on_off, .timeout_s = 120},
};

FT_MAIN(cases)
