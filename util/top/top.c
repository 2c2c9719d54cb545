/* SPDX-License-Identifier: BSD-2-Clause */
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli.h"
#include "top/view.h"
#include "util/compiler.h"

#define HOUR_MS 3600000

/* The screen needs nothing restored, so any signal may end or stop us. */
#define SCREEN_CLEAR "\033[H\033[J"

struct top {
	struct survey survey;
	struct view view;
	int interval_ms;
	int wait_ms;
	bool once;
	bool json;
};

static int milliseconds(const char *option)
{
	return (int) cli_number_argument(option, optarg, 1, HOUR_MS);
}

static void options_parse(struct top *top, int argc, char **argv)
{
	static const struct option options[] = {
		{"interval", required_argument, NULL, 'i'},
		{"json", no_argument, NULL, 'j'},
		{"once", no_argument, NULL, 'o'},
		{"queues", no_argument, NULL, 'q'},
		{"rank", required_argument, NULL, 'r'},
		{"wait", required_argument, NULL, 'w'},
		{0},
	};
	struct view *view = &top->view;
	int option;

	while ((option = cli_next_option(argc, argv, options, false)) != -1) {
		if (option == 'i')
			top->interval_ms = milliseconds("--interval");
		if (option == 'w')
			top->wait_ms = milliseconds("--wait");
		if (option == 'r')
			view->wanted_rank = (int) cli_number_argument(
				"--rank", optarg, 0, INT_MAX);
		top->json |= option == 'j';
		top->once |= option == 'o';
		view->lists_queues |= option == 'q' || option == 'r';
	}
	if (optind < argc) {
		view->wanted = argv[optind++];
		view->lists_queues = true;
	}
	if (optind < argc)
		cli_usage_error("'%s' is one endpoint too many; --queues lists "
				"them all",
				argv[optind]);
}

/* Copies text, folding long lines, and stops short of scrolling. */
static void screen_draw(const char *text, const struct winsize *size)
{
	static const char more[] = "... smr top --once shows the rest";

	fputs(SCREEN_CLEAR, stdout);
	for (int row = 1; *text; row++) {
		size_t len = MIN(strcspn(text, "\n"), size->ws_col);

		if (row == size->ws_row) {
			printf("%.*s", size->ws_col, more);
			break;
		}
		printf("%.*s\n", (int) len, text);
		text += len + (text[len] == '\n');
	}
}

static void show_text(const struct top *top)
{
	struct winsize size;
	char *text = NULL;
	FILE *frame;
	size_t len;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) || !size.ws_col) {
		view_write_text(&top->view, stdout, INT_MAX);
		if (!top->once)
			putchar('\n');
		return;
	}
	frame = top->once ? NULL : open_memstream(&text, &len);
	view_write_text(&top->view, frame ? frame : stdout, size.ws_col);
	if (frame && !fclose(frame))
		screen_draw(text, &size);
	free(text);
}

/* Each endpoint takes a descriptor while it is asked. */
static void descriptors_raise(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static void watch(struct top *top)
{
	/* Rates take two looks, but a live screen should not start blank. */
	bool skips = top->once || top->json || !isatty(STDOUT_FILENO);

	for (;; skips = false) {
		uint64_t next = smr_deadline(top->interval_ms);

		survey_take(&top->survey, top->wait_ms);
		if (!skips || !view_count(&top->view)) {
			if (top->json)
				view_write_json(&top->view, stdout);
			else
				show_text(top);
			if (fflush(stdout) || top->once)
				return;
		}
		poll(NULL, 0, smr_timeout(next));
	}
}

static int top_main(int argc, char **argv)
{
	static char frame[1 << 16];
	const char *dir = getenv("FI_SMR_DIR");
	struct top top = {.survey.dir = dir && *dir ? dir : NULL,
			  .view = {.survey = &top.survey, .wanted_rank = -1},
			  .interval_ms = 1000,
			  .wait_ms = 500};
	bool is_missing;

	options_parse(&top, argc, argv);
	/* A frame that is written at once does not flicker. */
	setvbuf(stdout, frame, _IOFBF, sizeof(frame));
	descriptors_raise();
	watch(&top);
	is_missing = (top.view.wanted || top.view.wanted_rank >= 0) &&
		     !view_count(&top.view);
	survey_free(&top.survey);
	return is_missing ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command top_command = {
	.name = "top",
	.summary = "watch your endpoints' traffic and queues",
	.help = "Usage: smr top [OPTION...] [PID | NAME]\n"
		"\n"
		"Shows your open endpoints until interrupted. Given a PID or\n"
		"the start of a name, it also lists that endpoint's posted\n"
		"receives, unexpected messages and peers.\n"
		"\n"
		"Options:\n"
		"  -r, --rank N       choose the endpoint by its MPI rank\n"
		"  -q, --queues       list the queues of every endpoint\n"
		"  -o, --once         print once and exit\n"
		"  -j, --json         print one JSON object for each look\n"
		"  -i, --interval MS  time between looks (1000)\n"
		"  -w, --wait MS      time for an endpoint to answer (500)\n"
		"\n"
		"Examples:\n"
		"  smr top\n"
		"  smr top --once --queues   see what a hung job waits for\n"
		"  smr top --rank 3\n",
	.main = top_main,
};
