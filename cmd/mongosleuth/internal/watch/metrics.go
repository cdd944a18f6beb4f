package watch

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
)

// Drops counts what a live capture did not record.
type Drops struct {
	// Kernel counts packets for which the kernel had no room.
	Kernel int64
	// Backlog counts messages for which the proxy had no room, because the output was slow.
	Backlog int64
	// Output counts packets that could not be written.
	Output int64
}

func (w *Watcher) serveMetrics(ctx context.Context) error {
	address := w.options.Metrics
	if port := strings.TrimPrefix(address, ":"); !strings.Contains(port, ":") {
		address = "127.0.0.1:" + port
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", w.metrics(w.options.Drops))
	server := &http.Server{Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	w.work.Go(func() { _ = server.Serve(listener) })
	w.options.Report.Inform(fmt.Sprintf("metrics at http://%s/metrics", listener.Addr()))
	return nil
}

// metrics serves the Watcher's figures to Prometheus. drops is nil if the traffic is captured elsewhere.
func (w *Watcher) metrics(drops func() Drops) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		report := w.report()
		collectFindings(out, report)
		collectTraffic(out, report)
		if drops != nil {
			const help = "Packets (kernel, output) or messages (backlog) not recorded."
			d := drops()
			for cause, n := range map[string]int64{"kernel": d.Kernel, "backlog": d.Backlog, "output": d.Output} {
				counter(out, "capture_dropped_total", n, help, prometheus.Labels{"cause": cause})
			}
		}
	}))
	// Each scrape pauses the rules while it makes a report.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}

func collectFindings(out chan<- prometheus.Metric, report *analyze.Report) {
	for _, status := range report.Rules {
		found := map[finding.Severity]int64{finding.Info: 0, finding.Warning: 0, finding.Error: 0}
		var cases, last, checked int64
		for _, f := range report.Findings {
			if f.Rule == status.Rule && !f.Accepted {
				found[f.Severity]++
				cases, last = cases+f.Count, max(last, f.Last.Unix())
			}
		}
		for severity, n := range found {
			labels := prometheus.Labels{"rule": status.Rule, "severity": string(severity)}
			gauge(out, "findings", n, "Findings since the start, other than accepted ones.", labels)
		}
		if status.Status == analyze.Checked {
			checked = 1
		}
		labels := prometheus.Labels{"rule": status.Rule}
		gauge(out, "finding_cases", cases, "Cases in those findings, in the rule's own unit.", labels)
		gauge(out, "finding_last_case_timestamp_seconds", last, "Time of the rule's latest case, or 0.", labels)
		gauge(out, "rule_checked", checked, "1 if the traffic let the rule be checked in full.", labels)
	}
}

func collectTraffic(out chan<- prometheus.Metric, report *analyze.Report) {
	var total analyze.Activity
	for _, server := range report.Servers {
		total.NewConnections += server.NewConnections
		total.Logins += server.Logins
		total.FailedLogins += server.FailedLogins
		total.Operations += server.Operations
		total.Errors += server.Errors
	}
	counter(out, "connections_opened_total", total.NewConnections, "Connections opened to the servers.", nil)
	counter(out, "logins_total", total.Logins, "Logins.", nil)
	counter(out, "failed_logins_total", total.FailedLogins, "Logins that were refused.", nil)
	counter(out, "operations_total", total.Operations, "Requests.", nil)
	counter(out, "operation_errors_total", total.Errors, "Replies with an error.", nil)
	counter(out, "packets_total", report.Capture.Packets, "Packets read.", nil)
	gauge(out, "last_packet_timestamp_seconds", max(0, report.Capture.End.Unix()), "Time of the latest packet, or 0.", nil)
	gauge(out, "warnings", int64(len(report.Warnings)), "Kinds of damage or overflow that the report warns of.", nil)
}

var counter, gauge = sender(prometheus.CounterValue), sender(prometheus.GaugeValue)

// sender returns what sends a metric of one type. No label may take its value from the traffic, so that the number of series is fixed.
func sender(kind prometheus.ValueType) func(out chan<- prometheus.Metric, name string, value int64, help string, labels prometheus.Labels) {
	return func(out chan<- prometheus.Metric, name string, value int64, help string, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("mongosleuth_"+name, help, nil, labels), kind, float64(value))
	}
}
