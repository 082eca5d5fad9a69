package proto

// Feature is a column of the resources relation. docs/data.md defines each.
// Shares of time are in percent of one core, or of one thread.
type Feature int

// The features. Their names are stored, their numbers are not.
const (
	CPUPercent Feature = iota
	CPUMaxCorePercent
	CPUUserPercent
	CPUKernelPercent
	CPUStealPercent
	CPUMinMHz
	RunQueuePercent
	ThrottledPercent
	FrozenPercent
	IOWaitPercent
	MemoryWaitPercent
	DirtyWaitPercent
	CPUPressurePercent
	IOPressurePercent
	MemoryPressurePercent
	MemoryBytes
	DirtyBytes
	DirtyBytesPerSecond
	WritebackBytes
	MajorFaultsPerSecond
	ReclaimedPagesPerSecond
	DiskBusyPercent
	DiskQueueLength
	ReadBytesPerSecond
	WriteBytesPerSecond
	NetBytesPerSecond
	RetransmitsPerSecond
	ListenDropsPerSecond
	ListenQueueLength
	ListenQueueLimit
	TickDelayMS
	FeatureCount
)

var featureNames = [FeatureCount]string{
	CPUPercent:              "cpu_pct",
	CPUMaxCorePercent:       "cpu_max_core_pct",
	CPUUserPercent:          "cpu_user_pct",
	CPUKernelPercent:        "cpu_kernel_pct",
	CPUStealPercent:         "cpu_steal_pct",
	CPUMinMHz:               "cpu_min_mhz",
	RunQueuePercent:         "runqueue_pct",
	ThrottledPercent:        "throttled_pct",
	FrozenPercent:           "frozen_pct",
	IOWaitPercent:           "io_wait_pct",
	MemoryWaitPercent:       "memory_wait_pct",
	DirtyWaitPercent:        "dirty_wait_pct",
	CPUPressurePercent:      "cpu_pressure_pct",
	IOPressurePercent:       "io_pressure_pct",
	MemoryPressurePercent:   "memory_pressure_pct",
	MemoryBytes:             "memory_bytes",
	DirtyBytes:              "dirty_bytes",
	DirtyBytesPerSecond:     "dirty_bytes_per_s",
	WritebackBytes:          "writeback_bytes",
	MajorFaultsPerSecond:    "major_faults_per_s",
	ReclaimedPagesPerSecond: "reclaimed_pages_per_s",
	DiskBusyPercent:         "disk_busy_pct",
	DiskQueueLength:         "disk_queue_length",
	ReadBytesPerSecond:      "read_bytes_per_s",
	WriteBytesPerSecond:     "write_bytes_per_s",
	NetBytesPerSecond:       "net_bytes_per_s",
	RetransmitsPerSecond:    "retransmits_per_s",
	ListenDropsPerSecond:    "listen_drops_per_s",
	ListenQueueLength:       "listen_queue_length",
	ListenQueueLimit:        "listen_queue_limit",
	TickDelayMS:             "tick_delay_ms",
}

// String returns the feature's column name.
func (f Feature) String() string { return featureNames[f] }
