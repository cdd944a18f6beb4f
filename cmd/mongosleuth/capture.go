package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/recording"
)

type captureCommand struct {
	job         recording.Job
	certificate certificateFlags
	analyze     bool
	watch       watchFlags
	rules       ruleFlags
	report      outputFlags
}

func newCaptureCommand() *cobra.Command {
	c := &captureCommand{}
	cmd := &cobra.Command{
		Use:   "capture (-i INTERFACE | --listen ADDR --upstream URI) -w FILE",
		Short: "Record MongoDB traffic from an interface, or as a proxy",
		Long: `Record MongoDB traffic as pcapng, until Ctrl-C or --duration.

-i captures packets as they are. It needs Linux and the capability CAP_NET_RAW.

--listen runs a proxy, on any system and without privileges. It speaks TLS to
either side, keeps drivers on it across a replica set, and writes plain text
with login payloads and passwords blanked.
--upstream takes mongodb://, mongodb+srv://, or env:NAME for the URI in a variable.

Rotated files are named NAME-000001.pcapng and so on. --keep-on rotates ten files
of 100MB unless told otherwise, and keeps nothing for an accepted finding.
If the file could not be written in full, the exit status is 2.

A capture holds your data, unless --redact replaces it with pseudonyms before
anything is written. Files are readable by their owner only.`,
		Example: `  sudo mongosleuth capture -i any -w incident.pcapng --duration 10m
  sudo mongosleuth capture -i eth0 --port 27017 -w - | mongosleuth analyze -
  mongosleuth capture --listen 27100 --upstream mongodb+srv://cluster0.example.net -w app.pcapng
  sudo mongosleuth capture -i any -w ring/mongo.pcapng --rotate-size 100MB --max-files 10
  sudo mongosleuth capture -i any -w ring/mongo.pcapng --keep-on warning --metrics 9217`,
		Args: cobra.NoArgs,
		RunE: c.run,
	}
	flags, job := cmd.Flags(), &c.job
	flags.SortFlags = false
	flags.StringVarP(&job.Interface, "interface", "i", "", "capture on this network `INTERFACE`, or on any")
	flags.Func("port", "with -i, capture this `PORT` (repeatable; default 27017,27018,27019)", portList(&job.Ports))
	flags.StringVar(&job.Proxy.Listen, "listen", "", "be a proxy on `ADDR`: HOST:PORT, or a PORT on loopback")
	flags.StringVar(&job.Proxy.Upstream, "upstream", "", "`URI` of the deployment behind the proxy, with its TLS options")
	c.certificate.register(cmd, "speak TLS to the proxy's clients, with the certificate in this PEM `FILE`")
	flags.StringVar(&job.Proxy.Advertise, "advertise", "", "`HOST` by which clients reach the proxy, if not that of --listen")

	c.report.registerCapture(cmd, &job.Capture, "write the capture to `FILE`, or to standard output for -")
	flags.Lookup("force").Usage = "overwrite the file, or take over an earlier run's rotated files"
	flags.DurationVar(&job.Duration, "duration", 0, "stop after this `DURATION`, such as 10m")
	flags.Var((*byteSize)(&job.Capture.Rotation.Size), "rotate-size", "begin a new numbered file at this size, such as 100MB")
	flags.DurationVar(&job.Capture.Rotation.Interval, "rotate-every", 0, "begin a new numbered file after this `DURATION`")
	flags.IntVar(&job.Capture.Rotation.Files, "max-files", 0, "keep only the newest `N` rotated files")

	flags.BoolVar(&c.analyze, "analyze", false, "print findings as they arise, and a report at the end")
	flags.StringVar((*string)(&job.Keep.Severity), "keep-on", "", "write a ring of files, and keep those around a finding of this `SEVERITY` or worse")
	flags.StringVar(&job.Keep.Dir, "keep-dir", "", "`DIRECTORY` for kept files (default: NAME-kept beside -w NAME.pcapng)")
	job.Keep.MaxBytes = 5e9
	flags.Var((*byteSize)(&job.Keep.MaxBytes), "keep-size", "delete the oldest kept files past this total")
	c.watch.register(cmd)
	c.rules.register(cmd)
	flags.StringVar(&job.KeyLog, "keylog", "", "let the analysis, and --redact, decrypt TLS with the secrets in `FILE`")
	c.report.registerAnalysis(cmd)
	declare(cmd, reads, "upstream", "keylog")
	declare(cmd, keepsDirectory, "keep-dir")
	return cmd
}

// check refuses flags that cannot work together.
func (c *captureCommand) check(cmd *cobra.Command) error {
	job, path := &c.job, c.job.Capture.Path
	sniffs, proxies, keeps := job.Interface != "", job.Proxy.Listen != "", job.Keep.Severity != ""
	switch {
	case sniffs && proxies:
		return errors.New("-i and --listen are two ways to capture: choose one")
	case !sniffs && !proxies:
		return fmt.Errorf("say what to capture: -i INTERFACE, or --listen ADDR --upstream URI (see %s --help)", cmd.CommandPath())
	case path == "" && !c.analyze && cmd.Flags().Changed("output"):
		return errors.New("-o names the report of --analyze: name the capture with -w")
	}
	return cmp.Or(
		needs(cmd, sniffs, "-i", "port"),
		needs(cmd, proxies, "--listen", "upstream", "tls-cert", "advertise"),
		needs(cmd, job.Proxy.Upstream != "", "--upstream", "listen"),
		needs(cmd, c.analyze, "--analyze", "interval", "changes", "format", "full", "output", "show-values"),
		needs(cmd, c.analyze, "--analyze", "config", "rules", "disable", "threshold"),
		needs(cmd, c.analyze || sniffs && c.report.redacts(), "--analyze", "keylog"),
		needs(cmd, keeps, "--keep-on", "keep-dir", "keep-size"),
		needs(cmd, path != "" && path != "-", "-w FILE", "keep-on"),
		needs(cmd, keeps || job.Capture.Rotation.On(), "--rotate-size or --rotate-every", "max-files"),
		c.report.prepare(cmd),
	)
}

func (c *captureCommand) run(cmd *cobra.Command, _ []string) error {
	job := &c.job
	c.analyze = c.analyze || job.Keep.Severity != "" || c.watch.Metrics != ""
	if err := c.check(cmd); err != nil {
		return err
	}
	secure, secureErr := c.certificate.config(cmd)
	config, configErr := c.rules.config()
	watching, watchErr := c.watch.options(mongosleuth.AnalysisOptions{Input: mongosleuth.Input{KeyLog: job.KeyLog}, Config: config}, &c.report.Result)
	if err := cmp.Or(secureErr, configErr, watchErr); err != nil {
		return err
	}
	job.Console, job.Proxy.TLS = console(cmd), secure
	if c.analyze {
		job.Watch = &watching
	}
	return job.Run(cmd.Context())
}
