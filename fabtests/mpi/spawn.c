/* SPDX-License-Identifier: BSD-2-Clause */
/* A job of one rank spawns a second on the host that the argument names. */
#include <stdio.h>

#include "job.h"

#define SIZE 100000

static MPI_Comm spawn(char *program, const char *host)
{
	MPI_Comm child;
	MPI_Info info;

	MPI_Info_create(&info);
	MPI_Info_set(info, "host", host);
	MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, info, 0, MPI_COMM_SELF,
		       &child, MPI_ERRCODES_IGNORE);
	MPI_Info_free(&info);
	return child;
}

int main(int argc, char **argv)
{
	static char payload[SIZE];
	MPI_Comm other;

	MPI_Init(&argc, &argv);
	MPI_Comm_get_parent(&other);
	if (other == MPI_COMM_NULL) {
		require(argc == 2);
		other = spawn(argv[0], argv[1]);
		MPI_Recv(payload, SIZE, MPI_BYTE, 0, 0, other,
			 MPI_STATUS_IGNORE);
		payload_verify(payload, SIZE, 1, 0);
		printf("verified %d bytes\n", SIZE);
	} else {
		payload_fill(payload, SIZE, 1, 0);
		MPI_Send(payload, SIZE, MPI_BYTE, 0, 0, other);
	}
	MPI_Comm_disconnect(&other);
	return MPI_Finalize();
}
