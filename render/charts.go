package render

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Charts are drawn in a box of this size, which the browser stretches.
const chartWidth, chartHeight = 1000, 100

// charts is a stack of charts on one time axis.
type charts struct {
	start time.Time
	span  time.Duration
	Lanes []lane
	Plots []plot
	Ticks []string
}

// lane is one finding's place on the axis.
type lane struct {
	Label, Link string
	Tone        tone
	// Path has a box for each stretch of time in which it occurred.
	Path string
}

type plot struct {
	Title, Top string
	Lines      []line
}

type line struct{ Name, Path string }

// series is one value per step of the axis. NaN is a step without one.
type series struct {
	name   string
	values []float64
}

func newCharts(start time.Time, span time.Duration) *charts {
	layout := time.TimeOnly
	switch {
	case span > 24*time.Hour:
		layout = "Jan 2 15:04"
	case span < 8*time.Second:
		layout = "15:04:05.00"
	}
	c := &charts{start: start, span: span}
	for quarter := range time.Duration(5) {
		c.Ticks = append(c.Ticks, start.Add(span/4*quarter).UTC().Format(layout))
	}
	return c
}

// box is the path that marks a stretch of time in a lane.
func (c *charts) box(from, to time.Time) string {
	const thinnest = 3
	x := func(t time.Time) float64 { return min(max(float64(t.Sub(c.start))/float64(c.span), 0), 1) * chartWidth }
	width := max(x(to)-x(from), thinnest)
	return fmt.Sprintf("M%.1f 0h%.1fv%dh-%.1fz", min(x(from), chartWidth-width), width, chartHeight, width)
}

// plot adds a chart of step lines that share a scale.
func (c *charts) plot(title string, label func(float64) string, all ...series) {
	top := 0.0
	for _, s := range all {
		for _, v := range s.values {
			if v > top {
				top = v
			}
		}
	}
	p := plot{Title: title, Top: label(top)}
	for _, s := range all {
		p.Lines = append(p.Lines, line{s.name, stepPath(s.values, top)})
	}
	c.Plots = append(c.Plots, p)
}

func stepPath(values []float64, top float64) string {
	var path strings.Builder
	step := chartWidth / float64(len(values))
	for i, v := range values {
		y := float64(chartHeight)
		if v > 0 {
			y -= v / top * chartHeight
		}
		switch {
		case math.IsNaN(v):
		case i == 0 || math.IsNaN(values[i-1]):
			fmt.Fprintf(&path, "M%.1f %.1fH%.1f", float64(i)*step, y, float64(i+1)*step)
		default:
			fmt.Fprintf(&path, "V%.1fH%.1f", y, float64(i+1)*step)
		}
	}
	return path.String()
}

// maxLanes is how many of the most severe findings are marked above the charts.
const maxLanes = 24

func layoutCharts(p *page, r *analyze.Report) {
	s := r.Series
	if !p.roomy || len(s.Operations) == 0 {
		return
	}
	c := newCharts(s.Start, words.Seconds(s.StepSeconds*float64(len(s.Operations))))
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
	path, step := "", words.Seconds(timeline.StepSeconds)
	for i, n := range timeline.Counts {
		if from := timeline.Start.Add(time.Duration(i) * step); n > 0 {
			path += c.box(from, from.Add(step))
		}
	}
	return path
}
