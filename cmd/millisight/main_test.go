package main

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"millisight/perfdb/storetest"
)

var update = flag.Bool("update", false, "rewrite the expected output in the scripts")

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"millisight": main}) }

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", UpdateScripts: *update,
		Setup: func(env *testscript.Env) error {
			env.Setenv("MILLISIGHT_DATA", env.WorkDir+"/data")
			env.Setenv("TZ", "UTC")
			env.Setenv("TEST_PID", strconv.Itoa(os.Getpid()))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// example NAME stores a small run with one finding.
			"example": func(script *testscript.TestScript, _ bool, args []string) {
				storetest.Record(t, storetest.Open(t, script.Getenv("MILLISIGHT_DATA")), args[0], storetest.Summary())
			},
			// status N ARGS... runs millisight, and wants that exit status.
			"status": func(script *testscript.TestScript, _ bool, args []string) {
				status := 0
				if exit, exited := errors.AsType[*exec.ExitError](script.Exec("millisight", args[1:]...)); exited {
					status = exit.ExitCode()
				}
				if strconv.Itoa(status) != args[0] {
					script.Fatalf("exit status %d, want %s", status, args[0])
				}
			},
		},
	})
}
