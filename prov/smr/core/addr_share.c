/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/addr_share.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/export_sock.h"
#include "base/fd.h"
#include "base/limits.h"
#include "base/log.h"

#define CAPACITY_MIN 16384
#define CAPACITY_MAX (1 << 24)

#define BYTES_PER_ENTRY (sizeof(fi_addr_t) + sizeof(struct smr_addr))

/* The file: this, and then a struct smr_addr for each of the indices. */
struct board {
	_Atomic uint64_t taken; /* indices handed out so far */
	_Atomic uint64_t changes;
	_Atomic fi_addr_t indices[];
};

struct smr_addr_share {
	struct board *board;
	size_t capacity;
	int fd;
	unsigned fork_depth;
	struct smr_service_client client;
	struct smr_export_sock export_sock;

	struct smr_addr_table *table;
	_Atomic uint64_t copied; /* the changes that the table has */
};

static size_t file_size(size_t capacity)
{
	return sizeof(struct board) + capacity * BYTES_PER_ENTRY;
}

static struct smr_addr *addr_at(struct smr_addr_share *share, size_t index)
{
	return (struct smr_addr *) &share->board->indices[share->capacity] +
	       index;
}

static void announce(struct smr_addr_share *share)
{
	/* Release, to smr_addr_share_catch_up(). */
	atomic_fetch_add_explicit(&share->board->changes, 1,
				  memory_order_release);
}

int smr_addr_share_insert(struct smr_addr_share *share,
			  const struct smr_addr *addr, fi_addr_t *index)
{
	/* Relaxed: it only hands out distinct places. */
	uint64_t at = atomic_fetch_add_explicit(&share->board->taken, 1,
						memory_order_relaxed);

	if (at >= share->capacity) {
		SMR_WARN(AV,
			 "the shared address vector has had its %zu inserts; "
			 "create it with a larger count\n",
			 share->capacity);
		return -FI_ENOSPC;
	}
	*addr_at(share, at) = *addr;
	/* Release, to copy_entry(): the address. */
	atomic_store_explicit(&share->board->indices[at], at,
			      memory_order_release);
	announce(share);
	*index = at;
	return 0;
}

int smr_addr_share_remove(struct smr_addr_share *share, fi_addr_t index)
{
	/* Relaxed: announce() releases it. */
	if (index >= share->capacity ||
	    atomic_exchange_explicit(&share->board->indices[index],
				     FI_ADDR_NOTAVAIL,
				     memory_order_relaxed) != index)
		return -FI_EINVAL;
	announce(share);
	smr_addr_share_catch_up(share);
	return 0;
}

void *smr_addr_share_array(struct smr_addr_share *share)
{
	return (void *) share->board->indices;
}

static int copy_entry(struct smr_addr_share *share, size_t index)
{
	_Atomic fi_addr_t *place = &share->board->indices[index];
	struct smr_addr addr;
	/* Acquire, from smr_addr_share_insert(). */
	bool is_set =
		atomic_load_explicit(place, memory_order_acquire) == index;

	if (is_set) {
		addr = *addr_at(share, index);
		is_set = smr_name_is_valid(&addr.name);
	}
	return smr_addr_table_copy(share->table, index, is_set ? &addr : NULL,
				   place);
}

/* Threads may overlap here; a count that goes back costs one more pass. */
void smr_addr_share_catch_up(struct smr_addr_share *share)
{
	struct board *board = share->board;
	uint64_t changes, taken;
	int err = 0;

	/* Acquire, from announce() and from the store below. */
	changes = atomic_load_explicit(&board->changes, memory_order_acquire);
	if (changes ==
	    atomic_load_explicit(&share->copied, memory_order_acquire))
		return;
	/* Relaxed: each change that we saw came after its place was taken. */
	taken = atomic_load_explicit(&board->taken, memory_order_relaxed);
	for (size_t i = 0; i < MIN(taken, share->capacity) && !err; i++)
		err = copy_entry(share, i);
	if (!err)
		atomic_store_explicit(&share->copied, changes,
				      memory_order_release);
}

static void hand_over(struct smr_export_sock *export_sock, int caller)
{
	struct smr_addr_share *share =
		owner_of(export_sock, struct smr_addr_share, export_sock);
	const uint32_t version = SMR_LAYOUT_VERSION;

	smr_socket_send(
		caller, &version, sizeof(version),
		&(struct smr_fds){{share->fd, export_sock->watch.fd}, 2});
}

static int map(struct smr_addr_share *share, size_t capacity)
{
	void *board = mmap(NULL, file_size(capacity), PROT_READ | PROT_WRITE,
			   MAP_SHARED, share->fd, 0);

	if (board == MAP_FAILED)
		return -errno;
	share->board = board;
	share->capacity = capacity;
	return 0;
}

static int create_board(struct smr_addr_share *share, size_t count)
{
	size_t capacity = MAX(2 * MIN(count, CAPACITY_MAX / 2), CAPACITY_MIN);
	int err;

	share->fd = smr_memfd_create("smr-av", file_size(capacity));
	err = share->fd < 0 ? share->fd : map(share, capacity);
	if (!err)
		memset(smr_addr_share_array(share), 0xff,
		       capacity * sizeof(fi_addr_t));
	return err;
}

static int fetch_board(struct smr_addr_share *share,
		       const struct smr_socket_address *address, int *listener)
{
	struct smr_fds fds;
	uint32_t version;
	size_t size;
	int err = smr_export_sock_request(address, &version, sizeof(version),
					  &fds);

	if (err)
		return err;
	if (version != SMR_LAYOUT_VERSION || fds.count != 2 ||
	    smr_memfd_size(fds.fd[0], &size) || size < file_size(1)) {
		smr_fds_close(&fds);
		return -EPROTO;
	}
	share->fd = fds.fd[0];
	*listener = fds.fd[1];
	return map(share, (size - sizeof(struct board)) / BYTES_PER_ENTRY);
}

/* Between our two steps, others may create the vector or close it. */
static int obtain_board(struct smr_addr_share *share,
			const struct smr_socket_address *address, size_t count,
			int *listener)
{
	do {
		int err = fetch_board(share, address, listener);

		if (err != -ENOENT || !count)
			return err;
		*listener = smr_export_sock_bind(address);
	} while (*listener == -EEXIST);
	return *listener < 0 ? *listener : create_board(share, count);
}

static void tick(struct smr_service_client *client)
{
	smr_export_sock_tick(
		&owner_of(client, struct smr_addr_share, client)->export_sock);
}

static void forked(struct smr_service_client *client)
{
}

static int join(struct smr_addr_share *share, const char *name, size_t count)
{
	struct smr_socket_address address;
	int err, listener = -1;

	smr_address_of_vector(&address, name);
	err = obtain_board(share, &address, count, &listener);
	if (!err)
		err = smr_service_join(&share->client);
	if (err) {
		smr_socket_unbind(&address, listener);
		return err;
	}
	smr_service_lock();
	smr_export_sock_open(&share->export_sock, &address, listener);
	smr_service_unlock();
	return 0;
}

static void destroy(struct smr_addr_share *share)
{
	if (share->board)
		munmap(share->board, file_size(share->capacity));
	/* A fork has closed it, and the number may be in use again. */
	if (share->fork_depth == smr_fork_depth())
		smr_fd_close(share->fd);
	free(share);
}

int smr_addr_share_open(const char *name, size_t count,
			struct smr_addr_table *table)
{
	struct smr_addr_share *share = malloc(sizeof(*share));
	int err;

	if (!share)
		return -FI_ENOMEM;
	*share = (struct smr_addr_share){
		.fd = -1,
		.fork_depth = smr_fork_depth(),
		.client = {.tick = tick, .forked = forked},
		.table = table,
	};
	smr_export_sock_init(&share->export_sock, hand_over);
	err = join(share, name, count);
	if (!err) {
		table->share = share;
		table->catch_up = smr_addr_share_catch_up;
		return 0;
	}
	SMR_WARN(AV, "cannot open the shared address vector %s: %s\n",
		 smr_quote(name, SIZE_MAX).text,
		 err == -FI_ENOENT && !count ?
			 "nobody has it open; open it first without FI_READ" :
			 smr_explain(err));
	destroy(share);
	return err;
}

void smr_addr_share_close(struct smr_addr_share *share)
{
	if (share->fork_depth == smr_fork_depth()) {
		smr_service_lock();
		smr_export_sock_close(&share->export_sock);
		smr_service_unlock();
		smr_service_leave(&share->client);
	}
	destroy(share);
}
