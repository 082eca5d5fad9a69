// Two ways to see arrivals, reads and sends. The loader takes the first that works.
#pragma once

#include "sockets.h"

// Linux 6.3 and later have tracepoints.

SEC("tp_btf/sk_data_ready")
int BPF_PROG(socket_tp_arrive, struct sock *sk)
{
	return arrival(sk);
}

SEC("tp_btf/sock_recv_length")
int BPF_PROG(socket_tp_read, struct sock *sk, int size, int flags)
{
	return transfer(EVENT_READ, sk, size, flags);
}

SEC("tp_btf/sock_send_length")
int BPF_PROG(socket_tp_send, struct sock *sk, int size)
{
	return transfer(EVENT_SEND, sk, size, 0);
}

// Linux 5.19 to 6.2, as in Debian 12, have these functions with these arguments.

SEC("fentry/sock_def_readable")
int BPF_PROG(socket_fn_arrive, struct sock *sk)
{
	return arrival(sk);
}

SEC("fexit/tcp_recvmsg")
int BPF_PROG(socket_fn_read_tcp, struct sock *sk, void *message, __u64 room, int flags, void *address_length, int size)
{
	return transfer(EVENT_READ, sk, size, flags);
}

SEC("fexit/unix_stream_recvmsg")
int BPF_PROG(socket_fn_read_unix, struct socket *socket, void *message, __u64 room, int flags, int size)
{
	return transfer(EVENT_READ, socket->sk, size, flags);
}

SEC("fexit/tcp_sendmsg")
int BPF_PROG(socket_fn_send_tcp, struct sock *sk, void *message, __u64 offered, int size)
{
	return transfer(EVENT_SEND, sk, size, 0);
}

SEC("fexit/tcp_sendpage")
int BPF_PROG(socket_fn_send_file, struct sock *sk, void *page, int offset, __u64 offered, int flags, int size)
{
	return transfer(EVENT_SEND, sk, size, 0);
}

SEC("fexit/unix_stream_sendmsg")
int BPF_PROG(socket_fn_send_unix, struct socket *socket, void *message, __u64 offered, int size)
{
	return transfer(EVENT_SEND, socket->sk, size, 0);
}
