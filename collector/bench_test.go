package collector_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"millisight/collector/render"
)

// BenchmarkDiagnose times the real program on simulated runs, from the raw data on disk.
func BenchmarkDiagnose(b *testing.B) {
	program := os.Getenv("MILLISIGHT_BIN")
	if program == "" {
		b.Skip("needs MILLISIGHT_BIN, the path of bin/millisight; make bench sets it")
	}
	for _, size := range []struct {
		name   string
		length time.Duration
	}{{"3min-2M-requests", 3 * time.Minute}, {"30min-20M-requests", 30 * time.Minute}} {
		b.Run(size.name, func(b *testing.B) {
			var faults []fault
			some, _ := everyFault(60 * ms)
			for at := 5 * time.Second; at < size.length; at += 10 * time.Second {
				f := some[len(faults)%len(some)]
				f.at = at
				faults = append(faults, f)
			}
			// Two million requests in three minutes, each with a request at two more tiers, and two calls.
			store := record(b, threeTiers(9, 2e6/180, size.length, faults...), nil)
			for b.Loop() {
				// A child's peak memory starts from its parent's, so a small process stands between.
				cmd := exec.Command("/usr/bin/time", "-f", "%M", program, "diagnose", "r", "--reanalyze", "--format", "json", "--data", store.Dir())
				var peak strings.Builder
				cmd.Stderr = &peak
				output, err := cmd.Output()
				check(b, err)
				var document render.Document
				check(b, json.Unmarshal(output, &document))
				kibibytes, err := strconv.ParseFloat(strings.TrimSpace(peak.String()), 64)
				check(b, err)
				b.ReportMetric(kibibytes*1024/1e6, "peak-MB")
				b.Logf("%d requests, %d of %d stalls found; target: 2 s and 500 MB for 3 minutes", document.Summary.Requests, len(document.Millibottlenecks), len(faults))
			}
		})
	}
}
