package e2e

import (
	"testing"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
