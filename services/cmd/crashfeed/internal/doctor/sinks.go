package doctor

import (
	"github.com/crashfeed/crashfeed/services/emitter"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// Sinks checks the policy file, if path names one, and that each sink's secrets and files can be read here.
func Sinks(path string, config emitter.Config) []Finding {
	f := findings{check: "sinks"}
	loaded := policy.Default()
	if path != "" {
		var err error
		if loaded, err = policy.Load(path); err != nil {
			return f.add(Failed, "%v", err)
		}
	}
	sinks := config.AllSinks(loaded)
	if len(sinks) == 0 {
		return f.add(Warning, "there is no sink, so nobody is notified: set CRASHFEED_WEBHOOK_URL, or add one to a policy file")
	}
	for _, sink := range sinks {
		if err := emitter.CheckSink(sink); err != nil {
			f.add(Failed, "%s: %v", sink.Name, err)
		} else {
			f.add(OK, "%s (%s) is set up; `crashfeed sink test` sends it a sample", sink.Name, sink.Type)
		}
		for _, warning := range sink.Warnings() {
			f.add(Warning, "%s: %s", sink.Name, warning)
		}
	}
	return f.all
}
