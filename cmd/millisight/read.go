package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"millisight/collector"
	"millisight/collector/render"
	"millisight/perfdb"
	"millisight/perfdb/query"
)

// oneArgument says what the argument is, which a count does not.
func oneArgument(what string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("%s takes one argument, %s; it got %d", command.Name(), what, len(args))
		}
		return nil
	}
}

func warn(text any) { fmt.Fprintln(os.Stderr, "warning:", text) }

func (a *app) diagnoseCommand() *cobra.Command {
	var all, afresh bool
	command := &cobra.Command{
		Use:     "diagnose RUN",
		Short:   "List a run's millibottlenecks, worst first",
		Example: "  millisight diagnose latest\n  millisight diagnose before --all --format json",
		Args:    oneArgument(`a run's name or "latest"`),
		RunE: a.run(func(_ context.Context, store *perfdb.Store, args []string) error {
			diagnosis, err := collector.Diagnose(store, args[0], afresh)
			if err != nil {
				return err
			}
			return render.NewDocument(diagnosis, all).Write(os.Stdout, a.format)
		}),
	}
	command.Flags().BoolVar(&all, "all", false, "also list the saturations that delayed no request")
	command.Flags().BoolVar(&afresh, "reanalyze", false, "analyse the raw data again, and store the result")
	return command
}

func (a *app) queryCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "query SQL",
		Short: "Run read-only SQL over all runs",
		Long: `Run one SELECT, in DuckDB's SQL, over all runs. The relations are runs, samples,
requests, calls, messages, components, latency, queues, resources and
millibottlenecks. "describe requests" lists one's columns.`,
		Example: `  millisight query "select component, cause, count(*) from millibottlenecks where delayed > 0 group by all"
  millisight query --format csv "from latency join queues using (run, time) where vlrt > 0"`,
		Args: oneArgument("the SQL in quotes"),
		RunE: a.run(func(ctx context.Context, store *perfdb.Store, args []string) error {
			if err := collector.AnalyzeInterrupted(store); err != nil {
				warn(err)
			}
			rows, err := query.Run(ctx, store, args[0])
			if err != nil {
				return err
			}
			defer rows.Close()
			for _, warning := range rows.Warnings() {
				warn(warning)
			}
			err = render.Rows(os.Stdout, a.format, rows.Columns(), func(yield func([]any) bool) {
				for rows.Next() {
					if !yield(rows.Values()) {
						return
					}
				}
			})
			return errors.Join(err, rows.Err())
		}),
	}
}

func (a *app) runsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "runs",
		Short: "List the runs, oldest first",
		Args:  cobra.NoArgs,
		RunE: a.run(func(_ context.Context, store *perfdb.Store, _ []string) error {
			runs, err := store.Runs()
			if err != nil {
				return err
			}
			if len(runs) == 0 && a.format == render.Table {
				fmt.Fprintf(os.Stderr, "There are no runs in %s. Make one with 'millisight demo' or 'millisight record'.\n", store.Dir())
				return nil
			}
			for _, run := range runs {
				if run.Problem != "" {
					warn(run.Name + ": " + run.Problem)
				}
			}
			return render.Runs(os.Stdout, a.format, runs)
		}),
	}
	command.AddCommand(&cobra.Command{
		Use:     "delete RUN...",
		Aliases: []string{"rm"},
		Short:   "Delete runs for good",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.run(func(_ context.Context, store *perfdb.Store, names []string) (err error) {
			for _, name := range names {
				if run, unknown := store.Resolve(name); unknown == nil {
					name = run.Name
				}
				failed := store.Delete(name)
				if err = errors.Join(err, failed); failed == nil {
					fmt.Fprintln(os.Stderr, "deleted", name)
				}
			}
			return err
		}),
	})
	return command
}
