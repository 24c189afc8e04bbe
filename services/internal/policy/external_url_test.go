package policy

import (
	"strings"
	"testing"
)

func TestExternalURL(t *testing.T) {
	p := parsed(t, "sinks: [{name: a, type: stdout}]\nexternalURL: http://[::1]:8080/crashfeed/")
	if got := p.Sinks[0].ExternalURL; got != "http://[::1]:8080/crashfeed" {
		t.Errorf("the sink has %q", got)
	}
	for value, want := range map[string]string{
		"crashfeed.example.com":                           "starts with http",
		"javascript:alert(1)":                             "starts with http",
		"https://me:s3cr3t@example.com":                   "no user or password",
		"https://example.com/#/":                          "before any ? or #",
		"https://example.com/?token=s3cr3t":               "before any ? or #",
		"https://example.com/a|b":                         "%XX",
		"${URL}":                                          "takes no ${VAR}",
		"https://example.com/" + strings.Repeat("x", 200): "200 bytes",
	} {
		_, err := Parse("p.yaml", []byte("\nexternalURL: '"+value+"'"))
		if err == nil || !strings.HasPrefix(err.Error(), "p.yaml:2: externalURL: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%s: %v", value, err)
		}
	}
}

func TestShoutrrrURLIsCheckedAndNotShown(t *testing.T) {
	for value, want := range map[string]string{"https://example.com/s3cr3t": "not one of bark", "slack://s3cr3t": "use type: slack", "ntfy:///s3cr3t": "nothing after"} {
		_, err := Parse("p.yaml", []byte("sinks: [{name: a, type: shoutrrr, url: '"+value+"'}]"))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%s: %v", value, err)
		}
	}
}
