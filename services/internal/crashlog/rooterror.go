package crashlog

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// RootError is the error that a log gives for the end of its process.
type RootError struct {
	// Line is the line that tells most. In a log with no error, that is the last one.
	Line string `json:"line,omitempty"`
	// Fingerprint is the same for the same bug in any pod and build.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Kind is empty for an error of no known kind, and for one that the process outlived.
	Kind Kind `json:"kind,omitempty"`
	// Unhandled is true if the process ended with a stack trace.
	Unhandled bool `json:"unhandled,omitempty"`
	// Address is what the process tried to reach or to listen on, as far as the log says.
	Address Address `json:"address,omitzero"`
	// Path is the file, directory or command that the error is about, if the log says.
	Path string `json:"path,omitempty"`
	// Listening holds the ports on which the process said that it listens, other than for metrics or debugging.
	Listening []int `json:"listening,omitempty"`
	// Resolver is the IP address of the DNS server that did not answer.
	Resolver string `json:"resolver,omitempty"`
}

// clone shares no memory with the log, which a record would otherwise keep whole for the sake of one line.
func (r RootError) clone() RootError {
	for _, s := range []*string{&r.Line, &r.Path, &r.Resolver, &r.Address.Host, &r.Address.IP} {
		*s = strings.Clone(*s)
	}
	r.Listening = slices.Clone(r.Listening)
	return r
}

// Kind is a kind of error that programs in every language meet.
type Kind string

// The kinds. Their values are stored.
const (
	// ConnectionRefused, ConnectionTimedOut, NoRoute and ConnectionFailed, which gives no more exact reason, are failures to connect.
	ConnectionRefused  Kind = "ConnectionRefused"
	ConnectionTimedOut Kind = "ConnectionTimedOut"
	NoRoute            Kind = "NoRoute"
	ConnectionFailed   Kind = "ConnectionFailed"
	// NoSuchHost is a name that was not resolved. With ResolverDown the resolver did not answer, and Address is still the name.
	NoSuchHost   Kind = "NoSuchHost"
	ResolverDown Kind = "ResolverDown"
	// Overloaded is a server that answers, and refuses for load.
	Overloaded         Kind = "Overloaded"
	LoginRefused       Kind = "LoginRefused"
	CertificateInvalid Kind = "CertificateInvalid"
	AddressInUse       Kind = "AddressInUse"
	PermissionDenied   Kind = "PermissionDenied"
	ReadOnlyFileSystem Kind = "ReadOnlyFileSystem"
	DiskFull           Kind = "DiskFull"
	HeapExhausted      Kind = "HeapExhausted"
	CommandNotFound    Kind = "CommandNotFound"
	ExecFormat         Kind = "ExecFormat"
)

// Unreachable reports whether the error is a failure to connect to an address.
func (k Kind) Unreachable() bool {
	return k == ConnectionRefused || k == ConnectionTimedOut || k == NoRoute || k == ConnectionFailed
}

// network reports whether the error is about another server.
func (k Kind) network() bool {
	return k.Unreachable() || k == NoSuchHost || k == ResolverDown || k == Overloaded || k == LoginRefused || k == CertificateInvalid
}

// Address is a network address. Any part of it may be missing.
type Address struct {
	// Host is a name if the log gives one, and else an IP address.
	Host string `json:"host,omitempty"`
	Port int    `json:"port,omitempty"`
	// IP is what the name was resolved to, where the log gives both.
	IP string `json:"ip,omitempty"`
}

// String is host:port, or the one of them that is known.
func (a Address) String() string {
	switch {
	case a.Port == 0:
		return a.Host
	case a.Host == "":
		return strconv.Itoa(a.Port)
	}
	return net.JoinHostPort(a.Host, strconv.Itoa(a.Port))
}

// IsLoopback reports whether a host, or a host and port, leads a pod to itself.
func IsLoopback(address string) bool {
	if host, _, err := net.SplitHostPort(address); err == nil {
		address = host
	}
	ip, _ := netip.ParseAddr(address)
	return address == "localhost" || ip.IsLoopback()
}
