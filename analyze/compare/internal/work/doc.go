// Package work finds the query shapes that ask far more of the database in one run than in another.
//
// A shape is not held against its own past alone. The rest of the run explains a part of any growth,
// and work that only moved from one shape of a collection to another is no more work.
//
// # Calls
//
// The rest of the run explains a shape's growth as far as most other shapes grew, or all of them together, or those of
// its collection. A longer run explains up to three times the calls of a poller. A shape whose added calls are under a
// tenth of all must grow twice as much, and a new one must outnumber all others.
//
// An N+1 needs less. Five added calls are one if they fetch or write what a query with $in, $or or $lookup no longer
// does, or if a batch of writes has come apart. Ten are one if they double the shape's calls and come four or more in a
// row, at least three times, unless they page through a range.
//
// # The cost of a call
//
// A new shape is held against the one that it was rewritten from: a shape of the same collection that lost about as
// many calls. A call may read more as far as the run inserted more, and work that only moved between shapes is no
// regression. So larger pages, or an $in in place of a loop, pass.
//
// Examined counts come from the server's log where there is one, and otherwise from the bundled server. Those count
// only where it had the same indexes: the run made the collection or found its database empty, or --dump holds it. A
// log of only slow operations is judged by its plans and errors alone. Where only the later plan is known, a large scan
// counts if the shape also became 5 times slower than the rest.
//
// A new shape counts by its time if it takes its share of all database time and 100 ms, and each call takes 5 times as
// long as a usual one of its run.
package work
