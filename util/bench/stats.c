/* SPDX-License-Identifier: BSD-2-Clause */
#include "bench/stats.h"

#include <math.h>
#include <stdlib.h>

static int compare_doubles(const void *left, const void *right)
{
	double a = *(const double *) left, b = *(const double *) right;

	return (a > b) - (a < b);
}

double stats_quantile(double *values, size_t count, double fraction)
{
	double position;
	size_t below;

	if (!count)
		return NAN;
	qsort(values, count, sizeof(*values), compare_doubles);
	position = fraction * (double) (count - 1);
	below = (size_t) position;
	if (below + 1 == count)
		return values[below];
	return values[below] + (position - (double) below) *
				       (values[below + 1] - values[below]);
}
