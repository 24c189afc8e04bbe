package crashlog

import (
	"strings"
)

// echoes are the phrases, in lower case, of lines that only repeat that something else has failed.
var echoes = []string{
	// Launchers and supervisors.
	"npm err!", "npm error", "error command failed", "elifecycle", "make: ***", "]: *** [", "bundler: failed to load", "rake aborted", "rails aborted",
	"worker failed to boot", "exited with code", "exited with status", "exited with exit code", "app crashed", "gave up: ", "returned non-zero exit status",
	"kernel pid terminated", "crash dump is being written", "a complete log of this run", "(core dumped)",
	"could not create the java virtual machine", "program will exit", "detected by the java runtime", "an error report file", "may contain more information",
	// Pointers to the log itself.
	"did not exit normally", "check the logs", "check server logs", "see previous", "see above", "see the log", "for more information", "background on this error",
	"for more details run",
	// Servers that are going down.
	"the database system is", "terminating connection", "aborting after", "fatal assertion", "fatal errors found", "application run failed",
	"application startup failed", "exiting due to", "still could not bind", "error starting applicationcontext", "no listening sockets available",
	// The loader of musl lists each symbol of a library that it did not find.
	"error relocating",
	// Hibernate logs why it cannot reach its database, goes on, and then fails for lack of it.
	"dialectresolutioninfo cannot be null", "unable to determine dialect",
}

var shortEcho = mustCompile(`(?:^|[\]:] |^[a-z]+ )(?:aborting|aborted|exiting|exit status \d+|shutting down|terminated|killed)[.!]*$`)

// isEcho reports whether a line is a wrapper's last words.
func isEcho(line string) bool {
	lower := strings.ToLower(line)
	if !containsAny(lower, echoes...) && !shortEcho.MatchString(lower[max(0, len(lower)-40):]) {
		return false
	}
	// Some of them quote the error too. A segmentation fault is all that there is to know.
	return kindOf(lower) == "" && !strings.Contains(lower, "segmentation fault") && !strings.Contains(lower, "failed: ")
}

// outcome matches a line that ends by saying that a start failed or a retry was the last, and gives no reason.
var outcome = mustCompile(`(?:(?:failed|unable) to|could not|couldn't|cannot|can't) (?:start|init|boot|connect|launch)[\w ,'()-]*\.?$|` +
	`(?:initiali[sz]ation|startup|start|boot|init function|storage engine) (?:has )?(?:failed|aborted|returned error)[^:]*$|` +
	`(?:giving up|gave up|(?:max\w*|too many) (?:retries|attempts)|retries exhausted|after \d+ (?:attempts|retries|tries))[^:]*$`)

func isOutcome(line string) bool { return outcome.MatchString(strings.ToLower(line)) }

// bare matches an error of a few plain words, or a nil pointer. Programs die so just after logging an error that they ignored.
var bare = mustCompile(`^(?:panic:|FATAL:?|ERROR:?|Error:) (?:[a-z]+ ?){1,3}$|nil pointer dereference`)

func isBare(line string) bool { return bare.MatchString(line) }

// isAftermath reports whether a trace comes from the code that cleans up after another failure.
func isAftermath(f failure, lines []string) bool {
	intro := lines[f.start]
	if above := lastIndex(lines[:f.start], func(line string) bool { return line != "" }); above >= 0 {
		intro += lines[above]
	}
	return f.traced && containsAny(strings.ToLower(intro), "exception ignored in", "atexit", "shutdownhook", "shutdown hook", "destroy method", "during shutdown")
}

// failedStep matches a line that says that a file or socket could not be had, and gives no reason.
var failedStep = mustCompile(`(?i)(?:(?:failed|unable) to|could not|cannot|can't|failed) (?:open|creat|writ|listen|bind|connect)(?:[^:]|:\S)*$`)

// firstOfCascade reads a server that logs an error in each layer and then aborts. It returns the one that the system gave it, if any.
func firstOfCascade(last failure, entries []entry) failure {
	aborts := !last.traced && last.end < len(entries) && isEcho(entries[last.end].text) && entries[last.start].level == failed
	if last.kind != "" || !aborts && !failedStep.MatchString(last.line) {
		return failure{}
	}
	for i := last.start - 1; i >= max(0, last.start-maxSteps); i-- {
		e := entries[i]
		f := e.failure(i)
		// No server goes on without its port, even if it only warns of that.
		if f.explain(); f.kind == AddressInUse || e.level >= failed && f.kind != "" && !f.kind.network() {
			return f
		}
		if e.level < failed && !isEcho(e.text) {
			break
		}
	}
	return failure{}
}
