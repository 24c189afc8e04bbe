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
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

type webhook struct {
	poster
	url     *url.URL
	header  http.Header
	signers []*standardwebhooks.Webhook
	body    policy.Renderer
}

func newWebhook(s *setup) Sender {
	w := &webhook{poster: s.poster(), url: s.endpoint("url", s.URL, ""), header: s.headers()}
	var err error
	w.body, err = s.Body.Compile()
	s.fail("body", err)
	if secret := s.secret("secret", s.Secret); secret != "" {
		w.signers, err = newSigners(secret)
		s.fail("secret", err)
	}
	return w
}

// newSigners reads a secret as the receivers' libraries do, and takes what they would not as the key itself.
// Short text that happens to be base64 may be meant either way, so it signs in both.
func newSigners(secret string) ([]*standardwebhooks.Webhook, error) {
	encoded, prefixed := strings.CutPrefix(secret, "whsec_")
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	isBase64 := err == nil && len(decoded) > 0
	var keys [][]byte
	switch {
	case prefixed && !isBase64:
		return nil, errors.New("what follows whsec_ must be base64")
	case !isBase64:
		keys = [][]byte{[]byte(secret)}
	case !prefixed && len(decoded) < policy.MinSigningKey:
		keys = [][]byte{[]byte(secret), decoded}
	default:
		keys = [][]byte{decoded}
	}
	signers := make([]*standardwebhooks.Webhook, len(keys))
	for i, key := range keys {
		if signers[i], err = standardwebhooks.NewWebhookRaw(key); err != nil {
			return nil, err
		}
	}
	return signers, nil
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
	if n.Action == Remind {
		header.Set("Crashfeed-Reminder", "true")
	}
	if n.Demo {
		header.Set("Crashfeed-Demo", "true")
	}
	var signatures []string
	for _, signer := range w.signers {
		signature, err := signer.Sign(id, now, body)
		if err != nil {
			return "", permanent("sign the request: %v", err)
		}
		signatures = append(signatures, signature)
	}
	if len(signatures) > 0 {
		header.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	}
	_, err = w.send(ctx, request{to: w.url, header: header, wait: n.wait}, body)
	return "", ownServerFailure(err)
}

func (w *webhook) payload(n Notice) (body []byte, contentType string, err error) {
	if w.body == nil {
		body, err = n.cloudEvent()
		return body, event.ContentType, err
	}
	rendered, err := w.body(templateData(n))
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
