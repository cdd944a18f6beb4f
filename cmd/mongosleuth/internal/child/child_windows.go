package child

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/windows"
)

// prepare has cmd.exe run a batch file, such as npm.cmd. No signal needs passing on: Ctrl-C reaches every process of a console.
func prepare(cmd *exec.Cmd) (pass func(os.Signal), err error) {
	pass = func(os.Signal) {}
	if extension := strings.ToLower(filepath.Ext(cmd.Path)); extension != ".cmd" && extension != ".bat" {
		return pass, nil
	}
	line, err := batchLine(filepath.FromSlash(cmd.Path), cmd.Args[1:])
	if err != nil {
		return nil, err
	}
	system, err := windows.GetSystemDirectory()
	cmd.Path, cmd.SysProcAttr = filepath.Join(system, "cmd.exe"), &syscall.SysProcAttr{CmdLine: line}
	return pass, err
}
