/* SPDX-License-Identifier: BSD-2-Clause */
/* Places, and the names that are computed from routes. */
#include "base/route.h"

#include <assert.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/user.h"
#include "util/hash.h"

#define NAME_PREFIX SMR_NAME_PREFIX "net-"

static_assert(sizeof(struct smr_route) == SMR_NAME_SIZE,
	      "MPIs expect all addresses to have one length");

static uint8_t own_place[SMR_PLACE_SIZE];

static uint64_t number_of(const uint8_t place[SMR_PLACE_SIZE])
{
	uint64_t number = 0;

	for (int i = 0; i < SMR_PLACE_SIZE; i++)
		number = number << 8 | place[i];
	return number;
}

/* Hashes all that two processes must have in common to make first contact. */
static void find_place(void)
{
	const char *dir = smr_settings.dir;
	uint64_t facts[4] = {smr_host_id(), smr_user_outer_id()}, hash;
	char host[256] = "";
	struct stat file;

	if (!facts[0] && !gethostname(host, sizeof(host) - 1))
		facts[0] = smr_text_hash(host);
	if (!stat(dir ? dir : "/proc/self/ns/net", &file)) {
		facts[2] = file.st_dev;
		facts[3] = file.st_ino;
	}
	hash = hash_bytes(facts, sizeof(facts));
	memcpy(own_place, &hash, sizeof(own_place));
}

static const uint8_t *place(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, find_place);
	return own_place;
}

void smr_route_generate(struct smr_route *route)
{
	*route = (struct smr_route){.mark = SMR_ROUTE_MARK,
				    .secret = smr_unique_id()};
	memcpy(route->place, place(), sizeof(route->place));
}

bool smr_route_is_valid(const struct smr_route *route)
{
	return route->mark == SMR_ROUTE_MARK && route->secret &&
	       route->carrier_len &&
	       route->carrier_len <= sizeof(route->carrier);
}

static uint64_t rotate(uint64_t word, int bits)
{
	return word << bits | word >> (64 - bits);
}

static void sip_rounds(uint64_t v[4], int count)
{
	while (count--) {
		v[0] += v[1];
		v[2] += v[3];
		v[1] = rotate(v[1], 13) ^ v[0];
		v[3] = rotate(v[3], 16) ^ v[2];
		v[0] = rotate(v[0], 32) + v[3];
		v[2] += v[1];
		v[1] = rotate(v[1], 17) ^ v[2];
		v[3] = rotate(v[3], 21) ^ v[0];
		v[2] = rotate(v[2], 32);
	}
}

/* SipHash-2-4 of the empty message. The result does not reveal the key. */
static uint64_t hide(uint64_t key0, uint64_t key1)
{
	uint64_t v[4] = {key0 ^ 0x736f6d6570736575, key1 ^ 0x646f72616e646f6d,
			 key0 ^ 0x6c7967656e657261, key1 ^ 0x7465646279746573};

	sip_rounds(v, 2);
	v[2] ^= 0xff;
	sip_rounds(v, 4);
	return v[0] ^ v[1] ^ v[2] ^ v[3];
}

void smr_route_name(const struct smr_route *route, struct smr_name *name)
{
	uint64_t where = number_of(route->place);

	memset(name, 0, sizeof(*name));
	snprintf(name->text, sizeof(name->text),
		 NAME_PREFIX "%016" PRIx64 "@%016" PRIx64,
		 hide(route->secret, where), where);
}

bool smr_name_has_route(const struct smr_name *name)
{
	return !strncmp(name->text, NAME_PREFIX, strlen(NAME_PREFIX)) &&
	       smr_name_is_generated(name);
}

bool smr_name_is_remote(const struct smr_name *name)
{
	return smr_name_has_route(name) &&
	       smr_name_host(name) != number_of(place());
}
