package render

import (
	"fmt"
	"math"
	"strings"
	"time"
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
