// Package doctor checks what crashfeed needs from its surroundings. It changes nothing, and sends nothing to a sink.
package doctor

import (
	"fmt"
	"time"
)

// patience is how long a server has to answer one group of checks.
const patience = 10 * time.Second

// Result says how a check went.
type Result string

// The results.
const (
	OK Result = "ok"
	// Warning means that crashfeed works, but sees or keeps less than it could.
	Warning Result = "warning"
	Failed  Result = "failed"
	Skipped Result = "skipped"
)

// Finding is the result of one check.
type Finding struct {
	Check  string `json:"check"`
	Result Result `json:"result"`
	Detail string `json:"detail"`
}

// findings collects those of one check.
type findings struct {
	check string
	all   []Finding
}

func (f *findings) add(result Result, format string, args ...any) []Finding {
	f.all = append(f.all, Finding{Check: f.check, Result: result, Detail: fmt.Sprintf(format, args...)})
	return f.all
}
