/* SPDX-License-Identifier: BSD-2-Clause */
#include "top/screen.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "util/compiler.h"

/* The last frame stays on the screen, where it can be copied. */
#define SCREEN_CLEAR "\033[H\033[J"

static struct termios original;
static volatile sig_atomic_t has_original;
static sigset_t waiting_mask;
static bool is_in_mid_line;

bool screen_measure(struct winsize *size)
{
	return !ioctl(STDOUT_FILENO, TIOCGWINSZ, size) && size->ws_col;
}

/* In the background, the keys and the terminal's mode are the shell's. */
static bool is_in_foreground(void)
{
	return tcgetpgrp(STDIN_FILENO) == getpgrp();
}

static bool keys_take(void)
{
	struct termios mode;

	if (!is_in_foreground() ||
	    (!has_original && tcgetattr(STDIN_FILENO, &original)))
		return false;
	has_original = true;
	mode = original;
	mode.c_lflag &= ~(ICANON | ECHO);
	mode.c_cc[VMIN] = 1;
	mode.c_cc[VTIME] = 0;
	return !tcsetattr(STDIN_FILENO, TCSANOW, &mode);
}

static void keys_release(void)
{
	if (has_original && is_in_foreground())
		tcsetattr(STDIN_FILENO, TCSANOW, &original);
}

static void signal_catch(int number, void (*handler)(int))
{
	struct sigaction action = {.sa_handler = handler,
				   .sa_flags = SA_RESTART};
	struct sigaction before;

	if (!sigaction(number, NULL, &before) && before.sa_handler != SIG_IGN)
		sigaction(number, &action, NULL);
}

static void signal_mask(int how, int number, sigset_t *before)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	sigprocmask(how, &set, before);
}

/* Lets the signal end or suspend the process, with the terminal restored. */
static void on_leave(int number)
{
	int saved = errno;

	keys_release();
	signal_catch(number, SIG_DFL);
	signal_mask(SIG_UNBLOCK, number, NULL);
	raise(number);
	signal_catch(number, on_leave);
	errno = saved;
}

/* Interrupting the wait is all that it has to do. */
static void on_resize(int number)
{
}

static void screen_close(void)
{
	keys_release();
	if (is_in_mid_line)
		putchar('\n');
}

void screen_open(void)
{
	static const int leaving[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM,
				      SIGTSTP};

	for (size_t i = 0; i < ARRAY_SIZE(leaving); i++)
		signal_catch(leaving[i], on_leave);
	/* Held back between waits, so that none is missed while drawing. */
	signal_mask(SIG_BLOCK, SIGWINCH, &waiting_mask);
	signal_catch(SIGWINCH, on_resize);
	atexit(screen_close);
	keys_take();
}

void screen_draw(const char *text, const struct winsize *size)
{
	static const char more[] = "... smr top --once shows the rest";

	fputs(SCREEN_CLEAR, stdout);
	for (int row = 1; *text && row != size->ws_row; row++) {
		size_t len = MIN(strcspn(text, "\n"), size->ws_col);

		printf("%.*s\n", (int) len, text);
		text += len + (text[len] == '\n');
	}
	is_in_mid_line = *text;
	if (is_in_mid_line)
		printf("%.*s", size->ws_col, more);
}

enum screen_event screen_wait(uint64_t deadline)
{
	/* Taken each time, since the process may have been suspended. */
	struct pollfd keys = {.fd = keys_take() ? STDIN_FILENO : -1,
			      .events = POLLIN};
	struct timespec left = smr_timespec(smr_timeout(deadline) * SMR_MSEC);
	int ready = ppoll(&keys, 1, &left, &waiting_mask);
	char key;

	if (ready > 0 && (read(keys.fd, &key, 1) <= 0 || key == 'q'))
		return SCREEN_QUIT;
	return smr_timeout(deadline) ? SCREEN_STALE : SCREEN_TIMEOUT;
}
