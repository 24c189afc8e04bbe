package diagnose

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/crashlog"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// The exit codes of a process that was ended from outside.
const (
	exitKilled     = 137
	exitTerminated = 143
)

// exitedByItself reports whether the last error in the log can be taken for the reason that the run ended.
func (in *Input) exitedByItself() bool {
	return (in.Cause == event.AbnormalExit || in.Cause == event.ExitLoop) && in.End != nil && in.End.ExitCode != exitKilled && in.End.ExitCode != exitTerminated
}

// loggedKind returns the kind of error in the log, if that is why the container failed. A process that a probe had killed
// may have been logging harmless errors, so there only those count that no process goes on with.
func (in *Input) loggedKind() crashlog.Kind {
	kind := in.Log.Kind
	killedByProbe := in.Cause == event.LivenessProbeFailed || in.Cause == event.StartupProbeFailed
	if in.logIsCurrent || in.exitedByItself() || killedByProbe && (crippling(kind) || in.killedWhileWaiting()) {
		return kind
	}
	return ""
}

func crippling(kind crashlog.Kind) bool {
	return kind == crashlog.HeapExhausted || kind == crashlog.AddressInUse || kind == crashlog.DiskFull || kind == crashlog.Overloaded
}

// killedWhileWaiting reports whether a process had not yet opened its port, since a server refused its login or was seen to be down.
func (in *Input) killedWhileWaiting() bool {
	w, s := in.warning("Unhealthy"), in.service()
	down := s != nil && len(s.Backends) > 0 && !s.Backends[0].Ready // Those that are ready come first.
	return w != nil && strings.Contains(w.Message, "connection refused") && len(in.Log.Listening) == 0 && (down || in.Log.Kind == crashlog.LoginRefused)
}

// portDeclaredTwice stands in for a log that is lost. It takes a container that ends as it starts, beside one that runs and has its port.
func portDeclaredTwice(in *Input) *Result {
	// A JVM with little CPU takes minutes to get as far as its port.
	const slowStart = 3 * time.Minute
	if in.Container == nil || !in.exitedByItself() || in.End.ExitCode == 0 || in.End.LogPending || in.Log.Line != "" || len(in.Runs) == 0 || slices.Max(in.Runs) > slowStart {
		return nil
	}
	for i := range in.Pod.Containers {
		other := &in.Pod.Containers[i]
		if other == in.Container || !other.Running || other.StartedAt.After(in.End.FinishedAt) {
			continue
		}
		for _, port := range tcpPorts(in.Container) {
			if number := strconv.Itoa(port); slices.Contains(tcpPorts(other), port) {
				return found(event.PortInUse, in.workload(), number, "Containers "+in.Container.Name+" and "+other.Name+" both declare port "+number+
					", and only "+other.Name+" keeps running. The containers of a pod share their ports: give each its own.", in.edit()...)
			}
		}
	}
	return nil
}

// notStarted reads the runtime's error. Other files than the command can be missing or closed to it, such as a mount's.
func notStarted(in *Input) *Result {
	if in.Cause != event.StartFailed && in.Cause != event.ConfigInvalid {
		return nil
	}
	root := crashlog.Read(in.Message)
	ofCommand := root.Kind == crashlog.PermissionDenied && containsAny(in.Message, "exec: ", "exec ", "chdir to cwd")
	if root.Kind == crashlog.CommandNotFound || root.Kind == crashlog.ExecFormat || ofCommand {
		return processError(in, &root)
	}
	return nil
}

func loggedProcessError(in *Input) *Result {
	if in.loggedKind() == "" {
		return nil
	}
	if r := processError(in, &in.Log); r != nil {
		return r.fromLog()
	}
	return nil
}

func processError(in *Input, root *crashlog.RootError) *Result {
	self, address := in.workload(), root.Address.String()
	switch root.Kind { //nolint:exhaustive // The others are about a dependency.
	case crashlog.ExecFormat:
		if in.Container == nil {
			return nil
		}
		return found(event.WrongArchitecture, event.Culprit{Kind: event.KindImage, Name: in.Container.Image}, "",
			"The node cannot execute "+cmp.Or(root.Path, "the command")+". Build the image for the node's processor, or if that is a script, start it with a #! line.",
			showArchitectures)
	case crashlog.CommandNotFound:
		return found(event.CommandNotFound, self, root.Path,
			cmp.Or(root.Path, "The command")+", or the interpreter or a library that it needs, is not in the image. Correct the command or the image.")
	case crashlog.HeapExhausted:
		return found(event.HeapExhausted, self, "", "The program ran out of heap. Raise its runtime's own maximum within the container's limit, or find what grows.")
	case crashlog.AddressInUse:
		advice := "The containers of a pod share their ports, and with hostNetwork the node's: give each its own."
		return found(event.PortInUse, self, address, cmp.Or(prefixed("Port ", address), "Its port")+" is already in use. "+advice, in.edit()...)
	case crashlog.ReadOnlyFileSystem:
		return found(event.PermissionDenied, self, root.Path,
			"It writes to a read-only file system"+prefixed(" at ", root.Path)+". Mount a writable volume there, such as an emptyDir.", in.edit()...)
	case crashlog.PermissionDenied:
		if address != "" {
			return found(event.PermissionDenied, self, address, "Its user may not listen on port "+address+". Use a port above 1023.", in.edit()...)
		}
		if root.Path == "" {
			return found(event.PermissionDenied, self, "", "It is denied a file or a system call. Check the pod's runAsUser, fsGroup and capabilities.", in.edit()...)
		}
		return found(event.PermissionDenied, self, root.Path,
			"It is denied access to "+root.Path+". Check the file's owner and mode against the pod's runAsUser and fsGroup.", in.edit()...)
	case crashlog.DiskFull:
		return diskFull(in, root.Path)
	case crashlog.CertificateInvalid:
		return found(event.CertificateInvalid, self, address,
			"A certificate was refused"+prefixed(" on the connection to ", address)+". Check its dates and names, and that its issuer is trusted.")
	case crashlog.LoginRefused:
		return found(event.LoginRefused, self, address, cmp.Or(address, "A server")+" refuses its login. Check the user and password that the pod is given.")
	}
	return nil
}

// diskFull blames a claim only if the path lies in it. A relative path may lie anywhere.
func diskFull(in *Input, path string) *Result {
	var holder snapshot.ClaimMount
	if in.Container != nil {
		for _, mount := range in.Container.ClaimMounts {
			if strings.HasPrefix(path+"/", strings.TrimSuffix(mount.Path, "/")+"/") && len(mount.Path) > len(holder.Path) {
				holder = mount
			}
		}
	}
	if holder.Claim == "" {
		return found(event.DiskFull, in.workload(), path, "There is no space left"+prefixed(" for ", path)+". Free some, or enlarge the volume.")
	}
	claim := in.object("PersistentVolumeClaim", holder.Claim)
	return found(event.DiskFull, claim, path, "Claim "+claim.Name+" has no space left for "+path+". Free some, or raise its storage request.", on(claim, "edit"))
}

func unhandledError(in *Input) *Result {
	if !in.exitedByItself() || !in.Log.Unhandled {
		return nil
	}
	r := found(event.UnhandledError, in.workload(), in.Log.Fingerprint, "The program ended with an error that it does not handle: "+in.Log.Line).fromLog()
	if in.Container != nil {
		r.Image = in.Container.Image
	}
	return r
}
