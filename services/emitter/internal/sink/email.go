package sink

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/textproto"

	"github.com/wneessen/go-mail"

	"github.com/crashfeed/crashfeed/services/internal/policy"
)

const (
	submissionPort  = 587
	implicitTLSPort = 465
	smtpPort        = 25
)

// email sends plain text. Its handle is the id of the incident's first mail, which the later ones answer.
type email struct {
	writer
	name    string
	host    string
	options []mail.Option
	from    string
	to      []string
}

func newEmail(s *setup) Sender {
	tlsConfig := s.tlsConfig()
	tlsConfig.ServerName = s.Host
	options := []mail.Option{mail.WithTimeout(s.timeout()), mail.WithTLSConfig(tlsConfig)}
	port := submissionPort
	switch {
	case s.TLS == policy.MailImplicitTLS, s.TLS == "" && s.Port == implicitTLSPort:
		port, options = implicitTLSPort, append(options, mail.WithSSL())
	case s.TLS == policy.MailNoTLS:
		port, options = smtpPort, append(options, mail.WithTLSPolicy(mail.NoTLS))
	}
	options = append(options, mail.WithPort(cmp.Or(s.Port, port)))
	if !s.Username.IsZero() {
		username, password := s.secret("username", s.Username), s.secret("password", s.Password)
		s.secrets.add(base64.StdEncoding.EncodeToString([]byte("\x00" + username + "\x00" + password)))
		s.secrets.add(base64.StdEncoding.EncodeToString([]byte(password)))
		options = append(options, mail.WithSMTPAuth(mail.SMTPAuthAutoDiscover), mail.WithUsername(username), mail.WithPassword(password))
	}
	host := s.Host
	if ip := net.ParseIP(host); ip != nil && ip.To4() == nil {
		host = "[" + host + "]"
	}
	return &email{writer: s.writer, name: s.Name, host: host, options: options, from: s.From, to: s.To}
}

func (e *email) Send(ctx context.Context, n Notice) (Handle, error) {
	// The same id on every attempt lets a mailbox drop a repeat.
	id := fmt.Sprintf("%.16x@crashfeed.invalid", sha256.Sum256([]byte(e.name+" "+n.id())))
	letter, err := e.letter(n, id)
	if err != nil {
		return "", permanent("%v", err)
	}
	client, err := mail.NewClient(e.host, e.options...)
	if err != nil {
		return "", permanent("%v", err)
	}
	// A failure to say goodbye is no reason to send again.
	if err := client.DialAndSendWithContext(ctx, letter); err != nil && !letter.IsDelivered() {
		return "", &Error{Reason: err.Error(), Permanent: smtpCode(err) >= 500}
	}
	if n.Event.Incident == nil {
		return n.Handle, nil
	}
	return cmp.Or(n.Handle, Handle(id)), nil
}

func (e *email) letter(n Notice, id string) (*mail.Msg, error) {
	m := e.compose(n, roomyLimit)
	letter := mail.NewMsg(mail.WithNoDefaultUserAgent())
	letter.SetMessageIDWithValue(id)
	letter.Subject(m.Title)
	letter.SetGenHeader("Auto-Submitted", "auto-generated")
	if n.Handle != "" {
		letter.SetGenHeader(mail.HeaderInReplyTo, "<"+string(n.Handle)+">")
		letter.SetGenHeader(mail.HeaderReferences, "<"+string(n.Handle)+">")
	}
	letter.SetBodyString(mail.TypeTextPlain, m.String()+"\n")
	return letter, errors.Join(letter.From(e.from), letter.To(e.to...))
}

// smtpCode is zero when the server gave no answer.
func smtpCode(err error) int {
	if refusal, ok := errors.AsType[*mail.SendError](err); ok {
		return refusal.ErrorCode()
	}
	if refusal, ok := errors.AsType[*textproto.Error](err); ok {
		return refusal.Code
	}
	return 0
}
