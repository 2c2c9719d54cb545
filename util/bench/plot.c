/* SPDX-License-Identifier: BSD-2-Clause */
/* The ranks lie on a logarithmic axis, and the rates on a linear one from 0. */
#include "bench/plot.h"

#include <string.h>

#include "cli.h"
#include "escape.h"
#include "util/compiler.h"

#define COLUMNS 2
#define PANEL_WIDTH 440
#define PANEL_HEIGHT 270
#define LEGEND_HEIGHT 50
#define LEGEND_STEP 140

/* The axes, within a panel. */
#define LEFT 60
#define RIGHT 410
#define TOP 35
#define BOTTOM 225

#define MOST_GRID_LINES 5
#define LABEL_WIDTH 26

static const char *const colours[SPREAD_COUNT] = {"#0072b2", "#009e73",
						  "#d55e00", "#777777"};
static const char *const dashes[2] = {"none", "5 4"};

struct panel {
	const struct plot_point *points;
	size_t count;
	int sides;
	int most_ranks;
	double step; /* between grid lines */
	int steps;
};

/* Spares the command the mathematics library: each squaring gives a bit. */
static double log2_of(double value)
{
	double result = 0, bit = 1;

	while (value >= 2) {
		value /= 2;
		result++;
	}
	for (int i = 0; i < 10; i++) {
		value *= value;
		bit /= 2;
		if (value >= 2) {
			value /= 2;
			result += bit;
		}
	}
	return result;
}

static double x_of(const struct panel *panel, int ranks)
{
	if (panel->most_ranks == 2)
		return (LEFT + RIGHT) / 2.0;
	return LEFT + (RIGHT - LEFT) * log2_of(ranks / 2.0) /
			      log2_of(panel->most_ranks / 2.0);
}

static double y_of(const struct panel *panel, double value)
{
	return BOTTOM - (BOTTOM - TOP) * value / (panel->step * panel->steps);
}

/* The grid's step is 1, 2 or 5 times a power of ten. */
static void panel_scale(struct panel *panel)
{
	double most = 0;

	for (size_t i = 0; i < panel->count; i++) {
		const struct plot_point *point = &panel->points[i];

		panel->most_ranks = MAX(panel->most_ranks, point->spec->ranks);
		for (int side = 0; side < panel->sides; side++)
			most = MAX(most, point->values[side]);
	}
	panel->step = 1;
	for (int i = 0; panel->step * MOST_GRID_LINES <= most; i++)
		panel->step *= i % 3 == 1 ? 2.5 : 2;
	panel->steps = (int) (most / panel->step) + 1;
}

static struct panel panel_at(const struct plot *plot, size_t first)
{
	struct panel panel = {.points = &plot->points[first],
			      .sides = plot->providers[1] ? 2 : 1};
	const struct spec *spec = panel.points->spec;

	while (first + panel.count < plot->count &&
	       panel.points[panel.count].spec->test == spec->test &&
	       panel.points[panel.count].spec->size == spec->size)
		panel.count++;
	panel_scale(&panel);
	return panel;
}

static void draw_rate_axis(const struct panel *panel, FILE *out)
{
	const struct spec *spec = panel->points->spec;
	bool in_bytes = spec_unit(spec) == UNIT_BYTES_PER_S;
	char size[CLI_SIZE_TEXT];

	fprintf(out,
		"<text x='%d' y='%d' font-weight='bold'>%s %s: %s, all ranks "
		"together</text>\n",
		LEFT, TOP - 12, test_infos[spec->test].name,
		cli_size_format(spec->size, size),
		in_bytes ? "GB/s" : "M messages/s");
	for (int i = 0; i <= panel->steps; i++) {
		double y = y_of(panel, i * panel->step);

		fprintf(out,
			"<path d='M%d %.1fH%d' stroke='#ddd'/><text x='%d' "
			"y='%.1f' text-anchor='end'>%g</text>\n",
			LEFT, y, RIGHT, LEFT - 8, y + 4,
			i * panel->step / (in_bytes ? 1e9 : 1e6));
	}
}

static bool panel_has_ranks(const struct panel *panel, int ranks)
{
	for (size_t i = 0; i < panel->count; i++) {
		if (panel->points[i].spec->ranks == ranks)
			return true;
	}
	return false;
}

static void draw_rank_axis(const struct panel *panel, FILE *out)
{
	double last = PANEL_WIDTH + LABEL_WIDTH;

	for (int ranks = panel->most_ranks; ranks >= 2; ranks--) {
		if (!panel_has_ranks(panel, ranks) ||
		    last - x_of(panel, ranks) < LABEL_WIDTH)
			continue;
		last = x_of(panel, ranks);
		fprintf(out,
			"<text x='%.1f' y='%d' "
			"text-anchor='middle'>%d</text>\n",
			last, BOTTOM + 17, ranks);
	}
	fprintf(out, "<text x='%d' y='%d' text-anchor='middle'>ranks</text>\n",
		(LEFT + RIGHT) / 2, BOTTOM + 34);
}

static void draw_lines(const struct panel *panel, int side, FILE *out)
{
	for (size_t i = 0; i < panel->count; i++) {
		const struct plot_point *point = &panel->points[i];
		const char *colour = colours[point->spec->spread];
		double x = x_of(panel, point->spec->ranks);
		double y = y_of(panel, point->values[side]);

		if (i && point[-1].spec->spread == point->spec->spread)
			fprintf(out,
				"<path d='M%.1f %.1fL%.1f %.1f' stroke='%s' "
				"stroke-width='2' stroke-dasharray='%s'/>\n",
				x_of(panel, point[-1].spec->ranks),
				y_of(panel, point[-1].values[side]), x, y,
				colour, dashes[side]);
		fprintf(out,
			"<circle cx='%.1f' cy='%.1f' r='3' stroke='%s' "
			"fill='%s'/>\n",
			x, y, colour, side ? "white" : colour);
	}
}

/* The name may be any that the user typed. */
static void write_name(const char *name, FILE *out)
{
	char text[20];

	escape_text(text, sizeof(text), name, strlen(name));
	for (const char *at = text; *at; at++) {
		if (strchr("<>&", *at))
			fprintf(out, "&#%d;", *at);
		else
			fputc(*at, out);
	}
}

static void draw_legend(const struct plot *plot, FILE *out)
{
	bool used[SPREAD_COUNT] = {0};
	int x = LEFT;

	for (int side = 0; side < 2 && plot->providers[side]; side++) {
		fprintf(out,
			"<path d='M%d 16h28' stroke='black' stroke-width='2' "
			"stroke-dasharray='%s'/><text x='%d' y='20'>",
			x + side * LEGEND_STEP, dashes[side],
			x + side * LEGEND_STEP + 34);
		write_name(plot->providers[side], out);
		fputs("</text>\n", out);
	}
	for (size_t i = 0; i < plot->count; i++)
		used[plot->points[i].spec->spread] = true;
	for (int spread = 0; spread < SPREAD_COUNT; spread++) {
		if (!used[spread])
			continue;
		fprintf(out,
			"<path d='M%d 36h28' stroke='%s' stroke-width='8'/>"
			"<text x='%d' y='40'>%s</text>\n",
			x, colours[spread], x + 34, spread_names[spread]);
		x += LEGEND_STEP;
	}
}

void plot_write(const struct plot *plot, FILE *out)
{
	int panels = 0;

	for (size_t at = 0; at < plot->count; at += panel_at(plot, at).count)
		panels++;
	fprintf(out,
		"<svg xmlns='http://www.w3.org/2000/svg' width='%d' "
		"height='%d' font-family='sans-serif' font-size='12'>\n"
		"<rect width='100%%' height='100%%' fill='white'/>\n",
		COLUMNS * PANEL_WIDTH,
		LEGEND_HEIGHT +
			(panels + COLUMNS - 1) / COLUMNS * PANEL_HEIGHT);
	draw_legend(plot, out);
	panels = 0;
	for (size_t at = 0; at < plot->count; panels++) {
		struct panel panel = panel_at(plot, at);

		fprintf(out, "<g transform='translate(%d %d)'>\n",
			panels % COLUMNS * PANEL_WIDTH,
			LEGEND_HEIGHT + panels / COLUMNS * PANEL_HEIGHT);
		draw_rate_axis(&panel, out);
		draw_rank_axis(&panel, out);
		for (int side = 0; side < panel.sides; side++)
			draw_lines(&panel, side, out);
		fputs("</g>\n", out);
		at += panel.count;
	}
	fputs("</svg>\n", out);
}
