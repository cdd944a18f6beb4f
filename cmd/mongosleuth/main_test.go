package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"mongosleuth": main, "suite": suite})
}

func TestScripts(t *testing.T) { runScripts(t, "testdata/script") }

// runScripts runs a folder of scripts. In them, $ROOT is the top of the
// repository and $CORPUS its recordings.
func runScripts(t *testing.T, dir string) {
	t.Helper()
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:                 dir,
		RequireExplicitExec: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"server": scriptServer, "deadserver": scriptDeadServer, "status": scriptStatus,
		},
		Setup: func(env *testscript.Env) error {
			env.Setenv("ROOT", root)
			// Reports wrap their lines, so the paths in them must not depend on where the repository is.
			env.Setenv("CORPUS", "corpus")
			return os.CopyFS(filepath.Join(env.WorkDir, "corpus"), os.DirFS(filepath.Join(root, "testdata", "corpus")))
		},
	})
}

// scriptStatus is "status N PROGRAM ARGS...": exec, expecting exit status N.
func scriptStatus(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: status N PROGRAM ARGS...")
	}
	got := 0
	var exit *exec.ExitError
	if err := ts.Exec(args[1], args[2:]...); errors.As(err, &exit) {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("exit status %d, want %s", got, args[0])
	}
}
