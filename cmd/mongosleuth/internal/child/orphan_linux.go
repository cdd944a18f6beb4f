package child

import "syscall"

// dieWithParent passes on SIGKILL, which cannot be caught.
func dieWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }
