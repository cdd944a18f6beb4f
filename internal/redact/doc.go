// Package redact rewrites wire messages so that a capture of them can be shared.
//
// Only what is known to be protocol passes unchanged: requests.go and replies.go say where that is, and
// query.go, expression.go and pipeline.go know the query language. All else is data, and becomes a keyed pseudonym.
//
// A pseudonym comes from HMAC-SHA-256 under a random key, and has the BSON type of its value. 5 and 5.0 get equal ones.
// An unknown command, field or operator is data, name and all. Bytes that could not be decoded are left out. TLS that
// --keylog opened is written as plain text, without its secrets, and of other TLS only the times and sizes are written.
//
// docs/sharing.md lists what remains. Of an error's text, that is only "E11000 duplicate key error", "index:", "_id_"
// and "expireAfterSeconds".
//
// decode reads files ahead, to learn which names are data and which dates expire. A pipe and live traffic cannot be
// read ahead. There a nested field's name is hidden unless it was first seen at the top of a document, the keys of a
// collection's top level are known as data only from the hundredth on, and dates remain only once their TTL index has
// been seen.
//
// Each packet carries the mark of a redacted capture in an experimental TCP option (kind 253), so the mark outlasts
// tools that cut, merge and convert captures.
package redact
