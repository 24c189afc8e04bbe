// Package mcpserver gives crashfeed's answers to agents, as the tools of a Model Context Protocol server.
package mcpserver

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/classifier"
)

const instructions = `crashfeed says which Kubernetes workloads fail, why, and what to run next. Its tools change nothing.
Start with list_outages and list_incidents, which ask a running crashfeed. If there is none, scan reads the cluster itself.
` + notice

// Options says where the answers come from. Each function also returns remarks for the agent, such as which api it chose.
type Options struct {
	// Ask finds the api, and calls it.
	Ask func(context.Context, func(*client.Client) error) (remarks []string, err error)
	// Scan judges the cluster, with no api.
	Scan func(ctx context.Context, namespaces []string, options classifier.SurveyOptions) (found []classifier.Finding, remarks []string, err error)
	// Logs adds log tails to answers, which otherwise have only the telling line.
	Logs    bool
	Version string
}

type tools struct {
	Options
	// scanning lets one scan run at a time, since each holds a whole cluster in memory.
	scanning chan struct{}
}

// New returns a server with all the tools.
func New(options Options) *mcp.Server {
	t := &tools{Options: options, scanning: make(chan struct{}, 1)}
	s := mcp.NewServer(&mcp.Implementation{Name: "crashfeed", Version: options.Version}, &mcp.ServerOptions{Instructions: instructions})
	add(s, "list_incidents", "List incidents", t.listIncidents,
		"Lists failing workloads, newest first, each with its cause, diagnosis and next command. Open ones unless state says otherwise.")
	add(s, "get_incident", "Show an incident", t.getIncident,
		"Shows one incident: its diagnosis, failing pods, Kubernetes Events, what the rollout changed, commands to run next and timeline.")
	add(s, "list_outages", "List outages", t.listOutages,
		"Lists outages: incidents of several workloads that have one root, which is the thing to fix. An outage matches if any member does.")
	add(s, "why", "Explain a report, or a silence", t.why,
		"Explains why crashfeed did or did not report a pod, workload or node: what it saw, the rule that judged it, and who was told.")
	add(s, "scan", "Scan the cluster", t.scan,
		"Reads the kubeconfig's cluster now and says what is failing or crashed lately, and why, root causes first. Needs no running crashfeed.")
	return s
}

func add[In, Out any](s *mcp.Server, name, title string, call func(context.Context, In) (Out, error), description string) {
	tool := &mcp.Tool{
		Name: name, Title: title, Description: description,
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true, IdempotentHint: true, DestructiveHint: new(false), OpenWorldHint: new(false)},
	}
	mcp.AddTool(s, tool, func(ctx context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, Out, error) {
		out, err := call(ctx, in)
		return nil, out, err
	})
}
