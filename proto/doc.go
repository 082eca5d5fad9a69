// Package proto is the vocabulary that Millisight's parts share.
//
// Observers produce a [Batch] of [Series] and [Span] values. The store cuts
// them into [Period] values, whose windows are the latency, queue and resource
// relations. Analysis turns periods into [Millibottleneck] values and a
// [Summary]. A [Run] names the whole.
package proto
