// Package mongosleuth offers the jobs of the mongosleuth command to Go programs:
// [Analyze], [Replay], [Compare], [CheckRestore] and [Render].
//
// Each job takes a struct of options, whose zero value gives the defaults. A job
// that is cut short returns the part of its result that it has, together with
// the error. A result that comes with an error must not pass a gate.
package mongosleuth
