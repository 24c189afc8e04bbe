package redact

import (
	"encoding/json"
	"fmt"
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

var marked = regexp.MustCompile(`(?s)«.*?»`)

func unmarked(s string) string { return strings.NewReplacer("«", "", "»", "").Replace(s) }

func TestSecretsAreMasked(t *testing.T) {
	for _, s := range slices.Concat(secrets, printed) {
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
	for _, s := range slices.Concat(ordinary, errorText) {
		if got := builtIn.Text(s); got != s {
			t.Errorf("got  %q\nwant %q", got, s)
		}
	}
}

func TestKubeletQuotesOfCommandsAreMasked(t *testing.T) {
	for _, s := range []string{
		`Exec lifecycle hook ([«sh -c init '{"a":"b"}'` + "\n" + `plain»]) for Container "app" in Pod "a" failed - error: command '«sh -c init 'x'»' exited with 1: no such table, message: ""`,
		`Readiness probe failed: command "«check \"plain\"»" timed out after 1s`,
		`Liveness probe failed: Get "http://10.0.0.1:8080/healthz?«k=plain»": dial tcp 10.0.0.1:8080: connect: connection refused`,
		`HTTP lifecycle hook (/drain?«k=plain») for Container "app" in Pod "a" failed - error: Get "http://10.0.0.1:80/drain?«k=plain»": EOF`,
		`Exec lifecycle hook ([«a message that was cut off»`,
		"PostStartHookError: command '«init plain»' exited with 1: command 'x' not found\nno such table",
		`exec: "/app/server": stat /app/server: no such file or directory`,
	} {
		if got, want := New().Message(unmarked(s)), marked.ReplaceAllString(s, Mask); got != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
}

func TestKnownSecretsAreMaskedHoweverTheyAreSpelt(t *testing.T) {
	r := New().Knowing(NewSecrets([]string{`two "words"/x`, "pear", "postgres", "true", "1", "seventeen-letters"}))
	for _, s := range []string{
		`said «two "words"/x», "«two \"words\"/x»", «two+%22words%22%2Fx» and «dHdvICJ3b3JkcyIveA==»`, `password=«two "words"/x» next`,
		`a «pear» appears`, `postgres said true 1 time`, `{"said":"a «two \"words\"/x»"}`, `open('«seventeen-lette»...')`,
	} {
		if got, want := r.Text(unmarked(s)), marked.ReplaceAllString(s, Mask); got != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
}

func TestArgumentsShowOnlyFlags(t *testing.T) {
	line := strings.Fields("app --auth x --level=x -v -a -x -pword db -Dapp.mode=x -config x --password --x --a1b2c3d4 -x1 x=y")
	var shown []string
	for _, argument := range Arguments(line) {
		shown = append(shown, argument.Shown)
	}
	if got, want := strings.Join(strings.Fields(strings.Join(shown, " ")), " "), "--auth --level= -v -a -Dapp.mode= -config --password"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzText(f *testing.F) {
	for _, s := range slices.Concat(secrets, printed, ordinary, errorText) {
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

func FuzzKnownSecret(f *testing.F) {
	f.Add("password=", "two words", " next")
	f.Add(`Exec lifecycle hook ([`, "p@ss/w0rd", `]) for Container "app"`)
	f.Fuzz(func(t *testing.T, before, secret, after string) {
		// The prefix makes it a value that no other part of the text can hold by chance.
		const prefix = "known-q7z-"
		CommandCredentials(strings.Split(before+secret+after, " "))
		if strings.Contains(before+secret+after, prefix) || strings.ContainsAny(secret, "\x00\n\"\\{") {
			return
		}
		secret = prefix + secret
		if got := New().Knowing(NewSecrets([]string{secret})).Message(before + secret + after); strings.Contains(got, secret) && !strings.HasSuffix(secret, Mask) {
			t.Errorf("%q is left in %q", secret, got)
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

// BenchmarkRepeatedText shows that the time is linear: each piece has the same speed at both sizes.
func BenchmarkRepeatedText(b *testing.B) {
	for _, piece := range []string{
		"pwd=/", "token:v1.1", "auth=", "password ", "pass", "login(", `login('`, "mysql -p ", `curl -u "`, "a:b@", "://a:", `{"a":`, `"a",`, "echo a ",
		"-----BEGIN A-----", "insert into a (token) values (", "password: |\n", "cookie:", "(", " ", "command '", "--token,", ";pwd={", "AUTH ",
	} {
		for _, size := range []int{32 << 10, 128 << 10} {
			text := strings.Repeat(piece, size/len(piece))
			b.Run(fmt.Sprintf("%q/%d", piece, size), func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					New().Message(text)
				}
			})
		}
	}
}
