package command

import "github.com/mongosleuth/mongosleuth/internal/bsonx"

var killCursorsFields = schema{{"cursors", array | required}}

func (c *call) killCursors() error {
	if _, err := c.namespace(); err != nil {
		return err
	}
	var killed, notFound bsonx.Builder
	for i, id := range bsonx.Fields(c.fields.doc("cursors")) {
		if err := long.check("killCursors.cursors", i, id); err != nil {
			return err
		}
		if cur := c.engine.cursors[id.Int64()]; cur != nil {
			c.engine.closeCursor(cur)
			killed.Push(id)
		} else {
			notFound.Push(id)
			c.result.OutOfMemory = c.engine.shed.cursors
		}
	}
	c.add("cursorsKilled", killed.Array())
	c.add("cursorsNotFound", notFound.Array())
	c.add("cursorsAlive", bsonx.Array())
	c.add("cursorsUnknown", bsonx.Array())
	return nil
}
