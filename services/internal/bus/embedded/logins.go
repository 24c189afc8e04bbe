package embedded

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"net/url"

	"github.com/nats-io/nats-server/v2/server"
)

const subscriberUser = "subscriber"

// subscriberPermissions are those of the chart's files/subscriber.conf.
func subscriberPermissions() *server.Permissions {
	return &server.Permissions{
		Publish: &server.SubjectPermission{Allow: []string{
			"$JS.API.INFO",
			"$JS.API.STREAM.INFO.EVENTS",
			"$JS.API.STREAM.MSG.GET.EVENTS",
			"$JS.API.CONSUMER.CREATE.EVENTS",
			"$JS.API.CONSUMER.CREATE.EVENTS.>",
			"$JS.API.CONSUMER.DURABLE.CREATE.EVENTS.*",
			"$JS.API.CONSUMER.INFO.EVENTS.*",
			"$JS.API.CONSUMER.DELETE.EVENTS.*",
			"$JS.API.CONSUMER.MSG.NEXT.EVENTS.*",
			"$JS.ACK.EVENTS.>",
			"$JS.ACK.*.*.EVENTS.>",
			"$JS.API.STREAM.INFO.KV_INCIDENTS",
			"$JS.API.STREAM.MSG.GET.KV_INCIDENTS",
			"$JS.API.DIRECT.GET.KV_INCIDENTS.>",
			"$JS.API.CONSUMER.CREATE.KV_INCIDENTS",
			"$JS.API.CONSUMER.CREATE.KV_INCIDENTS.>",
			"$JS.API.CONSUMER.INFO.KV_INCIDENTS.*",
			"$JS.API.CONSUMER.DELETE.KV_INCIDENTS.*",
			"$JS.API.CONSUMER.MSG.NEXT.KV_INCIDENTS.*",
			"$JS.FC.KV_INCIDENTS.>",
			"$JS.FC.*.*.KV_INCIDENTS.>",
		}},
		Subscribe: &server.SubjectPermission{Allow: []string{"_INBOX.>", "crashfeed.events.>"}},
	}
}

// subscriberPassword follows from the token and does not reveal it, so there is one secret to keep and to replace.
func subscriberPassword(token string) string {
	sum := sha256.Sum256([]byte(subscriberUser + ":" + token))
	return hex.EncodeToString(sum[:16])
}

// SubscriberURL adds to a server's URL the login that may only read events. A server with no token needs none.
func SubscriberURL(serverURL, token string) string {
	parsed, err := url.Parse(serverURL)
	if serverURL == "" || token == "" || err != nil {
		return serverURL
	}
	parsed.User = url.UserPassword(subscriberUser, subscriberPassword(token))
	return parsed.String()
}

// logins is nil without a token. NATS's own settings take a token or users, but not both.
func logins(token string) server.Authentication {
	if token == "" {
		return nil
	}
	return tokenOrSubscriber(token)
}

type tokenOrSubscriber string

// Check implements server.Authentication.
func (token tokenOrSubscriber) Check(client server.ClientAuthentication) bool {
	equal := func(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
	login := client.GetOpts()
	if login.Username == subscriberUser && equal(login.Password, subscriberPassword(string(token))) {
		client.RegisterUser(&server.User{Username: subscriberUser, Permissions: subscriberPermissions()})
		return true
	}
	return equal(login.Token, string(token))
}
