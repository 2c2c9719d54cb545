/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory regions: addressing, keys, and the checks on every remote access. */
#include <string.h>

#include "harness/harness.h"

#define CAPS (FI_TAGGED | FI_RMA | FI_ATOMIC)
#define KEY 0x8000000000000abcULL
#define MANY 2000

enum {
	INITIATOR,
	TARGET
};
enum access {
	READ,
	WRITE,
	UPDATE,
	FETCH,
	ACCESSES
};

struct handle {
	uint64_t addr, key;
};

static struct handle share(struct handle handle)
{
	if (ft_rank == TARGET)
		ft_tell(INITIATOR, &handle, sizeof(handle));
	else
		ft_hear(TARGET, &handle, sizeof(handle));
	return handle;
}

static void write_and_read_back(struct ft_ep *ep, struct handle at, size_t len)
{
	void *out = ft_payload(len, len), *in = ft_alloc(len);

	ft_write(ep, out, len, TARGET, FI_DELIVERY_COMPLETE, .addr = at.addr,
		 .key = at.key);
	ft_await(&ep->tx, out);
	ft_read(ep, in, len, TARGET, .addr = at.addr, .key = at.key);
	ft_await(&ep->tx, in);
	ft_verify(in, len, len);
}

static void addressing(void)
{
	struct ft_ep *ep = ft_join(.caps = CAPS, .mr_mode = ft_arg);
	int mode = ep->info->domain_attr->mr_mode;

	FT_EQ(mode & ~ft_arg, 0);
	FT_EQ(mode & FI_MR_VIRT_ADDR, ft_arg & FI_MR_VIRT_ADDR);
	FT_EACH_SIZE(len) {
		char *buf = ft_alloc(len + 16);
		struct fid_mr *mr =
			ft_register(ep, buf, len + 16, FT_REMOTE, KEY + len);
		uint64_t base = mode & FI_MR_VIRT_ADDR ? (uintptr_t) buf : 0;
		struct handle at =
			share((struct handle){base + 7, fi_mr_key(mr)});

		FT_CHECK(mode & FI_MR_PROV_KEY || at.key == KEY + len);
		if (ft_rank == INITIATOR)
			write_and_read_back(ep, at, len);
		ft_barrier();
		if (ft_rank == INITIATOR)
			continue;
		ft_verify_blank(buf, 7);
		ft_verify(buf + 7, len, len);
		ft_verify_blank(buf + 7 + len, 9);
	}
}

static void whole_address_space(void)
{
	struct ft_ep *ep = ft_join(.caps = CAPS, .mr_mode = ft_arg);
	uint64_t key = fi_mr_key(ft_register(ep, NULL, SIZE_MAX, FT_REMOTE, 0));

	FT_EACH_SIZE(len) {
		char *buf = ft_alloc(len);
		struct handle at = share((struct handle){(uintptr_t) buf, key});

		if (ft_rank == INITIATOR)
			write_and_read_back(ep, at, len);
		ft_barrier();
		if (ft_rank == TARGET)
			ft_verify(buf, len, len);
	}
}

static void vector_region(void)
{
	struct ft_ep *ep = ft_join(.caps = CAPS);
	size_t count = ep->info->domain_attr->mr_iov_limit;
	struct iovec iov[count];
	struct fid_mr *mr;

	FT_CHECK(count > 1);
	FT_EACH_SIZE(len) {
		char *want = ft_payload(count * len, count * len);

		for (size_t i = 0; i < count; i++)
			iov[i] = (struct iovec){ft_alloc(len), len};
		FT_OK(fi_mr_regv(ep->domain, iov, count, FT_REMOTE, 0, KEY, 0,
				 &mr, NULL));
		ft_barrier();
		if (ft_rank == INITIATOR)
			write_and_read_back(ep, (struct handle){0, KEY},
					    count * len);
		ft_barrier();
		for (size_t i = 0; ft_rank == TARGET && i < count; i++)
			FT_CHECK(!memcmp(iov[i].iov_base, want + i * len, len));
		FT_OK(fi_close(&mr->fid));
	}
}

static void key_in_use(void)
{
	struct ft_ep *ep = ft_open(.caps = CAPS);
	char byte;
	struct iovec iov[64] = {{&byte, 1}};
	struct fi_mr_attr attr = {.mr_iov = iov, 1, FT_REMOTE, 0, KEY, ep};
	struct fid_mr *mr, *twin;

	FT_EQ(ep->info->domain_attr->mr_key_size, 8);
	FT_OK(fi_mr_regattr(ep->domain, &attr, 0, &mr));
	FT_CHECK(fi_mr_key(mr) == KEY && mr->fid.context == ep);
	FT_RETURNS(fi_mr_regattr(ep->domain, &attr, 0, &twin), -FI_ENOKEY);
	FT_OK(fi_close(&mr->fid));
	ft_register(ep, &byte, 1, FT_REMOTE, KEY);

	attr.requested_key++;
	attr.iov_count = FT_COUNT(iov);
	FT_RETURNS(fi_mr_regattr(ep->domain, &attr, 0, &twin), -FI_EINVAL);
}

/* Atomics add zero, and cover as much of the range as one call can. */
static void access_range(struct ft_ep *ep, enum access access, size_t len,
			 struct handle at, int err)
{
	void *buf = ft_alloc(len), *zeros = memset(ft_alloc(len), 0, len);
	size_t most;

	FT_OK(fi_fetch_atomicvalid(ep->fid, FI_UINT8, FI_SUM, &most));
	if (access >= UPDATE && len > most) {
		at.addr += len - most;
		len = most;
	}
	ft_note("%zu bytes, access %d", len, access);
	if (access == READ)
		ft_read(ep, buf, len, TARGET, .addr = at.addr, .key = at.key);
	else if (access == WRITE)
		ft_write(ep, err ? zeros : buf, len, TARGET, .context = buf,
			 .addr = at.addr, .key = at.key);
	else if (access == UPDATE)
		FT_POST(fi_atomic(ep->fid, zeros, len, NULL, TARGET, at.addr,
				  at.key, FI_UINT8, err ? FI_BAND : FI_SUM,
				  buf));
	else
		FT_POST(fi_fetch_atomic(ep->fid, zeros, len, NULL, buf, NULL,
					TARGET, at.addr, at.key, FI_UINT8,
					err ? FI_BAND : FI_SUM, buf));
	ft_await_error(&ep->tx, buf, err);
	ft_free(zeros);
	ft_free(buf);
}

enum key {
	BOTH = 1,
	READABLE,
	WRITABLE,
	LOCAL,
	CLOSED,
	NEVER
};

static void try_refusals(struct ft_ep *ep, enum access access, size_t len)
{
	const struct {
		struct handle at;
		int err;
	} tries[] = {
		{{0, NEVER}, FI_EKEYREJECTED},
		{{0, CLOSED}, FI_EKEYREJECTED},
		{{0, BOTH + (1ULL << 32)}, FI_EKEYREJECTED},
		{{FT_LONG - len + 1, BOTH}, FI_EACCES},
		{{1ULL << 40, BOTH}, FI_EACCES},
		{{-len, BOTH}, FI_EACCES},
		{{0, LOCAL}, FI_EACCES},
		{{0, READABLE}, access == READ ? 0 : FI_EACCES},
		{{0, WRITABLE},
		 access == READ || access == FETCH ? FI_EACCES : 0},
		{{FT_LONG - len, BOTH}, 0},
	};

	for (size_t i = 0; i < FT_COUNT(tries); i++)
		access_range(ep, access, len, tries[i].at, tries[i].err);
}

static void refusals(void)
{
	struct ft_ep *ep = ft_join(.caps = CAPS);
	char *buf = ft_alloc(FT_LONG);
	struct fid_mr *closed;

	ft_register(ep, buf, FT_LONG, FT_REMOTE, BOTH);
	ft_register(ep, buf, FT_LONG, FI_REMOTE_READ, READABLE);
	ft_register(ep, buf, FT_LONG, FI_REMOTE_WRITE, WRITABLE);
	ft_register(ep, buf, FT_LONG, FI_READ | FI_WRITE, LOCAL);
	FT_OK(fi_mr_reg(ep->domain, buf, FT_LONG, FT_REMOTE, 0, CLOSED, 0,
			&closed, NULL));
	ft_barrier();
	if (ft_rank == INITIATOR)
		access_range(ep, WRITE, FT_LONG, (struct handle){0, CLOSED}, 0);
	ft_barrier();
	FT_OK(fi_close(&closed->fid));
	ft_barrier();
	FT_EACH_SIZE(len)
		for (int i = 0; len && ft_rank == INITIATOR && i < ACCESSES;
		     i++)
			try_refusals(ep, i, len);
	ft_barrier();
	ft_verify_blank(buf, FT_LONG);
	ft_expect_none(&ep->rx);
}

/* One bad piece spoils the whole write, though it comes last. */
static void bad_last_piece(void)
{
	struct ft_ep *ep = ft_join(.caps = CAPS);
	char *buf = ft_alloc(FT_LONG);

	ft_register(ep, buf, FT_LONG, FT_REMOTE, KEY);
	ft_barrier();
	FT_EACH_SIZE(len) {
		struct iovec local = {ft_payload(len + 1, 0), len + 1};
		struct fi_rma_iov remote[] = {{0, len, KEY}, {FT_LONG, 1, KEY}};
		struct fi_msg_rma msg = {
			.msg_iov = &local, NULL, 1, !ft_rank, remote, 2, ep};

		FT_POST(fi_writemsg(ep->fid, &msg, FI_REMOTE_CQ_DATA));
		ft_await_error(&ep->tx, ep, FI_EACCES);
	}
	ft_barrier();
	ft_verify_blank(buf, FT_LONG);
	ft_expect_none(&ep->rx);
}

static void inject_reports_errors(void)
{
	struct ft_ep *ep = ft_join(.caps = CAPS, .counters = FI_WRITE,
				   .selective = FI_TRANSMIT);
	uint64_t word = 1;

	FT_POST(fi_inject_write(ep->fid, &word, 8, !ft_rank, 0, KEY));
	ft_await_error(&ep->tx, NULL, FI_EKEYREJECTED);
	FT_POST(fi_inject_atomic(ep->fid, &word, 1, !ft_rank, 0, KEY, FI_UINT64,
				 FI_SUM));
	ft_await_error(&ep->tx, NULL, FI_EKEYREJECTED);
	ft_write(ep, &word, 8, !ft_rank, .key = KEY, .silent = true);
	ft_await_error(&ep->tx, &word, FI_EKEYREJECTED);
	ft_await_count(ep->cntr[FT_WRITES], 0, 3);
}

/* The table grows, and loses entries, under an initiator that has seen it. */
static void many_regions(void)
{
	struct ft_ep *ep = ft_join(.caps = CAPS);
	struct fid_mr *mr[MANY];
	size_t len = 5000;
	char *buf = ft_alloc(len);

	for (uint64_t i = 0; i < MANY; i++) {
		FT_OK(fi_mr_reg(ep->domain, buf, len, FT_REMOTE, 0, i << 20, 0,
				&mr[i], NULL));
		if (i % 200)
			continue;
		ft_barrier();
		if (ft_rank == INITIATOR)
			access_range(ep, READ, len, (struct handle){0, i << 20},
				     0);
	}
	ft_barrier();
	for (int i = 0; i < MANY; i += 2)
		FT_OK(fi_close(&mr[i]->fid));
	ft_barrier();
	for (uint64_t i = 0; ft_rank == INITIATOR && i < MANY; i += 7)
		access_range(ep, WRITE, len, (struct handle){0, i << 20},
			     i % 2 ? 0 : FI_EKEYREJECTED);
	ft_barrier();
	for (int i = 1; i < MANY; i += 2)
		FT_OK(fi_close(&mr[i]->fid));
}

/* An initiator must not remember where a key used to lead. */
static void key_moves(void)
{
	struct ft_ep *ep = ft_join(.caps = CAPS);
	struct fid_mr *mr;

	FT_EACH_SIZE(len) {
		void *buf = ft_alloc(len);

		FT_OK(fi_mr_reg(ep->domain, buf, len, FT_REMOTE, 0, KEY, 0, &mr,
				NULL));
		ft_barrier();
		if (ft_rank == INITIATOR)
			write_and_read_back(ep, (struct handle){0, KEY}, len);
		ft_barrier();
		if (ft_rank == TARGET)
			ft_verify(buf, len, len);
		FT_OK(fi_close(&mr->fid));
	}
}

/* Each access is whole and sound, or fails; the first failure ends it. */
static void access_until_revoked(struct ft_ep *ep, size_t len)
{
	void *buf = ft_payload(len, 1);

	for (int i = 0, err = 0; !err; i++) {
		struct ft_op *op = FT_OP(buf, len, TARGET, .key = KEY);

		FT_POST((ft_arg == READ ? ft_try_read : ft_try_write)(ep, op));
		if (i == 2)
			ft_tell(TARGET, NULL, 0);
		err = ft_next(&ep->tx).err;
		FT_CHECK(!err || err == FI_EKEYREJECTED);
		if (!err)
			ft_verify(buf, len, 1);
	}
	ft_free(buf);
}

static void closed_during_access(void)
{
	struct ft_ep *ep = ft_join(.caps = CAPS);
	size_t len = 2 << 20;
	void *buf = ft_alloc(len);
	struct fid_mr *mr;

	for (int round = 0; round < 8; round++) {
		ft_fill(buf, len, 1);
		FT_OK(fi_mr_reg(ep->domain, buf, len, FT_REMOTE, 0, KEY, 0, &mr,
				NULL));
		ft_barrier();
		if (ft_rank == INITIATOR)
			access_until_revoked(ep, len);
		else
			ft_hear(INITIATOR, NULL, 0);
		for (int i = 0; i < round; i++)
			ft_progress();
		FT_OK(fi_close(&mr->fid));
		ft_blank(buf, len);
		ft_barrier();
		ft_verify_blank(buf, len);
	}
}

/* Programs written for FI_MR_RAW may use these calls with any provider. */
static void raw_keys(void)
{
	struct ft_ep *ep = ft_join(.caps = CAPS, .mr_mode = ft_arg);
	struct fid_mr *mr = ft_register(ep, ft_alloc(64), 64, FT_REMOTE, KEY);
	struct handle mine;
	uint8_t raw[16];
	size_t size = 1;

	FT_RETURNS(fi_mr_raw_attr(mr, &mine.addr, raw, &size, 0),
		   -FI_ETOOSMALL);
	FT_EQ(size, ep->info->domain_attr->mr_key_size);
	FT_RETURNS(fi_mr_raw_attr(mr, &mine.addr, raw, &size, 1),
		   -FI_EBADFLAGS);
	FT_OK(fi_mr_raw_attr(mr, &mine.addr, raw, &size, 0));
	FT_RETURNS(fi_mr_map_raw(ep->domain, mine.addr, raw, 1, &mine.key, 0),
		   -FI_EINVAL);
	FT_OK(fi_mr_map_raw(ep->domain, mine.addr, raw, size, &mine.key, 0));
	if (ft_rank == INITIATOR)
		write_and_read_back(ep, share(mine), 64);
	else
		share(mine);
	FT_OK(fi_mr_unmap_key(ep->domain, mine.key));
}

#define BASIC (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

static const struct ft_case cases[] = {
	{"offsets", addressing, .variants = ft_cma_on_off},
	{"virtual", addressing, .variants = ft_cma_on_off,
	 .arg = FI_MR_VIRT_ADDR},
	{"provider_keys", addressing, .variants = ft_cma_on_off, .arg = BASIC},
	{FT_CASE(whole_address_space), ft_cma_on_off},
	{"whole_virtual_space", whole_address_space, .variants = ft_cma_on_off,
	 .arg = BASIC},
	{FT_CASE(vector_region), ft_cma_on_off},
	{FT_CASE(raw_keys)},
	{"raw_provider_keys", raw_keys, .arg = BASIC},
	{FT_CASE(key_in_use), .ranks = 1},
	{FT_CASE(refusals), ft_every_method},
	{FT_CASE(bad_last_piece), ft_cma_on_off},
	{FT_CASE(inject_reports_errors)},
	{FT_CASE(key_moves), ft_cma_on_off},
	{FT_CASE(many_regions), ft_cma_on_off},
	{"closed_during_read", closed_during_access, .variants = ft_cma_on_off,
	 .arg = READ},
	{"closed_during_write", closed_during_access, .variants = ft_cma_on_off,
	 .arg = WRITE},
};

FT_MAIN(cases)
