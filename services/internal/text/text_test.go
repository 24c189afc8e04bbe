package text

import (
	"io"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestDecode(t *testing.T) {
	for _, saved := range []string{"aé", "\uFEFFaé", "\xff\xfea\x00\xe9\x00", "\xfe\xff\x00a\x00\xe9"} {
		streamed, err := io.ReadAll(NewReader(strings.NewReader(saved)))
		if got := Decode([]byte(saved)); got != "aé" || string(streamed) != "aé" || err != nil {
			t.Errorf("%q gave %q, and streamed %q, %v", saved, got, streamed, err)
		}
	}
}

func TestPasted(t *testing.T) {
	for line, want := range map[string]bool{
		"$ cat policy.yaml": true, "me@box:~/src$ kubectl get po": true, "[me@box ~]$ ls": true, "(venv) me@mac src % k get po": true,
		`PS C:\Users\me> kubectl get po`: true, "bash-5.2$ ": true, "❯ k get po": true, "```yaml": true, "kubectl get po -o yaml": true,
		"Warning: v1 Endpoints is deprecated": true, "W0115 10:00:00.1 1 warnings.go:70] old": true,
		"kind: List": false, "thresholds:": false, "- a@b $ c": false, "  $ indented": false, "{": false, "k: v": false,
	} {
		if Pasted(line) != want {
			t.Errorf("Pasted(%q) = %v", line, !want)
		}
	}
}

func TestShaping(t *testing.T) {
	for _, c := range [][2]string{
		{Block("\x1b[31mred\x1b[0m\r\n\tnext\rover"), "red\n\tnext\nover"},
		{Block("\x1b]8;;http://x\x1b\\link\x1b]0;title\a\x1bc\u009b2J\x00\b"), "link"},
		{Block("a\u202eb\u2066c\xff 日本"), "abc\uFFFD 日本"},
		{Line(" a\r\n\tb\u2028c "), "a b c"},
		{Cut("日本語", 9), "日本語"}, {Cut("日本語", 8), "日…"}, {Cut("abcd", 2), ""},
		{CutRunes("日本語", 3), "日本語"}, {CutRunes("日本語", 2), "日…"},
		{Tail("a\nb\nc\n", 2, 99), "b\nc"}, {Tail("aaa\nb\nc", 9, 5), "b\nc"}, {Tail("a\n日本語", 9, 7), "本語"}, {Tail("\na", 9, 9), "\na"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func FuzzSafeAndWithinLimits(f *testing.F) {
	f.Add("\x1b\x1b[0m[31m\xc2\x00\x9b日本\r\n", uint8(7))
	f.Fuzz(func(t *testing.T, s string, n uint8) {
		safe, limit := Block(s), int(n)
		if strings.ContainsFunc(safe, unsafe) || Block(safe) != safe {
			t.Fatalf("Block gave %q", safe)
		}
		for _, cut := range []string{Cut(safe, limit), Tail(safe, 3, limit)} {
			if len(cut) > limit || !utf8.ValidString(cut) {
				t.Fatalf("cut to %q", cut)
			}
		}
	})
}
