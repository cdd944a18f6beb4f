package wire

import (
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

func TestRelink(t *testing.T) {
	for _, flags := range []Flags{MoreToCome, MoreToCome | ChecksumPresent} {
		for _, compressor := range []Compressor{Uncompressed, Zstd} {
			message := AppendCompressed(nil, AppendMsg(nil, 9, 8, flags, bsonx.Object("ok", bsonx.Int32(1)).Data), compressor)
			var r Reply
			err := new(Parser).Reply(Relink(message, 3), nil, &r)
			if err != nil || r.ID != 9 || r.ResponseTo != 3 || r.Compressor != compressor || ParseHeader(message).ResponseTo != 8 {
				t.Errorf("%v, %v: %+v, %v", flags, compressor, r, err)
			}
		}
	}
}
