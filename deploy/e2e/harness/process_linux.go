package harness

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// dieWithParent keeps a test that panics or times out from leaving servers behind.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// FillDisk makes every write of the running program to a file fail, until free is called. It takes no root, as a
// small file system would. The error is "file too large" in place of "no space left on device".
func (p *Process) FillDisk() (free func()) {
	p.t.Helper()
	pid, before := p.Pid(), new(unix.Rlimit)
	Must(p.t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, before))
	Must(p.t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 0, Max: before.Max}, nil))
	return func() {
		if p.Running() && p.Pid() == pid {
			Must(p.t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, before, nil))
		}
	}
}
