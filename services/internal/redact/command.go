package redact

import (
	"slices"
	"strings"
)

// program says where a command takes a password that the name of no flag gives away.
type program struct {
	// names are the starts of its names. If after is set, one of those words must come first.
	names, after []string
	// flags take the password as the next word or joined to them, glued flags only joined, and pairs take user:password.
	flags, glued, pairs []string
	// position is the password's place among the words that follow after and are no flags, from 1.
	position int
}

var words = strings.Fields

var programs = []program{
	{names: words("redis-cli redis-benchmark valkey-cli keydb-cli"), flags: words("-a")},
	{names: words("mysql mariadb 7z unrar"), glued: words("-p")},
	{names: words("mongo sshpass cqlsh rabbitmqadmin cypher-shell couchbase-cli beeline"), flags: words("-p")},
	{names: words("sqlcmd bcp mosquitto_ ipmitool unzip zip isql"), flags: words("-P")},
	{names: words("ldap"), flags: words("-w")},
	{names: words("docker podman buildah skopeo helm oras crane az oc cf"), after: words("login"), flags: words("-p")},
	{names: words("curl etcdctl"), pairs: words("-u -U --user --proxy-user")},
	{names: words("http"), pairs: words("-a --auth")},
	{names: words("smbclient"), pairs: words("-U --user")},
	{names: words("openssl"), flags: words("-k -K")},
	{names: words("rabbitmqctl"), after: words("add_user change_password authenticate_user"), position: 2},
	{names: words("htpasswd"), after: words("-b -bc -cb -Bb -bB -Bbc -cbB -bBc"), position: 3},
	{names: words("htpasswd"), after: words("-nb -bn -nbB -Bbn -bnB"), position: 2},
	{names: words("grafana"), after: words("reset-admin-password"), position: 1},
	{names: words("mc"), after: words("set add"), position: 4},
	{names: words("vault"), after: words("login unseal"), position: 1},
}

var programNames = func() *wordFinder {
	var all []string
	for _, p := range programs {
		all = append(all, p.names...)
	}
	return newWordFinder(all)
}()

// wholeNames are so short, or begin so many other words, that they count only alone.
var wholeNames = words("az oc cf mc bcp http helm oras vault zip")

// mayNameProgram spares the splitting of most lines, in which a name is only part of a word, as "oc" is of "process".
func mayNameProgram(line string) bool {
	for at, i := range programNames.in(line) {
		name := programNames.words[i]
		end := at + len(name)
		if (at == 0 || !isAlphanumeric(line[at-1])) && (end == len(line) || !isKeyByte(line[end]) || !slices.Contains(wholeNames, name)) {
			return true
		}
	}
	return false
}

func (p *program) isNamed(word string) bool {
	return slices.ContainsFunc(p.names, func(name string) bool {
		rest, ok := strings.CutPrefix(word, name)
		return ok && (rest == "" || !slices.Contains(wholeNames, name) && strings.Trim(rest, "abcdefghijklmnopqrstuvwxyz_-") == "")
	})
}

// wordPart is the end of a word, from an offset.
type wordPart struct{ word, offset int }

// passwordsIn reads the words of a line, which may hold several commands.
func passwordsIn(line []string) []wordPart {
	var found []wordPart
	names := make([]string, len(line))
	for i, word := range line {
		names[i] = word[strings.LastIndexAny(word, `/=[("'`)+1:]
	}
	for i := range programs {
		found = append(found, programs[i].passwordsIn(line, names)...)
	}
	return found
}

// passwordsIn is given, beside each word, the part of it that may name a program.
func (p *program) passwordsIn(line, names []string) (found []wordPart) {
	named, active, position := false, false, 0
	for i := 0; i < len(line); i++ {
		word := line[i]
		switch {
		case word == "|" || word == "&&" || word == "||" || word == ";":
			named, active = false, false
		case !named && p.isNamed(names[i]):
			named, active, position = true, p.after == nil, 0
		case !active:
			active = named && slices.Contains(p.after, word)
		case !strings.HasPrefix(word, "-"):
			if position++; position == p.position && !strings.Contains(word, "=") && (position > 1 || !wordy(word) || strings.HasSuffix(line[i-1], "password")) {
				found = append(found, wordPart{i, 0})
			}
		default:
			if part, ok := p.flagValue(line, i); ok {
				found, i = append(found, part), part.word
				// The flags after its password are those of the command that sshpass runs.
				active = !slices.Contains(line[max(0, i-2):i], "sshpass")
			}
		}
	}
	return found
}

func (p *program) flagValue(line []string, i int) (wordPart, bool) {
	flag, _, _ := strings.Cut(line[i], "=")
	if !strings.HasPrefix(flag, "--") {
		flag = line[i][:min(2, len(line[i]))]
	}
	part := wordPart{i, len(flag)}
	switch {
	case len(line[i]) == len(flag) && !slices.Contains(p.glued, flag):
		part = wordPart{i + 1, 0}
	case strings.HasPrefix(line[i][len(flag):], "="):
		part.offset++
	}
	if part.word == len(line) || part.offset == len(line[part.word]) {
		return part, false
	}
	if slices.Contains(p.pairs, flag) {
		user := strings.IndexAny(line[part.word][part.offset:], ":%")
		part.offset += user + 1
		return part, user >= 0 && part.offset < len(line[part.word])
	}
	// redis-cli warns: Using a password with '-a' or '-u' option.
	return part, (slices.Contains(p.flags, flag) || slices.Contains(p.glued, flag)) && line[part.word] != "or"
}

// commands finds the passwords in command lines, as shells trace them and as programs print a list of arguments.
func commands(s, lower string) []span {
	var found []span
	at := 0
	for line := range strings.Lines(lower) {
		start := at
		if at += len(line); !strings.Contains(line, "-") && !containsAny(line, "rabbitmqctl", "mc ", "vault ") || !mayNameProgram(line) {
			continue
		}
		places := splitWords(s[:at], start)
		texts := make([]string, len(places))
		for i, place := range places {
			texts[i] = s[place.start:place.end]
		}
		for _, part := range passwordsIn(texts) {
			secret := span{places[part.word].start + part.offset, places[part.word].end}
			if quote := quoteAt(s, secret.start); quote != "" && part.offset > 0 {
				secret.start += len(quote)
				secret.end = closingQuote(s, secret.start, quote)
			}
			found = append(found, secret)
		}
	}
	return found
}

// splitWords passes over the quotes, commas and brackets of a list. Quotes hold a word together only after a flag, since
// elsewhere they are more often around a whole command.
func splitWords(s string, at int) []span {
	const between = " \t\r\n,[]()'\"`\\"
	var found []span
	for afterFlag := false; ; {
		for at < len(s) && strings.IndexByte(between, s[at]) >= 0 && !strings.HasPrefix(s[at:], Mask) {
			at++
		}
		if at >= len(s) {
			return found
		}
		word := span{at, 0}
		if afterFlag && (s[at-1] == '"' || s[at-1] == '\'') && s[at-2] != '\\' && s[at] != '-' {
			word.end = closingQuote(s, at, s[at-1:at])
		} else {
			word.end = wordEnd(s, at)
		}
		found, at, afterFlag = append(found, word), max(word.end, at+1), s[at] == '-' && word.end-word.start <= len("--proxy-user")
	}
}

// wordEnd leaves out what closes a list or a string.
func wordEnd(s string, start int) int {
	end := start
	for end < len(s) && s[end] > ' ' && !hasAnyPrefix(s[end:], `",`, `',`, `"]`, `']`, `":`) {
		end++
	}
	end = start + len(strings.TrimRight(s[start:end], ",])'\"`\\;:"))
	if strings.HasSuffix(s[:min(end+1, len(s))], Mask) && end < len(s) {
		end++
	}
	return end
}
