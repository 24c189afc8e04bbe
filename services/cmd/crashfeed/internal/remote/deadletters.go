package remote

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
)

// DeadLetters is "crashfeed dead-letters". A resend returns undelivered if a letter was tried and did not arrive.
func DeadLetters(undelivered error) *cobra.Command {
	cmd := group("dead-letters", "List, resend or drop the notifications that a sink refused", "dead-letter")
	server := serverFlags(cmd)
	cmd.AddCommand(
		listDeadLetters(server),
		changeDeadLetters(server, "resend", "Have the emitter try dead letters again, and exit 1 if one does not arrive",
			func(cmd *cobra.Command, api *client.Client, ids []string) error {
				return resend(cmd, api, ids, undelivered)
			}),
		changeDeadLetters(server, "drop", "Delete dead letters, so that they are never sent", drop),
	)
	return cmd
}

func allDeadLetters(ctx context.Context, api *client.Client, sink string) (client.List[client.DeadLetter], error) {
	return client.Collect(0, func(page client.Page) (client.List[client.DeadLetter], error) {
		return api.DeadLetters(ctx, sink, page)
	})
}

func listDeadLetters(server *server) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Args: cobra.NoArgs, Short: "List dead letters, with each one's reason"}
	format, sink := render.Flag(cmd), cmd.Flags().String("sink", "", "only this sink's")
	cmd.RunE = server.read(func(cmd *cobra.Command, api *client.Client, _ []string) error {
		letters, err := allDeadLetters(cmd.Context(), api, *sink)
		if err != nil {
			return err
		}
		type row = client.DeadLetter
		narrow := *format != render.Wide
		return printList(cmd, *format, letters, "No dead letters found.", []render.Column[row]{
			{Title: "ID", Text: func(l row) string { return l.ID }},
			{Title: "SINK", Text: func(l row) string { return l.Sink }},
			{Title: "CHANNEL", Text: func(l row) string { return render.OrNone(l.Channel) }, Hidden: narrow},
			{Title: "EVENT", Text: func(l row) string { return l.Event.Type.Kind() }},
			{Title: "WORKLOAD", Text: func(l row) string { return l.Event.About().Path() }},
			{Title: "INCIDENT", Text: func(l row) string { return render.OrNone(l.Event.IncidentID()) }, Hidden: narrow},
			{Title: "ATTEMPTS", Text: func(l row) string { return strconv.Itoa(l.Attempts) }},
			{Title: "RESENT AS", Text: func(l row) string { return render.OrNone(l.As) }, Hidden: narrow},
			{Title: "AGE", Text: func(l row) string { return render.Age(l.At) }},
			{Title: "REASON", Text: func(l row) string {
				if l.Resending {
					return "(resending) " + l.Reason
				}
				return l.Reason
			}},
		})
	})
	return cmd
}

func changeDeadLetters(server *server, verb, short string, change action) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " (ID... | --sink NAME | --all)", Short: short}
	sink, all := cmd.Flags().String("sink", "", "all of this sink's"), cmd.Flags().Bool("all", false, "all of them")
	cmd.ValidArgsFunction = completeIDs(server, func(cmd *cobra.Command, api *client.Client) (client.List[client.DeadLetter], error) {
		return api.DeadLetters(cmd.Context(), "", client.Page{})
	}, func(l client.DeadLetter) string { return l.ID })
	cmd.RunE = server.change(func(cmd *cobra.Command, api *client.Client, ids []string) error {
		if byFlag := *all || *sink != ""; byFlag == (len(ids) > 0) {
			return errors.New("give either the ids of dead letters, or --sink or --all")
		}
		if len(ids) == 0 {
			letters, err := allDeadLetters(cmd.Context(), api, *sink)
			if err != nil {
				return err
			}
			// Oldest first, which is how they would have arrived.
			slices.SortStableFunc(letters.Items, func(a, b client.DeadLetter) int { return a.At.Compare(b.At) })
			for _, letter := range letters.Items {
				ids = append(ids, letter.ID)
			}
		}
		if len(ids) == 0 {
			cmd.PrintErrln("No dead letters found.")
		}
		return change(cmd, api, ids)
	})
	return cmd
}

func drop(cmd *cobra.Command, api *client.Client, ids []string) error {
	return forEach(cmd, ids, "dead letter", func(ctx context.Context, id string) (string, error) {
		return "dropped", api.DropDeadLetter(ctx, id)
	})
}

var resendOutcomes = map[client.Outcome]string{
	client.Delivered: "delivered",
	client.Queued:    "queued, and not sent yet",
	client.Dead:      "refused again",
	client.Skipped:   "not sent",
	client.Dropped:   "dropped before it was sent",
}

func resend(cmd *cobra.Command, api *client.Client, ids []string, undelivered error) error {
	var failed atomic.Bool
	err := forEach(cmd, ids, "dead letter", func(ctx context.Context, id string) (string, error) {
		result, err := api.Resend(ctx, id)
		if err != nil {
			return "", err
		}
		if result.Outcome != client.Delivered && result.Outcome != client.Queued {
			failed.Store(true)
		}
		words := cmp.Or(resendOutcomes[result.Outcome], string(result.Outcome))
		if result.Reason != "" {
			words += ": " + result.Reason
		}
		return words, nil
	})
	if err == nil && failed.Load() {
		return undelivered
	}
	return err
}
