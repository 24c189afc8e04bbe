package secretfile

import (
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/services/internal/servertest"
)

func TestASecretComesFromOnePlace(t *testing.T) {
	file, empty := servertest.WriteFile(t, "password", []byte("hunter2\n")), servertest.WriteFile(t, "empty", []byte("\n"))
	for _, given := range [][2]string{{"hunter2", ""}, {"", file}} {
		if got, err := Or("PASSWORD", given[0], given[1]); got != "hunter2" || err != nil {
			t.Errorf("%q: got %q and %v", given, got, err)
		}
	}
	for _, given := range [][2]string{{"hunter2", file}, {"", empty}, {"", file + ".absent"}} {
		if _, err := Or("PASSWORD", given[0], given[1]); err == nil || !strings.Contains(err.Error(), "PASSWORD_FILE") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", given, err)
		}
	}
}
