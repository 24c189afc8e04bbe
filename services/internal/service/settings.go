package service

import (
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"text/template"
	"time"

	"github.com/kelseyhightower/envconfig"
)

const prefix = "CRASHFEED"

// Variable is one environment variable of a config struct.
type Variable struct {
	Name        string
	Default     string
	Description string

	field    reflect.Value
	required bool
}

// Load fills each config, a pointer to a struct with envconfig tags, from the CRASHFEED_ variables, and then
// calls its Validate method if it has one. An empty variable counts as unset. An error is one line that names
// the variable, and never quotes a value that could be a secret.
func Load(configs ...any) error {
	for _, config := range configs {
		variables, err := Variables(config)
		if err != nil {
			return err
		}
		for _, v := range variables {
			if err := v.load(); err != nil {
				return fmt.Errorf("%s: %w", v.Name, err)
			}
		}
		if c, ok := config.(interface{ Validate() error }); ok {
			if err := c.Validate(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Variables lists what Load would read.
func Variables(configs ...any) ([]Variable, error) {
	var variables []Variable
	// envconfig shows its view of a struct only to a usage template.
	collect := template.Must(template.New("").Funcs(template.FuncMap{
		"add": func(name string, tags reflect.StructTag, field any) string {
			variables = append(variables, Variable{
				Name: name, Default: tags.Get("default"), Description: tags.Get("desc"),
				field: reflect.ValueOf(field).Elem(), required: tags.Get("required") == "true",
			})
			return ""
		},
	}).Parse("{{range .}}{{add .Key .Tags .Field.Addr}}{{end}}"))
	for _, config := range configs {
		if err := envconfig.Usaget(prefix, config, io.Discard, collect); err != nil {
			return nil, err
		}
	}
	return variables, nil
}

// load has envconfig read the variable under its full name alone. Given the whole struct it would fall back on
// the name without the prefix, and so take another program's REDIS_URL or SLACK_WEBHOOK_URL for ours.
func (v Variable) load() error {
	name := v.Name
	if os.Getenv(name) == "" {
		switch {
		case v.Default != "":
			name += "=" // No variable has such a name, so the default applies even where ours is set but empty.
		case v.required:
			return errors.New("must be set")
		default:
			return nil
		}
	}
	alone := reflect.New(reflect.StructOf([]reflect.StructField{{
		Name: "Value", Type: v.field.Type(), Tag: reflect.StructTag(fmt.Sprintf("envconfig:%q default:%q", name, v.Default)),
	}}))
	err := envconfig.Process("", alone.Interface())
	if parse, ok := errors.AsType[*envconfig.ParseError](err); ok {
		return v.explain(parse)
	}
	v.field.Set(alone.Elem().Field(0))
	return err
}

func (v Variable) explain(parse *envconfig.ParseError) error {
	t := v.field.Type()
	switch {
	case t == reflect.TypeFor[time.Duration]():
		return fmt.Errorf("want a duration such as 30s or 2h, got %q", parse.Value)
	case t.Kind() == reflect.Bool:
		return fmt.Errorf("want true or false, got %q", parse.Value)
	case !v.field.CanInt() && !v.field.CanUint() && !v.field.CanFloat():
		return fmt.Errorf("not valid (%s)", v.Description)
	case t.PkgPath() != "":
		return parse.Err
	case v.field.CanFloat():
		return fmt.Errorf("want a number, got %q", parse.Value)
	}
	return fmt.Errorf("want a whole number, got %q", parse.Value)
}
