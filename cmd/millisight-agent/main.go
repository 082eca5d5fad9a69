// Millisight-agent observes a host and writes what it sees as Influx line protocol.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"millisight/agent"
	"millisight/agent/influx"
	"millisight/cmd/internal/cli"
)

func main() {
	config := agent.Config{
		Took: func(text string) { fmt.Fprintln(os.Stderr, "took", text) },
		Note: func(text string) { fmt.Fprintln(os.Stderr, text) },
	}
	command := &cobra.Command{
		Use:   "millisight-agent",
		Short: "Observe this host, and write samples and requests to standard output as Influx line protocol",
		Long: `Observe this host until interrupted, and write samples and requests to standard
output as Influx line protocol. With no component it samples the host and traces nothing.

` + cli.SelectorHelp,
		Example: "  sudo millisight-agent --component web=port:80 > web.lp",
		Args:    cobra.NoArgs,
		RunE: cli.Work(func(ctx context.Context, _ []string) error {
			observer, err := agent.Start(config)
			if err != nil {
				return err
			}
			defer observer.Close()
			if unmatched := observer.Unmatched(); unmatched != nil {
				config.Note(unmatched.Error() + "; waiting for it to start")
			}
			return observer.Run(ctx, influx.NewWriter(os.Stdout).Write)
		}),
	}
	cli.AgentFlags(command, &config)
	command.Flags().BoolVar(&config.Discover, "discover", false, "take every service that listens in this network namespace")
	cli.Main(command)
}
