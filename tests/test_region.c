/* SPDX-License-Identifier: BSD-2-Clause */
/* A region and what lies in it, through the owner's and senders' mappings. */
#include <criterion/criterion.h>
#include <errno.h>
#include <linux/mempolicy.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fault.h"
#include "shm/wire/copy_chunk.h"
#include "shm/wire/doorbell.h"
#include "shm/wire/pool.h"
#include "shm/wire/region.h"
#include "shm/wire/ring.h"
#include "util/topo.h"

/* The first and the last share a pool. */
#define SENDERS (SMR_POOLS + 1)
#define RIVAL SMR_POOLS

static struct smr_region region;

static struct {
	struct smr_view view;
	struct smr_pool pool;
	struct smr_pool at_owner;
} senders[SENDERS];

static void setup(void)
{
	cr_assert_eq(smr_region_create(&region), 0);
	for (int i = 0; i < SENDERS; i++) {
		cr_assert_eq(smr_region_add_channel(&region), i);
		cr_assert_eq(smr_view_map(&senders[i].view, region.fd, i, 0),
			     0);
		smr_pool_init(&senders[i].pool, senders[i].view.header, i);
		smr_pool_init(&senders[i].at_owner, region.header, i);
	}
}

static void teardown(void)
{
	for (int i = 0; i < SENDERS; i++) {
		smr_view_unmap(&senders[i].view);
		smr_bulk_pool_unmap(senders[i].pool.bulk);
	}
	smr_region_destroy(&region);
}

TestSuite(region, .init = setup, .fini = teardown);
TestSuite(pool, .init = setup, .fini = teardown);
TestSuite(doorbell, .init = setup, .fini = teardown);
TestSuite(chunk, .init = setup, .fini = teardown);

static int take_all(int sender, enum smr_pool_kind kind)
{
	int count = 0;

	while (smr_pool_take(&senders[sender].pool, kind) >= 0)
		count++;
	return count;
}

Test(region, a_sender_sees_the_header_and_its_own_channel)
{
	for (int i = 0; i < SENDERS; i++)
		senders[i].view.channel->slots[SMR_RING_SLOTS - 1].tag = i + 1;
	for (int i = 0; i < SENDERS; i++) {
		struct smr_channel *channel = smr_region_channel(&region, i);

		cr_expect_eq(senders[i].view.header->version,
			     SMR_LAYOUT_VERSION);
		cr_expect_eq(channel->slots[SMR_RING_SLOTS - 1].tag, i + 1u);
	}
}

Test(region, grows_without_moving_a_channel_or_touching_a_page)
{
	struct smr_channel *first = smr_region_channel(&region, 0);
	struct stat before, after;
	struct smr_view view;

	cr_assert_eq(fstat(region.fd, &before), 0);
	for (int i = SENDERS; i < 300; i++)
		cr_assert_eq(smr_region_add_channel(&region), i);
	cr_assert_eq(fstat(region.fd, &after), 0);
	cr_expect_eq(after.st_blocks, before.st_blocks);
	cr_expect_eq(smr_region_channel(&region, 0), first);
	cr_assert_eq(smr_view_map(&view, region.fd, 299, 0), 0);
	view.channel->slots[0].tag = 299;
	cr_expect_eq(smr_region_channel(&region, 299)->slots[0].tag, 299);
	smr_view_unmap(&view);
}

Test(region, a_removed_channel_comes_back_blank_and_gives_up_all_it_held)
{
	struct smr_view *view = &senders[0].view;
	static struct smr_channel blank;
	struct smr_producer ring;

	smr_producer_init(&ring, view->channel, view->header);
	while (smr_producer_reserve(&ring, 1))
		smr_producer_publish(&ring, 1);
	take_all(0, SMR_POOL_SAR);
	smr_region_remove_channel(&region, 0);

	cr_expect_eq(atomic_load(&region.header->ring_pages), 0);
	cr_expect_eq(take_all(RIVAL, SMR_POOL_SAR), SMR_SAR_BUFFERS);
	cr_assert_eq(smr_region_add_channel(&region), 0);
	cr_expect(!memcmp((char *) view->channel, (char *) &blank,
			  sizeof(blank)));
}

Test(region, refuses_a_missing_channel_and_a_file_that_could_shrink)
{
	int loose = memfd_create("loose", MFD_CLOEXEC);
	struct smr_view view;

	cr_expect_eq(smr_view_map(&view, region.fd, 1000, 0), -EPROTO);
	cr_expect_eq(smr_view_map(&view, region.fd, UINT32_MAX, 0), -EPROTO);
	cr_assert_eq(ftruncate(loose, 1 << 24), 0);
	cr_expect_eq(smr_view_map(&view, loose, 0, 0), -EPROTO);
	cr_expect_eq(ftruncate(region.fd, 0), -1);
	close(loose);
}

Test(region, can_grow_again_after_running_out_of_memory)
{
	int next = SENDERS, got;

	for (size_t skip = 0; skip < 2; skip++) {
		fault_fail_allocations(skip, 1);
		while ((got = smr_region_add_channel(&region)) == next)
			next++;
		cr_assert_eq(got, -ENOMEM);
	}
	cr_expect_eq(smr_region_add_channel(&region), next);
}

static int policy_at(void *at)
{
	int policy = -1;

	syscall(SYS_get_mempolicy, &policy, NULL, 0UL, at,
		(unsigned long) MPOL_F_ADDR);
	return policy;
}

/* On a machine with one node, the region would not choose one by itself. */
Test(region, what_comes_later_prefers_the_owners_node)
{
	struct smr_view view;
	int last = 0;

	region.node = topo_local_node();
	if (region.node < 0)
		cr_skip_test("this system or its user refuses placement");
	while (region.extent_count < 2)
		cr_assert_geq(last = smr_region_add_channel(&region), 0);
	cr_assert_eq(smr_view_map(&view, region.fd, last, 0), 0);
	cr_expect_eq(policy_at(view.channel), MPOL_PREFERRED);
	smr_view_unmap(&view);
	cr_assert_eq(smr_region_open_bulk(&region), 0);
	cr_assert_eq(smr_bulk_pool_map(&senders[0].pool.bulk, region.fd), 0);
	cr_expect_eq(policy_at(senders[0].pool.bulk), MPOL_PREFERRED);
}

Test(pool, a_narrow_sender_keeps_to_the_half_that_it_maps)
{
	for (int i = 0; i < SMR_POOLS; i++) {
		struct smr_pool pool, *at_owner = &senders[i].at_owner;
		struct smr_view view;
		int buffer, count = 0;

		cr_assert_eq(
			smr_view_map(&view, region.fd, i, SMR_TIER_HALF_POOL),
			0);
		smr_pool_init(&pool, view.header, i);
		smr_pool_use_half(&pool);
		while ((buffer = smr_pool_take(&pool, SMR_POOL_SAR)) >= 0 ||
		       (buffer = smr_pool_take(&pool, SMR_POOL_INJECT)) >= 0) {
			size_t last = smr_pool_buffer_size(buffer) - 1;

			smr_pool_buffer(&pool, buffer)[last] = 1;
			count += smr_pool_buffer(at_owner, buffer)[last];
		}
		cr_expect_eq(count, SMR_POOL_BUFFERS / SMR_POOL_HALVES);
		smr_view_unmap(&view);
	}
}

Test(pool, buffers_do_not_overlap_and_the_owner_sees_them)
{
	for (int i = 0; i < SMR_POOLS; i++)
		for (int buffer = 0; buffer < SMR_POOL_BUFFERS; buffer++)
			memset(smr_pool_buffer(&senders[i].pool, buffer),
			       i * SMR_POOL_BUFFERS + buffer,
			       smr_pool_buffer_size(buffer));
	for (int i = 0; i < SMR_POOLS * SMR_POOL_BUFFERS; i++) {
		unsigned buffer = i % SMR_POOL_BUFFERS;
		uint8_t *bytes = smr_pool_buffer(
			&senders[i / SMR_POOL_BUFFERS].at_owner, buffer);

		cr_assert_eq(bytes[0], i);
		cr_assert_eq(bytes[smr_pool_buffer_size(buffer) - 1], i);
	}
	cr_expect_eq(region.header->version, SMR_LAYOUT_VERSION);
}

Test(pool, a_sender_can_exhaust_only_its_own_mem)
{
	cr_expect_eq(take_all(0, SMR_POOL_INJECT), SMR_INJECT_BUFFERS);
	cr_expect_eq(take_all(RIVAL, SMR_POOL_INJECT), 0);
	cr_expect_eq(take_all(RIVAL, SMR_POOL_SAR), SMR_SAR_BUFFERS);
	cr_expect_eq(take_all(1, SMR_POOL_INJECT), SMR_INJECT_BUFFERS);
}

Test(pool, a_sender_cannot_have_the_buffer_of_another_freed)
{
	take_all(0, SMR_POOL_INJECT);
	smr_pool_free(&senders[RIVAL].at_owner, 5);
	cr_expect_eq(smr_pool_take(&senders[RIVAL].pool, SMR_POOL_INJECT), -1);
	smr_pool_free(&senders[0].at_owner, 5);
	cr_expect_eq(smr_pool_take(&senders[RIVAL].pool, SMR_POOL_INJECT), 5);
}

Test(pool, reclaiming_frees_the_buffers_of_one_sender_alone)
{
	for (int i = 0; i < 3; i++)
		cr_assert_geq(smr_pool_take(&senders[0].pool, SMR_POOL_SAR),
			      SMR_INJECT_BUFFERS);
	take_all(RIVAL, SMR_POOL_SAR);
	smr_pool_reclaim(&senders[0].at_owner);
	cr_expect_eq(take_all(RIVAL, SMR_POOL_SAR), 3);
}

static void map_bulk(int sender)
{
	cr_assert_eq(smr_region_open_bulk(&region), 0);
	cr_assert_eq(smr_bulk_pool_map(&senders[sender].pool.bulk, region.fd),
		     0);
	senders[sender].at_owner.bulk = smr_region_bulk(&region);
}

static int take_all_bulk(int sender)
{
	uint16_t turn = 0;
	int count = 0;

	while (smr_pool_take_bulk(&senders[sender].pool, &turn) >= 0)
		count++;
	return count;
}

Test(pool, the_bulk_pool_is_shared_and_outlives_a_sender)
{
	map_bulk(0);
	map_bulk(1);
	cr_expect_eq(take_all_bulk(0), SMR_BULK_BUFFERS);
	cr_expect_eq(take_all_bulk(1), 0);
	cr_expect_eq(take_all(1, SMR_POOL_SAR), SMR_SAR_BUFFERS);
	smr_region_remove_channel(&region, 0);
	cr_expect_eq(take_all_bulk(1), SMR_BULK_BUFFERS);
}

static size_t bytes_in_use(void)
{
	struct stat status;

	cr_assert_eq(fstat(region.fd, &status), 0);
	return (size_t) status.st_blocks * 512;
}

Test(pool, a_crowd_closes_the_bulk_pool_once_its_buffers_are_back)
{
	struct smr_pool *pool = &senders[0].pool;
	uint16_t turn = 0;
	int held;

	map_bulk(0);
	held = smr_pool_take_bulk(pool, &turn);
	smr_pool_buffer(pool, held)[0] = 7;
	while (smr_region_add_channel(&region) < (int) SMR_TIER_COMPACT)
		smr_region_review_bulk(&region);
	cr_expect_eq(smr_region_open_bulk(&region), -ENOSPC);
	smr_region_review_bulk(&region);
	cr_expect_eq(smr_pool_take_bulk(pool, &turn), SMR_POOL_CLOSED);
	cr_expect_eq(smr_pool_buffer(&senders[0].at_owner, held)[0], 7);
	smr_pool_free(&senders[0].at_owner, held);
	smr_region_review_bulk(&region);
	cr_expect_lt(bytes_in_use(), SMR_BULK_SIZE / 4);
}

Test(doorbell, the_summary_leads_to_each_channel_that_rang)
{
	struct smr_header *header = senders[1].view.header;

	cr_expect_not(smr_bell_rang(region.header));
	smr_bell_ring(header, 1);
	smr_bell_ring(header, SMR_BELL_BITS + 2);
	smr_bell_ring(header, SMR_BELL_BITS - 1);
	cr_expect_eq(smr_bell_take(&region.header->summary),
		     1 | SMR_BELL_ATTENTION >> 1);
	cr_expect_eq(smr_bell_take(&region.header->bells[0]), 6);
	cr_expect_eq(smr_bell_take(&region.header->bells[SMR_BELL_WORDS - 1]),
		     UINT64_C(1) << 63);
	cr_expect_not(smr_bell_rang(region.header));
}

Test(doorbell, a_ring_between_the_two_takes_rings_again)
{
	smr_bell_ring(senders[0].view.header, 0);
	cr_expect_eq(smr_bell_take(&region.header->summary), 1);
	smr_bell_ring(senders[1].view.header, 1);
	cr_expect_eq(smr_bell_take(&region.header->bells[0]), 3);
	cr_expect(smr_bell_rang(region.header));
}

Test(doorbell, only_a_polled_rx_flags_spares_the_bell)
{
	for (uint32_t rx_flags = 0; rx_flags < 2 * SMR_RX_FLAG_CLOSED;
	     rx_flags++) {
		struct smr_channel *channel = senders[0].view.channel;

		smr_rx_flags_store(smr_region_channel(&region, 0), rx_flags);
		cr_expect_eq(smr_rx_flags_are_polled(channel),
			     rx_flags == SMR_RX_FLAG_POLLED);
		cr_expect_eq(smr_rx_flags_want_bell(channel),
			     !(rx_flags & SMR_RX_FLAG_POLLED));
	}
}

Test(doorbell, a_late_waker_does_not_end_the_next_sleep)
{
	struct smr_header *header = senders[0].view.header;

	cr_expect_eq(smr_bell_ring(header, 0), 0);
	smr_sleep_begin(region.header, 1);
	cr_expect_eq(smr_bell_ring(header, 0), 1);
	smr_sleep_begin(region.header, 2);
	smr_sleep_end(header, 1);
	cr_expect_eq(smr_bell_ring(header, 0), 2);
	smr_sleep_end(header, 2);
	cr_expect_eq(smr_sleep_current(region.header), 0);
}

Test(chunk, goes_to_whichever_side_claims_it_first)
{
	struct smr_copy_chunk *owners = smr_region_channel(&region, 0)->chunks;
	struct smr_copy_chunk *helpers = senders[0].view.channel->chunks;

	cr_expect_not(smr_chunk_claim(helpers, SMR_CHUNK_TAKEN));
	smr_chunk_set(owners, SMR_CHUNK_OFFERED);
	cr_expect(smr_chunk_claim(owners, SMR_CHUNK_FREE));
	cr_expect_not(smr_chunk_claim(helpers, SMR_CHUNK_TAKEN));
	smr_chunk_set(owners, SMR_CHUNK_OFFERED);
	cr_expect(smr_chunk_claim(helpers, SMR_CHUNK_TAKEN));
	cr_expect_not(smr_chunk_claim(owners, SMR_CHUNK_FREE));
	cr_expect_eq(smr_chunk_state(owners), SMR_CHUNK_TAKEN);
}
