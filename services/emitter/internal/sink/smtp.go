package sink

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/textproto"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wneessen/go-mail"
	"github.com/wneessen/go-mail/smtp"

	"github.com/crashfeed/crashfeed/services/internal/policy"
)

const (
	submissionPort  = 587
	implicitTLSPort = 465
	smtpPort        = 25
)

// mailServer hands one mail to an SMTP server on each connection.
type mailServer struct {
	host, address string
	helo          string
	// implicit is set when the connection starts with TLS.
	implicit *tls.Config
	options  []mail.Option
}

func newMailServer(s *setup) *mailServer {
	tlsConfig := s.tlsConfig()
	tlsConfig.ServerName = s.Host
	server := &mailServer{host: s.Host, helo: s.Helo, options: []mail.Option{mail.WithTLSConfig(tlsConfig)}}
	// Relays offer CRAM-MD5 without being able to verify it, so under TLS the password itself comes first.
	port, auth := submissionPort, mail.WithOpportunisticSMTPAuth(mail.SMTPAuthPlain, mail.SMTPAuthLogin)
	switch {
	case s.TLS == policy.MailImplicitTLS, s.TLS == "" && s.Port == implicitTLSPort:
		port, server.implicit, server.options = implicitTLSPort, tlsConfig, append(server.options, mail.WithSSL())
	case s.TLS == policy.MailNoTLS:
		port, server.options = smtpPort, append(server.options, mail.WithTLSPolicy(mail.NoTLS))
		auth = mail.WithSMTPAuth(mail.SMTPAuthAutoDiscover)
	}
	server.address = net.JoinHostPort(strings.Trim(s.Host, "[]"), strconv.Itoa(cmp.Or(s.Port, port)))
	if s.Auth != "" {
		var mechanism mail.SMTPAuthType
		s.fail("auth", mechanism.UnmarshalString(string(s.Auth)))
		auth = mail.WithSMTPAuth(mechanism)
	}
	if !s.Username.IsZero() {
		username, password := s.secret("username", s.Username), s.secret("password", s.Password)
		s.secrets.add(base64.StdEncoding.EncodeToString([]byte("\x00" + username + "\x00" + password)))
		s.secrets.add(base64.StdEncoding.EncodeToString([]byte(password)))
		server.options = append(server.options, auth, mail.WithUsername(username), mail.WithPassword(password))
	}
	return server
}

// deliver owns the connection, because the library's own outlives ctx and stays open after a failed greeting.
func (s *mailServer) deliver(ctx context.Context, n Notice, letter *mail.Msg) error {
	raw, err := (&net.Dialer{Timeout: n.wait}).DialContext(ctx, "tcp", s.address)
	if err != nil {
		return err
	}
	defer raw.Close()
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	conn := raw
	if s.implicit != nil {
		conn = tls.Client(raw, s.implicit)
	}
	hostname, _ := os.Hostname()
	client, err := mail.NewClient(s.host, append(slices.Clip(s.options),
		mail.WithTimeout(n.wait), mail.WithHELO(cmp.Or(s.helo, defaultHelo(hostname, raw.LocalAddr()))),
		mail.WithDialContextFunc(func(context.Context, string, string) (net.Conn, error) { return conn, nil }),
	)...)
	if err != nil {
		return permanent("%v", err)
	}
	session, err := client.DialToSMTPClientWithContext(ctx)
	if err == nil {
		err = address(session, n, letter)
	}
	if err == nil {
		err = transfer(session, n.wait, letter)
	}
	if err != nil {
		return mailFailure(err)
	}
	// A failure to say goodbye is no reason to send again.
	_ = session.Quit()
	return nil
}

// defaultHelo is the host's name if that is fully qualified, and else its address, as RFC 5321 asks. A pod's name is not.
func defaultHelo(hostname string, local net.Addr) string {
	at, err := netip.ParseAddrPort(local.String())
	ip := at.Addr().Unmap().WithZone("")
	switch {
	case strings.Contains(hostname, ".") || err != nil:
		return hostname
	case ip.Is4():
		return "[" + ip.String() + "]"
	}
	return "[IPv6:" + ip.String() + "]"
}

// address names the sender and the recipients. One that is refused for good does not keep the mail from the others.
func address(session *smtp.Client, n Notice, letter *mail.Msg) error {
	from, err := letter.GetSender(false)
	if err != nil {
		return err
	}
	recipients, err := letter.GetRecipients()
	if err != nil {
		return err
	}
	if err := session.Mail(from); err != nil {
		return fmt.Errorf("sender %s: %w", from, err)
	}
	var refusals []error
	for _, to := range recipients {
		if err := session.Rcpt(to); smtpCode(err) >= 500 {
			refusals = append(refusals, fmt.Errorf("recipient %s: %w", to, err))
		} else if err != nil {
			return fmt.Errorf("recipient %s: %w", to, err)
		}
	}
	if len(refusals) == len(recipients) {
		return errors.Join(refusals...)
	}
	for _, refusal := range refusals {
		n.warn("the mail server refused the %v", refusal)
	}
	return nil
}

func transfer(session *smtp.Client, wait time.Duration, letter *mail.Msg) error {
	if err := session.UpdateDeadline(wait); err != nil {
		return err
	}
	data, err := session.Data()
	if err != nil {
		return err
	}
	if _, err := letter.WriteTo(data); err != nil {
		return err
	}
	if err = data.Close(); errors.Is(err, os.ErrDeadlineExceeded) {
		return noAnswer(wait)
	}
	return err
}

func mailFailure(err error) error {
	code := smtpCode(err)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("%w (if the server is this slow, raise the sink's timeout)", err)
	case code == 0:
		return err
	}
	failure := &Error{Reason: err.Error(), Permanent: code >= 500, badCredentials: code == 535}
	switch {
	case failure.badCredentials:
		failure.Reason += " (check username and password, or choose a mechanism with auth)"
	case strings.Contains(strings.ToUpper(failure.Reason), "HELO"):
		failure.Reason += " (set helo to a name that the server accepts)"
	}
	return failure
}

// smtpCode is zero when the server gave no answer.
func smtpCode(err error) int {
	if refusal, ok := errors.AsType[*textproto.Error](err); ok {
		return refusal.Code
	}
	return 0
}
