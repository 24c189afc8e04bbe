package podspec

import (
	"hash/maphash"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/services/internal/redact"
)

func masked(c corev1.Container, text string) string {
	c.Name, c.Image = "cart", "registry.example/shop/redis-cli:4f9a2c71"
	return redact.New().Knowing(Secrets("shop", &corev1.PodSpec{Containers: []corev1.Container{c}})).Text(text)
}

func TestWhichVariablesHoldACredential(t *testing.T) {
	// Each variable is given with the part of its value that is a credential.
	for variable, secret := range map[string]string{
		"DB_PASSWORD=two words": "two words", "PGPASSWORD=pear": "pear", "SMTP_PASS=123456": "123456", "dbPw=pear": "pear", "JWT_SECRET_V2=hunter2": "hunter2",
		"STRIPE_KEY=hunter2": "hunter2", "X=a8f3k2x9q1": "a8f3k2x9q1", "X=Sup3rSecret": "Sup3rSecret", "URL=amqp://app:p%40ss@mq": "p@ss",
		"OPTS=-Xmx1g -Ddb.password=pear": "pear", `CONFIG={"db":{"password":"pear"}}`: "pear", "HOOK=https://chat.example/hooks/a8f3k2x9q1": "a8f3k2x9q1",
		"DSN=Server=db;Password=pear;": "pear", "RABBITMQ_ERLANG_COOKIE=ABCDEF": "ABCDEF", "SENTRY_DSN=https://0a1b2c3d4e5f6a7b8c9d0e1f@sentry.example/1": "0a1b2c3d4e5f6a7b8c9d0e1f",

		"DEBUG=true": "", "LOG_LEVEL=info": "", "DB_HOST=db-0.c9akciq32.example.com": "", "PEER=orders-db-0:5432": "", "PORT=5432": "", "LANG=en_US.UTF-8": "",
		"PASSWORD_FILE=/run/secrets/db": "", "SECRET_NAME=db-creds2": "", "TOKEN_TTL=3600": "", "TOKEN_URL=https://auth.example/token": "", "AUTH=basic": "",
		"POSTGRES_PASSWORD=postgres": "", "DB_PASSWORD=shop": "", "GIT_SHA=4f9a2c71": "", "MEMORY=512MiB": "", "TIMEOUT=1h30m10s": "", "REGION=us-east-1": "",
	} {
		name, value, _ := strings.Cut(variable, "=")
		text, want := "saw "+secret, "saw "+redact.Mask
		if secret == "" {
			text, want = "saw "+value, "saw "+value
		}
		if got := masked(corev1.Container{Env: []corev1.EnvVar{{Name: name, Value: value}}}, text); got != want {
			t.Errorf("%s: got %q, want %q", variable, got, want)
		}
	}
}

func TestWhichArgumentsHoldACredential(t *testing.T) {
	for _, line := range []string{
		"--auth|pear", "--requirepass=pear", "-a|pear", "--db|postgres://app:pear@db", "--set|db.password=pear", "-c|mysql -h db -ppear shop", "-Ddb.password=pear",
	} {
		args := append(strings.Split(line, "|"), "--host", "orders-db", "--level=info", "-p", "6379")
		if got := masked(corev1.Container{Args: args}, "orders-db 6379 info pear"); got != "orders-db 6379 info "+redact.Mask {
			t.Errorf("%s: %s", line, got)
		}
	}
	if got := masked(corev1.Container{Command: []string{"/bin/app run pear"}}, `exec: "/bin/app run pear": not found`); got != `exec: "/bin/app [REDACTED]": not found` {
		t.Error(got)
	}
}

func TestHashFollowsEachPlaceThatMayHoldACredential(t *testing.T) {
	seed, seen := maphash.MakeSeed(), map[uint64]bool{}
	exec, get := &corev1.ExecAction{Command: []string{"x"}}, func(a corev1.HTTPGetAction) *corev1.Probe {
		return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &a}}
	}
	for i, c := range []corev1.Container{
		{}, {Args: []string{"x"}}, {Command: []string{"x"}}, {Env: []corev1.EnvVar{{Value: "x"}}}, {Env: []corev1.EnvVar{{Value: "y"}}},
		{Lifecycle: &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: exec}}}, {StartupProbe: get(corev1.HTTPGetAction{})},
		{StartupProbe: get(corev1.HTTPGetAction{Path: "x"})}, {StartupProbe: get(corev1.HTTPGetAction{HTTPHeaders: []corev1.HTTPHeader{{Value: "x"}}})},
	} {
		hash := Hash(seed, "shop", &corev1.PodSpec{InitContainers: []corev1.Container{c}})
		if seen[hash] {
			t.Errorf("container %d has the hash of an earlier one", i)
		}
		seen[hash] = true
	}
}
