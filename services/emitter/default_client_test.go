package emitter_test

import (
	"net/http"
	"testing"
)

// clientAtStart is read after the sinks' package has been initialized, and before any test can make a sink.
var clientAtStart = *http.DefaultClient

func TestLinkingTheSinksLeavesTheDefaultClientAlone(t *testing.T) {
	t.Parallel()
	if clientAtStart.Timeout != 0 || clientAtStart.CheckRedirect != nil {
		t.Errorf("http.DefaultClient starts as %+v, which would bind every command of crashfeed", clientAtStart)
	}
}
