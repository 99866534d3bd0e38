package harness

import "syscall"

// childAttributes gives a child its own process group, for Kill, and ends it if the test binary panics or times out.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
