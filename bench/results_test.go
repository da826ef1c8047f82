//go:build linux

package main

import (
	"encoding/xml"
	"math"
	"strings"
	"testing"
	"time"
)

func filled(u unit, t *target, rounds map[string][]float64) *row {
	r := newRow("a <case>", u, t)
	for column, values := range rounds {
		for _, v := range values {
			r.record(column, sample{value: v})
		}
	}
	return r
}

func TestRatioIsAgainstTheBetterRival(t *testing.T) {
	rounds := map[string][]float64{"chubby": {1, 60, 900}, "etcd": {10, 30}, "zookeeper": {240}}
	if r := filled(perSecond, lead(2), rounds); r.Ratio != 0.25 || *r.Met {
		t.Errorf("rates: ratio %v, met %v", r.Ratio, *r.Met)
	}
	rounds["chubby"] = []float64{5}
	if r := filled(milliseconds, lead(4), rounds); r.Ratio != 4 || !*r.Met {
		t.Errorf("times: ratio %v, met %v", r.Ratio, *r.Met)
	}
}

func TestTheFloorIsNoRival(t *testing.T) {
	r := filled(perSecond, nil, map[string][]float64{"chubby": {60}, "etcd": {20}, floor: {90}})
	if r.Ratio != 3 || r.ToFloor != 1.5 {
		t.Errorf("ratio %v, to the floor %v", r.Ratio, r.ToFloor)
	}
}

func TestProcessorTimeHasItsOwnBetterRival(t *testing.T) {
	r := newRow("a case", perSecond, nil)
	r.record("chubby", sample{value: 60, processor: 10})
	r.record("etcd", sample{value: 20, processor: 40})
	r.record("zookeeper", sample{value: 30, processor: 70})
	text := (&report{Rows: []*row{r}}).markdown()
	if r.Ratio != 2 || r.Processor.Ratio != 4 || !strings.Contains(text, "| 10 µs  | 40 µs | 70 µs     | 4x ") {
		t.Errorf("ratios %v and %v in\n%s", r.Ratio, r.Processor.Ratio, text)
	}
}

func TestALeadIsNotJudgedWithoutARival(t *testing.T) {
	if r := filled(perSecond, lead(2), map[string][]float64{"chubby": {9}}); r.Met != nil {
		t.Errorf("met is %v", *r.Met)
	}
}

func TestASystemThatDidNotFinishIsInNoRatio(t *testing.T) {
	r := filled(milliseconds, lead(2), map[string][]float64{"chubby": {10}, "etcd": {5}, "zookeeper": {30}})
	if r.record("etcd", sample{unfinished: true}); r.Ratio != 3 || !*r.Met || r.figureText("etcd") != unfinishedText {
		t.Errorf("a rival: ratio %v, met %v, shown as %q", r.Ratio, *r.Met, r.figureText("etcd"))
	}
	if r.record("chubby", sample{unfinished: true}); r.Ratio != 0 || *r.Met {
		t.Errorf("Chubby: ratio %v, met %v", r.Ratio, *r.Met)
	}
}

func TestNumber(t *testing.T) {
	for v, want := range map[float64]string{0: "0", 0.12345: "0.123", 999.7: "1,000", 1234567: "1,230,000", -123456: "-123,000"} {
		if got := number(v); got != want {
			t.Errorf("number(%v) = %s, want %s", v, got, want)
		}
	}
}

func TestChartKeepsTextAsText(t *testing.T) {
	var svg struct {
		Text []string `xml:"text"`
	}
	r := filled(perSecond, lead(2), map[string][]float64{"chubby": {9}, "etcd": {3}})
	if err := xml.Unmarshal([]byte(chart([]*row{r})), &svg); err != nil {
		t.Fatal(err)
	}
	if all := strings.Join(svg.Text, "|"); !strings.Contains(all, "a <case>") || !strings.HasSuffix(all, "|3x") {
		t.Errorf("the chart says %s", all)
	}
}

func TestDriveLeavesOutTheLeadInAndKeepsToTheLimit(t *testing.T) {
	calls := 0
	result := drive(1, 10, time.Duration(math.MaxInt64), func(int, int) { calls++ })
	if calls != 10 || len(result.times) != 6 {
		t.Errorf("%d calls, %d of them timed", calls, len(result.times))
	}
}
