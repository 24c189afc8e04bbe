package access

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

const maxUserBytes = 200

// proxyUser returns the user that the proxy vouches for, or nobody. Only the connection's own address says that a request
// comes from the proxy: X-Forwarded-For is anybody's to write.
func (r *rules) proxyUser(request *http.Request) Caller {
	peer, err := netip.ParseAddrPort(request.RemoteAddr)
	if err != nil ||
		!slices.ContainsFunc(r.proxy.From, func(n policy.Network) bool { return n.Prefix.Contains(peer.Addr().Unmap().WithZone("")) }) {
		return Caller{}
	}
	// Two users mean that the proxy added its header to the client's, and so perhaps its groups too.
	// A user with a reserved name would pass for another caller in the record of changes.
	users := request.Header.Values(r.proxy.UserHeader)
	if len(users) != 1 || users[0] == "" || policy.IsReservedName(users[0]) {
		return Caller{}
	}
	var groups []string
	for _, line := range request.Header.Values(r.proxy.GroupsHeader) {
		for group := range strings.SplitSeq(line, ",") {
			groups = append(groups, strings.TrimSpace(group))
		}
	}
	return r.byGroups(text.Cut(text.Line(users[0]), maxUserBytes), groups)
}
