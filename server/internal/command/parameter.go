package command

import (
	"math"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/scram"
)

// parameter is a setting of the server. It is fixed unless it has set.
type parameter struct {
	name string
	get  func() bsonx.Value
	set  func(bsonx.Value) error
}

func fixed(name string, value bsonx.Value) parameter {
	return parameter{name: name, get: func() bsonx.Value { return value }}
}

func switchable(name string, on *bool) parameter {
	return parameter{name, func() bsonx.Value { return bsonx.Bool(*on) }, func(v bsonx.Value) error {
		if err := flag.check("setParameter", name, v); err != nil {
			return err
		}
		*on = bsonx.Truthy(v)
		return nil
	}}
}

// period is a duration that is given as a number of units.
func period(name string, d *time.Duration, unit time.Duration, show func(int64) bsonx.Value) parameter {
	return parameter{name, func() bsonx.Value { return show(int64(*d / unit)) }, func(v bsonx.Value) error {
		n := bsonx.Clamp(v)
		if !bsonx.IsNumber(v) || n < 1 || n > math.MaxInt64/int64(unit) {
			return errs.New(mongo.BadValue, "Invalid value for parameter %s: it must be a number greater than 0", name)
		}
		*d = time.Duration(n) * unit
		return nil
	}}
}

func (e *Engine) parameters() []parameter {
	s := &e.settings
	return []parameter{
		switchable("ttlMonitorEnabled", &s.ttlEnabled),
		period("ttlMonitorSleepSecs", &s.ttlPeriod, time.Second, bsonx.Integer),
		period("cursorTimeoutMillis", &s.cursorTimeout, time.Millisecond, bsonx.Int64),
		period("localLogicalSessionTimeoutMinutes", &s.sessionTimeout, time.Minute, bsonx.Integer),
		period("transactionLifetimeLimitSeconds", &s.transactionLifetime, time.Second, bsonx.Integer),
		fixed("authSchemaVersion", bsonx.Int32(authSchemaVersion)),
		fixed("authenticationMechanisms", bsonx.Array(bsonx.String(scram.SHA1), bsonx.String(scram.SHA256))),
		fixed("enableTestCommands", bsonx.Bool(true)),
		fixed("featureCompatibilityVersion", begin("version", bsonx.String("8.0")).Document()),
		fixed("requireApiVersion", bsonx.Bool(false)),
	}
}

func (c *call) getParameter() error {
	all := bsonx.Text(c.arg) == "*" || bsonx.Truthy(bsonx.Get(bsonx.Nested(c.arg), "allParameters"))
	found := false
	for _, p := range c.engine.parameters() {
		if all || c.fields.has(p.name) {
			c.add(p.name, p.get())
			found = true
		}
	}
	if !found {
		return errs.New(mongo.InvalidOptions, "no option found to get")
	}
	return nil
}

func (c *call) setParameter() error {
	if len(c.fields) == 0 {
		return errs.New(mongo.InvalidOptions, "no option found to set")
	}
	all := c.engine.parameters()
	for i, f := range c.fields {
		at := slices.IndexFunc(all, func(p parameter) bool { return p.name == f.name })
		if at < 0 || all[at].set == nil {
			return errs.Unsupported("setting the parameter " + f.name)
		}
		if i == 0 {
			c.add("was", all[at].get())
		}
		if err := all[at].set(f.value); err != nil {
			return err
		}
	}
	return nil
}
