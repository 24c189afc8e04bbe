package crashlog

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"unicode/utf8"
)

func saved(t testing.TB, name string) string {
	t.Helper()
	log, err := os.ReadFile("testdata/" + name + ".log")
	if err != nil {
		t.Fatal(err)
	}
	return string(log)
}

// checkBug takes two logs of one bug, and one of another.
func checkBug(t *testing.T, want, first, again, other string) {
	t.Helper()
	line, fingerprint := read(first)
	if line != want {
		t.Errorf("line is %q, want %q", line, want)
	}
	if line, got := read(again); got != fingerprint {
		t.Errorf("%q has another fingerprint than %q", line, want)
	}
	if line, got := read(other); got == fingerprint {
		t.Errorf("%q has the fingerprint of %q", line, want)
	}
}

func TestTracesOfRealRuntimes(t *testing.T) {
	for language, want := range map[string]string{
		"go":     "panic: runtime error: index out of range [4711] with length 0",
		"java":   `java.lang.NumberFormatException: For input string: "order-4711"`,
		"python": "RuntimeError: order 4711 has no price",
		"node":   "TypeError: Cannot read properties of undefined (reading 'amount')",
		"rust":   "panicked at main.rs: index out of bounds: the len is 1 but the index is 4711",
	} {
		first, again, other := saved(t, language+"-first"), saved(t, language+"-again"), saved(t, language+"-other")
		checkBug(t, want, first, again, other)
		checkBug(t, want, other+first, strings.ReplaceAll(again, "\n", "\r\n"), first+other)
		record, _ := json.Marshal(map[string]string{"level": "error", "msg": "stopping", "stack": first})
		checkBug(t, want, string(record), again, other)
	}
}

func TestDotNet(t *testing.T) {
	const log = `Unhandled exception. System.InvalidOperationException: Cannot start
 ---> System.Net.Sockets.SocketException (111): Connection refused 10.0.0.7:5432
   at System.Net.Sockets.Socket.Connect(EndPoint remoteEP)
   at Shop.Db.<Open>b__3_0(String host) in /src/Db.cs:line 12
--- End of stack trace from previous location ---
   at Shop.Db.Open() in /src/Db.cs:line 30
   --- End of inner exception stack trace ---
   at Program.<Main>$(String[] args) in /src/Program.cs:line 4
`
	checkBug(t, "System.Net.Sockets.SocketException (111): Connection refused 10.0.0.7:5432", log,
		strings.NewReplacer("0.7", "9.12", "line 12", "line 19", "b__3_0", "b__5_1").Replace(log), strings.ReplaceAll(log, "Shop.Db", "Shop.Cache"))
}

func TestLogsWithoutATrace(t *testing.T) {
	checkBug(t, "ERROR cart-7d9f8b6c5d-x2kqp: dial 10.0.0.7:5432: refused after 1.5s",
		"2026-01-15T10:30:00.1Z ERROR cart-7d9f8b6c5d-x2kqp: dial 10.0.0.7:5432: refused after 1.5s\nINFO closing, 0 failed\n",
		"2026-02-01 09:00:00,123 \x1b[31mERROR\x1b[0m cart-5c6b7-bcdfg: dial 10.9.1.20:5432: refused after 900ms\nnpm error code 1",
		"ERROR cart-7d9f8b6c5d-x2kqp: dial 10.0.0.7:5432: timed out after 1.5s")
	checkBug(t, "FATAL no config: DB_URL is unset",
		`{"level":"fatal","ts":1,"msg":"no config","error":"DB_URL is unset"}`+"\n"+`{"level":"error","msg":"flush failed"}`,
		`{"level":60,"time":2,"msg":"no config","err":{"message":"DB_URL is unset"}}`,
		`{"level":"fatal","msg":"no config","error":"MQ_URL is unset"}`)
	outlived := saved(t, "java-first") + strings.Repeat("served a request\n", 30)
	checkBug(t, "loading cache (412 items)", outlived+"loading cache (412 items)\n\n", "loading cache (9 items)", outlived)
	if line, fingerprint := read(" \n"); line != "" || fingerprint != "" {
		t.Errorf("an empty log gave %q, %q", line, fingerprint)
	}
}

func FuzzRead(f *testing.F) {
	for _, language := range []string{"go", "java", "python", "node", "rust"} {
		f.Add(saved(f, language+"-again"))
	}
	for _, e := range examples(f) {
		f.Add(e.log)
	}
	f.Fuzz(func(t *testing.T, log string) {
		root := Read(log)
		if !hostCharacters.MatchString(root.Address.Host) || root.Address.Port > 65535 || len(root.Path) > maxMessage {
			t.Errorf("got %+v", root)
		}
		line, fingerprint := root.Line, root.Fingerprint
		if len(line) > maxLine || !utf8.ValidString(line) || strings.ContainsAny(line, "\n\x1b") || line != "" && fingerprint == "" {
			t.Errorf("got %q, %q", line, fingerprint)
		}
	})
}

func read(log string) (line, fingerprint string) {
	root := Read(log)
	return root.Line, root.Fingerprint
}
