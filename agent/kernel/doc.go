// Package kernel loads Millisight's BPF programs and reads what they gather.
//
// Call [Load], then [Probes.Assign] to say which processes belong to which
// component. On each tick, read the counters and [Probes.Drain] the socket
// events. Times are CLOCK_MONOTONIC nanoseconds.
package kernel

//go:generate go tool bpf2go -target bpfel -cc clang-14 -strip llvm-strip-14 -type event -type endpoint -type event_kind -type event_flag -type state -type account -type held_listener probes bpf/probes.c -- -Wall -Werror -mcpu=v3
