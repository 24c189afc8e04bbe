package sink

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"slices"
	"strings"
	"testing"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
)

// mailbox is the back end of a real SMTP server.
type mailbox struct {
	letters chan []byte
}

func (*mailbox) Reset()                               {}
func (*mailbox) Logout() error                        { return nil }
func (*mailbox) Mail(string, *smtp.MailOptions) error { return nil }
func (*mailbox) AuthMechanisms() []string             { return []string{sasl.Plain} }

func (*mailbox) Auth(string) (sasl.Server, error) {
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
	box := &mailbox{letters: make(chan []byte, 100)}
	server := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return box, nil }))
	server.MaxLineLength = 1000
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
		send(t, sender, Notice{Event: resolved, Handle: send(t, sender, Notice{Event: opened})})
		first, subject, body := box.next(t)
		second, _, _ := box.next(t)
		if subject != "crashfeed-test/sample OOMKilled · prod · 2/3 ready · warning" || !strings.Contains(body, sampleLog) {
			t.Errorf("%s: %s\n%s", encryption, subject, body)
		}
		if id := first.Get("Message-Id"); id == second.Get("Message-Id") || id != second.Get("In-Reply-To") {
			t.Errorf("%s: %v\n%v", encryption, first, second)
		}
	}
}

func TestMailTakesAnyText(t *testing.T) {
	box, keys := startMail(t, "none")
	sender := senderOf(t, "%s, tls: none, to: oncall@example.com", keys)
	ours := []string{"Auto-Submitted", "Content-Transfer-Encoding", "Content-Type", "Date", "From", "Message-Id", "Mime-Version", "Subject", "To"}
	for _, n := range append(unruly(), storm()) {
		send(t, sender, n)
		header, subject, body := box.next(t)
		for name := range header {
			if !slices.Contains(ours, name) {
				t.Errorf("forged header %s", name)
			}
		}
		if subject == "" || !strings.HasPrefix(body, subject+"\r\n") {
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
		secure + ", to: nobody@example.com":                                           true,
		secure + ", to: busy@example.com":                                             false,
		secure + ", to: oncall@example.com, username: mailer, password: wrong-s3cr3t": true,
		plain + ", to: oncall@example.com":                                            false,
	} {
		_, err := senderOf(t, "%s", keys).Send(t.Context(), Notice{Event: opened})
		if err == nil || IsPermanent(err) != wantPermanent || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%s: %#v", keys, err)
		}
	}
}
