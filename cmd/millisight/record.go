package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"millisight/cmd/internal/cli"
	"millisight/collector"
	"millisight/collector/render"
	"millisight/perfdb"
	"millisight/runner/demo"
	"millisight/runner/record"
)

func (a *app) recordCommand() *cobra.Command {
	config := record.Config{Console: os.Stderr}
	command := &cobra.Command{
		Use:   "record [flags] [-- COMMAND...]",
		Short: "Record this host, then diagnose",
		Long: `Record this host until the command ends, the duration passes or Ctrl-C, then diagnose.

` + cli.SelectorHelp + `

With no --component, record takes the command's processes and the local services
that they reach or, with no command, the services listening in its network namespace.

Tracing requests needs root, or CAP_BPF and CAP_PERFMON. Without them, record samples.`,
		Example: `  sudo millisight record --duration 1m
  sudo millisight record -- wrk -d 30s http://localhost:8080/
  sudo millisight record --run before --component web=port:80 --component db=unit:mariadb`,
		PreRunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("duration") && config.Duration <= 0 {
				return fmt.Errorf("the duration must be above zero, not %v", config.Duration)
			}
			return checkRunFlag(command, config.Name)
		},
		RunE: a.run(func(ctx context.Context, store *perfdb.Store, args []string) error {
			if config.Store = store; len(args) > 0 {
				config.Command = exec.Command(args[0], args[1:]...)
				config.Command.Stdin, config.Command.Stdout, config.Command.Stderr = os.Stdin, os.Stdout, os.Stderr
				if a.format != render.Table {
					config.Command.Stdout = os.Stderr // so that a program can read the results
				}
				if err := config.Command.Err; err != nil {
					return fmt.Errorf("start the command: %w", err)
				}
			}
			cli.OutliveReaders()
			name, err := record.Run(ctx, config)
			return errors.Join(err, a.conclude(store, name, nil))
		}),
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&config.Name, "run", "", "`name` of the run (default the date and time)")
	cli.AgentFlags(command, &config.Agent)
	flags.DurationVar(&config.Duration, "duration", 0, "stop after this long, such as 90s or 5m")
	return command
}

func (a *app) demoCommand() *cobra.Command {
	var name string
	command := &cobra.Command{
		Use:   "demo",
		Short: "Record a built-in service with injected stalls, and show the diagnosis beside the truth",
		Long: `Start a three-tier service on loopback, stall it while it is under load, and print the
diagnosis beside what was done to it. It takes about 20 s and keeps the run.
Without root, the tiers report their own requests in place of eBPF.`,
		Args:    cobra.NoArgs,
		PreRunE: func(command *cobra.Command, _ []string) error { return checkRunFlag(command, name) },
		RunE: a.run(func(ctx context.Context, store *perfdb.Store, _ []string) error {
			cli.OutliveReaders()
			name, injected, err := demo.Run(ctx, store, name, os.Stderr)
			return errors.Join(err, a.conclude(store, name, injected))
		}),
	}
	command.Flags().StringVar(&name, "run", "", "`name` of the run (default demo and the date and time)")
	return command
}

func checkRunFlag(command *cobra.Command, name string) error {
	if !command.Flags().Changed("run") {
		return nil
	}
	return perfdb.CheckName(name)
}

// conclude prints the diagnosis of a run that has just been made, if one was.
func (a *app) conclude(store *perfdb.Store, name string, injected []render.Injected) error {
	if name == "" {
		return nil
	}
	diagnosis, err := collector.Diagnose(store, name, false)
	if err != nil {
		return err
	}
	document := render.NewDocument(diagnosis, false)
	document.Injected = injected
	fmt.Fprintln(os.Stderr)
	err = document.Write(os.Stdout, a.format)
	fmt.Fprintf(os.Stderr, "\nThe run is kept in %s.\n", diagnosis.Run.Dir)
	return err
}
