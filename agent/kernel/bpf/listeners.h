// The components' listening TCP sockets, and the SYNs that reach them.
#pragma once

#include "events.h"
#include "members.h"

struct listener_key {
	__u32 netns;
	// The address's last word, which is all of an IPv4 one. Zero is any address.
	__be32 address;
	__u16 port;
	__u16 v6;
};

struct listener {
	__u64 socket;
	__u64 component;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 4096);
	__type(key, struct listener_key);
	__type(value, struct listener);
} listeners SEC(".maps");

// A bit for each port that has been in listeners, to pass over other traffic cheaply.
__u64 listening_ports[65536 / 64];

static __always_inline bool may_listen_on(__u16 port)
{
	return listening_ports[port / 64] >> (port % 64) & 1;
}

// read_address writes sk's own or its peer's address in IPv6 form.
static __always_inline void read_address(struct sock *sk, bool peer, __u32 address[4])
{
	struct sock_common *common = &sk->__sk_common;
	if (bpf_core_field_exists(common->skc_v6_daddr) && common->skc_family == AF_INET6) {
		if (peer)
			bpf_core_read(address, 16, &common->skc_v6_daddr);
		else
			bpf_core_read(address, 16, &common->skc_v6_rcv_saddr);
		return;
	}
	address[0] = address[1] = 0;
	address[2] = bpf_htonl(0xffff);
	address[3] = peer ? common->skc_daddr : common->skc_rcv_saddr;
}

static __always_inline __u32 netns_of(struct sock *sk)
{
	return sk->__sk_common.skc_net.net->ns.inum;
}

static __always_inline struct listener_key listener_key_of(struct sock *sk)
{
	__u32 address[4];
	read_address(sk, 0, address);
	bool v4 = !address[0] && !address[1] && address[2] == bpf_htonl(0xffff);
	return (struct listener_key){netns_of(sk), address[3], sk->__sk_common.skc_num, !v4};
}

static __always_inline struct listener *find_listener(struct listener_key key)
{
	struct listener *listener = bpf_map_lookup_elem(&listeners, &key);
	if (listener)
		return listener;
	key.address = 0;
	listener = bpf_map_lookup_elem(&listeners, &key);
	if (listener || key.v6)
		return listener;
	key.v6 = 1; // [::] takes IPv4 too
	return bpf_map_lookup_elem(&listeners, &key);
}

// listener_of returns the member's listener that sk was accepted from.
static __always_inline struct listener *listener_of(struct sock *sk)
{
	return may_listen_on(sk->__sk_common.skc_num) ? find_listener(listener_key_of(sk)) : 0;
}

static __always_inline void add_listener(struct sock *sk, __u8 component)
{
	struct listener_key key = listener_key_of(sk);
	__u16 port = key.port;
	__sync_fetch_and_or(&listening_ports[port / 64], 1ULL << (port % 64));
	struct listener listener = {(__u64)sk, component};
	// Go listens with MPTCP, whose accept queue is that of its first subflow.
	if (bpf_core_type_exists(struct mptcp_sock) && sk->sk_protocol == IPPROTO_MPTCP)
		listener.socket = (__u64)BPF_CORE_READ((struct mptcp_sock *)sk, first);
	bpf_map_update_elem(&listeners, &key, &listener, BPF_ANY);
}

static __always_inline void remove_listener(struct sock *sk)
{
	struct listener_key key = listener_key_of(sk);
	struct listener *listener = bpf_map_lookup_elem(&listeners, &key);
	if (!listener || listener->socket != (__u64)sk)
		return;
	// Others may still share its port. If none does, the next to listen there replaces it.
	if (BPF_CORE_READ_BITFIELD(&sk->__sk_common, skc_reuseport))
		listener->socket = 0;
	else
		bpf_map_delete_elem(&listeners, &key);
}

// announce_listener reports every new listener, a member or not: it may be a restart.
static __always_inline void announce_listener(struct sock *sk)
{
	struct thread *thread = member_thread(bpf_get_current_task_btf());
	__u8 component = thread ? thread->component : 0;
	struct listener_key key = listener_key_of(sk);
	struct listener *old = bpf_map_lookup_elem(&listeners, &key);
	if (component)
		add_listener(sk, component);
	else if (old && !old->socket)
		bpf_map_delete_elem(&listeners, &key);
	struct event *event = reserve(EVENT_LISTEN, component, sizeof(struct endpoint));
	if (!event)
		return;
	struct endpoint *endpoint = endpoint_of(event);
	endpoint->netns = netns_of(sk);
	endpoint->port = sk->__sk_common.skc_num;
	submit(event);
}

// listening_socket returns the socket of the file that an iterator is at, if it listens.
static __always_inline struct sock *listening_socket(struct file *file)
{
	struct socket *socket = file ? bpf_sock_from_file(file) : 0;
	struct sock *sk = socket ? socket->sk : 0;
	return sk && sk->__sk_common.skc_state == TCP_LISTEN ? sk : 0;
}

// Takes on the listeners that members had before they were selected.
SEC("iter/task_file")
int socket_adopt_listeners(struct bpf_iter__task_file *ctx)
{
	struct task_struct *task = ctx->task;
	struct thread *thread = task ? member_thread(task) : 0;
	struct sock *sk = thread ? listening_socket(ctx->file) : 0;
	if (sk && sk->__sk_common.skc_family != AF_UNIX)
		add_listener(sk, thread->component);
	return 0;
}

struct held_listener {
	__u64 inode;
	__u32 pid, netns;
};

const struct held_listener *unused_held_listener;

// Lists who holds each listener, which /proc tells only root about other users.
SEC("iter/task_file")
int list_listeners(struct bpf_iter__task_file *ctx)
{
	struct task_struct *task = ctx->task;
	struct file *file = ctx->file;
	struct sock *sk = listening_socket(file);
	if (!task || !file || !sk)
		return 0;
	struct held_listener held = {file->f_inode->i_ino, visible_process(task), netns_of(sk)};
	bpf_seq_write(ctx->meta->seq, &held, sizeof(held));
	return 0;
}

#define MAX_SHARERS 64

// read_backlog notes the fullest accept queue of those that share sk's port.
static __always_inline void read_backlog(struct sock *sk, struct endpoint *endpoint)
{
	endpoint->backlog = BPF_CORE_READ(sk, sk_ack_backlog);
	endpoint->backlog_limit = BPF_CORE_READ(sk, sk_max_ack_backlog);
	struct sock_reuseport *group = BPF_CORE_READ(sk, sk_reuseport_cb);
	int sharers = group ? BPF_CORE_READ(group, num_socks) : 0;
	for (int i = 0; i < sharers && i < MAX_SHARERS; i++) {
		bpf_probe_read_kernel(&sk, sizeof(sk), (void *)group + bpf_core_field_offset(struct sock_reuseport, socks) + i * sizeof(sk));
		__u32 backlog = BPF_CORE_READ(sk, sk_ack_backlog);
		if (backlog > endpoint->backlog)
			endpoint->backlog = backlog;
	}
}

struct tcp_header {
	__be16 source, destination;
	__be32 sequence, acknowledged;
	__u8 offset, flags;
};

// Headers with no IP options, which a SYN does not carry in practice.
union packet {
	struct {
		__u8 version_and_length, unused[8], protocol;
		__u16 checksum;
		__be32 source, destination;
		struct tcp_header tcp;
	} v4;
	struct {
		__u8 unused[6], protocol, hops;
		__be32 source[4], destination[4];
		struct tcp_header tcp;
	} v6;
};

// An IP header and a TCP header full of options.
#define LARGEST_SYN_V4 80
#define LARGEST_SYN_V6 100
#define TCP_FLAG_SYN 0x02
#define TCP_FLAG_ACK 0x10

// A full accept queue drops a SYN with no trace of its own, so each SYN is
// seen here, on its way in. That also covers clients on other hosts.
SEC("tp_btf/netif_receive_skb")
int BPF_PROG(socket_syn, struct sk_buff *skb)
{
	bool v4 = skb->protocol == bpf_htons(ETH_P_IP);
	if (skb->len > (v4 ? LARGEST_SYN_V4 : LARGEST_SYN_V6))
		return 0;
	union packet packet;
	if ((!v4 && skb->protocol != bpf_htons(ETH_P_IPV6)) || bpf_probe_read_kernel(&packet, sizeof(packet), skb->data))
		return 0;
	if (v4 ? packet.v4.version_and_length != 0x45 || packet.v4.protocol != IPPROTO_TCP : packet.v6.protocol != IPPROTO_TCP)
		return 0;
	struct tcp_header tcp = v4 ? packet.v4.tcp : packet.v6.tcp;
	if ((tcp.flags & (TCP_FLAG_SYN | TCP_FLAG_ACK)) != TCP_FLAG_SYN || !may_listen_on(bpf_ntohs(tcp.destination)))
		return 0;
	struct listener_key key = {
		skb->dev->nd_net.net->ns.inum,
		v4 ? packet.v4.destination : packet.v6.destination[3],
		bpf_ntohs(tcp.destination),
		!v4,
	};
	struct listener *listener = find_listener(key);
	if (!listener)
		return 0;
	struct event *event = reserve(EVENT_SYN, listener->component, sizeof(struct endpoint));
	if (!event)
		return 0;
	event->in = bpf_ntohl(tcp.sequence) + 1;
	struct endpoint *endpoint = endpoint_of(event);
	endpoint->port = key.port;
	endpoint->netns = key.netns;
	read_backlog((void *)listener->socket, endpoint);
	submit(event);
	return 0;
}
