// Package mongo is MongoDB's vocabulary: its commands, error codes, namespaces,
// generic fields, hello replies, index specifications and write statements.
//
// It reads raw BSON and keeps no state. Unless a function says otherwise, the
// strings and documents that it returns share the memory of its input.
package mongo
