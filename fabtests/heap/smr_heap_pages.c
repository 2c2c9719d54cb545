/* SPDX-License-Identifier: BSD-2-Clause */
/* What is behind the memory: huge pages, and files that take durable writes. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "harness/heap.h"

#define POOL "/sys/kernel/mm/hugepages/hugepages-2048kB/"
#define PAGES 16
#define SPARE_PEERS 34 /* more than have their queues on huge pages */
#define FALLBACK "using ordinary pages"
#define KEY 3

enum {
	INITIATOR,
	TARGET
};

static void require_pages(void)
{
	bool enough = !access(POOL, F_OK) &&
		      ft_read_number(POOL "free_hugepages", "") >= PAGES;

	if (!enough)
		ft_skip("cannot reserve 16 huge pages of 2 MiB; run as root");
	ft_barrier();
}

static void exchange(struct ft_ep *ep, char *buf)
{
	if (ft_rank == INITIATOR) {
		ft_fill(buf, MIB, 1);
		ft_send(ep, buf, MIB, TARGET);
		ft_await(&ep->tx, buf);
	} else {
		ft_recv(ep, buf, MIB);
		ft_await(&ep->rx, buf);
		ft_verify(buf, MIB, 1);
	}
	FT_EACH_SIZE(len) {
		if (ft_rank == INITIATOR)
			ft_send_checked(ep, TARGET, len, 1);
		else
			ft_recv_checked(ep, INITIATOR, len, 1);
	}
}

static void use_huge_pages(uint64_t flags, bool for_region)
{
	struct ft_ep *ep = heap_open(ft_join(0));
	char *buf = heap_alloc(MIB, flags);

	FT_EQ(heap_query(buf).page_size, 2 * MIB);
	FT_EQ(heap_query(buf).flags, FI_SMR_HUGE);
	FT_EQ(heap_query(heap_alloc(MIB, 0)).flags, 0);
	FT_EQ(heap_stats().huge_bytes, heap_query(buf).segment_len);
	ft_barrier();
	exchange(ep, buf);
	FT_EQ(ft_status_kib("HugetlbPages:") * 1024 > 4 * (long) MIB,
	      for_region);
	ft_barrier();
	FT_OK(HEAP(free, buf));
	FT_EQ(heap_stats().huge_bytes, 0);
}

static void huge_heap(void)
{
	require_pages();
	use_huge_pages(FI_SMR_HUGE_SIZE(21), false);
}

static void huge_regions(void)
{
	require_pages();
	use_huge_pages(FI_SMR_HUGE, true);
}

/* The mount is in a namespace of the rank's own, and ends with it. */
static void huge_mount(void)
{
	const char *dir = ft_shared_dir();

	require_pages();
	if (unshare(CLONE_NEWNS) ||
	    mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("none", dir, "hugetlbfs", 0, "pagesize=2M"))
		ft_skip("cannot mount hugetlbfs; run as root");
	setenv("FI_SMR_HUGEPAGES", dir, 1);
	use_huge_pages(FI_SMR_HUGE, true);
	FT_CHECK(ft_count_mappings(dir) > 0);
	FT_OK(umount2(dir, MNT_DETACH));
	ft_remove_shared_dir();
}

static void huge_region_outgrown(void)
{
	char name[FT_NAME_SIZE];
	struct ft_ep *ep;

	require_pages();
	if (ft_rank == TARGET) {
		setenv("FI_SMR_HUGEPAGES", "2M", 1);
		ep = ft_open(0);
		ft_tell(INITIATOR, ep->name, sizeof(name));
		for (int i = 0; i < SPARE_PEERS; i++)
			ft_recv_checked(ep, FI_ADDR_UNSPEC, 3000, i);
		return;
	}
	ft_hear(TARGET, name, sizeof(name));
	for (int i = 0; i < SPARE_PEERS; i++) {
		ep = ft_open(0);
		ft_send_checked(ep, ft_insert(ep, name), 3000, i);
	}
}

/* No machine has pages of 128 KiB. */
static void huge_absent(void)
{
	struct ft_ep *ep;
	char *buf;

	ft_keep_warnings();
	ep = heap_open(ft_join(0));
	buf = heap_alloc(MIB, FI_SMR_HUGE);
	heap_alloc(MIB, FI_SMR_HUGE_SIZE(17) | FI_SMR_SHARED);
	FT_EQ(heap_query(buf).page_size, getpagesize());
	FT_EQ(heap_query(buf).flags, 0);
	FT_EQ(heap_stats().huge_bytes, 0);
	exchange(ep, buf);
	FT_EQ(ft_warnings(FALLBACK), 1);
}

static void mount_is_not_huge(void)
{
	ft_keep_warnings();
	heap_open(ft_open(.disabled = true));
	FT_EQ(heap_query(heap_alloc(MIB, FI_SMR_HUGE)).flags, 0);
	FT_EQ(ft_warnings("not hugetlbfs"), 1);
}

/* The kernel would not refuse the memory, but kill some process for it. */
static void machine_is_short(void)
{
	void *buf;

	heap_open(ft_open(.disabled = true));
	ft_isolate(0, CLONE_NEWNS);
	ft_mount_tmpfs("/tmp", 0, "");
	FT_OK(close(creat("/tmp/meminfo", 0600)));
	ft_write_file("/tmp/meminfo", "MemAvailable: 20000 kB\n");
	if (mount("/tmp/meminfo", "/proc/meminfo", NULL, MS_BIND, NULL))
		ft_skip("cannot mount a file over /proc/meminfo");
	FT_RETURNS(HEAP(alloc, 20 * MIB, 0, 0, &buf), -FI_ENOMEM);
	FT_RETURNS(HEAP(alloc, 20 * MIB, 0, FI_SMR_SHARED, &buf), -FI_ENOMEM);
	FT_EQ(heap_stats().segments, 0);
	FT_OK(HEAP(free, heap_alloc(10 * MIB, 0)));
}

static void huge_exhausted(void)
{
	size_t len = 2 * MIB * (ft_read_number(POOL "free_hugepages", "") + 1);

	if (len > 256 * MIB ||
	    ft_read_number(POOL "nr_overcommit_hugepages", ""))
		ft_skip("the pool of huge pages is too large to exhaust");
	ft_keep_warnings();
	heap_open(ft_open(0));
	FT_EQ(heap_query(memset(heap_alloc(len, FI_SMR_HUGE_SIZE(21)), 1, len))
		      .flags,
	      0);
	FT_EQ(ft_warnings(FALLBACK), 1);
}

static long dirty_kib(const void *start)
{
	FILE *smaps = fopen("/proc/self/smaps", "r");
	char line[512], *end;
	bool inside = false;
	long dirty = 0;

	FT_CHECK(smaps);
	while (fgets(line, sizeof(line), smaps)) {
		uintptr_t address = strtoul(line, &end, 16);

		if (*end == '-')
			inside = address == (uintptr_t) start;
		else if (inside && strstr(line, "_Dirty:") &&
			 strncmp(line, "Pss", 3) != 0)
			dirty += strtol(strchr(line, ':') + 1, NULL, 10);
	}
	fclose(smaps);
	return dirty;
}

static int register_durable(struct ft_ep *ep, void *buf, struct fid_mr **mr)
{
	return fi_mr_reg(ep->domain, buf, MIB, FT_REMOTE, 0, KEY, FI_RMA_PMEM,
			 mr, NULL);
}

/* The file is in the working directory, and is gone once it is registered. */
static char *map_durable(struct ft_ep *ep, struct fid_mr **mr)
{
	char path[] = "durable-XXXXXX";
	int fd = mkstemp(path), ret;
	void *buf;
	size_t len;

	FT_CHECK(fd >= 0 && !ftruncate(fd, MIB));
	if (ft_arg)
		FT_OK(HEAP(import_fd, fd, FI_SMR_UNSEALED, &buf, &len));
	else
		buf = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
			   0);
	ret = register_durable(ep, buf, mr);
	unlink(path);
	close(fd);
	if (ret == -FI_EINVAL)
		ft_skip("the working directory is not on storage");
	FT_OK(ret);
	return buf;
}

static void commit(struct ft_ep *ep, size_t len, uint64_t key, int err)
{
	void *out = ft_payload(len, len);

	if (ft_rank == INITIATOR) {
		ft_write(ep, out, len, TARGET, FI_COMMIT_COMPLETE, .addr = 4001,
			 .key = key);
		ft_await_error(&ep->tx, out, err);
	}
	ft_barrier();
}

static void commit_atomic(struct ft_ep *ep, int err)
{
	uint64_t one = 1;
	struct fi_msg_atomic msg = {.msg_iov = &(struct fi_ioc){&one, 1},
				    .iov_count = 1,
				    .addr = TARGET,
				    .rma_iov = &(struct fi_rma_ioc){0, 1, KEY},
				    .rma_iov_count = 1,
				    .datatype = FI_UINT64,
				    .op = FI_SUM,
				    .context = &one};

	if (ft_rank == INITIATOR) {
		FT_POST(fi_atomicmsg(ep->fid, &msg, FI_COMMIT_COMPLETE));
		ft_await_error(&ep->tx, &one, err);
	}
	ft_barrier();
}

static struct ft_ep *join_durable(void)
{
	return heap_open(ft_join(.caps = FI_RMA | FI_ATOMIC | FI_RMA_PMEM));
}

static void durable_writes(void)
{
	struct ft_ep *ep = join_durable();
	struct fid_mr *mr;
	char *buf = map_durable(ep, &mr);

	ft_barrier();
	for (size_t len = 200; len < MIB; len *= 50) {
		commit(ep, len, KEY, 0);
		FT_EQ(dirty_kib(buf), 0);
		if (ft_rank == TARGET)
			ft_verify(buf + 4001, len, len);
		ft_barrier();
	}
	commit_atomic(ep, 0);
	FT_EQ(buf[0], ft_rank == TARGET);
	FT_EQ(dirty_kib(buf), 0);
	/* A failure can only be reported if the flush came first. */
	ft_refuse_call(SYS_msync, EIO);
	ft_barrier();
	commit(ep, 8, KEY, FI_EIO);
	commit(ep, FT_LONG, KEY, FI_EIO);
	commit_atomic(ep, FI_EIO);
	FT_OK(fi_close(&mr->fid));
}

/* The fenced operation is a read of another region, so it flushes nothing. */
static void fence_commits_earlier_writes(void)
{
	struct ft_ep *ep = join_durable();
	struct fid_mr *mr;
	char *buf = map_durable(ep, &mr), *out = ft_payload(FT_LONG, 1),
	     byte = 0;

	ft_register(ep, &byte, 1, FT_REMOTE, KEY + 1);
	for (size_t len = 8; len < FT_LONG; len *= 30) {
		ft_barrier();
		if (ft_rank == INITIATOR) {
			ft_write(ep, out, len, TARGET, .key = KEY);
			ft_read(ep, &byte, 1, TARGET,
				FI_FENCE | FI_COMMIT_COMPLETE, .key = KEY + 1);
			ft_drain(&ep->tx, 2);
		}
		ft_barrier();
		FT_EQ(dirty_kib(buf), 0);
		if (ft_rank == TARGET)
			ft_verify(buf, len, 1);
	}
	FT_OK(fi_close(&mr->fid));
}

static void volatile_is_refused(void)
{
	struct ft_ep *ep = join_durable();
	char *plain = ft_alloc(MIB);
	struct fid_mr *mr;

	FT_RETURNS(register_durable(ep, plain, &mr), -FI_EINVAL);
	FT_RETURNS(register_durable(ep, heap_alloc(MIB, 0), &mr), -FI_EINVAL);
	ft_register(ep, plain, MIB, FT_REMOTE, KEY);
	ft_barrier();
	commit(ep, 8, KEY, FI_EACCES);
	commit(ep, FT_LONG, KEY, FI_EACCES);
	ft_verify_blank(plain, MIB);
}

static const struct ft_case cases[] = {
	{FT_CASE(huge_heap)},
	{FT_CASE(huge_regions), .env = "FI_SMR_HUGEPAGES=2M"},
	{FT_CASE(huge_mount)},
	{FT_CASE(huge_region_outgrown)},
	{FT_CASE(huge_absent), .env = "FI_SMR_HUGEPAGES=128k"},
	{FT_CASE(huge_exhausted), .ranks = 1},
	{FT_CASE(mount_is_not_huge), .ranks = 1,
	 .env = "FI_SMR_HUGEPAGES=/dev/shm"},
	{FT_CASE(machine_is_short), .ranks = 1},
	{FT_CASE(durable_writes), ft_cma_on_off},
	{"durable_writes_to_heap", durable_writes, .arg = 1},
	{FT_CASE(fence_commits_earlier_writes), ft_cma_on_off},
	{"fence_commits_earlier_writes_to_heap", fence_commits_earlier_writes,
	 .arg = 1},
	{FT_CASE(volatile_is_refused)},
};

/* Gives by how many pages the pool changed, which takes root. */
static long resize_pool(long change)
{
	long before, after;

	if (access(POOL "nr_hugepages", W_OK))
		return 0;
	before = ft_read_number(POOL "nr_hugepages", "");
	after = before + change > 0 ? before + change : 0;
	FILE *file = fopen(POOL "nr_hugepages", "w");

	if (file) {
		fprintf(file, "%ld\n", after);
		fclose(file);
	}
	return ft_read_number(POOL "nr_hugepages", "") - before;
}

int main(int argc, char **argv)
{
	long reserved = resize_pool(PAGES);
	int status = ft_main(argc, argv, cases, FT_COUNT(cases));

	resize_pool(-reserved);
	return status;
}
