package sink

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	errRedirect = errors.New("the service answered with a redirect, which is not followed")

	anyURL      = regexp.MustCompile(`[a-zA-Z][a-zA-Z0-9+.-]*://[^\s"]*`)
	anyWord     = regexp.MustCompile(`[^[:punct:][:space:][:cntrl:]]+`)
	manySecrets = regexp.MustCompile(`\[secret\](?:[[:punct:]]*?\[secret\])+`)
	statusLine  = regexp.MustCompile(`\b([45]\d\d) [A-Z][A-Za-z ]+`)
)

// urlWords are the words of a shoutrrr URL. Any of them may be the secret, however short: a topic, or a key in the place of the host.
type urlWords []string

func wordsOf(u *url.URL) urlWords {
	password, _ := u.User.Password()
	parts := []string{u.User.Username(), password, u.Host, u.Path, u.EscapedPath(), u.Fragment}
	for _, values := range u.Query() {
		parts = append(parts, values...)
	}
	return anyWord.FindAllString(strings.ToLower(strings.Join(parts, " ")), -1)
}

// hide takes those words, and every URL, out of one of the library's errors. They quote both freely.
func (w urlWords) hide(reason string) string {
	const mark = "\x00"
	reason = anyURL.ReplaceAllString(strings.ReplaceAll(reason, mark, ""), mark)
	reason = anyWord.ReplaceAllStringFunc(reason, func(word string) string {
		lower := strings.ToLower(word)
		if slices.ContainsFunc(w, func(own string) bool {
			return lower == own || len(own) >= minSecretPart && strings.Contains(lower, own)
		}) {
			return mark
		}
		return word
	})
	return manySecrets.ReplaceAllString(strings.ReplaceAll(reason, mark, "[secret]"), "[secret]")
}

// answerWatch is the transport of one send. It ends the request with that send, and notes the answer, of which the library
// returns only words.
type answerWatch struct {
	ctx    context.Context
	next   http.RoundTripper
	status int
	header http.Header
}

func (a *answerWatch) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := a.next.RoundTrip(r.WithContext(a.ctx))
	if err == nil {
		a.status, a.header = response.StatusCode, response.Header
	}
	return response, err
}

// failure judges the library's error. One that names no status is retried.
func (a *answerWatch) failure(err error, words urlWords) *Error {
	if strings.Contains(err.Error(), errRedirect.Error()) {
		return permanent("%v", errRedirect)
	}
	status := a.status
	if line := statusLine.FindStringSubmatch(err.Error()); status == 0 && line != nil {
		if named, _ := strconv.Atoi(line[1]); http.StatusText(named) != "" && strings.HasPrefix(line[0], line[1]+" "+http.StatusText(named)) {
			status = named
		}
	}
	reason := words.hide(err.Error())
	if status < http.StatusMultipleChoices {
		return &Error{Reason: reason}
	}
	return statusFailure(status, a.header, reason)
}
