/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef FT_HARNESS_H
#define FT_HARNESS_H

/*
 * A test program is a table of cases handed to ft_main(). Each case runs in
 * freshly forked processes, its ranks. No helper returns an error: it ends the
 * case with a message that names the caller's line.
 */
#include "case.h"
#include "check.h"
#include "completion.h"
#include "endpoint.h"
#include "payload.h"
#include "side.h"
#include "transfer.h"

#endif
