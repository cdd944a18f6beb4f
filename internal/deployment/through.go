package deployment

import (
	"net/url"
	"slices"
	"strings"
)

// routeOptions begin the names of the options that say how a server is found and reached.
var routeOptions = []string{"tls", "ssl", "srv", "proxy"}

// Through returns the URI by which a client reaches the deployment through a relay at hosts. It
// holds the credentials, so it must not be shown. The options of the way to the servers are left
// out, and those of needed are added where they are missing. A database that is not empty takes
// the place of the URI's own, but not as the one to log in to.
func (d *Deployment) Through(hosts, database string, needed url.Values) string {
	_, userinfo, rest := split(d.uri)
	rest, query, _ := strings.Cut(rest, "?")
	_, path, _ := strings.Cut(rest, "/")

	// Options stay as they are spelled: drivers disagree on what a + or an escaped comma means.
	var options []string
	given := map[string]bool{}
	for _, option := range strings.FieldsFunc(query, func(r rune) bool { return r == '&' || r == ';' }) {
		name, _, _ := strings.Cut(strings.ToLower(option), "=")
		if !slices.ContainsFunc(routeOptions, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			options, given[name] = append(options, option), true
		}
	}
	missing := url.Values{}
	if database != "" {
		path = url.PathEscape(database)
		if login := d.options.Auth; login != nil && login.AuthSource != "" && !given["authsource"] {
			missing.Set("authSource", login.AuthSource)
		}
	}
	for name, values := range needed {
		if !given[strings.ToLower(name)] {
			missing[name] = values
		}
	}
	if len(missing) > 0 {
		options = append(options, missing.Encode())
	}

	if userinfo != "" {
		hosts = userinfo + "@" + hosts
	}
	return strings.TrimSuffix("mongodb://"+hosts+"/"+path+"?"+strings.Join(options, "&"), "?")
}
