// Which component each thread belongs to. Component 0 is "none".
#pragma once

#include "kernel_types.h"

#define MAX_COMPONENTS 128
#define MAX_ANCESTORS 32

struct thread {
	__u8 component;
	// Where the thread's present state is being counted.
	__u8 counted_component;
	__u8 state;
	bool paused_for_dirty_pages;
	__u32 counted_cpu;
	__u64 since;
	__u64 running_ns, runnable_ns;
	// The task's own counters, as last added to its component.
	__u64 utime, stime, major_faults, read_bytes, write_bytes;
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread);
} threads SEC(".maps");

// Processes by the id that the agent sees. A process takes the component of
// its nearest ancestor listed here.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 65536);
	__type(key, __u32);
	__type(value, __u8);
} members SEC(".maps");

// The agent's pid namespace, so that it also works inside a container.
__u32 agent_pid_level;
__u64 agent_pid_namespace;
__u32 agent_tgid;
// While this is set, processes that the agent starts join that component.
__u8 launched_component;

static __always_inline struct upid *upid_at(struct pid *pid, __u32 level)
{
	return (void *)pid + bpf_core_field_offset(struct pid, numbers) + level * bpf_core_type_size(struct upid);
}

// visible_pid returns the number that pid has for the agent, or 0 if it has none.
static __always_inline __u32 visible_pid(struct pid *pid)
{
	// Launder the pointer: the verifier allows no variable offset from a typed one.
	struct pid *plain = 0;
	bpf_probe_read_kernel(&plain, sizeof(plain), &pid);
	if (!plain || BPF_CORE_READ(plain, level) < agent_pid_level)
		return 0;
	struct upid *upid = upid_at(plain, agent_pid_level);
	return (__u64)BPF_CORE_READ(upid, ns) == agent_pid_namespace ? BPF_CORE_READ(upid, nr) : 0;
}

static __always_inline __u32 visible_process(struct task_struct *task)
{
	return visible_pid(task->group_leader->thread_pid);
}

static __always_inline struct thread *member_thread(struct task_struct *task)
{
	struct thread *thread = bpf_task_storage_get(&threads, task, 0, 0);
	return thread && thread->component ? thread : 0;
}

// listed_component returns the entry of task's nearest listed ancestor, or -1.
static __always_inline int listed_component(struct task_struct *task)
{
	for (int i = 0; i < MAX_ANCESTORS && task->pid; i++) {
		__u32 pid = visible_process(task);
		__u8 *component = bpf_map_lookup_elem(&members, &pid);
		if (component)
			return *component;
		task = task->real_parent;
	}
	return -1;
}

SEC("raw_tp")
int member_identify_agent(void *ctx)
{
	struct task_struct *agent = (void *)bpf_get_current_task();
	struct pid *pid = BPF_CORE_READ(agent, thread_pid);
	agent_pid_level = BPF_CORE_READ(pid, level);
	struct upid *upid = upid_at(pid, agent_pid_level);
	agent_pid_namespace = (__u64)BPF_CORE_READ(upid, ns);
	agent_tgid = BPF_CORE_READ(agent, tgid);
	return 0;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(member_fork, struct task_struct *parent, struct task_struct *child)
{
	struct thread *inherited = member_thread(parent);
	__u8 component = inherited ? inherited->component : 0;
	if (parent->tgid == agent_tgid && child->tgid != agent_tgid)
		component = launched_component;
	if (!component)
		return 0;
	struct thread *thread = bpf_task_storage_get(&threads, child, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (thread)
		thread->component = component;
	return 0;
}
