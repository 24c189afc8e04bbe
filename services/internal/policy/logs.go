package policy

// Logs says which log tails are fetched, how long they are and how fast they may be asked for.
type Logs struct {
	Enabled Switch `yaml:"enabled"`
	// Off names the namespaces whose logs are never read.
	Off       Globs   `yaml:"off"`
	Lines     int     `yaml:"lines"`
	Bytes     int     `yaml:"bytes"`
	PerSecond float64 `yaml:"perSecond"`
	Burst     int     `yaml:"burst"`
}

// maxLogBytes keeps an incident within the 64 KiB that CloudEvents intermediaries must forward.
const maxLogBytes = 32 << 10

func defaultLogs() Logs {
	return Logs{Enabled: true, Lines: 50, Bytes: 8 << 10, PerSecond: 50, Burst: 50}
}

// Allowed reports whether logs may be read in the namespace.
func (l Logs) Allowed(namespace string) bool { return bool(l.Enabled) && !l.Off.Match(namespace) }

func (l *Logs) shorthand(value string) error { return l.Enabled.UnmarshalText([]byte(value)) }

func (l *Logs) check() error {
	switch {
	case l.Lines < 1 || l.Lines > 1000:
		return errAt("lines", "must be from 1 to 1000")
	case l.Bytes < 1 || l.Bytes > maxLogBytes:
		return errAt("bytes", "must be from 1 to %d", maxLogBytes)
	case l.PerSecond == 0:
		return errAt("perSecond", "must be more than 0; for no logs write \"logs: off\"")
	case l.Burst == 0:
		return errAt("burst", "must be at least 1")
	}
	return nil
}
