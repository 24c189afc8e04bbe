package chart

import (
	"os"
	"path/filepath"
	"testing"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
)

// Compose merges the environments of its files, so the demo's open api would stay open unless the variable is set again.
func TestComposeOnARealClusterTakesTokens(t *testing.T) {
	content, err := os.ReadFile(filepath.Join(checkout, "deploy/compose/kubeconfig.yaml"))
	harness.Must(t, err)
	var file struct {
		Services struct {
			API struct{ Environment map[string]string }
		}
	}
	harness.Must(t, yaml.Unmarshal(content, &file))
	if auth := file.Services.API.Environment["CRASHFEED_AUTH"]; auth != "token" {
		t.Errorf("CRASHFEED_AUTH is %q, want token", auth)
	}
}
