// Package deployment reaches a real MongoDB deployment by its URI, and keeps
// its credentials out of every name and message.
package deployment

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"
)

// These environment variables give what the URI leaves out, so that a
// password need not show in the list of processes.
const (
	UserVariable     = "MONGOSLEUTH_USER"
	PasswordVariable = "MONGOSLEUTH_PASSWORD"
)

// patience is how long a server gets to answer, unless the URI says otherwise.
const patience = 10 * time.Second

// Deployment is a parsed URI.
type Deployment struct {
	uri     string
	options *options.ClientOptions
}

// IsURI reports whether an argument is meant as a URI and not as a path. It
// says yes to a mistyped one, which must not be echoed as a missing file.
func IsURI(argument string) bool {
	return strings.Contains(argument, "://") || strings.HasPrefix(argument, "mongodb:") || strings.HasPrefix(argument, "mongodb+srv:") ||
		strings.HasPrefix(argument, "env:")
}

// Parse reads a URI as the official drivers do, looking up mongodb+srv names.
// "env:NAME" stands for the URI in that environment variable.
func Parse(uri string) (*Deployment, error) {
	if name, ok := strings.CutPrefix(uri, "env:"); ok {
		uri = os.Getenv(name)
		if uri == "" {
			return nil, fmt.Errorf("the environment variable %s holds no URI", name)
		}
	}
	d := &Deployment{uri: withEnvironment(uri)}
	d.options = options.Client().SetAppName("mongosleuth").SetConnectTimeout(patience).SetServerSelectionTimeout(patience).ApplyURI(d.uri)
	if err := d.options.Validate(); err != nil {
		return nil, fmt.Errorf("the URI is not valid: %w", d.Scrub(err))
	}
	return d, nil
}

// split cuts a URI round its user and password. Like the driver, it takes them to end at the first @.
func split(uri string) (scheme, userinfo, rest string) {
	scheme, rest, _ = strings.Cut(uri, "://")
	if before, after, found := strings.Cut(rest, "@"); found {
		userinfo, rest = before, after
	}
	return scheme, userinfo, rest
}

func withEnvironment(uri string) string {
	escape := func(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }
	scheme, userinfo, rest := split(uri)
	if userinfo == "" {
		userinfo = escape(os.Getenv(UserVariable))
	}
	if userinfo == "" {
		return uri
	}
	if password := os.Getenv(PasswordVariable); password != "" && !strings.Contains(userinfo, ":") {
		userinfo += ":" + escape(password)
	}
	return scheme + "://" + userinfo + "@" + rest
}

// Options returns a fresh copy of the driver's options for the deployment.
func (d *Deployment) Options() *options.ClientOptions {
	clone := *d.options
	return &clone
}

// Hosts returns the seed list, each with its port.
func (d *Deployment) Hosts() []string {
	hosts := make([]string, len(d.options.Hosts))
	for i, host := range d.options.Hosts {
		if _, _, err := net.SplitHostPort(host); err != nil && !strings.HasSuffix(host, ".sock") {
			host += ":27017"
		}
		hosts[i] = host
	}
	return hosts
}

// Direct reports whether the URI asks for its one host alone.
func (d *Deployment) Direct() bool { return d.options.Direct != nil && *d.options.Direct }

// Name is the deployment without its credentials and options.
func (d *Deployment) Name() string { return "mongodb://" + strings.Join(d.Hosts(), ",") }

// Scrub returns an error with err's text, less any secret of the URI.
func (d *Deployment) Scrub(err error) error {
	if err == nil {
		return nil
	}
	// A password with an unescaped @ runs to the last one.
	_, rest, _ := strings.Cut(d.uri, "://")
	_, password, _ := strings.Cut(rest[:max(0, strings.LastIndex(rest, "@"))], ":")
	secrets := []string{d.uri, password}
	_, query, _ := strings.Cut(rest, "?")
	for option := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(option, "=")
		name = strings.ToLower(name)
		if strings.Contains(name, "password") || name == "authmechanismproperties" {
			secrets = append(secrets, value)
		}
	}
	text := err.Error()
	for _, secret := range secrets {
		unescaped, _ := url.PathUnescape(secret)
		for _, form := range []string{secret, unescaped} {
			if form != "" {
				text = strings.ReplaceAll(text, form, "***")
			}
		}
	}
	return errors.New(text)
}

// Reach returns an error at once if nothing listens at address, where the driver would keep trying.
func (d *Deployment) Reach(ctx context.Context, address string) error {
	network := "tcp"
	if strings.HasSuffix(address, ".sock") {
		network = "unix"
	}
	conn, err := (&net.Dialer{Timeout: *d.options.ConnectTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return err
	}
	return conn.Close()
}

// ConnectTo returns a client for one member alone, whatever its state, with the URI's TLS and login.
func (d *Deployment) ConnectTo(ctx context.Context, address string) (*mongo.Client, error) {
	if err := d.Reach(ctx, address); err != nil {
		return nil, err
	}
	// Options made from a mongodb+srv URI refuse a direct connection, so these are made anew.
	member := options.Client().SetHosts([]string{address}).SetReadPreference(readpref.Nearest())
	from := d.options
	member.AppName, member.Auth, member.TLSConfig, member.Compressors = from.AppName, from.Auth, from.TLSConfig, from.Compressors
	member.ConnectTimeout, member.ServerSelectionTimeout, member.LoadBalanced = from.ConnectTimeout, from.ServerSelectionTimeout, from.LoadBalanced
	return mongo.Connect(member.SetDirect(from.LoadBalanced == nil || !*from.LoadBalanced))
}

// Files lists the files that a URI's options name, such as its tlsCAFile.
func Files(uri string) (files []string) {
	if name, ok := strings.CutPrefix(uri, "env:"); ok {
		uri = os.Getenv(name)
	}
	_, query, _ := strings.Cut(uri, "?")
	// Drivers also take a semicolon between options. Parse reports those that are malformed.
	options, _ := url.ParseQuery(strings.ReplaceAll(query, ";", "&"))
	for name, values := range options {
		if strings.HasSuffix(strings.ToLower(name), "file") {
			files = append(files, values...)
		}
	}
	return files
}

// Template returns what a client must repeat to reach the deployment by other
// addresses: a URI without hosts, credentials or TLS. It spells out the options
// that a mongodb+srv name gets from DNS.
func (d *Deployment) Template() (url.URL, error) {
	// The driver's options keep neither the database nor an authSource without a user.
	parsed, err := connstring.Parse(d.uri)
	if err != nil {
		return url.URL{}, d.Scrub(err)
	}
	query := url.Values{}
	if parsed.ReplicaSet != "" {
		query.Set("replicaSet", parsed.ReplicaSet)
	}
	if parsed.AuthSourceSet {
		query.Set("authSource", parsed.AuthSource)
	}
	if parsed.LoadBalanced {
		query.Set("loadBalanced", "true")
	}
	if parsed.DirectConnection {
		query.Set("directConnection", "true")
	}
	return url.URL{Scheme: "mongodb", Path: "/" + parsed.Database, RawQuery: query.Encode()}, nil
}
