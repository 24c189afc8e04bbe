package event

import _ "embed" // for the schema

//go:embed schema.json
var schema string

// Schema returns the JSON Schema, in draft 2020-12, that every encoded Event satisfies.
func Schema() []byte { return []byte(schema) }
