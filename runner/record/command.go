package record

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"millisight/runner/fault/process"
)

// A command that has been asked to end gets this long before it is killed.
const commandGrace = 5 * time.Second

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
	r.console.shared = true
	return func() error {
		defer context.AfterFunc(ctx, func() {
			// A shell passes no signal on, so its children get their own. These fail only for one that has exited.
			tree, _ := process.Tree(command.Process.Pid)
			for _, pid := range tree {
				_ = syscall.Kill(pid, syscall.SIGTERM)
			}
			time.AfterFunc(commandGrace, func() { _ = command.Process.Kill() })
		})()
		err := command.Wait()
		// Ctrl-C reaches the command as well, and may end it before ctx.
		status, _ := command.ProcessState.Sys().(syscall.WaitStatus)
		if asked := ctx.Err() != nil || status.Signal() == syscall.SIGINT; err != nil && !asked {
			return fmt.Errorf("the command %s failed: %w", command.Args[0], err)
		}
		return nil
	}, nil
}
