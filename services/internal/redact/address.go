package redact

import "strings"

// addressShapes are the passwords in URLs, and in the connection strings that have no keys.
var addressShapes = []shape{
	newShape(`:(?://|\\/\\/)[^\s:/"']*:(?P<secret>[^\s/"']+)@`, "@").within(aWord),
	// A password that was not escaped, which is often why the program died.
	newShape(`://[^\s:/"'@]*:(?P<secret>[^\s"@]*[^\s"@\d/][^\s"@/]*[/'][^\s"@]*)@[\w.-]+`, "@").within(aWord).when(notPortAndPath),
	newShape(`\bparse "\w+://[^\s:/"@]*:(?P<secret>[^"]+)@[\w.-]+`, `parse "`).when(notPortAndPath),
	newShape(`://[^\s:/"'@]*:(?P<secret>[^\s"@/]*[^\s"@/\d][^\s"@/]*(?: [^\s"@/]+){1,3})@[\w.-]+[:/]`, "@").within(aLine),
	newShape(`\w:?//[\w.-]+:(?P<secret>[^\s/"']+)@`, "@").within(aWord),
	// A driver that splits an address in the wrong place takes the password, or its end, for the host or the port.
	newShape(`(?:with base 10: |For input string: |host name |server on |server host |ENOTFOUND |EAI_AGAIN |UnknownHostException: |\blookup )`+
		`['"]?(?:[\w.-]+:)?(?P<secret>[^\s"']+)@[\w.-]`,
		"with base 10: ", "for input string: ", "host name ", "server on ", "server host ", "enotfound ", "eai_again ", "unknownhostexception: ", "lookup ").within(aLine),
	newShape(`\bauth: ['"][^\s:'"]+:(?P<secret>[^\n'"]+)['"]`, "auth: "),
	newShape(`\blftp (?:-\w+ )*-u ['"]?[^\s,]+,(?P<secret>[^\s'"]+)`, "lftp "),
	newShape(`invalid port ":(?P<secret>[^"]*[^"\d][^"]*)" after host`, `invalid port ":`),
	newShape(`\bparse "\w+://[^\s:/"@]*:(?P<secret>[^"@/]*[^"@/\d][^"@/]*)": invalid port`, `parse "`),
	newShape(`Port could not be cast to integer value as '(?P<secret>[^'\n]+)'`, "port could not be cast"),
	newShape(`://(?P<secret>[\w-]{20,})@`, "@").within(aWord),
	newShape(`\b(?:nats|tls|https?)://(?P<secret>[\w-]+)@`, "@").within(aWord).when(passwordLike),
	newShape(`(?i)\b(?:\w*credentials?|creds|log ?in as|logging in as)(?::? ['"]?|\[)[\w.@-]+(?:[:/]| / )(?P<secret>[^\s"'\]]+)`, "cred", "in as ").when(passwordLike),
	newShape(`(?i)%3A%2F%2F[\w.-]*%3A(?P<secret>[^\s"'&]+)%40`, "%3a%2f%2f"),
	newShape(`[\w.-]+:(?P<secret>[^\s"']+)@(?:(?:tcp[46]?|unix|cloudsql)?\(|/\w)`, "@tcp", "@unix(", "@cloudsql(", "@(", "@/").within(aWord).when(notURL),
	newShape(`(?:^|[\s"'=(])[\w.-]+:(?P<secret>[^\s"'/@]+)@[\w.-]+(?::\d+\b|/\w)`, "@").within(aWord).when(notTag),
	// Oracle's user/password@address.
	newShape(`(?i)(?:jdbc:oracle:\w+:|\b(?:sqlplus|expdp|impdp|sqlldr|rman)(?: +-\w+| +target)* +['"]?|userid=)[\w$#]+/(?P<secret>[^\s@']+)`,
		"jdbc:oracle:", "sqlplus", "expdp", "impdp", "sqlldr", "rman ", "userid="),
	newShape(`(?:^|[\s"'=(])\w+/(?P<secret>[^\s"'/@]+)@(?://)?[\w.-]+:\d+[/:]\w`, "@").within(aWord).when(notTag),
	// A line of .pgpass, and of .netrc.
	newShape(`(?m)(?:^|[\s"'])[\w.*-]+:(?:\d{4,5}|\*):[A-Za-z_*][\w-]*:[A-Za-z_*][\w-]*:(?P<secret>[^\s"':]+)(?:$|[\s"'])`, ":5432:", ":6432:", ":*:", "pgpass"),
	newShape(`\blogin\s+\S+\s+password\s+(?P<secret>[^\s"']+)`, "machine "),
}

// notPortAndPath tells a password with a slash in it from the likes of registry:5000/app@sha256.
func notPortAndPath(s string) bool {
	port, _, _ := strings.Cut(s, "/")
	return strings.Trim(port, "0123456789") != "" && !strings.Contains(port, "]")
}

func notURL(s string) bool { return !strings.HasPrefix(s, "//") }

// notTag tells a password from the tag in app:1.2@sha256:0123.
func notTag(s string) bool { return !imageTag.MatchString(s) }
