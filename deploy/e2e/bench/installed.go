package bench

import (
	"os"
	"path/filepath"
	"sync"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
)

// installed is a copy of the release build, as an image or an archive would give it. The file that the linker has just written
// lies in the kernel's cache in larger pieces, so more of it is mapped at each touch and counted as resident.
var installed harness.Build = sync.OnceValues(func() (string, error) {
	built, err := harness.Release()
	if err != nil {
		return "", err
	}
	copied := filepath.Join(filepath.Dir(built), "installed")
	if err := os.RemoveAll(copied); err != nil {
		return "", err
	}
	return copied, os.CopyFS(copied, os.DirFS(built))
})
