/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_TOP_VIEW_H
#define SMR_TOP_VIEW_H

/* A survey as text or as JSON. */

#include <stdio.h>

#include "top/survey.h"

struct view {
	const struct survey *survey;
	const char *wanted; /* a PID or the start of a name; NULL for all */
	int wanted_rank;    /* -1 for all */
	bool lists_queues;
};

bool view_shows(const struct view *view, const struct endpoint *endpoint);
size_t view_count(const struct view *view);

/* Whether the user has asked for certain endpoints only. */
bool view_is_narrowed(const struct view *view);

/* An address less its scheme. */
const char *view_short_name(const struct smr_name *name);

/* Whether the endpoint's last answer had this figure. */
bool view_knows(const struct endpoint *endpoint, enum smr_figure figure);

extern const char *const view_endpoint_states[ENDPOINT_HIDDEN];
extern const char *const view_item_states[SMR_ITEM_STATES];
extern const char *const view_figures[SMR_FIGURE_COUNT];

/* Leaves out the columns that do not fit the width. Writes only ASCII. */
void view_write_text(const struct view *view, FILE *out, size_t width);
void view_write_json(const struct view *view, FILE *out);

#endif
