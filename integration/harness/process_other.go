//go:build !linux

package harness

import "syscall"

// childAttributes gives a child its own process group, for Kill.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}
