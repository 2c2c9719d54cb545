/* SPDX-License-Identifier: BSD-2-Clause */
/* Addresses, nodes and services: what is accepted is a name, and comes back. */
#include <stdlib.h>
#include <string.h>

#include "api/node.h"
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
	struct fuzz_input whole = *input;
	char *node = fuzz_string(input), *service = fuzz_string(input);
	struct smr_name name;

	if (!rig.ep)
		rig_open(&rig);
	if (!smr_name_parse(&name, (const char *) whole.at, whole.left))
		check_name(&name);
	if (!smr_node_resolve(*node ? node : NULL, service, &name))
		check_name(&name);
	insert_each_way(whole, node, service);
	free(node);
	free(service);
}
