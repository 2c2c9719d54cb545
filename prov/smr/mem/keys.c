/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/keys.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "util/hash.h"

#define FIRST_LEVEL_ENTRIES 256u

/* A full level has buckets a quarter full, so that hardly any overflows. */
#define ENTRIES_PER_BUCKET (SMR_BUCKET_WORDS / 4)

#define INDEX_MASK ((UINT32_C(1) << 23) - 1)

static uint32_t entry_count(unsigned level)
{
	return FIRST_LEVEL_ENTRIES << 2 * level;
}

static uint32_t bucket_count(unsigned level)
{
	return entry_count(level) / ENTRIES_PER_BUCKET;
}

static uint32_t first_number(unsigned level)
{
	return 1 + (entry_count(level) - FIRST_LEVEL_ENTRIES) / 3;
}

static size_t level_size(unsigned level)
{
	return align_up(
		sizeof(struct smr_key_level) +
			bucket_count(level) * sizeof(struct smr_key_bucket) +
			entry_count(level) * sizeof(struct smr_key_entry),
		SMR_PART_ALIGN);
}

static size_t level_offset(unsigned level)
{
	size_t offset = 0;

	while (level--)
		offset += level_size(level);
	return offset;
}

static struct smr_key_entry *entries_of(const struct smr_keys *keys,
					unsigned level)
{
	return (void *) &keys->levels[level]->buckets[bucket_count(level)];
}

static struct smr_key_bucket *bucket_of(const struct smr_keys *keys,
					unsigned level, uint64_t hash)
{
	return &keys->levels[level]->buckets[hash & (bucket_count(level) - 1)];
}

static unsigned level_of(const struct smr_key_entry *entry)
{
	unsigned level = 0;

	while (first_number(level + 1) <= entry->number)
		level++;
	return level;
}

static uint32_t word_for(uint64_t hash, uint32_t index)
{
	return ((uint32_t) (hash >> 32) & ~INDEX_MASK) | (index + 1);
}

static unsigned mapped_levels(const struct smr_keys *keys)
{
	/* Acquire, from map_level(): the pointers. */
	return atomic_load_explicit(&keys->mapped, memory_order_acquire);
}

static unsigned owner_levels(const struct smr_keys *keys)
{
	/* Relaxed: the application registers a key before it is used. */
	return atomic_load_explicit(&keys->levels[0]->levels,
				    memory_order_relaxed);
}

static int map_level(struct smr_keys *keys, int fd, int protection)
{
	unsigned level = mapped_levels(keys);

	keys->levels[level] = smr_map_shared(fd, level_offset(level),
					     level_size(level), protection);
	if (!keys->levels[level])
		return -errno;
	/* Release, to mapped_levels(). */
	atomic_store_explicit(&keys->mapped, level + 1, memory_order_release);
	return 0;
}

static int add_level(struct smr_keys *keys)
{
	int err = mapped_levels(keys) == keys->capacity ?
			  -ENOSPC :
			  map_level(keys, smr_fd_own(keys->fd),
				    PROT_READ | PROT_WRITE);

	if (!err)
		/* Relaxed: see owner_levels(). */
		atomic_store_explicit(&keys->levels[0]->levels,
				      mapped_levels(keys),
				      memory_order_relaxed);
	return err;
}

/* A low RLIMIT_FSIZE gives a table with fewer levels. */
int smr_keys_create(struct smr_keys *keys)
{
	int err;

	*keys = (struct smr_keys){.capacity = SMR_KEY_LEVELS};
	do
		keys->fd = smr_memfd_create("smr-keys",
					    level_offset(keys->capacity));
	while (keys->fd == -EFBIG && --keys->capacity);
	err = keys->fd < 0 ? keys->fd : add_level(keys);
	if (err)
		smr_fd_close(keys->fd);
	return err;
}

bool smr_keys_are_mapped(const struct smr_keys *keys)
{
	unsigned mapped = mapped_levels(keys);

	return mapped && owner_levels(keys) <= mapped;
}

int smr_keys_map(struct smr_keys *keys, int fd)
{
	size_t size;
	int err = smr_memfd_size(fd, &size);

	keys->fd = -1;
	while (!err && !smr_keys_are_mapped(keys)) {
		unsigned wanted = mapped_levels(keys) + 1;

		if (wanted > SMR_KEY_LEVELS || size < level_offset(wanted))
			return -EPROTO;
		err = map_level(keys, fd, PROT_READ);
	}
	return err;
}

void smr_keys_destroy(struct smr_keys *keys)
{
	unsigned mapped = mapped_levels(keys);

	for (unsigned level = 0; level < mapped; level++)
		munmap(keys->levels[level], level_size(level));
	if (mapped)
		smr_fd_close(keys->fd);
	*keys = (struct smr_keys){0};
}

static uint64_t version_of(struct smr_key_entry *entry)
{
	/* Acquires from set_version(), and is ordered with a revocation. */
	return atomic_load_explicit(&entry->version, memory_order_seq_cst);
}

static void set_version(struct smr_key_entry *entry, uint64_t version)
{
	/* Release, to version_of() and smr_key_holds(). */
	atomic_store_explicit(&entry->version, version, memory_order_release);
}

/*
 * Every access to a bucket's words or to the count of touched entries is
 * relaxed. They only lead to an entry, whose version then decides.
 */
static uint32_t load_hint(_Atomic uint32_t *hint)
{
	return atomic_load_explicit(hint, memory_order_relaxed);
}

static void store_hint(_Atomic uint32_t *hint, uint32_t value)
{
	atomic_store_explicit(hint, value, memory_order_relaxed);
}

static _Atomic uint32_t *find_word(struct smr_key_bucket *bucket, uint32_t word)
{
	for (unsigned i = 0; i < SMR_BUCKET_WORDS; i++)
		if (load_hint(&bucket->words[i]) == word)
			return &bucket->words[i];
	return NULL;
}

/* Entries are used in order, so a level touches no more pages than it needs. */
static struct smr_key_entry *take_from(struct smr_keys *keys, unsigned level)
{
	struct smr_key_level *head = keys->levels[level];
	uint32_t index = head->first_free ? head->first_free - 1 :
					    load_hint(&head->touched);
	struct smr_key_entry *entry = &entries_of(keys, level)[index];

	if (head->first_free)
		head->first_free = entry->next_free;
	else
		store_hint(&head->touched, index + 1);
	head->in_use++;
	entry->number = first_number(level) + index;
	return entry;
}

int smr_keys_take(struct smr_keys *keys, uint64_t key,
		  struct smr_key_entry **entry)
{
	for (unsigned level = 0;; level++) {
		int err = level == mapped_levels(keys) ? add_level(keys) : 0;

		if (err)
			return err;
		if (keys->levels[level]->in_use < entry_count(level) &&
		    find_word(bucket_of(keys, level, hash_mix(key)), 0)) {
			*entry = take_from(keys, level);
			return 0;
		}
	}
}

/* Each registration gets a unique version, even if a level has been cleared. */
void smr_keys_publish(struct smr_keys *keys, struct smr_key_entry *entry,
		      uint64_t key)
{
	unsigned level = level_of(entry);
	uint64_t hash = hash_mix(key);

	/* Relaxed: the version releases it. */
	atomic_store_explicit(&entry->key, key, memory_order_relaxed);
	set_version(entry, 2 * keys->levels[0]->registrations++ + 1);
	store_hint(find_word(bucket_of(keys, level, hash), 0),
		   word_for(hash, entry->number - first_number(level)));
}

void smr_keys_revoke(struct smr_keys *keys, struct smr_key_entry *entry)
{
	unsigned level = level_of(entry);
	/* Relaxed: the owner's lock orders it. */
	uint64_t hash = hash_mix(
		atomic_load_explicit(&entry->key, memory_order_relaxed));

	store_hint(
		find_word(bucket_of(keys, level, hash),
			  word_for(hash, entry->number - first_number(level))),
		0);
	set_version(entry, 0);
	/* Pairs with smr_pin(), and with a peer's smr_hazard_set(). */
	full_fence();
}

/* Gives an empty level's pages back, unless few were used. Zeros mean empty. */
void smr_keys_free(struct smr_keys *keys, struct smr_key_entry *entry)
{
	unsigned level = level_of(entry);
	struct smr_key_level *head = keys->levels[level];

	entry->next_free = head->first_free;
	head->first_free = entry->number - first_number(level) + 1;
	if (!--head->in_use && load_hint(&head->touched) > FIRST_LEVEL_ENTRIES)
		smr_memfd_decommit(keys->fd, level_offset(level),
				   level_size(level));
}

static bool find_in_level(const struct smr_keys *keys, unsigned level,
			  uint64_t key, struct smr_key_ref *ref)
{
	uint64_t hash = hash_mix(key);
	struct smr_key_bucket *bucket = bucket_of(keys, level, hash);

	for (unsigned i = 0; i < SMR_BUCKET_WORDS; i++) {
		uint32_t word = load_hint(&bucket->words[i]);
		uint32_t index = (word & INDEX_MASK) - 1;

		if (index >= entry_count(level) ||
		    word != word_for(hash, index))
			continue;
		ref->entry = &entries_of(keys, level)[index];
		ref->version = version_of(ref->entry);
		/* Relaxed: smr_key_holds() catches a newer key. */
		if (ref->version % 2 &&
		    atomic_load_explicit(&ref->entry->key,
					 memory_order_relaxed) == key)
			return true;
	}
	return false;
}

bool smr_keys_find(const struct smr_keys *keys, uint64_t key,
		   struct smr_key_ref *ref)
{
	unsigned mapped = mapped_levels(keys);

	for (unsigned level = 0; level < mapped; level++)
		if (find_in_level(keys, level, key, ref))
			return true;
	return false;
}

bool smr_keys_next(const struct smr_keys *keys, struct smr_key_ref *ref)
{
	unsigned level = ref->entry ? level_of(ref->entry) : 0;
	uint32_t index =
		ref->entry ? ref->entry->number - first_number(level) + 1 : 0;

	for (; level < mapped_levels(keys); level++, index = 0) {
		for (; index < load_hint(&keys->levels[level]->touched);
		     index++) {
			ref->entry = &entries_of(keys, level)[index];
			ref->version = version_of(ref->entry);
			if (ref->version % 2)
				return true;
		}
	}
	return false;
}
