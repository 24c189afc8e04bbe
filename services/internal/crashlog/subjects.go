package crashlog

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// This file finds what an error is about: an address, a port or a path.

const (
	hostName = `[A-Za-z0-9_](?:[\w.-]*\w)?`
	anyHost  = `(?:\[[0-9a-fA-F:.]+\]|` + hostName + `)`
)

func patterns(sources ...string) (compiled []*pattern) {
	for _, source := range sources {
		compiled = append(compiled, mustCompile(strings.NewReplacer("HOST", `(?P<host>`+anyHost+`)`, "PORT", `(?P<port>\d{1,5})\b`,
			"ADDR", `(?P<ip>[0-9a-f.:]+)`).Replace(source)))
	}
	return compiled
}

var (
	// dialled is how Go names the address that it tried, which comes after the URL that it was given.
	dialled    = patterns(`dial tcp[46]? HOST:PORT`, `tcp \S+->HOST:PORT`)
	urlAddress = patterns(`(?P<scheme>[a-z][a-z0-9+]*)://(?:[^\s/@]*@)?HOST(?::PORT)?`)
	// namedAddress gives host and port apart, or a name with what it resolved to.
	namedAddress = patterns(
		`(?:server at|on host) "HOST"(?: \(ADDR\))?.{0,60}? port PORT`,
		`host[=:] ?['"]?HOST['"]?\)?,? ?\(?port[=:] ?['"]?PORT`,
		`(?:to|host) HOST,? port PORT`,
		`\(['"]HOST['"], PORT`,
		`HOST(?::\d+)? ?\[?/(?:<unresolved>|(?P<ip>\d+\.\d+\.\d+\.\d+)):PORT`,
		`E[A-Z]+ (?P<host>[0-9a-f]*:[0-9a-f:]*[0-9a-f]):PORT`,
	)
	hostAndPort = patterns(`HOST:PORT`)
	hostOnly    = patterns(`server on 'HOST'`, `remote host \(HOST\)`, `\bhost=HOST user=`)
	unresolved  = patterns(
		`lookup HOST\.?(?: on |: )`, `(?:ENOTFOUND|EAI_AGAIN) HOST`, `(?i:resolve|host name|upstream|server host|bad address|resolve address) ['"]HOST(?::PORT)?`,
		`UnknownHostException: HOST(?:$|: | \()`, `(?i:resolve host(?:name)?:?|getaddrinfo for|resolution failed for) HOST(?::PORT)?`,
	)
	resolver = mustCompile(` on \[?([0-9a-f.:]+?)\]?:53: `)
	// sourceFile is a place in a program, which looks like a host and a port.
	sourceFile = mustCompile(`\.(?:go|java|kt|scala|py|rb|php|[cm]?js|ts|rs|cs|exs?|erl|cc?|cpp|h|conf|ya?ml|cfg|lua|sh)$|^[\d_-]+$|^[A-Z]|T\d\d$`)
)

var defaultPorts = map[string]int{"http": 80, "https": 443, "postgres": 5432, "postgresql": 5432, "mysql": 3306, "redis": 6379, "amqp": 5672, "mongodb": 27017}

// findAddress returns the first match of the first pattern that has one.
func findAddress(message string, patterns []*pattern) Address {
	for _, pattern := range patterns {
		if !pattern.mayMatch(message) {
			continue
		}
		for _, m := range pattern.FindAllStringSubmatch(message, -1) {
			group := func(name string) string {
				if i := pattern.SubexpIndex(name); i > 0 {
					return m[i]
				}
				return ""
			}
			a := Address{Host: strings.Trim(group("host"), "[]"), Port: cmp.Or(port(group("port")), defaultPorts[group("scheme")]), IP: group("ip")}
			if a.IP == a.Host {
				a.IP = ""
			}
			const longestName = 253
			if isIP(a.Host) || len(a.Host) <= longestName && !sourceFile.MatchString(a.Host) && !strings.Contains(a.Host, ":") {
				return a
			}
		}
	}
	return Address{}
}

func isIP(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

func port(digits string) int {
	n, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return 0
	}
	return int(n)
}

// documentation matches where a message goes on to say where to read more.
var documentation = mustCompile(`\b(?i:(?:see|visit|refer to|error at|read more at):? \(?https?)://.*`)

// addressFamily takes out what gRPC puts before an address.
var addressFamily = strings.NewReplacer("ipv4:", "", "ipv6:", "")

func remoteAddress(message string) Address {
	message = addressFamily.Replace(documentation.ReplaceAllLiteralString(message, ""))
	tried, url := findAddress(message, dialled), findAddress(message, urlAddress)
	if isIP(tried.Host) && url.Port == tried.Port && !isIP(url.Host) && !strings.Contains(message, "proxyconnect") {
		url.IP = tried.Host
		return url
	}
	if tried != (Address{}) {
		return tried
	}
	return cmp.Or(findAddress(message, namedAddress), url, findAddress(message, hostAndPort), findAddress(message, hostOnly))
}

var jdbcAddress = patterns(`jdbc:(?P<scheme>mysql|mariadb|postgresql)://HOST(?::PORT)?(?:[/?\s]|$)`)

// throughDriver reports whether a trace comes from a JDBC driver or its pool.
func throughDriver(trace []string) bool {
	return slices.ContainsFunc(trace, func(line string) bool {
		return containsAny(line, "com.mysql.", "org.mariadb.jdbc.", "org.postgresql.", "com.zaxxer.hikari.")
	})
}

// onlyDatabase returns the address in a log's JDBC URLs if they all have the same. Java's drivers leave it out of their errors.
func onlyDatabase(lines []string) (only Address) {
	for _, line := range lines {
		for _, rest := range strings.Split(line, "jdbc:")[1:] {
			found := findAddress("jdbc:"+rest[:min(len(rest), maxLine)], jdbcAddress)
			if found.Host == "" || only.Host != "" && found != only {
				return Address{}
			}
			only = found
		}
	}
	return only
}

func unresolvedName(message string) Address {
	name, other := findAddress(message, unresolved), remoteAddress(message)
	if name.Host == other.Host {
		name.Port = cmp.Or(name.Port, other.Port)
	}
	if name.Host == "" && !isIP(other.Host) {
		return other
	}
	return name
}

var (
	binding = mustCompile(`(?i)\b(?:bind|listen)`)
	// localPorts are in order of how sure they are: the last has to pass over times and places in a program.
	localPorts = []*pattern{
		mustCompile(`(?i)\bport[ :=]+(\d{1,5})\b`),
		mustCompile(`(?:\d\.\d+|\]|::|\*|localhost|[ "']):(\d{1,5})\b`),
		mustCompile(`', (\d{1,5})[,)]`),
	}
)

func localPort(message string) int {
	for _, pattern := range localPorts {
		if m := pattern.FindStringSubmatch(message); m != nil {
			return port(m[1])
		}
	}
	return 0
}

var commands = []*pattern{
	mustCompile(`shared librar(?:ies:|y) ([^\s:]+)`),
	mustCompile("(?:exec: |executable file |container process |env: (?:can't execute )?)[\"`'‘]([^\"`'’]+)"),
	mustCompile(`\bexec ([^\s:]+)(?: failed)?: `),
	mustCompile(`([^\s:]+): (?:command not found|not found|bad interpreter|cannot execute|[Ee]xec format)`),
}

func command(message string) string {
	for _, pattern := range commands {
		if m := pattern.FindStringSubmatch(message); m != nil {
			return m[1]
		}
	}
	return ""
}

var (
	// path matches a path, a quoted file name, or a name after the word "file". What follows says if it is a place in a program.
	path      = mustCompile(`(?:(?:^|[\s'"‘(=])(\.{0,2}/[\w.@+~/-]*\w/?)|['"‘]([\w.@+~-]*[./][\w.@+~/-]+)['"’]|\bfile ([\w-]+\.\w+))(:\d|: line |: \d+: )?`)
	fileError = mustCompile(`(?i)permission denied|read-only file|no space left|not permitted|quota exceeded`)
)

// filePath returns the path that stands just after the system's words for the error, or else the last before them.
func filePath(message string) string {
	const near = 30
	words := []int{len(message), len(message)}
	if at := fileError.FindStringIndex(message); at != nil {
		words = at
	}
	for _, m := range slices.Backward(path.FindAllStringSubmatchIndex(message, -1)) {
		if m[8] >= 0 || m[0] > words[1]+near {
			continue
		}
		for group := 2; group < 8; group += 2 {
			if m[group] >= 0 {
				return message[m[group]:m[group+1]]
			}
		}
	}
	return ""
}

var listens = mustCompile(`(?:listening|listens|started|running|serving)(?: \w+)? (?:on|at):? (?:port(?:\(s\))?:? *:?|\S*:)?(\d{2,5})(?:[\s/,"')]|\.?$)`)

func listening(entries []entry) (ports []int) {
	const most = 8
	for _, e := range entries {
		lower := strings.ToLower(e.text)
		if e.level > calm || !containsAny(lower, "listen", " port", "://") || containsAny(lower, "metric", "debug", "pprof", "jmx", "prometheus") {
			continue
		}
		if m := listens.FindStringSubmatch(lower); m != nil && len(ports) < most && !slices.Contains(ports, port(m[1])) {
			ports = append(ports, port(m[1]))
		}
	}
	return ports
}
