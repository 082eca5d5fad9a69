package influx_test

import (
	"log"
	"os"
	"time"

	"millisight/agent/influx"
	"millisight/proto"
)

func ExampleWriter() {
	web := proto.Place{Host: "app-1", Component: "web"}
	held := proto.SeriesKey{Place: web, Metric: proto.MetricCPUHeld, Labels: proto.Labels("pid", "7", "process", "a, b=c\n")}
	err := influx.NewWriter(os.Stdout).Write(&proto.Batch{
		Series: []proto.Series{{SeriesKey: held, Points: []proto.Point{{Time: 50_000_000, Value: 98.5}}}},
		Spans:  []proto.Span{{Place: web, Start: 60_000_000, Duration: 3 * time.Millisecond, Weight: 1}, {Place: web, Kind: proto.Call}},
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// cpu,component=web,host=app-1,pid=7,process=a\,\ b\=c? held_pct=98.5 50000000
	// request,component=web,host=app-1 duration_ms=3,unread_ms=0,downstream_ms=0,weight=1 60000000
}
