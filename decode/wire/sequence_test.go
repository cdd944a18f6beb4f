package wire

import (
	"bytes"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// megabytes is an array of n documents, each a little over a million bytes.
func megabytes(n int) bsonx.Value {
	var array bsonx.Builder
	text := bsonx.String(strings.Repeat("x", 1_000_000))
	for i := range n {
		array.Push(new(bsonx.Builder).Add("_id", bsonx.Int32(int32(i))).Add("text", text).Document())
	}
	return array.Array()
}

func TestALargeBatchTravelsAsSequences(t *testing.T) {
	batch := megabytes(17)
	for name, fields := range sequenceFields {
		command := new(bsonx.Builder).Add(name, bsonx.String("c")).Add("$db", bsonx.String("d"))
		bodySize := len(new(bsonx.Builder).Add(name, bsonx.String("c")).Add("$db", bsonx.String("d")).Doc())
		for _, field := range fields {
			command.Add(field, batch)
		}
		whole := command.Doc()
		message := AppendCommand([]byte("before"), 7, whole)[len("before"):]
		var r Request
		if err := new(Parser).Request(message, &r); err != nil || !bytes.Equal(r.Body, whole) {
			t.Errorf("%s came back as %d bytes of %d: %v", name, len(r.Body), len(whole), err)
		}
		const flagsAndKind = 5
		if got := int(int32At(message[HeaderSize+flagsAndKind:])); got != bodySize || !Fits(whole) {
			t.Errorf("%s has a body of %d bytes, want %d", name, got, bodySize)
		}
	}
}

func TestOtherCommandsStayOneDocument(t *testing.T) {
	notDocuments := bsonx.Array(bsonx.Int32(1), megabytes(17))
	for _, command := range []bsonx.Doc{
		doc(`{"insert":"c","documents":[{}],"$db":"d"}`).bytes(),
		new(bsonx.Builder).Add("insert", bsonx.String("c")).Add("documents", notDocuments).Doc(),
		new(bsonx.Builder).Add("aggregate", bsonx.String("c")).Add("pipeline", megabytes(17)).Doc(),
	} {
		if name, _ := bsonx.First(command); !bytes.Equal(AppendCommand(nil, 7, command), AppendMsg(nil, 7, 0, 0, command)) {
			t.Errorf("%s of %d bytes was taken apart", name, len(command))
		}
	}
}

func TestABatchPastTheMessageSizeDoesNotFit(t *testing.T) {
	if Fits(new(bsonx.Builder).Add("insert", bsonx.String("c")).Add("documents", megabytes(MaxMessageSize/1_000_000+1)).Doc()) {
		t.Error("it fits")
	}
}
