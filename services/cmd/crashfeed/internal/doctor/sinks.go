package doctor

import (
	"os"

	"github.com/crashfeed/crashfeed/services/emitter"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// Sinks checks the policy file, if path names one, and that each sink's secrets and files can be read here.
func Sinks(path string) []Finding {
	f := findings{check: "sinks"}
	var sinks []policy.Sink
	if path != "" {
		loaded, err := policy.Load(path)
		if err != nil {
			return f.add(Failed, "%v", err)
		}
		sinks = loaded.Sinks
	}
	for _, shortcut := range []struct {
		variable string
		kind     policy.SinkType
	}{{"CRASHFEED_WEBHOOK_URL", policy.SinkWebhook}, {"CRASHFEED_SLACK_WEBHOOK_URL", policy.SinkSlack}} {
		if os.Getenv(shortcut.variable) != "" {
			sinks = append(sinks, policy.Sink{Name: shortcut.variable, Type: shortcut.kind, URL: policy.NewSecret("${" + shortcut.variable + "}")})
		}
	}
	if len(sinks) == 0 {
		return f.add(Warning, "there is no sink, so nobody is notified: set CRASHFEED_WEBHOOK_URL, or add one to a policy file")
	}
	for _, sink := range sinks {
		if err := emitter.CheckSink(sink); err != nil {
			f.add(Failed, "%s: %v", sink.Name, err)
		} else {
			f.add(OK, "%s (%s) is set up; `crashfeed sink test` sends it a sample", sink.Name, sink.Type)
		}
	}
	return f.all
}
