// Package cli holds what the two programs' command lines share.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// Exit statuses.
const (
	failed     = 1
	wrongUsage = 2
)

// failure is an error in a command's work, as opposed to its command line.
type failure struct{ error }

// Work makes a cobra RunE. Any error from before it runs counts as wrong usage.
func Work(work func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if err := work(command.Context(), args); err != nil {
			return failure{err}
		}
		return nil
	}
}

// Main runs the command line, with a context that an interrupt ends, and exits.
func Main(root *cobra.Command) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, stop) // so that a second Ctrl-C ends it at once
	root.SilenceErrors, root.SilenceUsage = true, true
	command, err := root.ExecuteContextC(ctx)
	if err != nil && !errors.As(err, &failure{}) {
		fmt.Fprintf(os.Stderr, "%s: %v\nSee '%s --help'.\n", root.Name(), err, command.CommandPath())
		os.Exit(wrongUsage)
	}
	Exit(root.Name(), err)
}

// OutliveReaders keeps a reader that closes its pipe, such as grep -m1, from killing the program.
func OutliveReaders() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // ignoring it would pass on to children
}

// Exit ends the program, having reported err if there is one.
func Exit(program string, err error) {
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", program, err)
		os.Exit(failed)
	}
	os.Exit(0)
}
