package redact

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	keyLine = strings.Repeat("MIIEvQIBADANBgkq", 4)
	custom  = New(regexp.MustCompile(`\bcust-\d+`), regexp.MustCompile(`pin"?[=:]"?(?P<secret>\d+)`), regexp.MustCompile(`ACTED|ZZ`))
)

// secrets marks what must be masked with « and ».
var secrets = []string{
	"dial postgres://app:«s3cr3t»@db:5432/shop failed",
	"redis://:«p@ss:word»@cache:6379 and amqp://u:«ab/cd+ef»@mq/vhost",
	"https://«" + strings.Repeat("a1", 12) + "»@git.example.com/repo",
	"app:«hunter2»@tcp(db:3306)/shop",
	"Authorization: Bearer «abcdef»", "authorization: «abc123»", "sent bearer «a1b2c3d4e5» upstream", "header Basic «dXNlcjpwYXNz» refused",
	"Cookie: «sid=1; theme=dark»",
	"jwt «eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln» expired",
	"id «AKIA" + "IOSFODNN7EXAMPLE», aws_secret_access_key = «wJalr/K7MDENG»",
	"«AIza" + strings.Repeat("x", 35) + "» «ghp_" + strings.Repeat("x", 36) + "» «xoxb-" + strings.Repeat("1", 20) + "»",
	"AccountName=a;AccountKey=«abc+/==»;EndpointSuffix=core",
	"GET /a?user=me&access_token=«abc»&page=2&X-Amz-Signature=«ff00»",
	"export DB_PASSWORD='«two words»' PGPASSWORD=«a,b;c» next", `password="«say \"hi\"»" ok`, `password="«cut off»`,
	"run --password «hunter» --api-key=«k» -Ddb.password=«x» --verbose", "curl -s -u me:«pw» host", "mysql -u root -p«pw» shop",
	"db:\n  password: «correct horse»\n  token: «abc»\n  user: app", "secret: «|\n  one\n  two»\nnext: 1",
	"login with password: «hunter»", "using token: «9f8e7d6c» for the call", "{User:app Password:«hunter» Port:1}", "{'password': '«x»'}",
	`config {"password":"«x»","n":1} loaded`, `msg="body {\"token\":\"«x»\"}"`, "<password>«x»</password>",
	`{"clientSecret": "«a b»", "n": 1.50, "msg": "url=http://u:«p»@h", "token": null}`,
	`{"msg":"sent {\"password\":\"«x»\"}"}`, "plain\n{\"msg\":\"password=«x»\",\"next\":\"y\"}\nplain token=«y»\n",
	"key:\n«-----BEGIN PRIVATE KEY-----\n" + keyLine + "\nAB==\n-----END PRIVATE KEY-----»\nafter",
	"before\n«-----BEGIN RSA PRIVATE KEY-----\n" + keyLine + "\nMIIE»",
	"«Bgkq\n" + keyLine + "\nAB==\n-----END PRIVATE KEY-----»\nafter",
	"before it\n«" + keyLine + "\n" + keyLine + "»\nafter it",
	`{"pem":"«-----BEGIN PRIVATE KEY-----\n` + keyLine + `»"}`,
	`GOOGLE_CREDENTIALS='«{"a":"b"}»'`, "for «cust-42» pin=«1234»", `{"pin":"«1234»"}`,
}

var ordinary = []string{
	`secret "db" not found`, `couldn't find key password in Secret shop/db`,
	`MountVolume.SetUp failed for volume "token" : secret "api-token" not found`,
	`MountVolume.SetUp failed for volume "kube-api-access-x7k2p" : failed to fetch token: serviceaccounts "app" not found`,
	`failed to sync secret cache: timed out waiting for the condition`,
	`failed to authorize: failed to fetch anonymous token: Get "https://auth.example.com/token?scope=pull": EOF`,
	`failed to fetch oauth token: 401 Unauthorized`, `authorization failed: no basic auth credentials`,
	`Back-off pulling image "registry.example.com:5000/team/secret:1.2@sha256:abcdef"`,
	`Head "https://registry:5000/v2/app@sha256:abcdef": refused`, `pulling image "vault-token:1.2"`,
	`FATAL: password authentication failed for user "app"`, `Access denied for user 'app' (using password: YES)`,
	`invalid bearer token, Bearer authentication is required`, `PWD=/app bypass=1 key=color max_tokens=5 password= next`,
	`unmounted volumes=[db-secret], taint {key: value}`, `--token-file /run/token --password --other`,
	`if token == nil`, `at auth::token::parse`, `{"event":"Failed","secretName":"db","token":{"ttl":5}}`,
	`pod task-runner-with-a-very-long-name-7d9f8b6c5d-x2kqp`, strings.Repeat(strings.Repeat("ab12", 16)+"\n", 3),
	`SyntaxError: Unexpected token: }`, "",
}

func unmarked(s string) string { return strings.NewReplacer("«", "", "»", "").Replace(s) }

func TestSecretsAreMasked(t *testing.T) {
	marked := regexp.MustCompile(`(?s)«.*?»`)
	for _, s := range secrets {
		if got, want := custom.Text(unmarked(s)), marked.ReplaceAllString(s, Mask); got != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
	if got := custom.Text(`said {"password":1234} twice`); got != `said {"password":"`+Mask+`"} twice` {
		t.Errorf("a number became %s", got)
	}
}

func TestOrdinaryTextIsKept(t *testing.T) {
	var builtIn *Redactor
	for _, s := range ordinary {
		if got := builtIn.Text(s); got != s {
			t.Errorf("got  %q\nwant %q", got, s)
		}
	}
}

func TestArgs(t *testing.T) {
	got := New().Args([]string{"app", "--password", "two words", "--token=a b", "--db", "pg://u:p@h"})
	if want := []string{"app", "--password", Mask, "--token=" + Mask, "--db", "pg://u:" + Mask + "@h"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func FuzzText(f *testing.F) {
	for _, s := range slices.Concat(secrets, ordinary) {
		f.Add(unmarked(s))
	}
	f.Fuzz(func(t *testing.T, s string) {
		once := custom.Text(s)
		if twice := custom.Text(once); twice != once {
			t.Errorf("once %q, twice %q", once, twice)
		}
		if isJSON(s) && json.Valid([]byte(s)) && !json.Valid([]byte(once)) {
			t.Errorf("no longer JSON: %q", once)
		}
	})
}

func BenchmarkCleanText(b *testing.B) {
	log := strings.Repeat("2026-01-15T10:30:00Z INFO served GET /cart/items in 12ms to 10.0.3.7\n", 50)
	b.SetBytes(int64(len(log)))
	for r := New(); b.Loop(); {
		r.Text(log)
	}
}
