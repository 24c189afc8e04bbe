package sink

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// minSigningKey is the shortest key that Standard Webhooks allows.
const minSigningKey = 24

type webhook struct {
	poster
	url    *url.URL
	header http.Header
	signer *standardwebhooks.Webhook
	body   policy.Renderer
}

func newWebhook(s *setup) Sender {
	w := &webhook{poster: s.poster(), url: s.endpoint("url", s.URL, ""), header: s.headers()}
	var err error
	w.body, err = s.Body.Compile()
	s.fail("body", err)
	if secret := s.secret("secret", s.Secret); secret != "" {
		w.signer, err = newSigner(secret)
		s.fail("secret", err)
	}
	return w
}

// newSigner reads a secret as the receivers' libraries do, and takes what they would not as the key itself.
func newSigner(secret string) (*standardwebhooks.Webhook, error) {
	encoded, prefixed := strings.CutPrefix(secret, "whsec_")
	key, err := base64.StdEncoding.DecodeString(encoded)
	switch {
	case prefixed && (err != nil || len(key) == 0):
		return nil, errors.New("what follows whsec_ must be base64")
	case !prefixed && (err != nil || len(key) < minSigningKey):
		key = []byte(secret)
	}
	return standardwebhooks.NewWebhookRaw(key)
}

func (w *webhook) Send(ctx context.Context, n Notice) (Handle, error) {
	body, contentType, err := w.payload(n)
	if err != nil {
		return "", permanent("%v", err)
	}
	id, now := n.id(), time.Now()
	header := http.Header{"Content-Type": {contentType}}
	maps.Copy(header, w.header)
	header.Set(standardwebhooks.HeaderWebhookID, id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	if !n.RemindAt.IsZero() {
		header.Set("Crashfeed-Reminder", "true")
	}
	if w.signer != nil {
		signature, err := w.signer.Sign(id, now, body)
		if err != nil {
			return "", permanent("sign the request: %v", err)
		}
		header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	}
	_, err = w.post(ctx, w.url, header, body)
	return "", err
}

func (w *webhook) payload(n Notice) (body []byte, contentType string, err error) {
	if w.body == nil {
		body, err = n.cloudEvent()
		return body, event.ContentType, err
	}
	rendered, err := w.body(message.TemplateData(n.Event, n.RemindAt))
	if err != nil {
		return nil, "", err
	}
	body = []byte(rendered)
	declared := w.header.Get("Content-Type")
	switch {
	case json.Valid(body):
		return body, "application/json", nil
	case strings.Contains(declared, "json"), declared == "" && strings.HasPrefix(strings.TrimSpace(rendered), "{"):
		return nil, "", errors.New("the body template gave broken JSON; write each value as {{json .Summary}}, without quotes")
	}
	return body, "text/plain; charset=utf-8", nil
}
