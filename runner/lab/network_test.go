//go:build integration && linux

package lab_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"millisight/proto"
	"millisight/runner/lab"
)

// nginx listens on 0.0.0.0 and on [::], with a queue for each.
func TestOverflowAtADualStackEntry(t *testing.T) {
	nginx := lab.StartNginx(t, lab.NginxConfig{Backlog: 8})
	m := newMillisight(t)
	recording := m.record(nginx)
	config := getting(nginx.URL("/"))
	config.ConnectionPerRequest = true
	finish := startLoad(t, config)
	stalls := []stall{stopped(nginx, stallLength)}
	injectAll(t, stalls)
	client := finish()
	recording.stop()
	if len(client.Lasting(proto.IsVLRT)) == 0 {
		t.Error("no queue overflowed, so the test is at fault")
	}
	evidence{stalls: stalls, client: client, findings: m.diagnose().Findings}.judge(t)
}

func TestLostPacketsAreTheNetworks(t *testing.T) {
	nginx, app := startFront(t, lab.ServiceConfig{})
	nft := func(rules string) {
		if output, err := exec.Command(lab.Need(t, "nftables", "/usr/sbin/nft"), rules).CombinedOutput(); err != nil {
			t.Fatalf("nft: %v: %s", err, output)
		}
	}
	nft("add table inet loss; add chain inet loss input { type filter hook input priority 0; }")
	t.Cleanup(func() { nft("delete table inet loss") })
	m := newMillisight(t)
	recording := m.record(nginx, app)
	finish := startLoad(t, getting(nginx.URL("/")))
	time.Sleep(settling)
	loss := stall{}
	loss.Start = time.Now()
	nft(fmt.Sprintf("add rule inet loss input tcp dport %d drop", app.Port))
	time.Sleep(stallLength)
	nft("flush chain inet loss input")
	loss.End = time.Now()
	time.Sleep(recovery)
	client := finish()
	recording.stop()

	found := slices.DeleteFunc(m.diagnose().Findings, func(f proto.Millibottleneck) bool { return !loss.overlaps(f) })
	if len(found) != 1 || found[0].Location != proto.InNetwork || found[0].Component != app.Name || found[0].Cause != proto.PacketLoss ||
		found[0].Impact.VLRT != int64(len(client.During(loss.Start, loss.End).Lasting(proto.IsVLRT))) {
		t.Error(evidence{client: client, findings: found})
	}
}

// A Unix socket closes unseen, and the kernel soon gives its memory to the next.
func TestAUnixConnectionForEachRequest(t *testing.T) {
	app := lab.StartService(t, lab.ServiceConfig{Name: "app"}).Server
	lab.Check(t, os.Chmod(app.Socket, 0o666)) // nginx's worker is not root
	nginx := lab.StartNginx(t, lab.NginxConfig{Upstream: app, Unix: true})
	m := newMillisight(t)
	recording := m.record(nginx, app)
	finish := startLoad(t, getting(nginx.URL("/")))
	stalls := []stall{stopped(app, stallLength)}
	injectAll(t, stalls)
	client := finish()
	recording.stop()
	evidence{stalls: stalls, client: client, findings: m.diagnose().Findings}.judge(t)

	var rows []struct {
		Joined  int
		Longest float64
	}
	m.decode(&rows, "query", "select count(c.id) as joined, max(r.duration_ms) as longest from requests r left join calls c using (id) where r.component = 'app'")
	if got := rows[0]; got.Joined != len(client) || got.Longest > proto.Milliseconds(client.Quantile(1)+window) || m.requestCounts()["app"] != int64(len(client)) {
		t.Errorf("of %d requests, the longest %v, app has %d: %+v", len(client), client.Quantile(1), m.requestCounts()["app"], got)
	}
}
