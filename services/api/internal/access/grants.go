package access

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/services/api/internal/scope"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// rereadEvery is how soon a token that changes in its file takes effect.
const rereadEvery = 2 * time.Second

// grant is one way in.
type grant struct {
	caller Caller
	// token is empty for a grant that only groups have.
	token  string
	digest [sha256.Size]byte
	groups []string
}

// rules are the grants of one moment. They never change.
type rules struct {
	grants []grant
	proxy  policy.Proxy
	// closed is true once a policy has had access or proxy. It stays so, since taking a grant away must never let everyone in.
	closed bool
}

// CheckToken refuses what could not be sent in a header.
func CheckToken(token string) error {
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return errors.New("the token must be one line of printable ASCII, and not empty")
	}
	return nil
}

// Load puts a policy's grants in force. A token that cannot be used is an error and lets nobody in, but the rest still takes
// effect: one team's missing variable must not keep alive another's grant that was removed.
func (g *Guard) Load(p *policy.Policy) error {
	next := &rules{proxy: p.Proxy, closed: p.LimitsAccess() || g.current().closed}
	add := func(caller Caller, token string, groups []string) {
		next.grants = append(next.grants, grant{caller, token, sha256.Sum256([]byte(token)), groups})
	}
	add(callerOf(policy.WriteTokenName, scope.Everything(), true), g.WriteToken, nil)
	add(callerOf(policy.ReadTokenName, scope.Everything(), false), g.ReadToken, nil)
	var problems []error
	holders := map[string][]string{g.WriteToken: {"CRASHFEED_WRITE_TOKEN"}, g.ReadToken: {"CRASHFEED_READ_TOKEN"}}
	for _, declared := range p.Access {
		token, err := declared.Token.Resolve()
		if token = strings.TrimSpace(token); err == nil && !declared.Token.IsZero() {
			err = CheckToken(token)
		}
		if err != nil {
			token, problems = "", append(problems, fmt.Errorf("access: the token of grant %s: %w", declared.Name, err))
		}
		holders[token] = append(holders[token], "grant "+declared.Name)
		add(callerOf(declared.Name, scope.Scope{{Clusters: declared.Clusters, Namespaces: declared.Namespaces}}, declared.Write), token, declared.Groups)
	}
	declared := next.grants[len(next.grants)-len(p.Access):]
	for i, one := range declared {
		if all := holders[one.token]; one.token != "" && len(all) > 1 {
			declared[i].token = ""
			if all[len(all)-1] == "grant "+one.caller.name {
				problems = append(problems, fmt.Errorf("access: %s have the same token", strings.Join(all, " and ")))
			}
		}
	}
	g.rules.Store(next)
	return errors.Join(problems...)
}

// current is empty until Load.
func (g *Guard) current() *rules {
	if loaded := g.rules.Load(); loaded != nil {
		return loaded
	}
	return &rules{}
}

// Follow keeps the grants in step with the policy and the tokens' files until ctx ends.
func (g *Guard) Follow(ctx context.Context, live *policy.Live, log *slog.Logger) {
	ticker := time.NewTicker(rereadEvery)
	defer ticker.Stop()
	var loaded *policy.Policy
	for reported := ""; ; {
		changed, p := live.Changed(), live.Current()
		err := g.Load(p)
		if err != nil && err.Error() != reported {
			log.Error("a grant's token lets nobody in", "error", err)
		}
		if p != loaded {
			g.warn(p, log)
		}
		loaded, reported = p, fmt.Sprint(err)
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-ticker.C:
		}
	}
}

func (g *Guard) warn(p *policy.Policy, log *slog.Logger) {
	for _, warning := range p.AccessWarnings() {
		log.Warn(warning)
	}
	if g.Proxied && g.current().closed {
		log.Warn("CRASHFEED_AUTH=proxy has no effect beside the policy's access or proxy; unset it, or the api will not start again")
	}
}

// holder returns the caller of the first grant whose token passes the test, or nobody.
func (r *rules) holder(passes func(*grant) bool) Caller {
	for i := range r.grants {
		if one := &r.grants[i]; one.token != "" && passes(one) {
			return one.caller
		}
	}
	return Caller{}
}

func (r *rules) byToken(token string) Caller {
	// Comparing digests hides the token's length too.
	given := sha256.Sum256([]byte(strings.TrimSpace(token)))
	return r.holder(func(g *grant) bool { return subtle.ConstantTimeCompare(given[:], g.digest[:]) == 1 })
}

// byGroups joins the grants of all the user's groups. Write access stays with the namespaces of the grant that gives it.
func (r *rules) byGroups(user string, groups []string) Caller {
	caller := Caller{name: user}
	for _, one := range r.grants {
		if slices.ContainsFunc(one.groups, func(group string) bool { return slices.Contains(groups, group) }) {
			caller.sees, caller.changes = append(caller.sees, one.caller.sees...), append(caller.changes, one.caller.changes...)
		}
	}
	return caller
}
