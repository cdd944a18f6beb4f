package rule

import (
	"cmp"
	"encoding/binary"
	"net/netip"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Where is what a rule groups its cases by. It sets only the fields that tell its findings apart.
type Where struct {
	Client              netip.Addr
	Application, Driver string
	Server              string
	Namespace           mongo.Namespace
	Detail              string
}

// From groups by the client of a connection. A connection older than the input has no name here: [Groups] and [Sheet] give it its owner's.
func From(conn *history.Conn) Where { return Where{}.of(conn.Client()) }

// ClientOf names the client that a connection is so far taken to belong to, as in "10.0.0.5 (billing)".
func ClientOf(conn *history.Conn) string {
	owner := conn.Owner()
	return words.Client(owner.Address(), owner.Application())
}

// HashAddress hashes the address of a connection's client.
func HashAddress(conn *history.Conn) uint64 {
	address := conn.Client().Address().As16()
	return bsonx.Mix(binary.BigEndian.Uint64(address[:8]), binary.BigEndian.Uint64(address[8:]))
}

// To also groups by the server of a connection.
func (w Where) To(conn *history.Conn) Where {
	w.Server = conn.Server().Name()
	return w
}

// In also groups by a namespace.
func (w Where) In(ns mongo.Namespace) Where {
	w.Namespace = ns
	return w
}

// With also groups by a detail, such as a command or an error.
func (w Where) With(detail string) Where {
	w.Detail = detail
	return w
}

func (w Where) fields() finding.Where {
	fields := finding.Where{Application: w.Application, Driver: w.Driver, Server: w.Server, Namespace: w.Namespace.String(), Detail: w.Detail}
	if w.Client.IsValid() {
		fields.Client = w.Client.String()
	}
	return fields
}

// subject is, for example, "10.0.0.5 (billing) → 10.0.0.1:27017" or "shop.orders from 10.0.0.5".
func (w Where) subject() string {
	client, preposition := "", " on "
	if w.Client.IsValid() {
		client, preposition = words.Client(w.Client, cmp.Or(w.Application, w.Driver)), " from "
	}
	return words.Join(", ", words.Join(preposition, w.Namespace.String(), words.Join(" → ", client, w.Server)), w.Detail)
}
