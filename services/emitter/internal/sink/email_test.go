package sink

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
)

// mailbox is the back end of a real SMTP server.
// Like many relays it offers CRAM-MD5, which it cannot verify, and wants a fully qualified greeting.
type mailbox struct {
	letters chan []byte
	// greetings has the name in each EHLO.
	greetings chan string
}

func (m *mailbox) NewSession(c *smtp.Conn) (smtp.Session, error) {
	if !strings.Contains(c.Hostname(), ".") {
		return nil, &smtp.SMTPError{Code: 504, Message: "Helo command rejected: need fully-qualified hostname"}
	}
	m.greetings <- c.Hostname()
	return m, nil
}

func (*mailbox) Reset()                               {}
func (*mailbox) Logout() error                        { return nil }
func (*mailbox) Mail(string, *smtp.MailOptions) error { return nil }
func (*mailbox) AuthMechanisms() []string             { return []string{"CRAM-MD5", sasl.Plain} }

func (*mailbox) Auth(mechanism string) (sasl.Server, error) {
	if mechanism != sasl.Plain {
		return nil, &smtp.SMTPError{Code: 535, Message: "cannot verify " + mechanism}
	}
	return sasl.NewPlainServer(func(_, _, password string) error {
		if password != "right-s3cr3t" {
			return &smtp.SMTPError{Code: 535, Message: "not " + password}
		}
		return nil
	}), nil
}

func (*mailbox) Rcpt(to string, _ *smtp.RcptOptions) error {
	switch to {
	case "oncall@example.com":
		return nil
	case "busy@example.com":
		return &smtp.SMTPError{Code: 451, Message: "try later"}
	}
	return &smtp.SMTPError{Code: 550, Message: "no such user"}
}

func (m *mailbox) Data(r io.Reader) error {
	letter, err := io.ReadAll(r)
	m.letters <- letter
	return err
}

func (m *mailbox) next(t *testing.T) (header mail.Header, subject, body string) {
	t.Helper()
	letter, err := mail.ReadMessage(bytes.NewReader(<-m.letters))
	if err != nil {
		t.Fatal(err)
	}
	subject, _ = new(mime.WordDecoder).DecodeHeader(letter.Header.Get("Subject"))
	decoded, _ := io.ReadAll(quotedprintable.NewReader(letter.Body))
	return letter.Header, subject, string(decoded)
}

// startMail returns a mailbox and the keys of a sink that reaches it.
func startMail(t *testing.T, encryption string) (*mailbox, string) {
	box := &mailbox{letters: make(chan []byte, 100), greetings: make(chan string, 100)}
	server := smtp.NewServer(box)
	server.MaxLineLength, server.AllowInsecureAuth = 1000, true
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	https, ca := tlsServer(t)
	certificate := &tls.Config{Certificates: https.TLS.Certificates}
	switch encryption {
	case "starttls":
		server.TLSConfig = certificate
	case "implicit":
		listener = tls.NewListener(listener, certificate)
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return box, fmt.Sprintf("type: email, host: 127.0.0.1, port: %d, caFile: '%s', from: crashfeed@example.com", listener.Addr().(*net.TCPAddr).Port, ca)
}

func TestMailIsThreaded(t *testing.T) {
	opened, resolved := sample()
	for _, encryption := range []string{"starttls", "implicit"} {
		box, keys := startMail(t, encryption)
		sender := senderOf(t, "%s, tls: %s, to: oncall@example.com, username: mailer, password: right-s3cr3t", keys, encryption)
		var handle Handle
		var ids, roots []string
		for i, n := range []Notice{{Event: opened}, {Event: worsened(opened), Escalates: true}, {Event: resolved}} {
			n.Handle = handle
			handle = send(t, sender, n)
			header, subject, body := box.next(t)
			title, _, _ := strings.Cut(body, "\r\n")
			if subject != "crashfeed-test/sample OOMKilled · prod" || !strings.Contains(title, []string{"warning", "critical", "recovered"}[i]) {
				t.Errorf("%s: %s\n%s", encryption, subject, body)
			}
			if i > 0 && header.Get("In-Reply-To") != ids[0] || slices.Contains(ids, header.Get("Message-Id")) || header.Get("Importance") == "high" != n.Escalates {
				t.Errorf("%s: after %v: %v", encryption, ids, header)
			}
			root, _, _ := strings.Cut(header.Get("References"), " ")
			ids, roots = append(ids, header.Get("Message-Id")), append(roots, root)
		}
		// SES replaces the ids, which leaves only the root to thread by.
		if len(slices.Compact(roots)) != 1 || roots[0] == "" || slices.Contains(ids, roots[0]) {
			t.Errorf("%s: the roots are %q", encryption, roots)
		}
	}
}

func TestMailAnswersAThreadWhoseHandleHasNoSubject(t *testing.T) {
	_, resolved := sample()
	box, keys := startMail(t, "none")
	send(t, senderOf(t, "%s, tls: none, to: oncall@example.com", keys), Notice{Event: resolved, Handle: "abc@crashfeed.invalid"})
	if header, subject, _ := box.next(t); header.Get("In-Reply-To") != "<abc@crashfeed.invalid>" || subject == "" {
		t.Errorf("%v", header)
	}
}

func TestMailSubject(t *testing.T) {
	opened, resolved := sample()
	box, keys := startMail(t, "none")
	titled := senderOf(t, "%s, tls: none, to: oncall@example.com, template: {title: '{{.Kind}}'}", keys)
	send(t, titled, Notice{Event: resolved, Handle: send(t, titled, Notice{Event: opened})})
	send(t, senderOf(t, "%s, tls: none, to: oncall@example.com", keys), Notice{Event: opened, Demo: true})
	for _, want := range []string{"opened", "resolved", "[DEMO] crashfeed-test/sample OOMKilled · prod"} {
		if _, subject, _ := box.next(t); subject != want {
			t.Errorf("got %q, want %q", subject, want)
		}
	}
}

func TestMailGreeting(t *testing.T) {
	for _, c := range []struct{ hostname, local, want string }{
		{"crashfeed-emitter-7d9f", "10.1.2.3", "[10.1.2.3]"}, {"crashfeed-0", "fd00::1", "[IPv6:fd00::1]"}, {"a.example.com", "10.1.2.3", "a.example.com"},
	} {
		if got := defaultHelo(c.hostname, &net.TCPAddr{IP: net.ParseIP(c.local), Port: 1}); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
	opened, _ := sample()
	box, keys := startMail(t, "none")
	send(t, senderOf(t, "%s, tls: none, to: oncall@example.com, helo: crashfeed.example.com", keys), Notice{Event: opened})
	if got := <-box.greetings; got != "crashfeed.example.com" {
		t.Errorf("greeted as %s", got)
	}
	_, err := senderOf(t, "%s, tls: none, to: oncall@example.com, helo: bare", keys).Send(t.Context(), Notice{Event: opened})
	if !IsPermanent(err) || !strings.Contains(err.Error(), "set helo") {
		t.Errorf("a bare name gave %#v", err)
	}
}

func TestMailReachesTheRecipientsThatExist(t *testing.T) {
	opened, _ := sample()
	box, keys := startMail(t, "none")
	var warned warnings
	send(t, senderOf(t, "%s, tls: none, to: [left@example.com, oncall@example.com]", keys), Notice{Event: opened, Warn: warned.add})
	if len(box.letters) != 1 || !strings.Contains(warned.String(), "left@example.com") {
		t.Errorf("%d mails; warned of %q", len(box.letters), warned)
	}
}

func TestMailPasswordRotates(t *testing.T) {
	opened, _ := sample()
	_, keys := startMail(t, "starttls")
	file := filepath.Join(t.TempDir(), "password")
	writeFile(t, file, "wrong-s3cr3t")
	sender := senderOf(t, "%s, to: oncall@example.com, username: mailer, password: '${file:%s}'", keys, file)
	if _, err := sender.Send(t.Context(), Notice{Event: opened}); err == nil || IsPermanent(err) {
		t.Errorf("before the rotation: %#v", err)
	}
	writeFile(t, file, "right-s3cr3t")
	send(t, sender, Notice{Event: opened})
}

func TestMailThatIsNotConfirmed(t *testing.T) {
	opened, _ := sample()
	box, keys := startMail(t, "none")
	// With no room in the mailbox, the server reads a mail and then hangs.
	for len(box.letters) < cap(box.letters) {
		box.letters <- nil
	}
	t.Cleanup(func() {
		for len(box.letters) > 0 {
			<-box.letters
		}
	})
	sender := senderOf(t, "%s, tls: none, to: oncall@example.com, timeout: 50ms", keys)
	// On a busy machine the first attempts may end before the mail is out.
	for n := (Notice{Event: opened}); ; n.Timeouts++ {
		if _, err := sender.Send(t.Context(), withAction(n)); failureOf(err).TimedOut {
			break
		} else if n.Timeouts == 7 {
			t.Fatalf("got %#v", err)
		}
	}
	ctx, stop := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer stop()
	if _, err := sender.Send(ctx, Notice{Event: opened, Timeouts: 100}); err == nil || failureOf(err).TimedOut {
		t.Errorf("a stop gave %#v", err)
	}
}

func TestMailTakesAnyText(t *testing.T) {
	box, keys := startMail(t, "none")
	sender := senderOf(t, "%s, tls: none, to: oncall@example.com", keys)
	ours := []string{
		"Auto-Submitted", "Content-Transfer-Encoding", "Content-Type", "Date", "From", "In-Reply-To",
		"Message-Id", "Mime-Version", "References", "Subject", "To",
	}
	for _, n := range append(unruly(), storm()) {
		send(t, sender, n)
		header, subject, body := box.next(t)
		for name := range header {
			if !slices.Contains(ours, name) {
				t.Errorf("forged header %s", name)
			}
		}
		if subject == "" || strings.ContainsAny(subject, "\r\n") || !strings.HasPrefix(body, subject[:min(len(subject), 20)]) {
			t.Errorf("subject %q, body %.500q", subject, body)
		}
	}
}

func TestSilentMailServerIsRetried(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	opened, _ := sample()
	sender := senderOf(t, "type: email, host: 127.0.0.1, port: %d, timeout: 50ms, from: a@example.com, to: b@example.com", listener.Addr().(*net.TCPAddr).Port)
	if _, err := sender.Send(t.Context(), Notice{Event: opened}); err == nil || IsPermanent(err) {
		t.Errorf("got %#v", err)
	}
}

func TestMailRefusals(t *testing.T) {
	opened, _ := sample()
	_, secure := startMail(t, "starttls")
	_, plain := startMail(t, "none")
	for keys, wantPermanent := range map[string]bool{
		secure + ", to: nobody@example.com":                                                           true,
		secure + ", to: busy@example.com":                                                             false,
		secure + ", to: oncall@example.com, username: mailer, password: wrong-s3cr3t":                 true,
		secure + ", to: oncall@example.com, username: mailer, password: right-s3cr3t, auth: cram-md5": true,
		plain + ", to: oncall@example.com, username: mailer, password: right-s3cr3t, tls: none":       true,
		plain + ", to: oncall@example.com":                                                            false,
	} {
		_, err := senderOf(t, "%s", keys).Send(t.Context(), Notice{Event: opened})
		if err == nil || IsPermanent(err) != wantPermanent || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%s: %#v", keys, err)
		}
	}
}
