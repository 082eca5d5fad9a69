// The first bytes of a read or send, from which the agent tells requests from
// handshakes, frames and pipelines. They are never stored.
#pragma once

#include "kernel_types.h"

#define REPLY_PREFIX 16
#define REQUEST_PREFIX 64
#define OPENING_PREFIX 512

enum buffer_form { BUFFER_UNKNOWN, BUFFER_PLAIN, BUFFER_IOVEC, BUFFER_MSGHDR };

static __always_inline enum buffer_form x86_form(long syscall)
{
	if (syscall == 0 || syscall == 1 || syscall == 44 || syscall == 45) // read, write, sendto, recvfrom
		return BUFFER_PLAIN;
	if (syscall == 19 || syscall == 20) // readv, writev
		return BUFFER_IOVEC;
	return syscall == 46 || syscall == 47 ? BUFFER_MSGHDR : BUFFER_UNKNOWN; // sendmsg, recvmsg
}

static __always_inline enum buffer_form arm64_form(long syscall)
{
	if (syscall == 63 || syscall == 64 || syscall == 206 || syscall == 207)
		return BUFFER_PLAIN;
	if (syscall == 65 || syscall == 66)
		return BUFFER_IOVEC;
	return syscall == 211 || syscall == 212 ? BUFFER_MSGHDR : BUFFER_UNKNOWN;
}

// copy_prefix copies up to limit of the size bytes that task's system call has
// just moved, and returns how many. It copies none for sendfile or io_uring.
static __always_inline __u32 copy_prefix(struct task_struct *task, void *to, __u64 size, const __u32 limit)
{
	void *regs = (void *)bpf_task_pt_regs(task);
	enum buffer_form form = BUFFER_UNKNOWN;
	__u64 buffer = 0;
	if (bpf_core_field_exists(struct pt_regs___x86, orig_ax)) {
		form = x86_form(((struct pt_regs___x86 *)regs)->orig_ax);
		buffer = ((struct pt_regs___x86 *)regs)->si;
	} else if (bpf_core_field_exists(struct pt_regs___arm64, syscallno)) {
		form = arm64_form(((struct pt_regs___arm64 *)regs)->syscallno);
		buffer = ((struct pt_regs___arm64 *)regs)->regs[1];
	}
	if (form == BUFFER_UNKNOWN)
		return 0;
	if (form == BUFFER_MSGHDR && bpf_probe_read_user(&buffer, sizeof(buffer), (void *)buffer + 16)) // msg_iov
		return 0;
	if (form != BUFFER_PLAIN) {
		struct {
			__u64 base, size;
		} first;
		if (bpf_probe_read_user(&first, sizeof(first), (void *)buffer))
			return 0;
		buffer = first.base;
		if (first.size < size)
			size = first.size;
	}
	// Keeps the compiler from testing a copy, which would hide the bound from the verifier.
	asm volatile("" : "+r"(size));
	if (size > limit)
		size = limit;
	return bpf_probe_read_user(to, size, (void *)buffer) ? 0 : size;
}
