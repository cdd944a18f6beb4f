package main

import (
	"cmp"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/memory"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/serving"
	"github.com/mongosleuth/mongosleuth/server"
)

type serveCommand struct {
	job         serving.Job
	certificate certificateFlags
	memory      memoryFlag
	rehearsal   rehearsalFlags
	rules       ruleFlags
	report      outputFlags
}

func newServeCommand() *cobra.Command {
	var c serveCommand
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a throwaway MongoDB that reports what its clients do wrong",
		Long: `Run the bundled server, which answers as a MongoDB 8.0 replica set.

The first line of output is its URI. Findings follow as they arise, and Ctrl-C
ends it with a report. Data lives in memory; with --data, every write that
was acknowledged is there again after a stop or a crash.

The password of --user is read from $` + serving.PasswordVariable + ` or --password-file.

With both --dump and --data, the dump fills a data directory that is still empty.
Several members divide --max-memory between them.

For --drop-reply a transaction is one write, and a retry is a write too. So with
--drop-reply 1, no write is ever acknowledged.

` + rehearsalHelp,
		Example: `  mongosleuth serve
  mongosleuth serve --dump backup/ --report findings.html -w traffic.pcapng
  mongosleuth serve --data ./db --save-every 10s
  mongosleuth serve --listen 0.0.0.0:27117 --user app --password-file secret.txt
  mongosleuth serve --members 3
  mongosleuth serve --rehearse crash:every=30s   # does the application survive a failover?`,
		Args: cobra.NoArgs,
		RunE: c.run,
	}
	flags, job := cmd.Flags(), &c.job
	flags.StringVar(&job.Listen.Address, "listen", "127.0.0.1:27117", "`ADDRESS` to listen on, with the next ports for further members; port 0 picks free ones")
	flags.StringVar(&job.Listen.Advertise, "advertise", "", "`ADDRESS` that clients are told to use, behind a port mapping")
	flags.StringVar(&job.Listen.ReplicaSet, "replica-set", server.DefaultReplicaSet, "`NAME` of the replica set")
	flags.BoolVar(&job.Listen.Standalone, "standalone", false, "be no replica set: no transactions, retryable writes or change streams")
	flags.BoolVar(&job.Listen.AllowAnonymous, "allow-anonymous", false, "listen beyond loopback even without a user")
	flags.IntVar(&job.Listen.MaxConnections, "max-connections", server.DefaultMaxConnections, "refuse connections past `N` open ones; a --max-memory under 800MB lowers the default")
	flags.DurationVar(&job.Listen.StallTimeout, "stall-timeout", server.DefaultStallTimeout, "close a connection that stalls in a message for this `DURATION`")
	flags.IntVar(&job.Listen.DropReply, "drop-reply", 0, "apply every `N`th write, but close its connection instead of replying")
	c.rehearsal.register(cmd)
	c.certificate.register(cmd, "require TLS, with the PEM certificate chain in `FILE`")
	flags.StringVar(&job.User, "user", "", "create the user `NAME` in admin, or set its password, and require a login")
	flags.StringVar(&job.PasswordFile, "password-file", "", "read the password of --user from `FILE`")
	flags.StringVar(&job.Dump, "dump", "", "start from the dump at `PATH`, which is never written to")
	flags.StringVar(&job.Data, "data", "", "keep the data in `DIR`, as a dump and a journal")
	flags.DurationVar(&job.SaveEvery, "save-every", time.Minute, "`DURATION` between saves, which fold the journal of --data into its dump")
	c.memory.register(cmd, memory.ForServer, "bound the data, and the cursors and old versions that clients hold")
	declare(cmd, reads, "password-file", "dump")
	declare(cmd, keepsDirectory, "data")
	cmd.MarkFlagsMutuallyExclusive("standalone", "replica-set")
	c.rules.register(cmd)
	c.report.registerAnalysis(cmd)
	flags.StringVar(&c.report.Path, "report", "", "write the report at exit to `FILE`, not to standard output")
	declare(cmd, writesReport, "report")
	_ = flags.MarkHidden("output")
	flags.Lookup("format").Usage = "`FORMAT` of the report: table, json, html, markdown (default: by the extension of --report, or table)"
	c.report.registerCapture(cmd, &job.Capture, "record the traffic as pcapng in `FILE`, without TLS and with logins blanked")
	return cmd
}

// check refuses flags that make no sense.
func (c *serveCommand) check(cmd *cobra.Command) error {
	job := &c.job
	switch {
	case job.Listen.DropReply < 0 || job.Listen.MaxConnections < 1 || job.Listen.StallTimeout <= 0 || job.SaveEvery <= 0:
		return errors.New("--drop-reply, --max-connections, --stall-timeout and --save-every must be above zero")
	case job.Listen.Standalone && (job.Server.Members > 1 || len(job.Listen.Rehearse) > 0):
		return errors.New("--standalone is no replica set, and so takes neither --members nor --rehearse")
	case job.Capture.Path == "-" && c.report.ToStdout():
		return errors.New("-w - takes standard output: name a file with --report")
	}
	return cmp.Or(needs(cmd, job.Data != "", "--data", "save-every"), needs(cmd, job.User != "", "--user", "password-file"), c.report.prepare(cmd))
}

func (c *serveCommand) run(cmd *cobra.Command, _ []string) error {
	secure, secureErr := c.certificate.config(cmd)
	config, configErr := c.rules.config()
	if err := cmp.Or(c.rehearsal.apply(cmd, &c.job.Server, &c.job.Listen), c.check(cmd), secureErr, configErr); err != nil {
		return err
	}
	job := &c.job
	job.Stdin = cmd.InOrStdin()
	job.Listen.TLS, job.Config, job.Report, job.Server.MaxMemory = secure, config, &c.report.Result, c.memory.apply(cmd)
	if !cmd.Flags().Changed("max-connections") {
		job.Listen.MaxConnections = 0 // The server's own default follows its memory limit.
	}
	return job.Run(cmd.Context())
}
