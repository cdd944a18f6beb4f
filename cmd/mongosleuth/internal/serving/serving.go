// Package serving runs the bundled server for the serve and run commands, with its data
// directory, the rules over its traffic and its recording.
package serving

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/watch"
	"github.com/mongosleuth/mongosleuth/feed"
	"github.com/mongosleuth/mongosleuth/internal/plain"
	"github.com/mongosleuth/mongosleuth/internal/words"
	"github.com/mongosleuth/mongosleuth/server"
	"github.com/mongosleuth/mongosleuth/server/rehearsal"
)

// PasswordVariable holds the password of the user, where no process list shows it.
const PasswordVariable = "MONGOSLEUTH_PASSWORD"

// Job is one run of the serve command.
type Job struct {
	Server server.Options
	Listen server.ListenOptions
	// User, if set, is created with the password in PasswordFile or PasswordVariable.
	User, PasswordFile string
	// Dump is loaded unless the directory Data holds something. Data is saved every SaveEvery.
	Dump, Data string
	SaveEvery  time.Duration
	// Stdin is read for the dump "-".
	Stdin  io.Reader
	Config analyze.Config
	Report *output.Result
	// Capture has no path if the traffic is not recorded.
	Capture output.Capture

	// quiet keeps findings from being printed as they arise.
	quiet bool
}

// Run serves until ctx ends, and then writes the report.
func (j *Job) Run(ctx context.Context) error {
	password, err := j.password()
	if err != nil {
		return err
	}
	srv := server.New(j.Server)
	var data *server.DataDir
	if j.Data != "" {
		data, err = srv.OpenDataDir(ctx, j.Data)
		if errors.Is(err, server.ErrForeignDirectory) {
			return fmt.Errorf("--data %w; to start from a backup, give it as --dump", err)
		} else if err != nil {
			return fmt.Errorf("cannot start from --data: %w", err)
		}
		defer data.Close()
		j.warn(data.Notes)
	}
	loaded, release, err := j.load(ctx, srv, data)
	if err != nil {
		return err
	}
	defer release()
	if j.User != "" {
		if err := srv.SetUser(j.User, password); err != nil {
			return fmt.Errorf("--user: %w", err)
		}
	}
	listener, traffic, err := j.listen(srv, loaded)
	if release(); err != nil {
		return err
	}
	j.announce(srv, listener, traffic)
	if data == nil {
		<-ctx.Done()
		return errors.Join(listener.Close(), traffic.finish())
	}
	watch.Every(ctx, j.SaveEvery, func() {
		if err := j.save(data); err != nil {
			j.Report.Warn(err.Error()) // It is tried again at the next interval.
		}
	})
	return errors.Join(listener.Close(), j.save(data), traffic.finish())
}

// Around serves while work runs, and returns the report without writing it, also with an error of work. That is given
// the URI of a database, which may be empty, and a count of the open connections. Data and User are not used.
func (j *Job) Around(ctx context.Context, database string, work func(uri string, clients func() int64) error) (*analyze.Report, error) {
	j.quiet = true
	srv := server.New(j.Server)
	loaded, release, err := j.load(ctx, srv, nil)
	if err != nil {
		return nil, err
	}
	listener, traffic, err := j.listen(srv, loaded)
	if release(); err != nil {
		return nil, err
	}
	failure := work(strings.Replace(listener.URI(), "/?", "/"+url.PathEscape(database)+"?", 1), traffic.clients.Load)
	if err := errors.Join(listener.Close(), traffic.end()); err != nil {
		return nil, errors.Join(failure, err)
	}
	return traffic.watcher.End(), failure
}

func (j *Job) warn(notes []string) {
	for _, note := range notes {
		j.Report.Warn(note)
	}
}

func (j *Job) password() (string, error) {
	password := os.Getenv(PasswordVariable)
	if j.PasswordFile != "" {
		text, err := os.ReadFile(j.PasswordFile)
		if err != nil {
			return "", fmt.Errorf("--password-file: %w", err)
		}
		password = strings.TrimRight(strings.TrimPrefix(string(text), "\ufeff"), "\r\n")
	}
	if j.User != "" && password == "" {
		return "", fmt.Errorf("--user needs a password: set $%s, or give --password-file", PasswordVariable)
	}
	return password, nil
}

// load loads the dump unless the data directory had something. The options that it returns say where the data came from, until release.
func (j *Job) load(ctx context.Context, srv *server.Server, data *server.DataDir) (loaded feed.AnalysisOptions, release func(), err error) {
	if j.Dump == "" || len(srv.Collections()) > 0 {
		if j.Dump != "" {
			j.Report.Warn("--dump is not loaded, because --data already holds data")
		}
		if data != nil {
			loaded.Dump = data.Path()
		}
		return loaded, func() {}, nil
	}
	load := srv.LoadDump
	if data != nil {
		load = data.Fill
	}
	loaded.Input, release, err = feed.WithDump(ctx, feed.Input{Stdin: j.Stdin}, j.Dump)
	if err != nil {
		return loaded, nil, fmt.Errorf("cannot start from --dump: %w", err)
	}
	notes, err := load(ctx, feed.DumpOf(loaded.Input))
	if err != nil {
		release()
		return loaded, nil, fmt.Errorf("cannot start from --dump: %w", err)
	}
	j.warn(notes)
	return loaded, release, nil
}

// listen starts to serve and to observe.
func (j *Job) listen(srv *server.Server, loaded feed.AnalysisOptions) (*server.Listener, *observer, error) {
	traffic, err := j.observe(srv, loaded)
	if err != nil {
		return nil, nil, err
	}
	j.Listen.Observe = traffic.observe
	j.Listen.Warn = func(err error) { fmt.Fprintln(j.Report.Stderr, "warning:", plain.Lines(err.Error())) }
	if !j.quiet {
		j.Listen.Staged = func(e rehearsal.Event) {
			j.Report.Inform(words.Clock(e.Start) + " " + analyze.StagedText(e.Kind, e.Members))
		}
	}
	listener, err := srv.Listen(j.Listen)
	if errors.Is(err, server.ErrExposed) {
		err = fmt.Errorf("%w: give --user, or --allow-anonymous to let anyone in", err)
	}
	if err != nil {
		_ = traffic.closeCapture()
		j.Capture.Discard()
	}
	return listener, traffic, err
}

func (j *Job) announce(srv *server.Server, listener *server.Listener, traffic *observer) {
	fmt.Fprintln(traffic.live, listener.URI())
	login := "No login is needed"
	if srv.HasUsers() {
		login = "Clients must log in"
	}
	var addresses []string
	for _, address := range listener.Addrs() {
		addresses = append(addresses, address.String())
	}
	j.Report.Inform(fmt.Sprintf("Listening on %s. %s. Ctrl-C stops and reports.", strings.Join(addresses, ", "), login))
}

func (j *Job) save(data *server.DataDir) error {
	if err := data.Save(); err != nil {
		return fmt.Errorf("cannot save to %s, which keeps the last save and its journal: %w", j.Data, err)
	}
	return nil
}
