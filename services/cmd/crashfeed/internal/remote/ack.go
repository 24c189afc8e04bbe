package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

const ackIDHelp = "ID is an incident's, or an outage's. An outage has the id of its earliest member, and that id means the outage.\n" +
	"--incident and --outage say which is meant; with --outage, the id of any member will do."

// Ack is "crashfeed ack".
func Ack() *cobra.Command {
	cmd := &cobra.Command{
		Use: "ack ID", Short: "Say that you are seeing to an incident or outage, which stops its reminders and updates",
		Long: "Acknowledges an incident or outage until it ends or its severity rises. Its resolve is still sent.\n" + ackIDHelp,
		Example: `  crashfeed ack fbed80fd702a31939cf5 --comment "rolling back"
  crashfeed ack --outage 5c1e0a7d41b2c9e83f60`,
	}
	addAck(cmd, new(client.AckRequest))
	return cmd
}

// Snooze is "crashfeed snooze".
func Snooze() *cobra.Command {
	cmd := &cobra.Command{
		Use: "snooze ID --for DURATION", Short: "Acknowledge an incident or outage for a while",
		Long:    "Acknowledges an incident or outage for so long. If it is still open then, its reminders and updates go on.\n" + ackIDHelp,
		Example: `  crashfeed snooze fbed80fd702a31939cf5 --for 4h --comment "waiting for the vendor"`,
	}
	var request client.AckRequest
	cmd.Flags().StringVar(&request.Duration, "for", "", "how long it lasts, a `duration` such as 90m or 2d")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if request.Duration == "" {
			return errors.New("say how long it lasts, such as --for 4h")
		}
		return nil
	}
	addAck(cmd, &request)
	return cmd
}

func addAck(cmd *cobra.Command, request *client.AckRequest) {
	server, format := serverFlags(cmd), render.Flag(cmd)
	find := ackTargetFlags(cmd, server)
	cmd.Flags().StringVar(&request.Comment, "comment", "", "why, for the timeline and the chat message")
	cmd.Flags().StringVar(&request.By, "by", "", "who is seeing to it (default the name of your token)")
	cmd.RunE = server.change(func(cmd *cobra.Command, api *client.Client, args []string) error {
		target, err := find(cmd.Context(), api, args[0])
		if err != nil {
			return err
		}
		ack, err := target.ack(cmd.Context(), args[0], *request)
		if err != nil {
			return err
		}
		return render.Print(cmd.OutOrStdout(), *format, ack, func(p *render.Printer) {
			p.Line(render.Cell{Text: target.name + " is " + render.Ack(&ack)})
			if target.remark != "" {
				p.Line(render.Cell{Text: target.remark})
			}
		})
	})
}

// Unack is "crashfeed unack".
func Unack() *cobra.Command {
	cmd := &cobra.Command{
		Use: "unack ID", Short: "Remove an ack or a snooze, so that reminders and updates go on",
		Long:    "Removes the ack or snooze of an incident or outage.\n" + ackIDHelp,
		Example: "  crashfeed unack fbed80fd702a31939cf5",
	}
	server := serverFlags(cmd)
	find := ackTargetFlags(cmd, server)
	cmd.RunE = server.change(func(cmd *cobra.Command, api *client.Client, args []string) error {
		target, err := find(cmd.Context(), api, args[0])
		if err == nil {
			err = target.unack(cmd.Context(), args[0])
		}
		if err == nil {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), text.Line(target.name+" is not acknowledged"))
		}
		return err
	})
	return cmd
}

// ackTarget is the incident or outage that an id stands for.
type ackTarget struct {
	name string
	// remark says what an ack of it leaves out.
	remark string
	ack    func(context.Context, string, client.AckRequest) (client.Ack, error)
	unack  func(context.Context, string) error
}

// ackTargetFlags gives a command its argument, and returns what finds the target of that.
func ackTargetFlags(cmd *cobra.Command, server *server) func(context.Context, *client.Client, string) (ackTarget, error) {
	cmd.Args = cobra.ExactArgs(1)
	cmd.ValidArgsFunction = completeIDs(server, func(cmd *cobra.Command, api *client.Client) (client.List[event.Incident], error) {
		return api.Incidents(cmd.Context(), client.HistoryQuery{State: event.Open}, client.Page{})
	}, func(i event.Incident) string { return i.ID + "\t" + text.Line(i.Path()+" "+string(i.Cause)) })
	onlyIncident := cmd.Flags().Bool("incident", false, "only this incident, even if an outage has its id")
	wholeOutage := cmd.Flags().Bool("outage", false, "the outage that this incident is a member of")
	cmd.MarkFlagsMutuallyExclusive("incident", "outage")

	return func(ctx context.Context, api *client.Client, id string) (ackTarget, error) {
		target := ackTarget{name: "incident " + id, ack: api.AckIncident, unack: api.UnackIncident}
		if *onlyIncident {
			return target, nil
		}
		o, err := api.Outage(ctx, id, "")
		switch refusal, refused := errors.AsType[*client.Error](err); {
		case refused && refusal.Status == http.StatusNotFound && !*wholeOutage:
		case err != nil:
			return target, err
		case *wholeOutage || o.ID == id:
			target = ackTarget{name: fmt.Sprintf("outage %s (%s)", o.ID, o.Root), ack: api.AckOutage, unack: api.UnackOutage}
		default:
			target.remark = fmt.Sprintf("It is part of the outage of %s. For all of that, add --outage.", o.Root)
		}
		return target, nil
	}
}
