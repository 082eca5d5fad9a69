package proto

import (
	"bytes"
	"flag"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// The same cases run every time, unless -rapid.seed asks for others.
func init() { _ = flag.Set("rapid.seed", "1") }

func wireExample() *Batch {
	const start, tick = Time(1_798_898_531_000_000_000), 50 * time.Millisecond
	web := Place{"app-1", "nginx"}
	return &Batch{
		Watermark: start,
		Series: []Series{{SeriesKey{web, "cpu", "core=0"}, []Point{
			{start, tick, 3}, {start.Add(tick), tick, 3}, {start.Add(3 * tick), 2 * tick, 0.5},
		}}},
		Spans: []Span{{Place: web, Peer: "tomcat", Kind: Call, ID: 7, Parent: 6, Weight: 1, Start: start + 5, Duration: 300, ReplyBytes: 9}},
		Open:  []Span{{Place: web, Outcome: Unfinished, Start: start + 1}},
	}
}

func encode(b *Batch) []byte {
	data, _ := b.AppendBinary(nil)
	return data
}

// sameBatch goes by the printed form, in which NaN equals itself, -0 differs from 0 and nil is empty.
func sameBatch(a, b *Batch) bool { return fmt.Sprintf("%+v", a) == fmt.Sprintf("%+v", b) }

func TestWireRoundTrip(t *testing.T) {
	name := rapid.OneOf(rapid.SampledFrom([]string{"", "a", "b"}), rapid.String())
	value := rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{
		0, math.Copysign(0, -1), 1, -7, math.NaN(), math.Inf(1), 1 << 63, -1 << 63, 1<<53 + 2,
	}))
	point := rapid.Custom(func(t *rapid.T) Point {
		return Point{Time(rapid.Int64().Draw(t, "time")), time.Duration(rapid.Int64().Draw(t, "interval")), value.Draw(t, "value")}
	})
	series := rapid.Custom(func(t *rapid.T) Series {
		key := SeriesKey{Place{name.Draw(t, "host"), name.Draw(t, "component")}, name.Draw(t, "metric"), name.Draw(t, "labels")}
		return Series{key, rapid.SliceOf(point).Draw(t, "points")}
	})
	span := rapid.Custom(func(t *rapid.T) Span {
		s := rapid.Make[Span]().Draw(t, "span")
		s.Host, s.Component, s.Peer = "h", name.Draw(t, "component"), name.Draw(t, "peer")
		return s
	})
	var got Batch // Reused, as a server would.
	rapid.Check(t, func(t *rapid.T) {
		want := &Batch{
			rapid.SliceOf(series).Draw(t, "series"), rapid.SliceOf(span).Draw(t, "spans"),
			rapid.SliceOf(span).Draw(t, "open"), Time(rapid.Int64().Draw(t, "watermark")),
		}
		if err := got.UnmarshalBinary(encode(want)); err != nil || !sameBatch(&got, want) {
			t.Fatalf("got %+v (error: %v)", got, err)
		}
	})
}

// Journals on disk and agents on other hosts rely on these bytes.
func TestWireVersion1IsFixed(t *testing.T) {
	const want = "0180f8d0f3daabfcf6310100056170702d3100056e67696e7800036370750006636f72653d30030780f8d0f3daabfcf63180c2d72f0600" +
		"0b80c2d72f80c2d72f000000000000e03f0107010001020006746f6d636174070000000000000006000000000000000aac02000000000000" +
		"0001000009010100020102000002000000000000000000000000"
	if got := fmt.Sprintf("%x", encode(wireExample())); got != want {
		t.Errorf("got %s", got)
	}
}

func TestWireSteadySamplesTakeOneByte(t *testing.T) {
	b := &Batch{Series: []Series{{}}}
	for i := range 100 {
		b.Series[0].Points = append(b.Series[0].Points, Point{Time(1e18 + i*50e6), 50e6, 42})
	}
	if size := len(encode(b)); size > 130 {
		t.Errorf("100 samples take %d bytes", size)
	}
}

func TestWireRefusesBadInput(t *testing.T) {
	data := encode(wireExample())
	bad := map[string]string{
		"\x02" + string(data[1:]):          "version 2",
		string(data) + "x":                 "1 bytes follow",
		"\x01\x00\xff\xff\xff\xff\x0f":     "cut short",
		"\x01\x00\x01\x09\x00\x00\x00\x00": "out of range",
	}
	for n := range data {
		bad[string(data[:n])] = "cut short"
	}
	for input, want := range bad {
		b := wireExample()
		if err := b.UnmarshalBinary([]byte(input)); err == nil || !strings.Contains(err.Error(), want) || !sameBatch(b, &Batch{}) {
			t.Errorf("%x: got %+v (error: %v), want %q", input, b, err, want)
		}
	}
}

func FuzzUnmarshalBinary(f *testing.F) {
	f.Add(encode(wireExample()))
	f.Add(encode(&Batch{}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second Batch
		if first.UnmarshalBinary(data) != nil {
			return
		}
		again := encode(&first)
		if err := second.UnmarshalBinary(again); err != nil || !bytes.Equal(encode(&second), again) {
			t.Fatalf("%+v came back as %+v (error: %v)", first, second, err)
		}
	})
}
