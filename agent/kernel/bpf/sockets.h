// What arrives at, is read from and is sent on the components' stream sockets.
#pragma once

#include "listeners.h"
#include "prefix.h"
#include "sched.h"

// How many of a connection's first large reads and sends come with a long prefix.
#define OPENING_OPERATIONS 10

struct connection {
	__u8 component;
	__u8 flags;
	__u8 operations;
	bool announced, closed;
	// Unix sockets have no sequence numbers, so bytes are counted here.
	__u32 arrived, read;
};

struct {
	__uint(type, BPF_MAP_TYPE_SK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct connection);
} connections SEC(".maps");

static __always_inline bool is_unix(struct sock *sk)
{
	return sk->__sk_common.skc_family == AF_UNIX;
}

static __always_inline struct connection *find_connection(struct sock *sk)
{
	return bpf_sk_storage_get(&connections, sk, 0, 0);
}

static __always_inline struct connection *track(struct sock *sk, __u8 component, __u8 flags)
{
	struct connection *connection = bpf_sk_storage_get(&connections, sk, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (connection)
		*connection = (struct connection){.component = component, .flags = flags};
	return connection;
}

// adopt tracks a connection that was not seen being made, if sk is one.
static __always_inline struct connection *adopt(struct sock *sk, __u8 component)
{
	if (sk->sk_type != SOCK_STREAM)
		return 0;
	// An accepted socket inherits its listener's backlog limit, or its name.
	if (bpf_skc_to_tcp_sock(sk))
		return track(sk, component, sk->sk_max_ack_backlog ? 0 : FLAG_CLIENT);
	struct unix_sock *unix = bpf_skc_to_unix_sock(sk);
	if (!unix || !unix->peer)
		return 0;
	if (BPF_CORE_READ((struct unix_sock *)unix->peer, addr))
		return track(sk, component, FLAG_UNIX | FLAG_CLIENT);
	return unix->addr ? track(sk, component, FLAG_UNIX) : 0; // a socketpair has no name at all
}

// A Unix socket closes unseen and its address is soon reused, so its inode tells it from the last one there.
static __always_inline __u32 inode_of(struct sock *sk)
{
	return sk->sk_socket->file->f_inode->i_ino;
}

static __always_inline void describe(struct event *event, struct sock *sk, struct connection *connection)
{
	event->socket = (__u64)sk;
	event->flags = connection->flags;
	event->in = event->kind == EVENT_READ ? connection->read : connection->arrived;
	if (connection->flags & FLAG_UNIX)
		event->out = inode_of(sk);
	struct tcp_sock *tcp = bpf_skc_to_tcp_sock(sk);
	if (!tcp)
		return;
	if (event->kind == EVENT_CLOSE && sk->sk_err)
		event->flags |= FLAG_RESET;
	event->in = event->kind == EVENT_READ ? tcp->copied_seq : tcp->rcv_nxt;
	event->out = tcp->write_seq;
	if (event->kind == EVENT_CONNECTED)
		event->size = tcp->total_retrans;
}

// announce sends EVENT_OPEN ahead of a connection's first other event. read and
// sent are the bytes that this first event moves, which are not yet past.
static __always_inline void announce(struct sock *sk, struct connection *connection, __u32 read, __u32 sent)
{
	if (connection->announced)
		return;
	struct event *event = reserve(EVENT_OPEN, connection->component, sizeof(struct endpoint));
	if (!event)
		return;
	connection->announced = 1;
	describe(event, sk, connection);
	event->thread = bpf_get_current_pid_tgid();
	struct endpoint *endpoint = endpoint_of(event);
	struct tcp_sock *tcp = bpf_skc_to_tcp_sock(sk);
	if (tcp) {
		bool client = connection->flags & FLAG_CLIENT;
		if (!(connection->flags & FLAG_NEW))
			event->in = tcp->copied_seq - read;
		event->out -= sent;
		read_address(sk, client, endpoint->address);
		endpoint->port = client ? bpf_ntohs(sk->__sk_common.skc_dport) : sk->__sk_common.skc_num;
		endpoint->netns = netns_of(sk);
	} else {
		event->in = 0;
		endpoint->unix_peer = (__u64)BPF_CORE_READ((struct unix_sock *)sk, peer);
		endpoint->pid = visible_pid(sk->sk_peer_pid);
	}
	submit(event);
}

static __always_inline void report(enum event_kind kind, struct sock *sk, struct connection *connection)
{
	announce(sk, connection, 0, 0);
	struct event *event = reserve(kind, connection->component, 0);
	if (!event)
		return;
	describe(event, sk, connection);
	submit(event);
}

static __always_inline void report_transfer(enum event_kind kind, struct sock *sk, struct connection *connection,
					    struct task_struct *task, struct thread *thread, __u32 size, const __u32 prefix)
{
	struct event *event = reserve(kind, connection->component, prefix);
	if (!event)
		return;
	describe(event, sk, connection);
	event->size = size;
	event->thread = task->pid;
	event->running_us = (thread->running_ns + (thread->state == STATE_RUNNING ? event->time - thread->since : 0)) / 1000;
	event->runnable_us = thread->runnable_ns / 1000;
	if (prefix)
		event->prefix_size = copy_prefix(task, event + 1, size, prefix);
	submit(event);
}

static __always_inline int transfer(enum event_kind kind, struct sock *sk, int size, int flags)
{
	if (size < 0 || flags & MSG_PEEK || !sk || (size == 0 && (kind == EVENT_SEND || !is_unix(sk))))
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = member_thread(task);
	if (!thread)
		return 0;
	struct connection *connection = find_connection(sk);
	if (!connection)
		connection = adopt(sk, thread->component);
	if (!connection || connection->closed)
		return 0;
	// A needless write would take the cache line from the core that sees arrivals.
	if (connection->component != thread->component)
		connection->component = thread->component;
	announce(sk, connection, kind == EVENT_READ ? size : 0, kind == EVENT_SEND ? size : 0);
	if (size == 0) {
		// End of file is the only sign that a Unix connection has closed.
		report(EVENT_PEER_SHUTDOWN, sk, connection);
		return 0;
	}
	if (kind == EVENT_READ && connection->flags & FLAG_UNIX) {
		connection->read += size;
		if ((__s32)(connection->read - connection->arrived) > 0)
			connection->arrived = connection->read;
	}

	bool asking = (kind == EVENT_SEND) == !!(connection->flags & FLAG_CLIENT);
	if (connection->operations < OPENING_OPERATIONS && size > REQUEST_PREFIX) {
		connection->operations++;
		report_transfer(kind, sk, connection, task, thread, size, OPENING_PREFIX);
	} else if (asking) {
		report_transfer(kind, sk, connection, task, thread, size, REQUEST_PREFIX);
	} else if (size <= REQUEST_PREFIX) {
		// Once a connection's habits are known, only a short reply can be news, such as 100 Continue.
		report_transfer(kind, sk, connection, task, thread, size, REPLY_PREFIX);
	} else {
		report_transfer(kind, sk, connection, task, thread, size, 0);
	}
	return 0;
}

// unix_arrival runs in the sender, before the receiver can react. Reporting the
// send from here orders it as sequence numbers do for TCP.
static __always_inline struct connection *unix_arrival(struct sock *sk, struct connection *connection)
{
	struct unix_sock *unix = bpf_skc_to_unix_sock(sk);
	struct sock *sender = unix ? unix->peer : 0;
	if (!sender || sk->sk_type != SOCK_STREAM)
		return 0;
	// If the queue is empty, a quick reader has taken the data and reported it.
	__u32 size = sk->sk_receive_queue.qlen ? sk->sk_receive_queue.prev->len : 0;
	struct thread *thread = member_thread(bpf_get_current_task_btf());
	if (thread && (unix->addr || BPF_CORE_READ((struct unix_sock *)sender, addr))) {
		struct event *event = reserve(EVENT_DELIVER, thread->component, 0);
		if (event) {
			event->socket = (__u64)sender;
			event->out = inode_of(sender);
			event->size = size;
			submit(event);
		}
	}
	if (!connection && unix->addr) {
		// The server may not have accepted yet, but its client knows who listens.
		__u32 pid = visible_pid(sender->sk_peer_pid);
		__u8 *component = bpf_map_lookup_elem(&members, &pid);
		if (component && *component)
			connection = adopt(sk, *component);
	}
	if (!connection || !size)
		return 0;
	connection->arrived += size;
	return connection;
}

// Data arrives even while the owner is stopped, or has yet to accept.
static __always_inline int arrival(struct sock *sk)
{
	struct connection *connection = find_connection(sk);
	if (is_unix(sk))
		connection = unix_arrival(sk, connection);
	else if (!connection && sk->__sk_common.skc_state == TCP_ESTABLISHED && sk->sk_max_ack_backlog) {
		struct listener *listener = listener_of(sk);
		if (listener)
			connection = adopt(sk, listener->component);
	}
	if (connection && !connection->closed)
		report(EVENT_ARRIVE, sk, connection);
	return 0;
}

static __always_inline void opened(struct sock *sk, __u8 component, __u8 flags)
{
	struct connection *connection = track(sk, component, flags | FLAG_NEW);
	if (connection)
		announce(sk, connection, 0, 0);
}

SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(socket_state, struct sock *sk, int from, int to)
{
	if (sk->sk_protocol != IPPROTO_TCP)
		return 0;
	if (to == TCP_LISTEN) {
		announce_listener(sk);
	} else if (from == TCP_LISTEN) {
		if (to == TCP_CLOSE)
			remove_listener(sk);
	} else if (to == TCP_SYN_SENT) {
		struct thread *thread = member_thread(bpf_get_current_task_btf());
		if (thread)
			opened(sk, thread->component, FLAG_CLIENT);
	} else if (from == TCP_SYN_RECV && to == TCP_ESTABLISHED) {
		struct listener *listener = listener_of(sk);
		if (listener)
			opened(sk, listener->component, 0);
	} else {
		struct connection *connection = find_connection(sk);
		if (!connection || connection->closed)
			return 0;
		enum event_kind kind;
		if (to == TCP_ESTABLISHED)
			kind = EVENT_CONNECTED;
		else if (to == TCP_CLOSE_WAIT)
			kind = EVENT_PEER_SHUTDOWN;
		else if (to == TCP_FIN_WAIT1 && sk->sk_shutdown != SHUTDOWN_MASK)
			kind = EVENT_SHUTDOWN;
		else if (to == TCP_FIN_WAIT1 || to == TCP_LAST_ACK || to == TCP_CLOSE)
			kind = EVENT_CLOSE;
		else
			return 0;
		connection->closed = kind == EVENT_CLOSE;
		if (connection->announced)
			report(kind, sk, connection);
	}
	return 0;
}

// Those of no component go to account 0, so that the host's are the sum of all.
SEC("tp_btf/tcp_retransmit_skb")
int BPF_PROG(tcp_retransmit, struct sock *sk)
{
	struct connection *connection = find_connection(sk);
	struct account *account = account_of(bpf_get_smp_processor_id(), connection ? connection->component : 0);
	if (account)
		__sync_fetch_and_add(&account->retransmits, 1);
	return 0;
}
