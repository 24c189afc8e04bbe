package redact

import "strings"

// sqlString is a string of SQL, which may itself be quoted in a message.
const sqlString = `(?:[NE]?\\?['"])(?P<secret>(?:[^'"\\\n]|''|\\[^'"\n])+)`

// statementShapes are the passwords in statements, and in errors that repeat a rejected value.
var statementShapes = []shape{
	newShape(`(?i)\bidentified\s+(?:(?:with|via)\s+\S+\s+)?(?:by|as|using)\s+(?:password\s*\(?\s*)?`+sqlString, "identified"),
	newShape(`\bIDENTIFIED BY (?P<secret>[^\s'"\\;]+)`, "identified by").when(func(s string) bool { return s != "PASSWORD" && s != "RANDOM" }),
	newShape(`(?i)\bset\s+password\s+for\s+\S+\s*=\s*(?:password\s*\(\s*)?`+sqlString, "set password"),
	newShape(`\b(?:AUTH|command=auth)\b[ "',]+(?:default[ "',]+|[a-z]+[ "',]+)?(?P<secret>[^\s"',\]]*[^\s"',\]:.])`, "auth").when(passwordLike),
	newShape(`(?i)\bname: ['"]auth['"],\s*args: \[\s*(?:['"][^'"\n]*['"],\s*)?['"](?P<secret>[^\n]+?)['"]\s*\]`, "args: ["),
	newShape("(?i)unknown command [`']AUTH[`'], with args beginning with: (?P<secret>[^\n]+)", "unknown command"),
	newShape(`(?i)(?:\bacl setuser|>>> 'user) [^\n>]* >(?P<secret>[^\s"']+)`, "acl setuser", ">>> 'user"),
	// Erlang prints a record without its fields' names, and PHP a serialized array with each string's length.
	newShape(`\{amqp_params_\w+,\s*<<"[^"\n]*">>,\s*<<"(?P<secret>[^\n]+?)">>`, "{amqp_params_"),
	newShape(`(?i)(?:password|secret|token)\\?";s:\d+:\\?"(?P<secret>[^\n]+?)\\?";`, `";s:`),
	newShape(`\b(?:Unseal|Recovery) Key \d+: (?P<secret>\S+)`, "unseal key", "recovery key"),
	// The values of a row that has a password among its columns.
	newShape(`(?i)\binsert\s+into\s+\S+\s*\([^()]*(?:passw|secret|token|api_key)[^()]*\)\s*values\s*\((?P<secret>(?:[^'()\n]|'[^'\n]*'|\([^()\n]*\))+)`, "insert into").
		when(func(s string) bool { return strings.Contains(s, "'") }),
	newShape(`(?i)\[SQL: [^\n]*(?:passw|secret|token|api_key)[^\n]*\n\[parameters: (?P<secret>[^\n]+)\]`, "[parameters: "),
	newShape(`(?i)\bKey \(\w*(?:password|secret|token|api_key)\)=\((?P<secret>[^\n]+)\) `, ")=("),
	// Spring's and pydantic's reports of a setting that they reject.
	newShape(`(?i)\bProperty: \S*(?:password|secret|token|key)\s+Value: "?(?P<secret>[^\n"]+)`, "property: "),
	newShape(`(?im)^\S*(?:password|secret|token|_key)\n[^\n]*\binput_value='(?P<secret>[^\n]+)', input_type`, "input_value='"),
	newShape(`(?i)\bfield '[\w.]*(?:password|secret|token)': rejected value \[(?P<secret>[^\n\]]+)`, "rejected value ["),
	// Go's flag and envconfig packages.
	newShape(`(?i)invalid value "(?P<secret>(?:[^"\\\n]|\\.)+)" for flag -[\w.-]*(?:password|secret|token|key):`, `" for flag -`),
	newShape(`(?i)assigning \w*(?:password|secret|token|key) to \w+: converting '(?P<secret>[^\n]+?)' to type`, ": converting '"),
	// A value at the end of a row of dots, or alone on the line below its key.
	newShape(`(?i)(?:password|secret|token) ?\.{3,} ?(?P<secret>[^\s.]\S*)`, "...").when(passwordLike),
	newShape(`(?im)^[ \t]*[\w.-]*password:[ \t]*\r?\n[ \t]+(?P<secret>[^\s:]+)\r?$`, "password:"),
	// What is piped to a command that reads a password.
	newShape(`\b(?:echo|printf)(?: -n| ['"]?%s['"]?)? +['"]?(?P<secret>[^|\n]*?[^|\n'" ])['"]? *\| *(?:[^|\n]*--password-stdin|kinit|sudo -S)`, "--password-stdin", "kinit", "sudo -s"),
	newShape(`\becho +['"]?[\w.-]+:(?P<secret>[^|\n]*?[^|\n'" ])['"]? *\| *chpasswd`, "chpasswd"),
	newShape(`(?:-pass(?:in|out|word)?|-k)[ "',]+pass:(?P<secret>[^\s"']+)`, "pass:"),
}
