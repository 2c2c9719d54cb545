/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/name.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <rdma/fi_errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "base/launcher.h"
#include "base/log.h"
#include "util/cancel.h"
#include "util/compiler.h"

#define HOST_DIGITS 16

/* With these, a generated name fits its 64 bytes. */
#define PID_LIMIT 10000000u
#define RANK_MAX 99999999

static uint64_t host_id;

static uint64_t hash_words(const void *data, size_t size)
{
	uint64_t hash = 0, word;

	for (size_t at = 0; at < size; at += sizeof(word)) {
		memcpy(&word, (const char *) data + at, sizeof(word));
		hash = (hash ^ word) * 0x9e3779b97f4a7c15;
		hash ^= hash >> 32;
	}
	return hash;
}

/* Unlike the host name, the boot id is the same in most containers. */
static void host_read(void)
{
	DEFER_CANCEL();
	int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	char boot_id[40] = "";

	if (fd < 0)
		return;
	if (read(fd, boot_id, sizeof(boot_id)) > 0)
		host_id = hash_words(boot_id, sizeof(boot_id));
	close(fd);
}

uint64_t smr_host_id(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, host_read);
	return host_id;
}

uint64_t smr_name_host(const struct smr_name *name)
{
	const char *at = strchr(name->text, '@');

	return at ? strtoull(at + 1, NULL, 16) : 0;
}

/* What is wrong with a terminated address, or NULL. */
static const char *name_fault(const char *text)
{
	const char *body = text + SMR_NAME_PREFIX_LEN, *at;

	if (strncmp(text, SMR_NAME_PREFIX, SMR_NAME_PREFIX_LEN))
		return "does not start with " SMR_NAME_PREFIX;
	if (!*body || *body == '@')
		return "names no endpoint";
	if (*body == '.')
		return "has a name that starts with a dot";
	for (const char *c = body; *c; c++) {
		if (*c <= ' ' || *c > '~' || *c == '/')
			return "has a space, a slash or an unprintable byte";
	}
	at = strchr(body, '@');
	if (at && (strspn(at + 1, "0123456789abcdef") != HOST_DIGITS ||
		   at[1 + HOST_DIGITS]))
		return "has an @ that no host identity follows";
	return NULL;
}

int smr_name_parse(struct smr_name *name, const char *text, size_t len)
{
	struct smr_name parsed = {0};
	const char *fault;

	len = strnlen(text, MIN(len, SMR_NAME_SIZE));
	memcpy(parsed.text, text, len);
	fault = len < SMR_NAME_SIZE ? name_fault(parsed.text) : "is too long";
	if (fault) {
		SMR_WARN(AV,
			 "address %s %s: use what fi_getname gives, "
			 "or " SMR_NAME_PREFIX "NAME with at most %zu "
			 "characters in NAME\n",
			 smr_quote(text, len).text, fault,
			 SMR_NAME_SIZE - 1 - SMR_NAME_PREFIX_LEN);
		return -FI_EINVAL;
	}
	*name = parsed;
	return 0;
}

bool smr_name_is_valid(const struct smr_name *name)
{
	struct smr_name parsed;

	return !smr_name_parse(&parsed, name->text, sizeof(name->text)) &&
	       smr_name_equal(&parsed, name);
}

/* Uses a hash of the endpoint's name, which may have no room for a suffix. */
void smr_name_of_context(struct smr_name *name, const struct smr_name *endpoint,
			 size_t index)
{
	const char *host = strchr(endpoint->text, '@');

	*name = index ? (struct smr_name){0} : *endpoint;
	if (index)
		snprintf(name->text, sizeof(name->text),
			 SMR_NAME_PREFIX "%016" PRIx64 "+%zu%s",
			 smr_name_hash(endpoint), index, host ? host : "");
}

void smr_name_generate(struct smr_name *name)
{
	int rank = smr_launcher_rank();
	char suffix[16] = "";

	if (rank >= 0 && rank <= RANK_MAX)
		snprintf(suffix, sizeof(suffix), SMR_NAME_RANK_MARK "%d", rank);
	memset(name, 0, sizeof(*name));
	snprintf(name->text, sizeof(name->text),
		 SMR_NAME_PREFIX "%u-%016" PRIx64 "%.10s@%016" PRIx64,
		 (unsigned) getpid() % PID_LIMIT, smr_unique_id(), suffix,
		 smr_host_id());
}

bool smr_name_is_generated(const struct smr_name *name)
{
	return memchr(name->text, '@', sizeof(name->text));
}

struct smr_label smr_label_of(const struct smr_name *name, int rank)
{
	struct smr_label label;

	if (rank < 0)
		snprintf(label.text, sizeof(label.text), "%s", name->text);
	else
		snprintf(label.text, sizeof(label.text), "rank %d (%s)", rank,
			 name->text);
	return label;
}

bool smr_name_equal(const struct smr_name *a, const struct smr_name *b)
{
	return !memcmp(a->text, b->text, sizeof(a->text));
}

uint64_t smr_name_hash(const struct smr_name *name)
{
	return hash_words(name->text, sizeof(name->text));
}

uint64_t smr_text_hash(const char *text)
{
	uint64_t words[2] = {0};

	for (; *text; text++) {
		words[1] = (unsigned char) *text;
		words[0] = hash_words(words, sizeof(words));
	}
	return words[0];
}

/* For early boot, and for sandboxes that refuse getrandom. */
static uint64_t id_from_clock(void)
{
	/* Relaxed: only the distinct values matter. */
	static _Atomic uint64_t calls;
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	uint64_t seed[] = {
		now.tv_sec,
		now.tv_nsec,
		getpid(),
		(uintptr_t) &now,
		atomic_fetch_add_explicit(&calls, 1, memory_order_relaxed),
	};

	return hash_words(seed, sizeof(seed));
}

uint64_t smr_unique_id(void)
{
	DEFER_CANCEL();
	uint64_t id;

	do {
		if (getrandom(&id, sizeof(id), GRND_NONBLOCK) != sizeof(id))
			id = id_from_clock();
	} while (!id);
	return id;
}
