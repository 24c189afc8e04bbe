package access

import "github.com/crashfeed/crashfeed/services/api/internal/scope"

// Caller is who sent a request, and what their grants reach. Only a Guard can make one that reaches anything.
type Caller struct {
	name          string
	sees, changes scope.Scope
}

// Name is who was authenticated, which changes record as "as".
func (c Caller) Name() string { return c.name }

// Sees is what the caller may read.
func (c Caller) Sees() scope.Scope { return c.sees }

// Changes is the part of that which the caller may change too.
func (c Caller) Changes() scope.Scope { return c.changes }

func (g *Guard) caller(proven Level) Caller {
	c := Caller{name: "anonymous"}
	if proven != None {
		c.name = proven.String() + "-token"
	}
	level := max(proven, g.anonymous())
	if level >= Read {
		c.sees = scope.Everything()
	}
	if level == Write {
		c.changes = scope.Everything()
	}
	return c
}
