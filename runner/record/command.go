package record

import (
	"context"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/term"
)

// A command that has been asked to end gets this long before it is killed.
const commandGrace = 5 * time.Second

func isTerminal(w io.Writer) bool {
	file, isFile := w.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

func (r *recording) startCommand(ctx context.Context) (wait func() error, err error) {
	command := r.Command
	err = r.agent.Launch(func() (int, error) {
		if err := command.Start(); err != nil {
			return 0, fmt.Errorf("start the command: %w", err)
		}
		return command.Process.Pid, nil
	})
	if err != nil {
		return nil, err
	}
	// The command has the terminal, and its output would tangle with a line that is redrawn.
	r.console.terminal = r.console.terminal && !isTerminal(command.Stdout)
	return func() error {
		exited := make(chan error, 1)
		go func() { exited <- command.Wait() }()
		select {
		case err := <-exited:
			// Ctrl-C reaches the command as well, and may end it first.
			if status, _ := command.ProcessState.Sys().(syscall.WaitStatus); err == nil || ctx.Err() != nil || status.Signal() == syscall.SIGINT {
				return nil
			}
			return fmt.Errorf("the command %s failed: %w", command.Args[0], err)
		case <-ctx.Done():
		}
		_ = command.Process.Signal(syscall.SIGTERM) // fails only if it has just exited
		kill := time.AfterFunc(commandGrace, func() { _ = command.Process.Kill() })
		defer kill.Stop()
		<-exited
		return nil
	}, nil
}
