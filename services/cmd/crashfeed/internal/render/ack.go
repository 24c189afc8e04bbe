package render

import (
	"slices"

	"github.com/crashfeed/crashfeed/pkg/client"
)

// Ack says an ack in words, with its end in the terminal's time zone. It is empty for none.
func Ack(ack *client.Ack) string {
	if ack == nil {
		return ""
	}
	return ack.Words(Time)
}

// AckColumn shows who has acknowledged each item. It is hidden if nobody has any.
func AckColumn[T any](items []T, of func(T) *client.Ack) Column[T] {
	return Column[T]{
		Title: "ACK", Hidden: !slices.ContainsFunc(items, func(item T) bool { return of(item) != nil }),
		Text: func(item T) string {
			switch ack := of(item); {
			case ack == nil:
				return OrNone("")
			case ack.Until.IsZero():
				return ack.By
			default:
				return ack.By + " until " + Time(ack.Until)
			}
		},
	}
}
