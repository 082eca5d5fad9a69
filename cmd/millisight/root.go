package main

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"millisight/cmd/internal/cli"
	"millisight/collector/render"
	"millisight/perfdb"
)

// app holds the flags that every command takes.
type app struct {
	data   string
	format render.Format
}

func rootCommand() *cobra.Command {
	a := &app{format: render.Table}
	root := &cobra.Command{
		Use:   "millisight",
		Short: "Find the stalls of 50 to 500 ms behind a service's latency tail",
		Long: `Millisight finds millibottlenecks: stalls of 50 to 500 ms that one-second monitoring
hides. It says which component stalled, when, why, and which requests it hurt.`,
		Example: `  millisight demo
  sudo millisight record --duration 1m
  sudo millisight diagnose latest`,
	}
	root.PersistentFlags().StringVar(&a.data, "data", "", "`directory` of the runs (default $MILLISIGHT_DATA, or "+perfdb.DefaultDir()+")")
	root.PersistentFlags().Var(&a.format, "format", "how to print results")
	root.AddCommand(a.demoCommand(), a.recordCommand(), a.runsCommand(), a.diagnoseCommand(), a.queryCommand())
	return root
}

// run opens the store for a command's work.
func (a *app) run(work func(ctx context.Context, store *perfdb.Store, args []string) error) func(*cobra.Command, []string) error {
	return cli.Work(func(ctx context.Context, args []string) error {
		store, err := perfdb.Open(cmp.Or(a.data, os.Getenv("MILLISIGHT_DATA"), perfdb.DefaultDir()))
		if err != nil {
			return err
		}
		return work(ctx, store, args)
	})
}
