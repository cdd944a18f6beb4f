package command

import (
	"bytes"
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// failpoints are the faults that a client can have the server stage. They act
// on commands from connections, never on calls in process.
type failpoints struct {
	command, retryableWrite, getMore failpoint
}

// reset turns all off, as a restart does.
func (all *failpoints) reset() {
	for _, f := range []*failpoint{&all.command, &all.retryableWrite, &all.getMore} {
		f.mu.Lock()
		f.schedule, f.fired = schedule{}, 0
		f.on.Store(false)
		f.mu.Unlock()
	}
}

// failpoint is one fault and its schedule.
type failpoint struct {
	// on lets commands pass without the mutex while the failpoint is off.
	on atomic.Bool

	mu sync.Mutex
	schedule
	data bsonx.Doc
	// fired counts since the server started.
	fired int64
}

// schedule lets skip occasions pass, and then takes each with some chance, up to times.
type schedule struct {
	skip, times int64
	chance      float64
}

var configureFailPointFields = schema{{"mode", anything | required}, {"data", object}}

func (c *call) configureFailPoint() error {
	var f *failpoint
	switch all, name := &c.engine.failpoints, bsonx.Text(c.arg); name {
	case "failCommand":
		f = &all.command
	case "onPrimaryTransactionalWrite":
		f = &all.retryableWrite
	case "failGetMoreAfterCursorCheckout":
		f = &all.getMore
	default:
		return errs.Unsupported("the failpoint " + name)
	}
	when, err := parseSchedule(c.fields.get("mode"))
	if err != nil {
		return err
	}
	if present(bsonx.Get(c.fields.doc("data"), "threadName")) {
		return errs.Unsupported("threadName in a failpoint")
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.schedule, f.data = when, bytes.Clone(c.fields.doc("data"))
	f.on.Store(when.times > 0)
	c.add("count", bsonx.Integer(f.fired))
	return nil
}

func parseSchedule(mode bsonx.Value) (schedule, error) {
	when := schedule{times: math.MaxInt64, chance: 1}
	name, value := bsonx.First(bsonx.Nested(mode))
	switch {
	case bsonx.Text(mode) == "alwaysOn":
	case bsonx.Text(mode) == "off":
		when.times = 0
	case mode.Type == bsonx.TypeString:
		return when, errs.New(mongo.BadValue, "unknown mode: %s", bsonx.Text(mode))
	case !bsonx.IsNumber(value) || bsonx.Clamp(value) < 0:
		return when, errs.New(mongo.BadValue, "'mode' must be a string, or an object with a number that is not negative")
	case name == "times":
		when.times = bsonx.Clamp(value)
	case name == "skip":
		when.skip = bsonx.Clamp(value)
	case name == "activationProbability":
		when.chance, _ = bsonx.Float(value)
	default:
		return when, errs.New(mongo.BadValue, "unknown mode: %s", name)
	}
	return when, nil
}

// fire counts an occasion, if the failpoint's data applies to it, and reports
// whether the fault is to be staged.
func (c *call) fire(f *failpoint, applies func(data bsonx.Doc) bool) (data bsonx.Doc, fired bool) {
	if c.Conn == nil || !f.on.Load() {
		return nil, false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.times == 0 || !applies(f.data) {
		return nil, false
	}
	if f.skip > 0 {
		f.skip--
		return nil, false
	}
	if rand.Float64() >= f.chance {
		return nil, false
	}
	f.times--
	f.fired++
	f.on.Store(f.times > 0)
	return f.data, true
}

// failCommand stages the failpoint of that name, before the command has run.
func (c *call) failCommand() error {
	data, fired := c.fire(&c.engine.failpoints.command, c.targeted)
	if !fired {
		return nil
	}
	if labels := bsonx.Get(data, "errorLabels"); labels.Type == bsonx.TypeArray {
		c.labels = []mongo.Label{}
		for _, label := range bsonx.Texts(labels.Data) {
			c.labels = append(c.labels, mongo.Label(label))
		}
	}
	if bsonx.Truthy(bsonx.Get(data, "blockConnection")) {
		pause, limit := bsonx.Clamp(bsonx.Get(data, "blockTimeMS")), bsonx.Clamp(c.MaxTimeMS)
		late := limit > 0 && limit < pause && c.name != "getMore"
		if late {
			pause = limit
		}
		if err := c.sleep(pause, nil); err != nil {
			return err
		}
		if late {
			return errTimeLimit
		}
	}
	if bsonx.Truthy(bsonx.Get(data, "closeConnection")) {
		c.result.Disconnect = true
		return errs.New(50985, "Failing command due to 'failCommand' failpoint")
	}
	if code := bsonx.Clamp(bsonx.Get(data, "errorCode")); code != 0 {
		extra := bsonx.Nested(bsonx.Get(data, "errorExtraInfo"))
		return &errs.Error{Code: mongo.Code(code), Message: "Failing command via 'failCommand' failpoint", Extra: extra}
	}
	if failure := bsonx.Nested(bsonx.Get(data, "writeConcernError")); failure != nil && c.is(mongo.TakesWriteConcern) {
		c.writeConcernError = failure
	} else {
		c.labels = nil
	}
	return nil
}

// targeted reports whether the data of failCommand applies to this call.
func (c *call) targeted(data bsonx.Doc) bool {
	if c.name == "configureFailPoint" {
		return false
	}
	if want, ok := bsonx.Get(data, "appName").StringValueOK(); ok && want != c.Conn.application {
		return false
	}
	if want, ok := bsonx.Get(data, "namespace").StringValueOK(); ok && want != c.namespaceText() {
		return false
	}
	names := bsonx.Texts(bsonx.Nested(bsonx.Get(data, "failCommands")))
	return bsonx.Truthy(bsonx.Get(data, "failAllCommands")) ||
		slices.ContainsFunc(names, func(name string) bool { return mongo.Lookup(name).Name == c.command.Name })
}

func (c *call) namespaceText() string {
	if c.name == "getMore" {
		return c.db + "." + c.fields.text("collection")
	}
	if name := bsonx.Text(c.arg); name != "" {
		return c.db + "." + name
	}
	return c.db
}

func always(bsonx.Doc) bool { return true }

// cursorCheckedOut stages failGetMoreAfterCursorCheckout, which costs the cursor.
func (c *call) cursorCheckedOut() error {
	data, fired := c.fire(&c.engine.failpoints.getMore, always)
	if !fired {
		return nil
	}
	code := cmp.Or(mongo.Code(bsonx.Clamp(bsonx.Get(data, "errorCode"))), mongo.InternalError)
	return errs.New(code, "Hit the 'failGetMoreAfterCursorCheckout' failpoint")
}

// checkpoint stages onPrimaryTransactionalWrite, if a retryable write has just written something.
func (c *call) checkpoint() error {
	if len(c.remembered) == 0 {
		return nil
	}
	data, fired := c.fire(&c.engine.failpoints.retryableWrite, always)
	if !fired {
		// What has passed must stay, whatever becomes of the next statement.
		if c.Conn != nil && c.engine.failpoints.retryableWrite.on.Load() {
			c.commit()
		}
		return nil
	}
	if closing := bsonx.Get(data, "closeConnection"); !present(closing) || bsonx.Truthy(closing) {
		c.result.Disconnect = true
	}
	if code := bsonx.Get(data, "failBeforeCommitExceptionCode"); present(code) {
		c.undo()
		return errs.New(mongo.Code(bsonx.Clamp(code)), "Failing write due to the 'onPrimaryTransactionalWrite' failpoint")
	}
	c.commit()
	return nil
}
