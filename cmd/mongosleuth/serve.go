package main

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth/internal/plain"
	"github.com/mongosleuth/mongosleuth/server"
)

// passwordVariable holds the password of serve's --user, where no process list shows it.
const passwordVariable = "MONGOSLEUTH_PASSWORD"

type serveCommand struct {
	listen             server.ListenOptions
	certFile, keyFile  string
	user, passwordFile string
	dump, data         string
	saveEvery          time.Duration
	memory             memoryFlag
	watch              serveWatch
}

func newServeCommand() *cobra.Command {
	var c serveCommand
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a throwaway MongoDB that reports what its clients do wrong",
		Long: `Run the bundled server, which answers as a one-member MongoDB 8.0 replica set.

The first line of output is its URI. Findings follow as they arise, and Ctrl-C
ends it with a full report. Data lives in memory; with --data, every write that
was acknowledged is there again after a stop or a crash.

The password of --user is read from $` + passwordVariable + ` or --password-file.`,
		Example: `  mongosleuth serve
  mongosleuth serve --dump backup/ --report findings.html -w traffic.pcapng
  mongosleuth serve --data ./db --save-every 10s
  mongosleuth serve --listen 0.0.0.0:27117 --user app --password-file secret.txt
  mongosleuth serve --drop-reply 5      # does the application survive a lost reply?`,
		Args: cobra.NoArgs,
		RunE: c.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&c.listen.Address, "listen", "127.0.0.1:27117", "`ADDRESS` to listen on; port 0 picks a free one")
	flags.StringVar(&c.listen.Advertise, "advertise", "", "`ADDRESS` that clients are told to use, behind a port mapping")
	flags.StringVar(&c.listen.ReplicaSet, "replica-set", server.DefaultReplicaSet, "`NAME` of the replica set")
	flags.BoolVar(&c.listen.Standalone, "standalone", false, "be no replica set: no transactions, retryable writes or change streams")
	flags.BoolVar(&c.listen.AllowAnonymous, "allow-anonymous", false, "listen beyond loopback even without a user")
	flags.IntVar(&c.listen.MaxConnections, "max-connections", server.DefaultMaxConnections, "refuse connections past `N` open ones; a --max-memory under 800MB lowers the default")
	flags.DurationVar(&c.listen.StallTimeout, "stall-timeout", server.DefaultStallTimeout, "close a connection that stalls in a message for this `DURATION`")
	flags.IntVar(&c.listen.DropReply, "drop-reply", 0, "apply every `N`th write, but close its connection instead of replying")
	flags.StringVar(&c.certFile, "tls-cert", "", "require TLS, with the PEM certificate chain in `FILE`")
	flags.StringVar(&c.keyFile, "tls-key", "", "PEM key `FILE`, if the key is not in the --tls-cert file")
	flags.StringVar(&c.user, "user", "", "create the user `NAME` in admin, or set its password, and require a login")
	flags.StringVar(&c.passwordFile, "password-file", "", "read the password of --user from `FILE`")
	flags.StringVar(&c.dump, "dump", "", "start from the dump at `PATH`, which is never written to")
	flags.StringVar(&c.data, "data", "", "keep the data in `DIR`, as a dump and a journal")
	flags.DurationVar(&c.saveEvery, "save-every", time.Minute, "`DURATION` between saves, which fold the journal of --data into its dump")
	c.memory.register(cmd, serverMemory, "bound the data, and the cursors and old versions that clients hold")
	declare(cmd, reads, "tls-cert", "tls-key", "password-file", "dump")
	declare(cmd, keepsDirectory, "data")
	cmd.MarkFlagsMutuallyExclusive("standalone", "replica-set")
	c.watch.register(cmd)
	return cmd
}

func (c *serveCommand) run(cmd *cobra.Command, _ []string) error {
	password, err := c.check(cmd)
	if err != nil {
		return err
	}
	if !cmd.Flags().Changed("max-connections") {
		c.listen.MaxConnections = 0 // The server's own default follows its memory limit.
	}
	srv := server.New(server.Options{MaxMemory: c.memory.apply(cmd)})
	var data *server.DataDir
	if c.data != "" {
		if data, err = srv.OpenDataDir(cmd.Context(), c.data); errors.Is(err, server.ErrForeignDirectory) {
			return fmt.Errorf("--data %w; to start from a backup, give it as --dump", err)
		} else if err != nil {
			return fmt.Errorf("cannot start from --data: %w", err)
		}
		defer data.Close()
		for _, note := range data.Notes {
			warn(cmd, note)
		}
	}
	loaded, err := c.load(cmd, srv, data)
	if err != nil {
		return err
	}
	if c.user != "" {
		if err := srv.SetUser(c.user, password); err != nil {
			return fmt.Errorf("--user: %w", err)
		}
	}
	listener, err := c.start(cmd, srv, loaded)
	if err != nil {
		return err
	}
	c.saveUntilDone(cmd, data)
	err = listener.Close()
	if data != nil {
		err = errors.Join(err, c.save(data))
	}
	return errors.Join(err, c.watch.finish(cmd))
}

// check refuses flags that make no sense, reads the certificate, and returns the password.
func (c *serveCommand) check(cmd *cobra.Command) (password string, err error) {
	if c.listen.DropReply < 0 || c.listen.MaxConnections < 1 || c.listen.StallTimeout <= 0 || c.saveEvery <= 0 {
		return "", errors.New("--drop-reply, --max-connections, --stall-timeout and --save-every must be above zero")
	}
	err = cmp.Or(
		needs(cmd, c.data != "", "--data", "save-every"),
		needs(cmd, c.certFile != "", "--tls-cert", "tls-key"),
		needs(cmd, c.user != "", "--user", "password-file"),
	)
	if err != nil {
		return "", err
	}
	if c.certFile != "" {
		certificate, err := tls.LoadX509KeyPair(c.certFile, cmp.Or(c.keyFile, c.certFile))
		if err != nil {
			return "", fmt.Errorf("--tls-cert: %w", err)
		}
		c.listen.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	if err := c.watch.check(); err != nil {
		return "", err
	}
	return c.password()
}

func (c *serveCommand) password() (string, error) {
	password := os.Getenv(passwordVariable)
	if c.passwordFile != "" {
		text, err := os.ReadFile(c.passwordFile)
		if err != nil {
			return "", fmt.Errorf("--password-file: %w", err)
		}
		password = strings.TrimRight(strings.TrimPrefix(string(text), "\ufeff"), "\r\n")
	}
	if c.user != "" && password == "" {
		return "", fmt.Errorf("--user needs a password: set $%s, or give --password-file", passwordVariable)
	}
	return password, nil
}

// load loads --dump, unless --data had something, and returns the path that the data came from.
func (c *serveCommand) load(cmd *cobra.Command, srv *server.Server, data *server.DataDir) (string, error) {
	if c.dump == "" {
		return c.data, nil
	}
	if len(srv.Collections()) > 0 {
		warn(cmd, "--dump is not loaded, because --data already holds data")
		return c.data, nil
	}
	load := srv.Load
	if data != nil {
		load = data.Fill
	}
	notes, err := load(cmd.Context(), c.dump)
	if err != nil {
		return "", fmt.Errorf("cannot start from --dump: %w", err)
	}
	for _, note := range notes {
		warn(cmd, note)
	}
	return c.dump, nil
}

func (c *serveCommand) start(cmd *cobra.Command, srv *server.Server, loaded string) (*server.Listener, error) {
	if err := c.watch.start(cmd, loaded); err != nil {
		return nil, err
	}
	c.listen.Observe = c.watch.observe
	c.listen.Warn = func(err error) { fmt.Fprintln(cmd.ErrOrStderr(), "warning:", plain.Lines(err.Error())) }
	listener, err := srv.Listen(c.listen)
	if err != nil {
		c.watch.abandon()
		if errors.Is(err, server.ErrExposed) {
			err = fmt.Errorf("%w: give --user, or --allow-anonymous to let anyone in", err)
		}
		return nil, err
	}
	_, _ = io.WriteString(c.watch.live, listener.URI()+"\n")
	login := "No login is needed"
	if srv.HasUsers() {
		login = "Clients must log in"
	}
	inform(cmd, fmt.Sprintf("Listening on %s. %s. Ctrl-C stops and reports.", listener.Addr(), login))
	return listener, nil
}

// saveUntilDone returns when the user stops the server. A failed save is tried again at the next.
func (c *serveCommand) saveUntilDone(cmd *cobra.Command, data *server.DataDir) {
	ctx := cmd.Context()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(c.saveEvery):
		}
		if data == nil {
			continue
		}
		if err := c.save(data); err != nil {
			warn(cmd, err.Error())
		}
	}
}

func (c *serveCommand) save(data *server.DataDir) error {
	if err := data.Save(); err != nil {
		return fmt.Errorf("cannot save to %s, which keeps the last save and its journal: %w", c.data, err)
	}
	return nil
}
