//go:build !linux

package harness

import "syscall"

// Only Linux can tie a child's life to its parent's.
func dieWithParent() *syscall.SysProcAttr { return nil }

// FillDisk fails the test: only Linux can change the limits of a running process.
func (p *Process) FillDisk() (free func()) {
	p.t.Fatalf("a full disk can be played only on Linux")
	return nil
}
