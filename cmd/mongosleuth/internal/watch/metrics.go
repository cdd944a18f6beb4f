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

// No label takes its value from the traffic, so the number of series is fixed.
var (
	findingsDesc    = describe("findings", "Findings since the start, other than accepted ones.", "rule", "severity")
	casesDesc       = describe("finding_cases", "Cases in those findings, in the rule's own unit.", "rule")
	lastCaseDesc    = describe("finding_last_case_timestamp_seconds", "Time of the rule's latest case, or 0.", "rule")
	checkedDesc     = describe("rule_checked", "1 if the traffic let the rule be checked in full.", "rule")
	connectionsDesc = describe("connections_opened_total", "Connections opened to the servers.")
	loginsDesc      = describe("logins_total", "Logins.")
	badLoginsDesc   = describe("failed_logins_total", "Logins that were refused.")
	operationsDesc  = describe("operations_total", "Requests.")
	errorsDesc      = describe("operation_errors_total", "Replies with an error.")
	packetsDesc     = describe("packets_total", "Packets read.")
	lastPacketDesc  = describe("last_packet_timestamp_seconds", "Time of the latest packet, or 0.")
	warningsDesc    = describe("warnings", "Kinds of damage or overflow that the report warns of.")
	dropsDesc       = describe("capture_dropped_total", "Packets (kernel, output) or messages (backlog) not recorded.", "cause")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("mongosleuth_"+name, help, labels, nil)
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
			d := drops()
			counter(out, dropsDesc, d.Kernel, "kernel")
			counter(out, dropsDesc, d.Backlog, "backlog")
			counter(out, dropsDesc, d.Output, "output")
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
			gauge(out, findingsDesc, n, status.Rule, string(severity))
		}
		if status.Status == analyze.Checked {
			checked = 1
		}
		gauge(out, casesDesc, cases, status.Rule)
		gauge(out, lastCaseDesc, last, status.Rule)
		gauge(out, checkedDesc, checked, status.Rule)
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
	counter(out, connectionsDesc, total.NewConnections)
	counter(out, loginsDesc, total.Logins)
	counter(out, badLoginsDesc, total.FailedLogins)
	counter(out, operationsDesc, total.Operations)
	counter(out, errorsDesc, total.Errors)
	counter(out, packetsDesc, report.Capture.Packets)
	gauge(out, lastPacketDesc, max(0, report.Capture.End.Unix()))
	gauge(out, warningsDesc, int64(len(report.Warnings)))
}

func counter(out chan<- prometheus.Metric, desc *prometheus.Desc, value int64, labels ...string) {
	out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...)
}

func gauge(out chan<- prometheus.Metric, desc *prometheus.Desc, value int64, labels ...string) {
	out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
}
