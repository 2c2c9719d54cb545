/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BENCH_PLOT_H
#define SMR_BENCH_PLOT_H

/* Draws the tests of scaling as SVG: rate against ranks. */
#include <stdio.h>

#include "bench/spec.h"

struct plot_point {
	const struct spec *spec;
	double values[2]; /* of the provider and its rival */
};

struct plot {
	const char *const *providers; /* two; the second may be NULL */
	struct plot_point *points;    /* by test, size, spread and then ranks */
	size_t count;
};

/* A panel for each test and size; in it a line for each spread and provider. */
void plot_write(const struct plot *plot, FILE *out);

#endif
