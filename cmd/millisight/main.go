// Millisight finds the stalls of 50 to 500 ms behind a service's latency tail.
package main

import (
	"os"

	"millisight/cmd/internal/cli"
	"millisight/runner/demo/service"
)

func main() {
	// The demo's tiers are copies of this program, and keep the default response to signals.
	if len(os.Args) > 1 && os.Args[1] == service.TierCommand {
		cli.Exit("millisight", service.RunTier(os.Args[2:]))
	}
	cli.Main(rootCommand())
}
