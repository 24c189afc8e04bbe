package sink

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/wneessen/go-mail"

	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
)

// email sends plain text. Its handle is the "id subject" of the incident's first mail, which the later ones answer.
type email struct {
	writer
	server *mailServer
	name   string
	from   string
	to     []string
	// titled is true when the sink's template makes the subject.
	titled bool
}

func newEmail(s *setup) Sender {
	return &email{writer: s.writer, server: newMailServer(s), name: s.Name, from: s.From, to: s.To, titled: s.Template.Title != ""}
}

func (e *email) Send(ctx context.Context, n Notice) (Handle, error) {
	m := e.compose(n, roomyLimit)
	// The same id on every attempt lets a mailbox drop a repeat.
	id := e.messageID(n.id())
	first, subject, _ := strings.Cut(string(n.Handle), " ")
	switch {
	case e.titled, n.Action == Post && subject == "":
		subject = m.Title
	case subject == "":
		// Gmail threads only mails with one subject, so it says nothing that the end would make untrue.
		subject = framed(n, roomyLimit, func(message.Limit) message.Message { return message.Topic(n.Event.Incident) }).Title
	}

	letter := mail.NewMsg(mail.WithNoDefaultUserAgent())
	letter.SetMessageIDWithValue(id)
	letter.Subject(subject)
	letter.SetGenHeader("Auto-Submitted", "auto-generated")
	if key := n.incidentKey(); key != "" {
		// SES replaces a mail's id, so all of an incident's mails refer to a root that was never sent.
		root := e.messageID("incident " + key)
		references := "<" + root + ">"
		if first != "" {
			references += " <" + first + ">"
		}
		letter.SetGenHeader(mail.HeaderInReplyTo, "<"+cmp.Or(first, root)+">")
		letter.SetGenHeader(mail.HeaderReferences, references)
	}
	if n.Escalates {
		letter.SetImportance(mail.ImportanceHigh)
	}
	letter.SetBodyString(mail.TypeTextPlain, m.String()+"\n")
	if err := errors.Join(letter.From(e.from), letter.To(e.to...)); err != nil {
		return "", permanent("%v", err)
	}
	if err := e.server.deliver(ctx, n, letter); err != nil || n.Action == Post {
		return n.Handle, err
	}
	return Handle(cmp.Or(first, id) + " " + subject), nil
}

func (e *email) messageID(of string) string {
	return fmt.Sprintf("%.16x@crashfeed.invalid", sha256.Sum256([]byte(e.name+" "+of)))
}
