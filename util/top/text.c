/* SPDX-License-Identifier: BSD-2-Clause */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "escape.h"
#include "top/view.h"
#include "util/compiler.h"

#define CELL_SIZE ESCAPE_ROOM(SMR_NAME_SIZE)

struct column {
	const char *title;
	void (*fill)(char *cell, const struct endpoint *endpoint,
		     enum smr_figure figure);
	enum smr_figure figure;
	int need; /* the lowest go first when the terminal is narrow */
	bool is_text;
};

/* At most five characters, in powers of 1000. */
static void abbreviate(char *cell, double value)
{
	const char *unit = " kMGTPE";

	for (; value >= 999.5 && unit[1]; unit++)
		value /= 1000;
	if (isnan(value))
		strcpy(cell, "-");
	else if (*unit == ' ')
		snprintf(cell, CELL_SIZE, "%.0f", value);
	else
		snprintf(cell, CELL_SIZE, "%.*f%c", value < 99.95, value,
			 *unit);
}

static void fill_count(char *cell, const struct endpoint *endpoint,
		       enum smr_figure figure)
{
	abbreviate(cell, view_knows(endpoint, figure) ?
				 (double) endpoint->report->figures[figure] :
				 NAN);
}

static void fill_rate(char *cell, const struct endpoint *endpoint,
		      enum smr_figure figure)
{
	abbreviate(cell, endpoint->rates[figure]);
}

static void fill_pid(char *cell, const struct endpoint *endpoint,
		     enum smr_figure unused)
{
	snprintf(cell, CELL_SIZE, endpoint->pid ? "%d" : "-", endpoint->pid);
}

static void fill_rank(char *cell, const struct endpoint *endpoint,
		      enum smr_figure unused)
{
	int rank = endpoint->report->rank;

	snprintf(cell, CELL_SIZE, rank < 0 ? "-" : "%d", rank);
}

static void fill_state(char *cell, const struct endpoint *endpoint,
		       enum smr_figure unused)
{
	snprintf(cell, CELL_SIZE, "%s", view_endpoint_states[endpoint->state]);
}

static void fill_program(char *cell, const struct endpoint *endpoint,
			 enum smr_figure unused)
{
	const char *program = endpoint->report->program;

	escape_text(cell, CELL_SIZE, program, strlen(program));
}

/* The host is the same in every name, so it is left out. */
static void name_format(char *cell, const struct smr_name *name)
{
	const char *text = view_short_name(name);

	escape_text(cell, CELL_SIZE, text, strcspn(text, "@"));
}

static void fill_name(char *cell, const struct endpoint *endpoint,
		      enum smr_figure unused)
{
	name_format(cell, &endpoint->report->name);
}

/* The busiest way, and a + if others were used too. */
static void fill_way(char *cell, const struct endpoint *endpoint,
		     enum smr_figure first)
{
	const double *rates = endpoint->rates;
	size_t busiest = first, used = 0;

	for (size_t way = first; way < SMR_FIGURE_COUNT; way++) {
		used += rates[way] > 0;
		if (rates[way] > rates[busiest])
			busiest = way;
	}
	snprintf(cell, CELL_SIZE, "%s%s", used ? view_figures[busiest] : "-",
		 used > 1 ? "+" : "");
}

static const struct column columns[] = {
	{"PID", fill_pid, 0, 17, false},
	{"RANK", fill_rank, 0, 16, false},
	{"PROGRAM", fill_program, 0, 4, true},
	{"STATE", fill_state, 0, 15, true},
	{"PEERS", fill_count, SMR_FIGURE_PEERS, 8, false},
	{"DEAD", fill_count, SMR_FIGURE_DEAD_PEERS, 11, false},
	{"TX/s", fill_rate, SMR_FIGURE_SENT, 12, false},
	{"TXB/s", fill_rate, SMR_FIGURE_SENT_BYTES, 10, false},
	{"RX/s", fill_rate, SMR_FIGURE_RECEIVED, 6, false},
	{"RXB/s", fill_rate, SMR_FIGURE_RECEIVED_BYTES, 3, false},
	{"RMA/s", fill_rate, SMR_FIGURE_ACCESSES, 1, false},
	{"VIA", fill_way, SMR_FIGURE_INLINE, 9, true},
	{"PEND", fill_count, SMR_FIGURE_PENDING, 7, false},
	{"POSTED", fill_count, SMR_FIGURE_POSTED, 14, false},
	{"UNEXP", fill_count, SMR_FIGURE_UNEXPECTED, 13, false},
	{"UNEXPB", fill_count, SMR_FIGURE_UNEXPECTED_BYTES, 5, false},
	{"NAME", fill_name, 0, 2, true},
};

#define COLUMN_COUNT ARRAY_SIZE(columns)

static size_t column_width(const struct view *view, const struct column *column)
{
	size_t width = strlen(column->title);
	char cell[CELL_SIZE];

	for (size_t i = 0; i < view->survey->count; i++) {
		const struct endpoint *endpoint = &view->survey->endpoints[i];

		if (!view_shows(view, endpoint))
			continue;
		column->fill(cell, endpoint, column->figure);
		width = MAX(width, strlen(cell));
	}
	/* Keeps the table from shifting as the rates change. */
	return column->fill == fill_rate ? MAX(width, 5) : width;
}

/* Gives the columns that do not fit a width of 0. */
static void lay_out(const struct view *view, size_t room, int *widths)
{
	for (int need = COLUMN_COUNT; need; need--) {
		for (size_t i = 0; i < COLUMN_COUNT; i++) {
			size_t width;

			if (columns[i].need != need)
				continue;
			width = column_width(view, &columns[i]);
			widths[i] = width < room ? (int) width : 0;
			room -= width < room ? width + 1 : 0;
		}
	}
}

/* With no endpoint, writes the titles. */
static void write_row(FILE *out, const int *widths,
		      const struct endpoint *endpoint)
{
	const char *gap = "";
	char cell[CELL_SIZE];

	for (size_t i = 0; i < COLUMN_COUNT; i++) {
		int width = columns[i].is_text ? -widths[i] : widths[i];

		if (!width)
			continue;
		if (endpoint)
			columns[i].fill(cell, endpoint, columns[i].figure);
		fprintf(out, "%s%*s", gap, i + 1 < COLUMN_COUNT ? width : 0,
			endpoint ? cell : columns[i].title);
		gap = " ";
	}
	fputc('\n', out);
}

static void write_peer_name(FILE *out, const struct survey *survey,
			    const struct smr_name *name)
{
	int rank = survey_rank_of(survey, name);
	char cell[CELL_SIZE];

	name_format(cell, name);
	if (rank >= 0)
		fprintf(out, "rank %d (%s)", rank, cell);
	else
		fputs(*cell ? cell : "any source", out);
}

static void write_item(FILE *out, const struct survey *survey,
		       const struct smr_item *item)
{
	const char *state = view_item_states[item->state];

	if (item->kind == SMR_ITEM_PEER) {
		fprintf(out, "    %s ", state);
		write_peer_name(out, survey, &item->peer);
		if (item->state < SMR_ITEM_ABSENT)
			fprintf(out,
				": %" PRIu64 " pending, %" PRIu64
				" sent, %" PRIu64 " received",
				item->pending, item->sent, item->received);
		return;
	}
	fprintf(out, item->is_tagged ? "    tag 0x%" PRIx64 : "    untagged",
		item->tag);
	if (item->is_tagged && item->ignore)
		fprintf(out, " ignoring 0x%" PRIx64, item->ignore);
	fprintf(out, ", %" PRIu64 " B", item->len);
	if (item->state > SMR_ITEM_HERE)
		fprintf(out, " %s", state);
	fputs(", from ", out);
	write_peer_name(out, survey, &item->peer);
}

/* MPICH keeps many like receives posted, which would fill the screen. */
static size_t count_alike(const struct smr_report *report, size_t first)
{
	const struct smr_item *item = &report->items[first];
	size_t count = 1;

	for (; first + count < report->item_count; count++) {
		const struct smr_item *next = item + count;

		if (next->kind != item->kind || next->state != item->state ||
		    next->is_tagged != item->is_tagged ||
		    next->tag != item->tag || next->ignore != item->ignore ||
		    next->len != item->len ||
		    strcmp(next->peer.text, item->peer.text))
			break;
	}
	return count;
}

static void write_list(FILE *out, const struct survey *survey,
		       const struct smr_report *report, enum smr_item_kind kind)
{
	static const char *const titles[SMR_ITEM_KINDS] = {
		[SMR_ITEM_RECV] = "Posted receives",
		[SMR_ITEM_MESSAGE] = "Unexpected messages",
		[SMR_ITEM_PEER] = "Peers",
	};
	size_t listed = 0;

	fprintf(out, "  %s:", titles[kind]);
	for (size_t i = 0, alike; i < report->item_count; i += alike) {
		alike = count_alike(report, i);
		if (report->items[i].kind != kind)
			continue;
		if (!listed++)
			fputc('\n', out);
		write_item(out, survey, &report->items[i]);
		if (alike > 1)
			fprintf(out, ", %zu times", alike);
		fputc('\n', out);
	}
	if (!listed)
		fputs(" none\n", out);
	if (report->omitted[kind])
		fprintf(out, "    and %" PRIu64 " more\n",
			report->omitted[kind]);
}

static void write_queues(FILE *out, const struct survey *survey,
			 const struct endpoint *endpoint)
{
	static const char *const excuses[ENDPOINT_HIDDEN] = {
		[ENDPOINT_SILENT] = "is stopped, or not yet enabled",
		[ENDPOINT_NOT_POLLING] = "is not reading its completions, so "
					 "its queues cannot be seen",
		[ENDPOINT_UNUSED] = "is not polled, and has no peer",
		[ENDPOINT_UNREADABLE] = "runs another release of smr, or is "
					"out of descriptors",
	};
	const struct smr_report *report = endpoint->report;

	fputc('\n', out);
	if (report->rank >= 0)
		fprintf(out, "Rank %d, ", report->rank);
	escape_terminal(out, report->name.text, strlen(report->name.text));
	fputc('\n', out);
	if (endpoint->state != ENDPOINT_POLLING) {
		fprintf(out, "  It %s.\n", excuses[endpoint->state]);
		return;
	}
	for (size_t kind = 0; kind < SMR_ITEM_KINDS; kind++)
		write_list(out, survey, report, kind);
	fputs("  Sent so far:", out);
	for (size_t way = SMR_FIGURE_INLINE; way < SMR_FIGURE_COUNT; way++) {
		if (report->figures[way] || way == SMR_FIGURE_INLINE)
			fprintf(out, "%s %" PRIu64 " %s",
				way == SMR_FIGURE_INLINE ? "" : ",",
				report->figures[way], view_figures[way]);
	}
	fputc('\n', out);
}

void view_write_text(const struct view *view, FILE *out, size_t width)
{
	const struct survey *survey = view->survey;
	int widths[COLUMN_COUNT] = {0};

	if (!view_count(view)) {
		fputs(view_is_narrowed(view) ?
			      "No such endpoint; smr top alone lists all.\n" :
			      "No endpoint found. To be seen, a job\n"
			      "must use smr, be yours, and share\n"
			      "FI_SMR_DIR or else the network namespace.\n",
		      out);
		return;
	}
	lay_out(view, width + 1, widths);
	write_row(out, widths, NULL);
	for (size_t i = 0; i < survey->count; i++) {
		if (view_shows(view, &survey->endpoints[i]))
			write_row(out, widths, &survey->endpoints[i]);
	}
	for (size_t i = 0; view->lists_queues && i < survey->count; i++) {
		if (view_shows(view, &survey->endpoints[i]))
			write_queues(out, survey, &survey->endpoints[i]);
	}
}
