package render

import (
	"math"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

const (
	// maxLanes is how many of the most severe findings are marked above a stack of charts.
	maxLanes = 24
	// maxServerCharts is how many servers get charts of their own.
	maxServerCharts = 12
)

// layoutCharts draws all the traffic, and then each server's, on one time axis.
func layoutCharts(p *page, r *analyze.Report) {
	s := &r.Series
	if len(s.Operations) == 0 {
		return
	}
	c := chartsUnder(p, s, r.Findings)
	c.plot("Operations", asRate, series{values: perSecond(s, s.Operations)})
	c.plot("Errors", asRate, series{values: perSecond(s, s.Errors)})
	c.plot("Latency", asMillis, series{"p50", measured(s.P50)}, series{"p99", measured(s.P99)})
	c.plot("Open connections", func(n float64) string { return number(int64(n)) },
		series{values: mapped(s.OpenConnections, func(n int64) float64 { return float64(n) })})
	c.plot("New connections", asRate, series{values: perSecond(s, s.NewConnections)})
	c.plot("Logins", asRate, series{values: perSecond(s, s.Logins)})
	p.section("Traffic")
	p.add(block{Charts: c})
	layoutServerCharts(p, r)
}

// layoutServerCharts prefers the servers that findings name to the busiest.
func layoutServerCharts(p *page, r *analyze.Report) {
	s, byServer := &r.Series, map[string][]finding.Finding{}
	for _, f := range r.Findings {
		byServer[f.Server] = append(byServer[f.Server], f)
	}
	servers := slices.Clone(s.Servers)
	slices.SortStableFunc(servers, func(a, b analyze.ServerSeries) int {
		return min(len(byServer[b.Address]), 1) - min(len(byServer[a.Address]), 1)
	})
	shown := fitting(p, atMost(maxServerCharts, servers))
	for _, server := range shown {
		c := chartsUnder(p, s, byServer[server.Address])
		c.plot("Operations", asRate, series{"all", perSecond(s, server.Operations)}, series{"failed", perSecond(s, server.Errors)})
		c.plot("Latency", asMillis, series{"mean", measured(server.Mean)}, series{"longest", measured(server.Max)},
			series{"network", measured(server.Network)})
		p.section("Server " + server.Address + describeServer(r.Servers, server.Address))
		p.add(block{Charts: c})
	}
	p.more(len(servers) - len(shown))
}

func describeServer(servers []analyze.Server, address string) string {
	i := slices.IndexFunc(servers, func(s analyze.Server) bool { return s.Address == address })
	if i < 0 || servers[i].Role == "" {
		return ""
	}
	return ", last seen as " + words.Join(" of ", servers[i].Role, servers[i].ReplicaSet)
}

// chartsUnder begins a stack of charts with a lane for each finding.
func chartsUnder(p *page, s *analyze.Series, findings []finding.Finding) *charts {
	c := newCharts(s.Start, words.Seconds(s.StepSeconds*float64(len(s.Operations))))
	for _, f := range fitting(p, atMost(maxLanes, findings)) {
		c.Lanes = append(c.Lanes, lane{Label: f.Rule + ": " + f.Subject, Link: anchor(f.ID), Tone: tone(f.Severity), Path: marks(c, &f)})
	}
	return c
}

func marks(c *charts, f *finding.Finding) string {
	if slices.Contains(stretches, f.Unit) && f.Count == 1 {
		return c.box(f.First, f.Last)
	}
	path, step := "", words.Seconds(f.Timeline.StepSeconds)
	for i, n := range f.Timeline.Counts {
		if from := f.Timeline.Start.Add(time.Duration(i) * step); n > 0 {
			path += c.box(from, from.Add(step))
		}
	}
	return path
}

func perSecond(s *analyze.Series, counts []int64) []float64 {
	return mapped(counts, func(n int64) float64 { return float64(n) / s.StepSeconds })
}

// measured leaves a hole for each step without a latency.
func measured(latencies []float64) []float64 {
	return mapped(latencies, func(ms float64) float64 {
		if ms == 0 {
			return math.NaN()
		}
		return ms
	})
}

func asRate(perSecond float64) string { return rate(perSecond).Text }

func asMillis(ms float64) string { return millis(ms).Text }
