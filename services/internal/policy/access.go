package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// The names of the callers that no policy declares.
const (
	ReadTokenName  = "read-token"
	WriteTokenName = "write-token"
	AnonymousName  = "anonymous"
)

// IsReservedName reports whether the name is one of those.
func IsReservedName(name string) bool {
	return name == ReadTokenName || name == WriteTokenName || name == AnonymousName
}

const maxGrants = 1000

var (
	grantName     = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,62}$`)
	namespaceGlob = regexp.MustCompile(`^[a-z0-9*?-]+$`)
	headerName    = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`)
)

// Grants says who may use the api. It is nil only if the policy has no such key.
type Grants []Grant

func (g *Grants) check() error {
	if len(*g) > maxGrants {
		return fmt.Errorf("has %d grants, and the most is %d", len(*g), maxGrants)
	}
	for i, grant := range *g {
		for _, earlier := range (*g)[:i] {
			if earlier.Name == grant.Name {
				return errAt(indexed("", i)+".name", "another grant is named %q", grant.Name)
			}
			if !grant.Token.IsZero() && grant.Token.Equal(earlier.Token) {
				return errAt(indexed("", i)+".token", "grant %s has the same one, so a change could not say who made it", earlier.Name)
			}
		}
	}
	return nil
}

// Grant gives some namespaces to whoever has its token, or is in one of its groups.
type Grant struct {
	Name string `yaml:"name"`
	// Token is resolved by the api, and by no other stage.
	Token  Secret   `yaml:"token"`
	Groups []string `yaml:"groups"`
	// Clusters is all of them by default. Namespaces has no default, so that a forgotten line opens nothing.
	Clusters   Globs `yaml:"clusters"`
	Namespaces Globs `yaml:"namespaces"`
	Write      bool  `yaml:"write"`
}

func (g *Grant) check() error {
	switch {
	case !grantName.MatchString(g.Name):
		return errAt("name", "needs 1 to 63 letters, digits, dots, dashes, underscores or @")
	case IsReservedName(g.Name):
		return errAt("name", "%q is taken: it stands for a caller that has no grant here", g.Name)
	case g.Token.IsZero() && len(g.Groups) == 0:
		return errors.New("needs a token or groups")
	case len(g.Namespaces) == 0:
		return errAt("namespaces", `is required; ["*"] gives all of them, and the nodes`)
	case g.Clusters == nil:
		g.Clusters = Globs{"*"}
	case len(g.Clusters) == 0:
		return errAt("clusters", "is empty; leave it out for all of them")
	}
	for i, namespace := range g.Namespaces {
		if !namespaceGlob.MatchString(namespace) {
			return errAt(indexed("namespaces", i), "%q can match no namespace: those have only small letters, digits and dashes", namespace)
		}
	}
	for i, group := range g.Groups {
		if group == "" || group != strings.TrimSpace(group) || strings.Contains(group, ",") {
			return errAt(indexed("groups", i), "%q can match no group: the proxy's header is cut at commas, and each name is trimmed", group)
		}
	}
	return nil
}

// Proxy is an authenticating proxy in front of the api. Its headers count only on a connection from one of its addresses.
type Proxy struct {
	From         []Network `yaml:"from"`
	UserHeader   string    `yaml:"userHeader"`
	GroupsHeader string    `yaml:"groupsHeader"`
}

// IsSet reports whether the policy names a proxy.
func (p *Proxy) IsSet() bool { return len(p.From) > 0 }

func (p *Proxy) check() error {
	switch {
	case !p.IsSet():
		return errAt("from", "is required; for a sidecar it is [127.0.0.1/32]")
	case !headerName.MatchString(p.UserHeader):
		return errAt("userHeader", "%q is not the name of a header", p.UserHeader)
	case !headerName.MatchString(p.GroupsHeader):
		return errAt("groupsHeader", "%q is not the name of a header", p.GroupsHeader)
	case strings.EqualFold(p.UserHeader, p.GroupsHeader):
		return errAt("groupsHeader", "is the same as userHeader")
	}
	return nil
}

// Network is a range of addresses, or one address.
type Network struct{ Prefix netip.Prefix }

// UnmarshalText refuses the range of all addresses.
func (n *Network) UnmarshalText(b []byte) (err error) {
	if address, err := netip.ParseAddr(string(b)); err == nil {
		n.Prefix = netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen())
		return nil
	}
	if n.Prefix, err = netip.ParsePrefix(string(b)); err != nil {
		return fmt.Errorf("%q is not an address, or a range such as 127.0.0.1/32", b)
	}
	if n.Prefix.Bits() == 0 {
		return fmt.Errorf("%s would let anyone claim any group; name the proxy's address", b)
	}
	return nil
}

// MarshalText writes the range as UnmarshalText reads it.
func (n Network) MarshalText() ([]byte, error) { return n.Prefix.MarshalText() }

// AccessWarnings names the settings of access and proxy that are valid, but may not do what they seem to.
func (p *Policy) AccessWarnings() (warnings []string) {
	if !p.Proxy.IsSet() {
		// This is no error, since taking the proxy out must take effect at once.
		for _, grant := range p.Access {
			if len(grant.Groups) > 0 {
				warnings = append(warnings, "the groups of grant "+grant.Name+" let nobody in, because proxy is not set")
			}
		}
		return warnings
	}
	if !slices.ContainsFunc(p.Access, func(g Grant) bool { return len(g.Groups) > 0 }) {
		warnings = append(warnings, "proxy lets nobody in, because no grant under access has groups")
	}
	for _, from := range p.Proxy.From {
		if !from.Prefix.Addr().IsLoopback() {
			warnings = append(warnings, "proxy.from: whatever has an address in "+from.Prefix.String()+" can claim any group; a sidecar needs only 127.0.0.1/32")
		}
	}
	return warnings
}

// LimitsAccess reports whether the policy has access or proxy, even with no grant.
func (p *Policy) LimitsAccess() bool { return p.Access != nil || p.Proxy.IsSet() }
