package crashlog

import (
	"strings"
)

// fault is the kind of an error, and what it is about.
type fault struct {
	kind           Kind
	address        Address
	path, resolver string
}

// wording is how programs put one kind of error, in lower case.
type wording struct {
	kind Kind
	// One of the phrases must be there, and none of unless. If there is a pattern, it must match too.
	phrases, unless []string
	pattern         *pattern
}

// wordings is in order. An error that can come wrapped in the words of another stands before it.
var wordings = []wording{
	{kind: ExecFormat, phrases: []string{"exec format error", "cannot execute binary file"}},
	{kind: HeapExhausted, phrases: []string{
		"java heap space", "gc overhead limit exceeded", "outofmemoryerror: metaspace", "javascript heap out of memory", "system.outofmemoryexception",
		"allowed memory size of", "runtime: out of memory", "fatal error: out of memory", "_alloc: cannot allocate", "std::bad_alloc", "(nomemoryerror)",
		"outofmemoryerror thrown from", "too small maximum heap", "too small initial heap",
	}},
	{kind: HeapExhausted, phrases: []string{"memory"}, pattern: mustCompile(`^memoryerror\b|^memory allocation of \d+ bytes failed`)},
	{
		kind: DiskFull, phrases: []string{"no space left on device", "enospc", "disk quota exceeded", "disk is full", "not enough space on the disk"},
		// The kernel gives the same error when it has no more watches or shared memory.
		unless: []string{"watch", "inotify", "shared memory", "semaphore", "/dev/shm"},
	},
	{kind: AddressInUse, phrases: []string{"address already in use", "address in use", "addrinuse", "address is already in use"}},
	{kind: AddressInUse, phrases: []string{"in use"}, pattern: mustCompile(`\bport \d+ (?:is |was |seems to be )?(?:already )?in use|port may already be in use|connection in use: \(`)},
	{kind: Overloaded, phrases: []string{
		"too many connections", "too many clients", "remaining connection slots are reserved", "max number of clients reached", "max_user_connections",
		"no more connections allowed", "maximum connections exceeded", "ora-12516", "ora-00020",
	}},
	{kind: CertificateInvalid, phrases: []string{
		"x509: certificate", "x509: cannot validate", "certificate verify failed", "certificate_verify_failed", "pkix path", "certificate has expired",
		"self signed certificate", "self-signed certificate", "unable to verify the first certificate", "unable to get local issuer", "remote certificate is invalid",
		"invalid peer certificate", "no subject alternative", "err_tls_cert_altname_invalid", "tls: bad certificate", "tls: expired certificate",
		"unable to find valid certification path", "certificateexpiredexception", "ssl certificate problem",
	}},
	{
		kind: LoginRefused, phrases: []string{
			"access denied for user", "authentication failed", "wrongpass", "noauth ", "err invalid password", "login failed for user", "login was refused",
			"no pg_hba.conf entry", "ora-01017", "authorization violation", "bad auth", "is not allowed to connect to this", "username or password not allowed",
			"saslauthenticationexception", "authenticationfailureexception", "code = unauthenticated", "statuscode.unauthenticated", "(publickey",
		},
		// .NET says so of a TLS handshake.
		unless: []string{"system.security.authentication"},
	},
	{kind: LoginRefused, phrases: []string{"does not exist"}, pattern: mustCompile(`(?:fatal|28000): +role "`)},
	{kind: ResolverDown, phrases: []string{":53"}, pattern: mustCompile(`lookup \S+ on \S+:53: .*(?:i/o timeout|connection refused|no route to host)`)},
	{kind: NoSuchHost, phrases: []string{
		"no such host", "eai_again", "unknownhostexception", "name or service not known", "failure in name resolution", "could not translate host name",
		"host not found", "could not resolve host", "could not resolve address", "name does not resolve", "nodename nor servname", "no address associated with",
		"getaddrinfo failed", "unknown mysql server host", "unknown server host", "nxdomain", "bad address '", "failed to lookup address", "server misbehaving",
		"dns resolution failed", "unresolvedaddressexception", "no resolvable bootstrap urls", "unable to resolve host", "produced zero addresses",
		"socket.gaierror",
	}},
	{kind: NoSuchHost, phrases: []string{"enotfound"}, pattern: mustCompile(`\benotfound\b`)},
	{kind: ConnectionRefused, phrases: []string{"connection refused", "econnrefused", "connectionrefused", "actively refused"}},
	{kind: ConnectionRefused, phrases: []string{" refused"}, pattern: mustCompile(`connection to \S+ refused`)},
	{kind: NoRoute, phrases: []string{"no route to host", "ehostunreach", "enetunreach", "network is unreachable", "host is unreachable"}},
	{kind: ConnectionTimedOut, phrases: []string{
		"connect timed out", "connection timed out", "connect etimedout", "connecttimeout", "connect timeout", "timed out waiting for connection to", "net::opentimeout",
		"timeout occurred after waiting", "waiting for connection while in state",
	}},
	{kind: ConnectionTimedOut, phrases: []string{"timeout", "timed out"}, pattern: mustCompile(
		`dial tcp \S+ (?:i/o timeout|connect: operation timed out)|connection to server .* timeout expired|can't connect to .*\(timed out\)|timeout connecting to`)},
	{kind: CommandNotFound, phrases: []string{"command not found", "executable file not found", "error while loading shared libraries", "error loading shared library", "bad interpreter"}},
	{kind: CommandNotFound, phrases: []string{"not found", "no such file"}, pattern: mustCompile(
		`(?:^|\] )exec \S+(?: failed)?: no such file|exec user process caused:? "?no such file|exec: "[^"]+": stat |executable file \S+ not found|` +
			`exec container process .*no such file|^\S*sh: (?:(?:line )?\d+: )?(?:exec: )?(?:line \d+: )?\S+: (?:cannot execute: required file )?not found$|^\S*env: .*no such file`)},
	{kind: ReadOnlyFileSystem, phrases: []string{"read-only file system"}},
	{kind: ReadOnlyFileSystem, phrases: []string{"erofs"}, pattern: mustCompile(`\berofs\b`)},
	{kind: PermissionDenied, phrases: []string{"eacces"}, pattern: mustCompile(`\beacces\b`)},
	{
		kind: PermissionDenied, phrases: []string{"permission denied", "operation not permitted", "file.accessdeniedexception", "access to the path", "file access denied"},
		// Databases and APIs use these words for their own rights.
		unless: []string{"permission denied for", "permission denied to", "rpc error", " 403", "statuscode.", "permission_denied"},
	},
	{kind: ConnectionFailed, phrases: []string{
		"communications link failure", "nobrokersavailable", "no reachable servers", "run out of available brokers", "failed to connect to all addresses",
		"broker may not be available", "couldn't connect to server", "can't reach database server",
		"none of the specified endpoints were reachable", "it was not possible to connect to the redis",
		"client not connected, current status", "server was not found or was not accessible", "unable to connect to any", "could not establish the connection",
		"no servers available for connection", "all connection attempts failed", "all host(s) tried for query failed",
	}},
	{kind: ConnectionFailed, phrases: []string{"amqpconnectionerror"}, pattern: mustCompile(`amqpconnectionerror:?$`)},
	// These words count only with an address, and with no reason after it.
	{kind: ConnectionFailed, phrases: []string{"connect to", "connecting to"}, pattern: mustCompile(
		`(?:(?:can't|cannot|could not|couldn't|failed to|unable to) connect|(?:failed|error) connecting) to [^:]*(?:[\w\]]:\d{2,5}\b|server on '[^']+')(?:[^:]|:\S)*$`)},
}

// kindOf takes a message in lower case.
func kindOf(lower string) Kind {
	for i := range wordings {
		w := &wordings[i]
		if containsAny(lower, w.phrases...) && !containsAny(lower, w.unless...) && (w.pattern == nil || w.pattern.MatchString(lower)) {
			return w.kind
		}
	}
	return ""
}

// recognize returns the kind of error that a message reports, and what it is about.
func recognize(message string) fault {
	message = strings.Join(strings.Fields(strings.ReplaceAll(shorten(message), `\"`, `"`)), " ")
	f := fault{kind: kindOf(strings.ToLower(message))}
	switch {
	case f.kind == "" || f.kind == HeapExhausted:
	case f.kind == NoSuchHost || f.kind == ResolverDown:
		f.address = unresolvedName(message)
		if m := resolver.FindStringSubmatch(message); m != nil && f.kind == ResolverDown {
			f.resolver = m[1]
		}
	case f.kind.network():
		f.address = remoteAddress(message)
	case f.kind == AddressInUse || f.kind == PermissionDenied && binding.MatchString(message):
		f.address.Port = localPort(message)
	case f.kind == CommandNotFound || f.kind == ExecFormat:
		f.path = command(message)
	default:
		f.path = filePath(message)
	}
	return f
}
