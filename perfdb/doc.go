// Package perfdb stores runs.
//
// A run is a folder: a JSON manifest and the immutable Parquet segments that it
// lists. [Store.Create] gives a run's one [Writer], which journals each batch,
// seals what it holds into segments every few seconds, and merges small
// segments. Any number of readers, in any process, follow the manifest through
// [Store.Replay], [Store.Millibottlenecks] or a [Snapshot]. [Store.Reanalyze]
// replaces what was derived from a run's samples and spans.
//
// A batch survives the death of the process once [Writer.Append] has returned:
// whoever next looks at the run recovers its journal. It survives a power cut
// only once [Writer.Close] has returned, because a sync during a recording could
// stall the service that is being observed. docs/storage.md has the details.
package perfdb
