// Which processes submit block I/O, so that a noisy neighbour can be named.
#pragma once

#include "members.h"

#define DISK_USERS 64

struct disk_user {
	__u64 bytes;
	__u32 tgid;
	__u32 pid;
	char process[16];
	__u8 component;
	__u8 padding[31];
};

// A process that maps to a taken slot evicts its holder, which then counts from zero again.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, DISK_USERS);
	__type(key, __u32);
	__type(value, struct disk_user);
} disk_users SEC(".maps");

SEC("tp_btf/block_bio_queue")
int BPF_PROG(disk_submit, struct bio *bio)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 tgid = task->tgid, slot = tgid % DISK_USERS;
	struct disk_user *user = bpf_map_lookup_elem(&disk_users, &slot);
	if (!user)
		return 0;
	if (user->tgid != tgid) {
		user->bytes = 0;
		user->tgid = tgid;
		user->pid = visible_process(task);
	}
	struct thread *thread = member_thread(task);
	user->component = thread ? thread->component : 0;
	__builtin_memcpy(user->process, task->group_leader->comm, sizeof(user->process));
	__sync_fetch_and_add(&user->bytes, bio->bi_iter.bi_size);
	return 0;
}
