package render

import (
	"math"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
)

// maxLanes is how many of the most severe findings are marked above the charts.
const maxLanes = 24

func layoutCharts(p *page, r *analyze.Report) {
	s := r.Series
	if !p.roomy || len(s.Operations) == 0 {
		return
	}
	c := newCharts(s.Start, seconds(s.StepSeconds*float64(len(s.Operations))))
	for _, f := range fitting(p, r.Findings[:min(len(r.Findings), maxLanes)]) {
		c.Lanes = append(c.Lanes, lane{Label: f.Rule + ": " + f.Subject, Link: anchor(f.ID), Tone: tone(f.Severity), Path: marks(c, f.Timeline)})
	}
	perSecond := func(counts []int64) []float64 {
		return mapped(counts, func(n int64) float64 { return float64(n) / s.StepSeconds })
	}
	measured := func(ms float64) float64 {
		if ms == 0 {
			return math.NaN()
		}
		return ms
	}
	asRate := func(x float64) string { return rate(x).Text }
	c.plot("Operations", asRate, series{values: perSecond(s.Operations)})
	c.plot("Errors", asRate, series{values: perSecond(s.Errors)})
	c.plot("Latency", func(ms float64) string { return millis(ms).Text }, series{"p50", mapped(s.P50, measured)}, series{"p99", mapped(s.P99, measured)})
	c.plot("Open connections", func(n float64) string { return number(int64(n)) },
		series{values: mapped(s.OpenConnections, func(n int64) float64 { return float64(n) })})
	c.plot("New connections", asRate, series{values: perSecond(s.NewConnections)})
	c.plot("Logins", asRate, series{values: perSecond(s.Logins)})
	p.section("Traffic")
	p.add(block{Charts: c})
}

func marks(c *charts, timeline finding.Timeline) string {
	path, step := "", seconds(timeline.StepSeconds)
	for i, n := range timeline.Counts {
		if from := timeline.Start.Add(time.Duration(i) * step); n > 0 {
			path += c.box(from, from.Add(step))
		}
	}
	return path
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
