// The socket events that the agent turns into requests.
#pragma once

#include "kernel_types.h"

enum event_kind {
	EVENT_LISTEN,
	EVENT_SYN,
	EVENT_OPEN,
	EVENT_CONNECTED,
	EVENT_ARRIVE,
	EVENT_READ,
	EVENT_SEND,
	// Part of a send on a Unix socket has reached the other end.
	EVENT_DELIVER,
	EVENT_PEER_SHUTDOWN,
	EVENT_SHUTDOWN,
	EVENT_CLOSE,
};

enum event_flag {
	FLAG_CLIENT = 1,
	FLAG_UNIX = 2,
	// The connection is being made now, so its first bytes will be seen.
	FLAG_NEW = 4,
	// The other end closed it abruptly.
	FLAG_RESET = 8,
};

struct event {
	__u64 time;
	__u64 socket;
	// TCP sequence numbers. in is how far data has arrived or, for a read, been
	// read; out, how far it was written. For a Unix socket in is a byte count,
	// and out its inode.
	__u32 in, out;
	// What a read or send moved; for EVENT_CONNECTED, how many SYNs were resent.
	__u32 size;
	// The thread that connected, read or sent, and its time on and waiting for the CPU so far.
	__u32 thread, running_us, runnable_us;
	__u16 prefix_size;
	__u8 kind, component, flags;
	__u8 padding[3];
};

// An endpoint follows EVENT_LISTEN, EVENT_SYN and EVENT_OPEN.
struct endpoint {
	// The server's address, IPv4 in its mapped form.
	__u32 address[4];
	__u64 unix_peer;
	// For a Unix client, the process that listens.
	__u32 pid;
	__u32 netns;
	__u32 backlog, backlog_limit;
	__u16 port;
	__u8 padding[6];
};

#define MAX_RINGS 8

struct ring {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4 << 20);
};

// Cores that share a ring fight over its lock, which can cost more than all the rest.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, MAX_RINGS);
	__type(key, __u32);
	__array(values, struct ring);
} rings SEC(".maps");

__u64 lost_events;

// Keeps the types in the object, from which their Go twins are generated.
const struct event *unused_event;
const struct endpoint *unused_endpoint;
const enum event_kind *unused_kind;
const enum event_flag *unused_flag;

// reserve returns an event followed by tail bytes. tail must be a constant.
static __always_inline struct event *reserve(enum event_kind kind, __u8 component, const __u32 tail)
{
	__u32 index = bpf_get_smp_processor_id() % MAX_RINGS;
	void *ring = bpf_map_lookup_elem(&rings, &index);
	struct event *event = ring ? bpf_ringbuf_reserve(ring, sizeof(*event) + tail, 0) : 0;
	if (!event) {
		__sync_fetch_and_add(&lost_events, 1);
		return 0;
	}
	*event = (struct event){.time = bpf_ktime_get_ns(), .kind = kind, .component = component};
	return event;
}

static __always_inline struct endpoint *endpoint_of(struct event *event)
{
	struct endpoint *endpoint = (void *)(event + 1);
	*endpoint = (struct endpoint){};
	return endpoint;
}

// The agent drains the rings on its own tick; waking it per event would cost more than the event.
static __always_inline void submit(struct event *event)
{
	bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
}
