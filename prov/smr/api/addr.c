/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/addr.h"

#include <arpa/inet.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/node.h"
#include "api/transports.h"
#include "base/host.h"
#include "base/log.h"
#include "base/route.h"

/* The ports that an endpoint may get when it asks for none. */
#define FREE_PORT_FIRST 32768
#define FREE_PORT_COUNT 28232

#define SHM_PREFIX "fi_shm://"
#define NS_PREFIX "fi_ns://"

const struct smr_name smr_name_any = {SMR_NAME_PREFIX};

union socket_addr {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static int refuse(const char *reason)
{
	SMR_WARN(AV, "%s\n", reason);
	return -FI_EINVAL;
}

static const char *skip(const char *text, const char *prefix)
{
	size_t len = strlen(prefix);

	return strncmp(text, prefix, len) ? NULL : text + len;
}

static int name_service(const char *service, struct smr_name *name)
{
	/* One byte over, so that an overlong service is not cut to fit. */
	char text[SMR_NAME_SIZE + 1];
	int err;

	snprintf(text, sizeof(text), SMR_NAME_PREFIX "%.*s",
		 (int) (sizeof(text) - sizeof(SMR_NAME_PREFIX)), service);
	err = smr_name_parse(name, text, sizeof(text));
	return err ? err : smr_host_check(name);
}

/* In "NODE:SERVICE", a node that is this machine adds nothing to the name. */
static const char *without_local_node(const char *text)
{
	const char *colon = strrchr(text, ':');
	char node[SMR_NAME_SIZE + 1];
	struct smr_host host;

	if (!colon)
		return text;
	snprintf(node, sizeof(node), "%.*s", (int) (colon - text), text);
	return smr_node_is_local(node, &host) ? colon + 1 : text;
}

/* Reads the shm provider's two forms too. */
static int read_text(const char *buf, size_t len, struct smr_name *name)
{
	char text[SMR_NAME_SIZE + 1] = "";
	const char *rest;
	int err;

	len = strnlen(buf, MIN(len, SMR_NAME_SIZE));
	memcpy(text, buf, len);
	if (!strcmp(text, SMR_NAME_PREFIX))
		return 0;
	if (len < SMR_NAME_SIZE && (rest = skip(text, SHM_PREFIX)))
		return name_service(rest, name);
	if (len < SMR_NAME_SIZE && (rest = skip(text, NS_PREFIX)))
		return name_service(without_local_node(rest), name);
	err = smr_name_parse(name, text, len);
	return err ? err : smr_host_check(name);
}

/* An endpoint whose format is FI_ADDR_STR has no route of its own. */
static int read_route(uint32_t format, const void *buf, size_t len,
		      struct smr_addr *addr)
{
	if (len >= sizeof(addr->route))
		memcpy(&addr->route, buf, sizeof(addr->route));
	if (!smr_route_is_valid(&addr->route))
		return refuse("the address is damaged: use all 64 bytes that "
			      "fi_getname gives");
	smr_route_name(&addr->route, &addr->name);
	if (!smr_name_is_remote(&addr->name) ||
	    (format == FI_FORMAT_UNSPEC && smr_transports_have_carrier()))
		return 0;
	return smr_host_refuse(
		&addr->name,
		"this endpoint is not on the network; " SMR_NETWORK_REMEDY);
}

static void name_port(unsigned port, struct smr_name *name)
{
	*name = smr_name_any;
	if (port)
		snprintf(name->text, sizeof(name->text), SMR_NAME_PREFIX "%u",
			 port);
}

/* The port number in the text, or negative if it is not one. */
static long parse_port(const char *text)
{
	size_t digits = strspn(text, "0123456789");
	long port = digits && !text[digits] ? strtol(text, NULL, 10) : -1;

	return port <= UINT16_MAX ? port : -1;
}

/* The IP family that the format requires; if it allows both, the given one. */
static int family_in(uint32_t format, int offered)
{
	if (smr_format_is_any_ip(format))
		return offered == AF_INET6 ? AF_INET6 : AF_INET;
	return format == FI_SOCKADDR_IN6 ? AF_INET6 : AF_INET;
}

static size_t size_of_family(int family)
{
	return family == AF_INET6 ? sizeof(struct sockaddr_in6) :
				    sizeof(struct sockaddr_in);
}

static int family_at(const void *buf)
{
	sa_family_t family;

	memcpy(&family, buf, sizeof(family));
	return family;
}

/* Gives the port; negative if the bytes are no address of this format. */
static long unpack(uint32_t format, const void *buf, size_t len,
		   struct smr_host *host)
{
	int family = len < sizeof(sa_family_t) ? AF_UNSPEC : family_at(buf);
	union socket_addr given;

	if (family != family_in(format, family) || len < size_of_family(family))
		return -1;
	memcpy(&given, buf, size_of_family(family));
	*host = (struct smr_host){.family = family};
	if (family == AF_INET) {
		memcpy(host->ip, &given.v4.sin_addr, sizeof(struct in_addr));
		return ntohs(given.v4.sin_port);
	}
	memcpy(host->ip, &given.v6.sin6_addr, sizeof(struct in6_addr));
	host->scope = given.v6.sin6_scope_id;
	return ntohs(given.v6.sin6_port);
}

/* Without a host of the format's family, the address is loopback. */
static size_t pack(uint32_t format, const struct smr_addr *addr,
		   union socket_addr *out)
{
	const struct smr_host *host = &addr->host;
	long port = parse_port(addr->name.text + SMR_NAME_PREFIX_LEN);
	int family = family_in(format, (int) host->family);
	bool known = family == (int) host->family;

	memset(out, 0, sizeof(*out));
	out->any.sa_family = family;
	if (family == AF_INET) {
		out->v4.sin_port = htons(MAX(port, 0));
		out->v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
		if (known)
			memcpy(&out->v4.sin_addr, host->ip,
			       sizeof(struct in_addr));
	} else {
		out->v6.sin6_port = htons(MAX(port, 0));
		out->v6.sin6_scope_id = host->scope;
		memcpy(&out->v6.sin6_addr,
		       known ? host->ip : in6addr_loopback.s6_addr,
		       sizeof(struct in6_addr));
	}
	return size_of_family(family);
}

static int refuse_node(const char *node)
{
	SMR_WARN(AV,
		 "node %s is not this machine: give localhost, the host name "
		 "or one of its numeric addresses; to reach another machine, "
		 "insert the address that fi_getname gives there\n",
		 smr_quote(node, SIZE_MAX).text);
	return -FI_EADDRNOTAVAIL;
}

int smr_addr_read(uint32_t format, const void *buf, size_t len,
		  struct smr_addr *addr)
{
	char node[INET6_ADDRSTRLEN];
	long port;

	*addr = (struct smr_addr){.name = smr_name_any};
	if (!buf)
		return 0;
	if (!smr_format_is_socket(format) && len && smr_route_is_at(buf))
		return read_route(format, buf, len, addr);
	if (!smr_format_is_socket(format))
		return read_text(buf, len, &addr->name);
	port = unpack(format, buf, len, &addr->host);
	if (port < 0)
		return refuse("the address is not a whole sockaddr_in or "
			      "sockaddr_in6 as the addr_format asks for");
	if (!smr_host_is_local(&addr->host))
		return refuse_node(inet_ntop((int) addr->host.family,
					     addr->host.ip, node,
					     sizeof(node)));
	name_port(port, &addr->name);
	return 0;
}

int smr_addr_read_peer(uint32_t format, const void *buf, size_t len,
		       struct smr_addr *addr)
{
	int err = smr_addr_read(format, buf, len, addr);

	if (!err && smr_addr_is_any(addr))
		return refuse("the address names no endpoint: use what "
			      "fi_getname gives, or add a name or a port");
	return err;
}

int smr_addr_resolve(uint32_t format, const char *node, const char *service,
		     struct smr_addr *addr)
{
	bool is_socket = smr_format_is_socket(format);
	long port = service ? parse_port(service) : 0;
	int family;

	*addr = (struct smr_addr){.name = smr_name_any};
	if (node && !strcmp(node, SMR_NAME_PREFIX))
		node = NULL;
	if (node && !is_socket && strstr(node, "://"))
		return read_text(node, SMR_NAME_SIZE, &addr->name);
	if (node && !smr_node_is_local(node, &addr->host))
		return refuse_node(node);
	if (!is_socket)
		return service ? name_service(service, &addr->name) : 0;
	family = (int) addr->host.family;
	if (family && family != family_in(format, family))
		return refuse("the node is not of the IP version that the "
			      "addr_format asks for");
	if (port < 0)
		return refuse("with socket addresses, the service is a port "
			      "number up to 65535");
	name_port(port, &addr->name);
	return 0;
}

int smr_addr_write(uint32_t format, const struct smr_addr *addr, void *buf,
		   size_t *len)
{
	size_t room = buf ? *len : 0;
	const void *bytes =
		addr->route.mark ? (const void *) &addr->route : &addr->name;
	union socket_addr packed;

	*len = sizeof(addr->name);
	if (smr_format_is_socket(format)) {
		*len = pack(format, addr, &packed);
		bytes = &packed;
	}
	if (room)
		memcpy(buf, bytes, MIN(room, *len));
	return room < *len ? -FI_ETOOSMALL : 0;
}

int smr_addr_attach(uint32_t format, const struct smr_addr *addr, void **buf,
		    size_t *len)
{
	smr_addr_write(format, addr, NULL, len);
	free(*buf);
	*buf = malloc(*len);
	return *buf ? smr_addr_write(format, addr, *buf, len) : -FI_ENOMEM;
}

/*
 * Strings may be packed or padded. Padding ends at the size of a name, so that
 * an empty slot is an error and does not shift the others.
 */
const void *smr_addr_next(uint32_t format, const void *buf)
{
	const char *text = buf;
	size_t at;

	if (smr_format_is_socket(format))
		return text + size_of_family(family_in(format, family_at(buf)));
	if (smr_route_is_at(buf))
		return text + sizeof(struct smr_route);
	at = strnlen(text, SMR_NAME_SIZE);
	if (at == SMR_NAME_SIZE)
		return NULL;
	while (at < SMR_NAME_SIZE && !text[at])
		at++;
	return text + at;
}

static int print_socket(uint32_t format, const void *buf, char *text,
			size_t room)
{
	char ip[INET6_ADDRSTRLEN];
	struct smr_host host;
	long port = unpack(format, buf, SIZE_MAX, &host);

	if (port < 0)
		return snprintf(text, room, "fi_sockaddr://?");
	inet_ntop((int) host.family, host.ip, ip, sizeof(ip));
	if (host.family == AF_INET)
		return snprintf(text, room, "fi_sockaddr_in://%s:%ld", ip,
				port);
	return snprintf(text, room, "fi_sockaddr_in6://[%s]:%ld", ip, port);
}

/* Prints the name, so that no log shows the secret. */
static int print_route(const void *buf, char *text, size_t room)
{
	struct smr_route route;
	struct smr_name name;

	memcpy(&route, buf, sizeof(route));
	smr_route_name(&route, &name);
	return snprintf(text, room, "%s", name.text);
}

int smr_addr_print(uint32_t format, const void *buf, char *text, size_t room)
{
	char safe[SMR_NAME_SIZE] = "";
	const char *raw = buf;

	if (smr_format_is_socket(format))
		return print_socket(format, buf, text, room);
	if (smr_route_is_at(buf))
		return print_route(buf, text, room);
	for (size_t i = 0; i < sizeof(safe) - 1 && raw[i]; i++)
		safe[i] = raw[i] >= ' ' && raw[i] <= '~' ? raw[i] : '?';
	return snprintf(text, room, "%s", safe);
}

static int claim_free_port(struct smr_name *name, struct smr_listener *listener)
{
	uint64_t start = smr_unique_id() % FREE_PORT_COUNT;
	int err = -FI_EADDRINUSE;

	for (unsigned i = 0; i < FREE_PORT_COUNT && err == -FI_EADDRINUSE;
	     i++) {
		name_port(FREE_PORT_FIRST + (start + i) % FREE_PORT_COUNT,
			  name);
		err = smr_listener_claim(listener, name);
	}
	return err;
}

int smr_addr_claim(uint32_t format, struct smr_addr *addr,
		   struct smr_listener *listener)
{
	if (smr_addr_is_any(addr) && smr_format_is_socket(format))
		return claim_free_port(&addr->name, listener);
	if (smr_addr_is_any(addr))
		smr_name_generate(&addr->name);
	return smr_listener_claim(listener, &addr->name);
}
