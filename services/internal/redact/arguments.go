package redact

import (
	"regexp"
	"slices"
	"strings"
)

// Argument is one word of a command line, split into what may be shown and what may not.
type Argument struct {
	// Flag is the flag that the word is, or that it is the value of. It is empty for other words.
	Flag string
	// Shown is the start of the word that holds no value, such as "--level=". Value is the rest.
	Shown, Value string
}

var (
	longFlag = regexp.MustCompile(`^--[A-Za-z][\w.-]{0,62}$`)
	// oneDashFlag is as in -config.file and -Dserver.port.
	oneDashFlag = regexp.MustCompile(`^-(?:[a-z][a-z._-]{0,62}|D[A-Za-z][\w.-]{0,62}|XX:[A-Za-z]{1,62})$`)
)

// Arguments tells the flags of a command line from its values. What could be either counts as a value.
// Putting other text in place of the values, unless it starts with a dash, changes no flag.
func Arguments(line []string) []Argument {
	all := make([]Argument, len(line))
	awaiting := ""
	for i, word := range line {
		name, _, assigns := strings.Cut(word, "=")
		hasValue := assigns || i+1 < len(line) && !strings.HasPrefix(line[i+1], "-")
		switch {
		case takesPassword(awaiting) && !strings.HasPrefix(word, "--") || kindOf(awaiting) == secretKey || !isFlag(name, hasValue):
			all[i], awaiting = Argument{Flag: awaiting, Value: word}, ""
		case assigns:
			all[i], awaiting = Argument{Flag: name, Shown: name + "=", Value: word[len(name)+1:]}, ""
		default:
			all[i], awaiting = Argument{Flag: name, Shown: name}, name
		}
	}
	return all
}

func takesPassword(flag string) bool {
	return slices.Contains([]string{"-a", "-p", "-P", "-w"}, flag) || kindOf(flag) != ordinaryKey
}

func isFlag(name string, hasValue bool) bool {
	switch {
	case len(name) == 2 && name[0] == '-':
		return isLower(name[1]) || isUpper(name[1])
	case hasRandomWord(name):
		return false
	case strings.HasPrefix(name, "--"):
		return longFlag.MatchString(name)
	}
	// A password may be joined to -p or -w.
	return hasValue && oneDashFlag.MatchString(name) && !hasAnyPrefix(name, "-p", "-w") || slices.Contains([]string{"-password", "-pass", "-port"}, name)
}

// CommandCredentials returns those in a command line, whose first word is the program.
func CommandCredentials(line []string) []string {
	var found []string
	for _, part := range passwordsIn(line) {
		found = append(found, line[part.word][part.offset:])
	}
	for i, argument := range Arguments(line) {
		flag, value := argument.Flag, argument.Value
		switch name, assigned, ok := strings.Cut(value, "="); {
		case value == "" || strings.HasPrefix(value, "--") && longFlag.MatchString(value) && !hasRandomWord(value):
			continue
		case flag == "--auth" && !isAddress(value) && !slices.Contains([]string{"basic", "oidc", "ldap", "oauth", "trust", "md5"}, value),
			takesPassword(flag) && passwordLike(value):
			found = append(found, value)
		case ok && !strings.ContainsAny(name, " \n"):
			// As in: env DB_PASSWORD=x app, and --set db.password=x.
			found = append(found, Credentials(name, assigned)...)
		case flag == "" && strings.HasPrefix(value, "-p") && passwordLike(value[2:]):
			found = append(found, value[2:])
		case flag == "" && i > 0 && kindOf(line[i-1]) == secretKey && !strings.ContainsAny(line[i-1], " =") && passwordLike(value):
			found = append(found, value)
		}
		found = append(found, Credentials(flag, value)...)
	}
	return found
}
