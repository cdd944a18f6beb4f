package record

import (
	"errors"
	"io"
	"net/netip"
	"testing"
	"testing/synctest"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

func TestCloseGivesUpOnAStalledOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unread, out := io.Pipe()
		r := Start(capture.NewWriter(out))
		conn := r.Open(netip.MustParseAddrPort("10.0.0.2:40000"), netip.MustParseAddrPort("10.0.0.1:27017"))
		conn.Message(wire.Client, wire.AppendMsg(nil, 1, 0, 0, new(bsonx.Builder).Add("ping", bsonx.Int32(1)).Doc()))
		if stats, err := r.Close(); !errors.Is(err, errStalled) || stats.Dropped != 1 {
			t.Errorf("%v, %+v", err, stats)
		}
		unread.Close()
		<-r.done
	})
}
