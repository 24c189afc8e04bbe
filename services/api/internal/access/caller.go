package access

import (
	"github.com/crashfeed/crashfeed/services/api/internal/scope"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// Caller is who sent a request, and what their grants reach. Only a Guard can make one that reaches anything.
type Caller struct {
	name          string
	sees, changes scope.Scope
}

// Name is who was authenticated: a grant, or the proxy's user. Changes record it as "as".
func (c Caller) Name() string { return c.name }

// OwnName is Name for a team or a user. It is empty for the two token variables and for no credential, which could be anybody.
func (c Caller) OwnName() string {
	if policy.IsReservedName(c.name) {
		return ""
	}
	return c.name
}

// Sees is what the caller may read.
func (c Caller) Sees() scope.Scope { return c.sees }

// Changes is the part of that which the caller may change too.
func (c Caller) Changes() scope.Scope { return c.changes }

// level is what the caller may do somewhere. The view decides where.
func (c Caller) level() Level {
	switch {
	case len(c.changes) > 0:
		return Write
	case len(c.sees) > 0:
		return Read
	}
	return None
}

func callerOf(name string, reach scope.Scope, write bool) Caller {
	if write {
		return Caller{name, reach, reach}
	}
	return Caller{name: name, sees: reach}
}
