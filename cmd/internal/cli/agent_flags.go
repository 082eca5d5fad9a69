package cli

import (
	"time"

	"github.com/spf13/cobra"

	"millisight/agent"
	"millisight/agent/target"
)

// SelectorHelp explains --component.
const SelectorHelp = `A selector is port:8080 (whoever listens there), pid:123, comm:nginx, cgroup:PATH,
unit:NAME or container:ID. It covers children and follows restarts.`

// AgentFlags adds the flags that say what an agent observes.
func AgentFlags(command *cobra.Command, config *agent.Config) {
	flags := command.Flags()
	flags.Func("component", "a component to observe, as `NAME=SELECTOR`; may be repeated", func(text string) error {
		spec, err := target.ParseSpec(text)
		config.Specs = append(config.Specs, spec)
		return err
	})
	config.Interval = agent.DefaultInterval
	flags.Func("interval", "`time` between samples, from 10ms to 1s (default 50ms)", func(text string) (err error) {
		if config.Interval, err = time.ParseDuration(text); err != nil {
			return err
		}
		return agent.CheckInterval(config.Interval)
	})
	flags.BoolVar(&config.NoTracing, "no-tracing", false, "only sample; leave requests alone")
}
