/* SPDX-License-Identifier: BSD-2-Clause */
#include "region/keys.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "util/hash.h"

#define LEVELS 5u
#define FIRST_LEVEL_ENTRIES 512u

static size_t level_entries(unsigned level)
{
	return (size_t) FIRST_LEVEL_ENTRIES << 3 * level;
}

/* Entry 0 is no registration: its version counts the levels in use. */
static size_t level_start(unsigned level)
{
	return 1 + (level_entries(level) - FIRST_LEVEL_ENTRIES) / 7;
}

static size_t table_size(unsigned levels)
{
	return level_start(levels) * sizeof(struct smr_key_entry);
}

/* The last level has nowhere to overflow to, so it looks further. */
static unsigned level_probes(unsigned level)
{
	return level == LEVELS - 1 ? 128 : 4;
}

static struct smr_key_entry *probe(const struct smr_keys *keys, unsigned level,
				   uint64_t hash)
{
	return &keys->entries[level_start(level) +
			      (hash & (level_entries(level) - 1))];
}

static int map(struct smr_keys *keys, int fd, unsigned levels, int protection)
{
	void *at =
		mmap(NULL, table_size(levels), protection, MAP_SHARED, fd, 0);

	if (at == MAP_FAILED)
		return -errno;
	*keys = (struct smr_keys){.entries = at, .levels = levels, .fd = -1};
	return 0;
}

static int create_levels(struct smr_keys *keys, unsigned levels)
{
	int fd = smr_memfd_create("smr-keys", table_size(levels));
	int err = fd < 0 ? fd : map(keys, fd, levels, PROT_READ | PROT_WRITE);

	if (err) {
		smr_fd_close(fd);
		return err;
	}
	/* Keeps peers from writing, on kernels that know the seal. */
	fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
	keys->fd = fd;
	return 0;
}

/* Limits on file size or address space leave a smaller table. */
int smr_keys_create(struct smr_keys *keys)
{
	unsigned levels = LEVELS;
	int err;

	do
		err = create_levels(keys, levels);
	while ((err == -EFBIG || err == -ENOMEM) && --levels);
	return err;
}

int smr_keys_map(struct smr_keys *keys, int fd)
{
	size_t size;

	if (smr_memfd_size(fd, &size))
		return -EPROTO;
	for (unsigned levels = 1; levels <= LEVELS; levels++)
		if (size == table_size(levels))
			return map(keys, fd, levels, PROT_READ);
	return -EPROTO;
}

void smr_keys_destroy(struct smr_keys *keys)
{
	if (!keys->entries)
		return;
	munmap(keys->entries, table_size(keys->levels));
	smr_fd_close(keys->fd);
	keys->entries = NULL;
}

static uint64_t version_of(struct smr_key_entry *entry)
{
	/* Acquires from set_version(), and is ordered with smr_key_revoke(). */
	return atomic_load_explicit(&entry->version, memory_order_seq_cst);
}

static void set_version(struct smr_key_entry *entry, uint64_t version)
{
	/* Release, to version_of() and smr_key_holds(). */
	atomic_store_explicit(&entry->version, version, memory_order_release);
}

struct smr_key_entry *smr_keys_vacancy(struct smr_keys *keys, uint64_t key)
{
	uint64_t hash = hash_mix(key);

	for (unsigned level = 0; level < keys->levels; level++) {
		for (unsigned i = 0; i < level_probes(level); i++) {
			struct smr_key_entry *entry =
				probe(keys, level, hash + i);

			/* A revoked entry keeps its count until it is quiet. */
			if (entry->count)
				continue;
			if (version_of(keys->entries) <= level)
				set_version(keys->entries, level + 1);
			return entry;
		}
	}
	return NULL;
}

void smr_key_publish(struct smr_key_entry *entry, uint64_t key)
{
	/* Relaxed: the version releases it. */
	atomic_store_explicit(&entry->key, key, memory_order_relaxed);
	set_version(entry, version_of(entry) + 1);
}

void smr_key_revoke(struct smr_key_entry *entry)
{
	set_version(entry, version_of(entry) + 1);
	/* With the fence of whoever announces an access. */
	full_fence();
}

bool smr_keys_find(const struct smr_keys *keys, uint64_t key,
		   struct smr_key_ref *ref)
{
	uint64_t levels = version_of(keys->entries), hash = hash_mix(key);

	for (unsigned level = 0; level < MIN(levels, keys->levels); level++) {
		for (unsigned i = 0; i < level_probes(level); i++) {
			ref->entry = probe(keys, level, hash + i);
			ref->version = version_of(ref->entry);
			/* Relaxed: smr_key_holds() catches a newer key. */
			if (ref->version % 2 &&
			    atomic_load_explicit(&ref->entry->key,
						 memory_order_relaxed) == key)
				return true;
		}
	}
	return false;
}
