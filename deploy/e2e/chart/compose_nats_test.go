package chart

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
)

const checkout = "../../.."

type composeFile struct {
	Services map[string]struct {
		Command []string
		Configs []struct{ Source, Target string }
	}
	Configs map[string]struct{ Content, File string }
}

// composeFeed runs the NATS of Compose on a real cluster, with no Docker: a directory stands for the containers' files.
func composeFeed(t *testing.T) *feed {
	t.Helper()
	root, addr := harness.DataDir(t), harness.FreeAddr(t)
	credentials := filepath.Join(root, "etc/crashfeed/credentials")
	harness.Must(t, os.MkdirAll(credentials, 0o700))
	local := strings.NewReplacer("127.0.0.1:8222", harness.FreeAddr(t), "/data", root+"/data", "/etc/", root+"/etc/")
	var file composeFile
	for _, name := range []string{"docker-compose.yaml", "deploy/compose/kubeconfig.yaml"} {
		content, err := os.ReadFile(filepath.Join(checkout, name))
		harness.Must(t, err)
		file = composeFile{}
		harness.Must(t, yaml.Unmarshal(content, &file))
		for _, mount := range file.Services["nats"].Configs {
			config := file.Configs[mount.Source]
			if content = []byte(local.Replace(config.Content)); config.File != "" {
				content, err = os.ReadFile(filepath.Join(checkout, config.File))
				harness.Must(t, err)
			}
			harness.Must(t, os.WriteFile(local.Replace(mount.Target), content, 0o600))
		}
	}

	host, port, _ := net.SplitHostPort(addr)
	script := strings.NewReplacer("$$", "$", "cd /credentials", "cd "+credentials, "\nsync\n", "\n").Replace(file.Services["credentials"].Command[0])
	generate := exec.CommandContext(t.Context(), "sh", "-ec", script)
	generate.Env = append(os.Environ(), "CRASHFEED_NATS_PORT="+port)
	printed, err := generate.Output()
	harness.Must(t, err)
	password, err := os.ReadFile(filepath.Join(credentials, "nats-password"))
	harness.Must(t, err)

	command := strings.Fields(local.Replace(strings.Join(file.Services["nats"].Command, " ")))
	server := harness.NewProcess(t, "nats", command[0], append(command[1:], "--addr", host, "--port", port), nil)
	server.Start()
	var conn *nats.Conn
	server.Await("to take the password", func() (err error) {
		conn, err = nats.Connect(addr, nats.UserInfo("crashfeed", string(password)))
		return err
	})
	t.Cleanup(conn.Close)
	return newFeed(t, conn, regexp.MustCompile(`nats://\S+`).FindString(string(printed)))
}
