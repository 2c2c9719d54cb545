/* SPDX-License-Identifier: BSD-2-Clause */
/* Addresses, nodes and services: what is accepted is a name, and comes back. */
#include <stdlib.h>
#include <string.h>

#include "api/addr.h"
#include "fuzz.h"

#define BATCH 3

static struct rig rig;

static void check_name(const struct smr_name *name)
{
	size_t len = strnlen(name->text, SMR_NAME_SIZE);
	struct smr_name again;

	RIG_CHECK(len > SMR_NAME_PREFIX_LEN && len < SMR_NAME_SIZE);
	for (size_t i = SMR_NAME_PREFIX_LEN; i < SMR_NAME_SIZE; i++) {
		char c = name->text[i];

		RIG_CHECK(i < len ? c > ' ' && c <= '~' && c != '/' : !c);
	}
	RIG_CHECK(!smr_name_parse(&again, name->text, len));
	RIG_CHECK(smr_name_equal(&again, name));
}

/* The application gets it back in its own format, and may pass it on. */
static void check_address(uint32_t format, const struct smr_addr *addr)
{
	char written[SMR_NAME_SIZE], text[2 * SMR_NAME_SIZE];
	size_t len = sizeof(written);
	struct smr_addr again;

	if (smr_addr_is_any(addr))
		return;
	check_name(&addr->name);
	RIG_CHECK(!smr_addr_write(format, addr, written, &len));
	RIG_CHECK(smr_addr_print(format, written, text, sizeof(text)) > 0);
	RIG_CHECK(!smr_addr_read(format, written, len, &again));
	RIG_CHECK(smr_name_equal(&again.name, &addr->name));
}

static void check_and_remove(fi_addr_t *addrs, int inserted)
{
	for (int i = 0; i < BATCH; i++) {
		struct smr_name name;
		size_t len = sizeof(name);

		if (addrs[i] == FI_ADDR_NOTAVAIL)
			continue;
		RIG_CHECK(!fi_av_lookup(rig.av, addrs[i], &name, &len));
		check_name(&name);
		RIG_CHECK(!fi_av_remove(rig.av, &addrs[i], 1, 0));
		addrs[i] = FI_ADDR_NOTAVAIL;
		inserted--;
	}
	RIG_CHECK(inserted <= 0);
}

static void insert_each_way(struct fuzz_input input, const char *node,
			    const char *service)
{
	fi_addr_t addrs[BATCH];
	struct smr_name names[BATCH];

	fuzz_read(&input, names, sizeof(names));
	check_and_remove(addrs,
			 fi_av_insert(rig.av, names, BATCH, addrs, 0, NULL));
	check_and_remove(
		addrs, fi_av_insertsvc(rig.av, node, service, addrs, 0, NULL));
	check_and_remove(addrs, fi_av_insertsym(rig.av, node, BATCH, service, 1,
						addrs, 0, NULL));
	check_and_remove(addrs, fi_av_insertsym(rig.av, node, 1, service, BATCH,
						addrs, 0, NULL));
}

void fuzz_one(struct fuzz_input *input)
{
	static const uint32_t formats[] = {FI_ADDR_STR, FI_SOCKADDR,
					   FI_SOCKADDR_IN, FI_SOCKADDR_IN6};
	uint32_t format = formats[fuzz_byte(input) % ARRAY_SIZE(formats)];
	struct fuzz_input whole = *input;
	char *node = fuzz_string(input), *service = fuzz_string(input);
	struct smr_addr addr;

	if (!rig.ep)
		rig_open(&rig);
	if (!smr_addr_read(format, whole.at, whole.left, &addr))
		check_address(format, &addr);
	if (!smr_addr_resolve(format, *node ? node : NULL, service, &addr))
		check_address(format, &addr);
	insert_each_way(whole, node, service);
	free(node);
	free(service);
}
