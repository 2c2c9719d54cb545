/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BASE_HOST_H
#define SMR_BASE_HOST_H

/*
 * Whether a generated name belongs to this machine. Its host identity comes
 * from the boot id, which LXC and systemd-nspawn replace in each container. So
 * another identity counts as ours once one of its endpoints has been reached.
 */

#include "base/name.h"

/* Logs and gives -FI_EADDRNOTAVAIL if the name is another machine's. */
int smr_host_check(const struct smr_name *name);

#define SMR_NETWORK_REMEDY                                               \
	"set FI_SMR_NETWORK=auto in every process, and use no journal, " \
	"chosen name, connection or second context"

/* Tells the user that this name cannot be reached. Gives -FI_EADDRNOTAVAIL. */
int smr_host_refuse(const struct smr_name *name, const char *remedy);

/* Call after connecting to the endpoint of this name. */
void smr_host_note_reached(const struct smr_name *name);

#endif
