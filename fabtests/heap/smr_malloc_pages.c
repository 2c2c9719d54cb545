/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Under the preloaded library, the calls that change pages keep their meaning
 * for a buffer from malloc, and the memory hooks of UCX and Open MPI still run.
 */
#include <dlfcn.h>
#include <stdio.h>

#include "preloaded.h"

#define LEN MIB
#define READ_WRITE (PROT_READ | PROT_WRITE)

static char *buf;

static void advice_drops_pages(void)
{
	long before;

	buf = served_payload(8 * MIB, 1);
	before = held_kib();
	FT_OK(madvise(buf + 4 * MIB, 4 * MIB - 1, (int) ft_arg));
	FT_EQ(held_kib(), before - 4096);
	ft_verify(buf, 4 * MIB, 1);
	FT_CHECK(is_zero(buf + 4 * MIB, 4 * MIB));
	FT_CHECK(madvise(buf + 1, PAGE, (int) ft_arg) && errno == EINVAL);
}

static void check_wiped(long unused)
{
	ft_verify(buf, PAGE, 1);
	FT_CHECK(is_zero(buf + PAGE, LEN - PAGE));
}

static void wipe_on_fork(void)
{
	buf = served_payload(LEN, 1);
	FT_OK(madvise(buf + PAGE, LEN - PAGE, MADV_WIPEONFORK));
	ft_reap(ft_spawn(check_wiped, 0), 0);
	ft_verify(buf, LEN, 1);
}

static void mremap_grows(void)
{
	char *neighbour, *moved;

	buf = served_payload(LEN, 1);
	neighbour = served_payload(LEN, 2);
	moved = mremap(buf, LEN, 2 * LEN, MREMAP_MAYMOVE);
	FT_CHECK(moved != MAP_FAILED);
	ft_verify(moved, LEN, 1);
	FT_CHECK(is_zero(moved + LEN, LEN));
	memset(moved, 3, 2 * LEN);
	ft_verify(neighbour, LEN, 2);
}

static void write_shared(long unused)
{
	ft_fill(buf + PAGE, PAGE, 2);
	memset(buf, 0, PAGE);
}

static void mapped_over(void)
{
	uintptr_t address = (uintptr_t) (buf = served_payload(LEN, 1));

	FT_CHECK(mmap(buf + PAGE, PAGE, READ_WRITE,
		      MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1,
		      0) != MAP_FAILED);
	ft_reap(ft_spawn(write_shared, 0), 0);
	ft_verify(buf, PAGE, 1);
	ft_verify(buf + PAGE, PAGE, 2);
	FT_OK(munmap(buf + 2 * PAGE, PAGE));
	free(buf);
	buf = calloc(1, LEN);
	FT_EQ((uintptr_t) buf, address);
	FT_CHECK(is_served(buf + PAGE) && is_zero(buf, LEN));
}

static void locked_pages(void)
{
	buf = served_payload(8 * MIB, 1);
	if (mlock(buf, 4 * PAGE))
		ft_skip("this user may lock no memory");
	if (ft_arg)
		replace_descriptors();
	free(buf);
	FT_EQ(held_kib(), 0);
	buf = calloc(8, MIB);
	FT_CHECK(is_zero(buf, 8 * MIB));
	check_replacements();
}

static void huge_pages(void)
{
	FILE *file = fopen("/sys/kernel/mm/transparent_hugepage/shmem_enabled",
			   "re");
	char setting[128] = "";

	if (!file || !fgets(setting, sizeof(setting), file))
		ft_skip("this kernel has no transparent huge pages");
	fclose(file);
	buf = served_payload(8 * MIB, 1);
	FT_CHECK(has_vm_flag(buf, "hg"));
	/* The kernel may have none free, but the address must allow them. */
	if (!strstr(setting, "[never]") && !strstr(setting, "[deny]"))
		FT_EQ((uintptr_t) buf % (2 * MIB), 0);
}

/* Volatile, as libc declares that free calls nothing of ours. */
static volatile uintptr_t watched;
static volatile bool was_told;

/* A registration cache allocates and frees in its hook. */
static void note_release(void *addr, size_t len)
{
	if (watched - (uintptr_t) addr >= len)
		return;
	was_told = true;
	free(malloc(64 * KIB));
}

static void expect_hook_on_release(void)
{
	watched = (uintptr_t) (buf = served_payload(8 * MIB, 1));
	FT_OK(madvise(buf, PAGE, MADV_DONTNEED));
	FT_CHECK(was_told);
	was_told = false;
	free(buf);
	FT_CHECK(was_told);

	/* While the pages stay, so may their registration. */
	watched = (uintptr_t) (buf = served_payload(LEN, 1));
	was_told = false;
	free(buf);
	FT_CHECK(!was_told);
	malloc_trim(0);
	FT_CHECK(was_told);
}

static void *function_of(const char *library, const char *name)
{
	void *handle = dlopen(library, RTLD_NOW | RTLD_GLOBAL), *function;

	if (!handle)
		ft_skip("the library with the hooks is not installed");
	function = dlsym(handle, name);
	FT_CHECK(function);
	return function;
}

/* The event starts with the address and the length. */
static void on_ucx_event(int type, struct iovec *event, void *unused)
{
	note_release(event->iov_base, event->iov_len);
}

static void ucx_hooks(void)
{
	const int vm_unmapped = 1 << 17;
	int8_t (*watch)(int events, int priority, void *handler, void *arg) =
		function_of("libucs.so.0", "ucm_set_event_handler");

	FT_EQ(watch(vm_unmapped, 0, on_ucx_event, NULL), 0);
	expect_hook_on_release();
}

static void on_open_mpi_event(void *addr, size_t len, void *arg, bool in_alloc)
{
	note_release(addr, len);
}

static void open_mpi_hooks(void)
{
	const char *library = "libopen-pal.so.40";
	int (*start)(int *argc, char ***argv) =
		function_of(library, "opal_init");
	int (*open_framework)(void *framework, int flags) =
		function_of(library, "mca_base_framework_open");
	int (*watch)(void *handler, void *arg) =
		function_of(library, "opal_mem_hooks_register_release");

	FT_OK(start(NULL, NULL));
	FT_OK(open_framework(function_of(library, "opal_memory_base_framework"),
			     0));
	FT_OK(watch(on_open_mpi_event, NULL));
	expect_hook_on_release();
}

#define ALONE(function) FT_CASE(function), .ranks = 1
#define WITH(label, function, value) \
	.name = label, .run = function, .ranks = 1, .arg = value

static const struct ft_case cases[] = {
	{WITH("madv_dontneed", advice_drops_pages, MADV_DONTNEED)},
	{WITH("madv_free", advice_drops_pages, MADV_FREE)},
	{ALONE(wipe_on_fork)},
	{ALONE(mremap_grows)},
	{ALONE(mapped_over)},
	{ALONE(locked_pages)},
	{WITH("locked_pages_descriptors_replaced", locked_pages, true)},
	{ALONE(huge_pages)},
	{ALONE(ucx_hooks)},
	{ALONE(open_mpi_hooks)},
};

PRELOADED_MAIN(cases)
