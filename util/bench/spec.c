/* SPDX-License-Identifier: BSD-2-Clause */
#include "bench/spec.h"

#include <string.h>

#include "util/compiler.h"

#define SWEEP_WINDOW_BYTES ((size_t) 64 << 20)

/* From this size, a test of scaling counts bytes and not messages. */
#define SCALING_BYTES_FROM 1024

const struct test_info test_infos[TEST_COUNT] = {
	[TEST_LATENCY] = {"latency", UNIT_NS, .sized = true},
	[TEST_RATE] = {"rate", UNIT_MESSAGES, .sized = true},
	[TEST_BANDWIDTH] = {"bandwidth", UNIT_BYTES_PER_S, .sized = true},
	[TEST_FRESH] = {"fresh", UNIT_NS, .sized = true},
	[TEST_DEPTH] = {"depth", UNIT_NS, .sized = false},
	[TEST_UNEXPECTED] = {"unexpected", UNIT_NS, .sized = false},
	[TEST_PUT] = {"put", UNIT_NS, .sized = false},
	[TEST_FETCH_ADD] = {"fetch-add", UNIT_NS, .sized = false},
	[TEST_FOOTPRINT] = {"footprint", UNIT_BYTES, .crowd = true},
	[TEST_START_UP] = {"start-up", UNIT_NS, .crowd = true},
	[TEST_MULTI_PAIR] = {"multi-pair", UNIT_MESSAGES, .crowd = true},
	[TEST_MANY_TO_ONE] = {"many-to-one", UNIT_MESSAGES, .crowd = true},
	[TEST_RING] = {"ring", UNIT_MESSAGES, .crowd = true},
	[TEST_ALL_TO_ALL] = {"all-to-all", UNIT_MESSAGES, .crowd = true},
};

const char *const spread_names[SPREAD_COUNT] = {"same-cache", "same-socket",
						"cross-socket", "unpinned"};

enum test test_find(const char *name)
{
	enum test test = 0;

	while (test < TEST_COUNT && strcmp(name, test_infos[test].name))
		test++;
	return test;
}

enum unit spec_unit(const struct spec *spec)
{
	if (spec_is_scaling(spec) && spec->size >= SCALING_BYTES_FROM)
		return UNIT_BYTES_PER_S;
	return test_infos[spec->test].unit;
}

double spec_value(const struct spec *spec, double round_ns)
{
	double messages = (double) spec->window * (spec->both_ways ? 2 : 1);

	if (spec->test == TEST_RATE)
		return messages * 1e9 / round_ns;
	if (spec->test == TEST_BANDWIDTH)
		return messages * (double) spec->size * 1e9 / round_ns;
	if (spec_is_one_sided(spec) || spec->both_ways)
		return round_ns;
	return round_ns / 2;
}

void spec_limit_window(struct spec *spec)
{
	if (spec->size * spec->window > SWEEP_WINDOW_BYTES)
		spec->window = MAX(SWEEP_WINDOW_BYTES / spec->size, 2);
}
