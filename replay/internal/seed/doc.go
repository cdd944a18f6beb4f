// Package seed gives the bundled server the data that the recorded replies reveal, so that a capture
// which begins in mid-life can be verified. It also keeps that server within its memory, and can save what it has learned.
//
// The judge knows which documents are in doubt. This package changes the server, and tells the judge what it did.
//
// What the server gets depends on what a reply shows:
//
//   - a whole document, from find, a pipeline that only selects, or findAndModify: that document.
//   - a change event with fullDocument: that document, unless a captured write made it.
//   - a part of a document, from a find with a plain projection: a stand-in with those fields.
//   - that a write found a document by _id: a stand-in with the fields of the filter.
//   - a duplicate key: the unique index, and a stand-in with that key.
//   - listIndexes, listCollections: the indexes, options and views.
//
// A stand-in is in doubt until a reply shows the whole document. So is a document whose write raced or lost its reply.
//
// When the start is saved, each document is taken back through the captured updates that came before it was first
// shown. A value that was overwritten unseen is lost, and the field then has what the update's filter asked for, or is
// left out. The dump is marked as partial, so a difference that a missing document could explain is unverifiable on any
// target.
package seed
