package diagnose

import (
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/crashlog"
	"github.com/crashfeed/crashfeed/services/internal/redact"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

var failedAt = time.Date(2026, 1, 15, 10, 30, 0, 0, time.UTC)

// change sets one fact of a failing container.
type change func(*Input)

func failingContainer(cause event.Cause, changes ...change) *Input {
	pod := &snapshot.Pod{Created: failedAt.Add(-time.Minute), Containers: []snapshot.Container{{Name: "app", Image: "registry.test/shop/web:1"}}}
	in := &Input{
		Now: failedAt, Cause: cause, Namespace: "shop", Ref: event.Ref{Kind: "Deployment", Name: "web"},
		Workload: &snapshot.Workload{}, Pod: pod, Container: &pod.Containers[0],
	}
	for _, apply := range changes {
		apply(in)
	}
	return in
}

func ran(code int, runs ...time.Duration) change {
	return func(in *Input) {
		in.Runs, in.End = runs, &snapshot.End{ExitCode: code, StartedAt: failedAt.Add(-runs[len(runs)-1]), FinishedAt: failedAt}
	}
}

// The texts pass the redactor, as they do in the watcher.
func logged(log string) change {
	return func(in *Input) { in.Log = crashlog.Read(redact.New().Text(log)) }
}

func kubeletSaid(message string) change {
	return func(in *Input) { in.Message = redact.New().Message(message) }
}

func warnedOf(reason, message string) change {
	return func(in *Input) {
		in.Warnings = append(in.Warnings, Warning{Reason: reason, Container: "app", Message: redact.New().Message(message), Count: 3, Last: failedAt})
	}
}

func waitingFor(reason, message string) change {
	return func(in *Input) {
		in.Container.Waiting = &snapshot.Waiting{Reason: reason, Message: redact.New().Message(message)}
	}
}

func limitedTo(limit string) change { return func(in *Input) { in.Container.MemoryLimit = limit } }

// wantDiagnosis takes "Reason, culprit, detail", or nothing.
func wantDiagnosis(t *testing.T, name string, in *Input, want string) *Result {
	t.Helper()
	var got string
	r := Diagnose(in)
	if r != nil {
		got = strings.TrimSuffix(string(r.Reason)+", "+r.Culprit.String()+", "+r.Detail, ", ")
	}
	if got != want {
		t.Errorf("%s: got %q, want %q", name, got, want)
	}
	return r
}

func TestPullErrors(t *testing.T) {
	const (
		image    = "registry.test/shop/web:1"
		resolve  = `failed to pull and unpack image "` + image + `": failed to resolve reference "` + image + `": `
		head     = `Head "https://registry.test/v2/shop/web/manifests/1": `
		crio     = "initializing source docker://" + image + ": "
		notFound = "ImageNotFound, Image " + image
		denied   = "ImagePullDenied, Image " + image
		platform = "WrongArchitecture, Image " + image
		down     = "RegistryUnreachable, Registry registry.test"
		limited  = "RegistryRateLimited, Registry registry.test"
	)
	for message, want := range map[string]string{
		"rpc error: code = NotFound desc = " + resolve + image + ": not found":                                                             notFound,
		crio + "reading manifest 1 in registry.test/shop/web: manifest unknown":                                                            notFound,
		"Error response from daemon: manifest for " + image + " not found: manifest unknown":                                               notFound,
		"name unknown: The repository with name 'shop/web' does not exist in the registry with id '1'":                                     notFound,
		"[" + resolve + image + ": not found, " + resolve + "failed to authorize: 401 Unauthorized]":                                       notFound,
		crio + "(Mirrors also failed: [mirror.test/web:1: manifest unknown]): reading manifest 1: unauthorized: authentication required":   denied,
		resolve + "pull access denied, repository does not exist or may require authorization: server message: insufficient_scope":         denied,
		resolve + "failed to authorize: failed to fetch anonymous token: unexpected status from GET request to https://x/t: 403 Forbidden": denied,
		"Error response from daemon: " + head + "no basic auth credentials":                                                                denied,
		resolve + "no match for platform in manifest: not found":                                                                           platform,
		"no matching manifest for linux/arm64/v8 in the manifest list entries":                                                             platform,
		`choosing image instance: no image found in image index for architecture "arm64"`:                                                  platform,
		"failed to copy: httpReadSeeker: failed open: unexpected status code https://x/v2/y: 429 Too Many Requests":                        limited,
		crio + "reading manifest 1: toomanyrequests: Rate exceeded":                                                                        limited,
		resolve + "failed to do request: " + head + "dial tcp: lookup registry.test on 127.0.0.53:53: no such host":                        down,
		resolve + "failed to do request: " + head + "tls: failed to verify certificate: x509: certificate has expired":                     down,
		resolve + "failed to authorize: failed to fetch oauth token: unexpected status: 503 Service Unavailable":                           down,
		crio + `pinging container registry registry.test: Get "https://registry.test/v2/": dial tcp 10.0.0.9:443: i/o timeout`:             down,

		"pull QPS exceeded":                      "",
		resolve + "context canceled":             "",
		`Back-off pulling image "` + image + `"`: "",
		"failed to extract layer sha256:0a: write /var/lib/containerd/x: no space left on device": "",
		"failed to pull and unpack image: content digest sha256:0a: not found":                    "",
	} {
		wantDiagnosis(t, message, failingContainer(event.ImagePullFailed, waitingFor("ErrImagePull", message)), want)
	}

	backOff, named := waitingFor("ImagePullBackOff", "Back-off pulling image"), func(image string) change { return func(in *Input) { in.Container.Image = image } }
	hub := waitingFor("ErrImagePull", "pull access denied, repository does not exist or may require authorization")
	for name, c := range map[string]struct {
		changes []change
		want    string
	}{
		"the Event says why":     {[]change{backOff, warnedOf("Failed", resolve+"not found")}, notFound},
		"of an earlier image":    {[]change{backOff, warnedOf("Failed", resolve+"not found"), named("registry.test/shop/web:2")}, ""},
		"a name like a reason":   {[]change{named("registry.test/forbidden:1"), waitingFor("ErrImagePull", "registry.test/forbidden:1: context canceled")}, ""},
		"never pulled":           {[]change{waitingFor("ErrImageNeverPull", "")}, notFound},
		"misnamed":               {[]change{waitingFor("InvalidImageName", "")}, notFound},
		"no such official image": {[]change{hub, named("ngnix:1")}, "ImageNotFound, Image ngnix:1"},
		"a private image":        {[]change{hub, named("shop/web:1")}, "ImagePullDenied, Image shop/web:1"},
		"the default registry":   {[]change{waitingFor("ErrImagePull", "toomanyrequests"), named("redis")}, "RegistryRateLimited, Registry docker.io"},
	} {
		wantDiagnosis(t, name, failingContainer(event.ImagePullFailed, c.changes...), c.want)
	}
}

func TestContainersThatDoNotStart(t *testing.T) {
	const runc = "OCI runtime create failed: runc create failed: unable to start container process: "
	mount := func(why string) change {
		return warnedOf("FailedMount", `MountVolume.SetUp failed for volume "conf" : `+why)
	}
	sandbox := func(why string) change {
		return warnedOf("FailedCreatePodSandBox", "Failed to create pod sandbox: "+runc+why)
	}
	for name, c := range map[string]struct {
		in   *Input
		want string
	}{
		"secret":     {failingContainer(event.ConfigInvalid, kubeletSaid(`secret "db-login" not found`)), "SecretMissing, Secret shop/db-login"},
		"secret key": {failingContainer(event.ConfigInvalid, kubeletSaid("couldn't find key password in Secret shop/db1-login")), "SecretMissing, Secret shop/db1-login, password"},
		"map key":    {failingContainer(event.ConfigInvalid, kubeletSaid("couldn't find key a.json in ConfigMap shop/pool")), "ConfigMapMissing, ConfigMap shop/pool, a.json"},
		"map volume": {failingContainer(event.MountFailed, mount(`configmap "pool" not found`)), "ConfigMapMissing, ConfigMap shop/pool"},
		"an item":    {failingContainer(event.MountFailed, mount("references non-existent secret key: tls.crt")), "SecretMissing, Secret, tls.crt"},
		"slow cache": {failingContainer(event.MountFailed, mount("failed to sync secret cache: timed out waiting for the condition")), ""},
		"root user":  {failingContainer(event.ConfigInvalid, kubeletSaid("container has runAsNonRoot and image will run as root")), ""},
		"since made": {failingContainer(event.AbnormalExit, ran(1, time.Second), mount(`secret "db" not found`)), ""},

		"init killed":      {failingContainer(event.SandboxFailed, limitedTo("5Mi"), sandbox("container init was OOM-killed (memory limit too low?)")), "MemoryLimitTooLow, Deployment shop/web, 5Mi"},
		"init died":        {failingContainer(event.SandboxFailed, limitedTo("512m"), sandbox("can't get final child's PID from pipe: EOF")), "MemoryLimitTooLow, Deployment shop/web, 512m"},
		"died with plenty": {failingContainer(event.SandboxFailed, limitedTo("512Mi"), sandbox("can't get final child's PID from pipe: EOF")), ""},
		"no address":       {failingContainer(event.SandboxFailed, limitedTo("5Mi"), sandbox("no IP addresses available")), ""},

		"not in PATH":    {failingContainer(event.StartFailed, kubeletSaid(runc+`exec: "serve": executable file not found in $PATH: unknown`)), "CommandNotFound, Deployment shop/web, serve"},
		"no such file":   {failingContainer(event.StartFailed, kubeletSaid(runc+`exec: "/app/x": stat /app/x: no such file or directory`)), "CommandNotFound, Deployment shop/web, /app/x"},
		"not executable": {failingContainer(event.StartFailed, kubeletSaid(runc+`exec: "/app/x": permission denied: unknown`)), "PermissionDenied, Deployment shop/web, /app/x"},
		"a bad mount":    {failingContainer(event.StartFailed, kubeletSaid(runc+`error mounting "/a" to rootfs at "/b": no such file or directory`)), ""},
	} {
		if r := wantDiagnosis(t, name, c.in, c.want); r != nil && r.FromLog {
			t.Errorf("%s: no log was read", name)
		}
	}
}

func TestMemoryLimits(t *testing.T) {
	oom := func(limit string, runs ...time.Duration) *Input {
		return failingContainer(event.OOMKilled, limitedTo(limit), ran(137, runs...))
	}
	wantDiagnosis(t, "at the start", oom("32Mi", 3*time.Second, 4*time.Second), "MemoryLimitTooLow, Deployment shop/web, 32Mi")
	wantDiagnosis(t, "the node's memory", oom("", time.Second), "")
	wantDiagnosis(t, "another SIGKILL", failingContainer(event.AbnormalExit, limitedTo("32Mi"), ran(137, time.Second)), "")
	r := wantDiagnosis(t, "it has fitted", oom("1Gi", time.Hour, 30*time.Second), "MemoryLimitReached, Deployment shop/web, 1Gi")
	if !strings.Contains(r.Summary, "1h0m0s, 30s") || r.Commands[0] != "kubectl -n shop edit deployment/web" {
		t.Errorf("got %+v", r)
	}
}

func TestLoggedErrors(t *testing.T) {
	const self, lookup = "Deployment shop/web", "FATAL dial tcp: lookup db.data on "
	for log, want := range map[string]string{
		"exec /app/server: exec format error":                                     "WrongArchitecture, Image registry.test/shop/web:1",
		"sh: 1: serve: not found":                                                 "CommandNotFound, " + self + ", serve",
		"Terminating due to java.lang.OutOfMemoryError: Java heap space":          "HeapExhausted, " + self,
		"listen tcp :8080: bind: address already in use":                          "PortInUse, " + self + ", 8080",
		"FATAL open /data/db: permission denied":                                  "PermissionDenied, " + self + ", /data/db",
		"mkdir: /tmp/x: Read-only file system":                                    "PermissionDenied, " + self + ", /tmp/x",
		"FATAL write /tmp/spool: no space left on device":                         "DiskFull, " + self + ", /tmp/spool",
		`FATAL Get "https://api.test/v1": x509: certificate has expired`:          "CertificateInvalid, " + self + ", api.test:443",
		"ERROR 1045 (28000): Access denied for user 'shop'@'10.0.3.9'":            "LoginRefused, " + self,
		"FATAL connect to db:5432: sorry, too many clients already":               "DependencyOverloaded, Endpoint db:5432, db:5432",
		"FATAL dial tcp 10.0.4.7:5432: i/o timeout":                               "DependencyUnreachable, Endpoint 10.0.4.7:5432, 10.0.4.7:5432",
		"Error: Connection refused (os error 111)":                                "DependencyUnreachable, Endpoint",
		lookup + "10.96.0.10:53: no such host":                                    "NameNotResolved, " + self + ", db.data",
		lookup + "10.96.0.10:53: read udp 10.1.0.5:4->10.96.0.10:53: i/o timeout": "ClusterDNSDown, ClusterDNS",
		lookup + "8.8.8.8:53: read udp 10.1.0.5:4->8.8.8.8:53: i/o timeout":       "NameNotResolved, " + self + ", db.data",
		"FATAL the catalog is empty":                                              "",
		"FATAL read tcp 10.1.0.5:4->10.0.4.7:5432: connection reset by peer":      "",
	} {
		r := wantDiagnosis(t, log, failingContainer(event.AbnormalExit, ran(1, time.Second), logged(log)), want)
		if r != nil && (!r.FromLog || r.Detail != "" && strings.Contains(strings.Join(r.Commands, " "), r.Detail)) {
			t.Errorf("%s: the log gets out in %+v", log, r)
		}
		wantDiagnosis(t, "ended from outside after "+log, failingContainer(event.AbnormalExit, ran(143, time.Hour), logged(log)), "")
		if !strings.HasPrefix(log, "FATAL") && !strings.HasPrefix(log, "Error") {
			wantDiagnosis(t, "got over "+log, failingContainer(event.AbnormalExit, ran(1, time.Hour), logged(log+"\nlistening on :8081")), "")
		}
	}
	bug := logged("panic: assignment to entry in nil map\n\ngoroutine 1 [running]:\nmain.main()\n\t/src/main.go:44 +0x2a4")
	in := failingContainer(event.AbnormalExit, ran(2, time.Second), bug)
	wantDiagnosis(t, "a panic", in, "UnhandledError, "+self+", "+in.Log.Fingerprint)
	wantDiagnosis(t, "a trace before a kill", failingContainer(event.LivenessProbeFailed, ran(2, time.Hour), bug), "")
}

func TestAFullDiskBlamesTheClaimThatHoldsThePath(t *testing.T) {
	mounts := func(in *Input) {
		in.Container.ClaimMounts = []snapshot.ClaimMount{{Path: "/data", Claim: "data"}, {Path: "/data/wal/", Claim: "wal"}}
	}
	for path, culprit := range map[string]string{
		"/data/a": "PersistentVolumeClaim shop/data", "/data/wal/1": "PersistentVolumeClaim shop/wal", "/database/a": "Deployment shop/web", "./a": "Deployment shop/web",
	} {
		in := failingContainer(event.AbnormalExit, ran(1, time.Hour), mounts, logged("write "+path+": no space left on device"))
		wantDiagnosis(t, path, in, "DiskFull, "+culprit+", "+path)
	}
}
