package api

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"github.com/crashfeed/crashfeed/services/api/internal/access"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// DefaultListen is the address of a Config that names none.
const DefaultListen = "127.0.0.1:8080"

const defaultHistory = 100_000

// Config holds the api's settings. It needs a token, unless the policy has grants, Auth is proxy or Demo is set.
type Config struct {
	Listen         string   `envconfig:"LISTEN" default:"127.0.0.1:8080" desc:"address of the web page, the api, /healthz, /readyz and /metrics"`
	Auth           string   `envconfig:"AUTH" default:"token" desc:"token, or proxy to serve without tokens because something in front authenticates; not beside the policy's access or proxy"`
	ReadToken      string   `envconfig:"READ_TOKEN" desc:"bearer token that allows reading"`
	ReadTokenFile  string   `envconfig:"READ_TOKEN_FILE" desc:"file that holds the read token"`
	WriteToken     string   `envconfig:"WRITE_TOKEN" desc:"bearer token that also allows acknowledging, and changing silences and dead letters"`
	WriteTokenFile string   `envconfig:"WRITE_TOKEN_FILE" desc:"file that holds the write token"`
	AllowedHosts   []string `envconfig:"ALLOWED_HOSTS" desc:"host names by which the api is reached, besides localhost and IP addresses; comma-separated, *.example.com allowed"`
	HistoryEvents  int      `envconfig:"HISTORY_EVENTS" default:"100000" desc:"how many of the latest events the lists reach back over"`

	// Demo says that the data is not of a real cluster, so that a loopback address needs no token.
	Demo bool `ignored:"true"`
	// Listening, if set, is called with the bound address before the first request is served.
	Listening func(net.Addr) `ignored:"true"`
}

// Validate names the first variable that is wrong.
func (c *Config) Validate() error {
	_, err := c.guard()
	return err
}

// Check says why the api cannot start with that policy: a grant's token is missing, or nothing would guard the api,
// now or once the grants are gone.
func (c *Config) Check(p *policy.Policy) error {
	_, err := c.guardWith(p)
	return err
}

func (c *Config) guardWith(p *policy.Policy) (*access.Guard, error) {
	guard, err := c.guard()
	if err != nil {
		return nil, err
	}
	if guard.Proxied && p.LimitsAccess() {
		return nil, errors.New("CRASHFEED_AUTH=proxy cannot be used beside the policy's access or proxy, as a start without those would let everyone in: " +
			"unset it; the policy's proxy needs no variable")
	}
	host, _, _ := net.SplitHostPort(c.address()) // guard has checked it.
	if guard.ReadToken == "" && guard.WriteToken == "" && p.Access == nil && !guard.Proxied && (!c.Demo || !isLoopback(host)) {
		return nil, errors.New("the api needs a token: set CRASHFEED_WRITE_TOKEN or CRASHFEED_READ_TOKEN (openssl rand -hex 32 makes one), " +
			"grant access in the policy, or set CRASHFEED_AUTH=proxy if a proxy authenticates")
	}
	return guard, guard.Load(p)
}

func (c *Config) guard() (*access.Guard, error) {
	read, err := token("CRASHFEED_READ_TOKEN", c.ReadToken, c.ReadTokenFile)
	if err != nil {
		return nil, err
	}
	write, err := token("CRASHFEED_WRITE_TOKEN", c.WriteToken, c.WriteTokenFile)
	if err != nil {
		return nil, err
	}
	for _, host := range c.AllowedHosts {
		if name := strings.TrimPrefix(strings.TrimSpace(host), "*."); strings.ContainsAny(name, "/:* ") {
			return nil, fmt.Errorf("CRASHFEED_ALLOWED_HOSTS: %q is not a host name without scheme or port, or a pattern such as *.example.com", host)
		}
	}
	_, _, err = net.SplitHostPort(c.address())
	switch {
	case err != nil:
		return nil, fmt.Errorf("CRASHFEED_LISTEN: %w", err)
	case c.Auth != "" && c.Auth != "token" && c.Auth != "proxy":
		return nil, fmt.Errorf("CRASHFEED_AUTH: %q is not token or proxy", c.Auth)
	case c.HistoryEvents < 0:
		return nil, fmt.Errorf("CRASHFEED_HISTORY_EVENTS: %d is negative", c.HistoryEvents)
	case read != "" && read == write:
		return nil, errors.New("CRASHFEED_READ_TOKEN and CRASHFEED_WRITE_TOKEN are the same, so every reader could write")
	}
	return &access.Guard{ReadToken: read, WriteToken: write, Proxied: c.Auth == "proxy", Hosts: c.AllowedHosts}, nil
}

// SignInLink opens the page of the api at that host and port, signed in. The token is in the fragment, which a browser sends to no server.
func SignInLink(address, token string) string {
	return "http://" + address + "/#/sign-in?token=" + url.QueryEscape(token)
}

func (c *Config) address() string {
	if c.Listen == "" {
		return DefaultListen
	}
	return c.Listen
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

func token(variable, value, file string) (string, error) {
	if file != "" {
		if value != "" {
			return "", fmt.Errorf("%[1]s and %[1]s_FILE are both set", variable)
		}
		variable += "_FILE"
		content, err := os.ReadFile(file)
		if err != nil {
			return "", fmt.Errorf("%s: %w", variable, err)
		}
		value = text.Decode(content)
	} else if value == "" {
		return "", nil
	}
	value = strings.TrimSpace(value)
	if err := access.CheckToken(value); err != nil {
		return "", fmt.Errorf("%s: %w", variable, err)
	}
	return value, nil
}
