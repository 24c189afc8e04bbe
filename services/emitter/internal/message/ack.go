package message

import (
	"strings"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// maxAckComment leaves most of the smallest message to the incident.
const maxAckComment = 300

// AckLine says who has taken a page, and why.
func AckLine(ack client.Ack) string {
	ack.Comment = text.Cut(text.Line(ack.Comment), maxAckComment)
	line := text.Line(ack.String())
	return strings.ToUpper(line[:1]) + line[1:]
}
