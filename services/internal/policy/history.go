package policy

import "time"

const defaultKeep = 90 * 24 * time.Hour

// History says how far reports reach back.
type History struct {
	// Keep is how long the summary of an incident outlasts it.
	Keep time.Duration `yaml:"keep"`
}

func (h *History) check() error {
	if h.Keep < time.Second {
		return errAt("keep", "must be at least 1s")
	}
	return nil
}
