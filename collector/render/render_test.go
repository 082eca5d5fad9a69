package render

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"millisight/proto"
)

func TestHealthyIsSaidOnlyOfAnUnremarkableTail(t *testing.T) {
	seen := proto.Summary{Traffic: proto.Traffic{Requests: 10_000}, Tiers: []proto.Tier{{}}}
	for name, test := range map[string]struct {
		change  func(*proto.Summary)
		healthy bool
	}{
		"quick":            {func(*proto.Summary) {}, true},
		"slow by nature":   {func(s *proto.Summary) { s.Slow, s.Usual = 500, 500 }, true},
		"slow unexplained": {func(s *proto.Summary) { s.Slow = 50 }, false},
		"failing":          {func(s *proto.Summary) { s.Failed = 500 }, false},
		"stalled":          {func(s *proto.Summary) { s.Harmful = 1 }, false},
		"partly unseen":    {func(s *proto.Summary) { s.LostEvents = 1 }, false},
		"multiplexed":      {func(s *proto.Summary) { s.Requests = 0 }, false},
		"untraced":         {func(s *proto.Summary) { *s = proto.Summary{} }, false},
	} {
		summary := seen
		test.change(&summary)
		if text := verdict(&summary, 0); strings.Contains(text, "healthy") != test.healthy {
			t.Errorf("%s: %s", name, text)
		}
	}
}

func TestAnEpisodeIsShownOnce(t *testing.T) {
	var all []proto.Millibottleneck
	for i := range 5 {
		all = append(all, proto.Millibottleneck{
			ID: fmt.Sprint(i), Episode: "0", Start: time.Unix(int64(2*i), 0), Cause: proto.GC, Impact: proto.Impact{Delayed: 10},
		})
	}
	text := strings.Join(strings.Fields(findings(all)), " ")
	if strings.Count(text, "confidence") != 1 || !strings.Contains(text, "worst of 5") || !strings.Contains(text, "2.00 s apart, which delayed 50 requests") {
		t.Error(text)
	}
}
