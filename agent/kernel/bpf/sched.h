// Exact time in each scheduler state, per component and core.
#pragma once

#include "members.h"

#define SLICES 256
// Shorter turns on the CPU are counted, but their holder is not named.
#define MIN_SLICE_NS 200000

enum state {
	STATE_ASLEEP,
	STATE_RUNNING,
	STATE_RUNNABLE,
	STATE_THROTTLED,
	STATE_IO_WAIT,
	STATE_MEMORY_WAIT,
	STATE_DIRTY_WAIT,
	STATE_FROZEN,
	STATE_COUNT,
};

const enum state *unused_state;

// A gauge is one word, so that a reader never sees half an update. Its low 16
// bits count the threads in a state. The rest is the sum of their exit times
// less their entry times, so adding count*now gives the time spent so far,
// including stays that have not ended.
static __always_inline __u64 gauge_entry(__u64 now)
{
	return 1 - (now << 16);
}

struct account {
	__u64 gauges[STATE_COUNT];
	__u64 user_ns, kernel_ns, major_faults, read_bytes, write_bytes, retransmits;
	__u64 padding[2];
};

// A slice is one long turn on a core.
struct slice {
	__u64 end;
	__u32 length_us;
	__u32 pid;
	char process[16];
	char thread[16];
	__u8 component;
	__u8 padding[15];
};

struct core {
	__u64 busy_gauge;
	__u64 since;
	__u32 slice_count;
	bool busy;
	__u8 padding[43];
	struct account accounts[MAX_COMPONENTS];
	struct slice slices[SLICES];
};

// The agent maps this into its memory, and so samples with no system call.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1); // set to the number of CPUs at load
	__type(key, __u32);
	__type(value, struct core);
} cores SEC(".maps");

static __always_inline struct account *account_of(__u32 cpu, __u8 component)
{
	struct core *core = bpf_map_lookup_elem(&cores, &cpu);
	return core ? &core->accounts[component % MAX_COMPONENTS] : 0;
}

// count adds the thread to its state's gauge (sign 1) or takes it off (sign -1).
static __always_inline void count(struct thread *thread, int sign, __u64 now)
{
	__u8 state = thread->state % STATE_COUNT;
	if (state == STATE_ASLEEP)
		return;
	struct account *account = account_of(thread->counted_cpu, thread->counted_component);
	if (account)
		__sync_fetch_and_add(&account->gauges[state], sign * gauge_entry(now));
}

static __always_inline void move(struct thread *thread, __u8 component, enum state state, __u32 cpu, __u64 now)
{
	if (thread->state == STATE_RUNNING)
		thread->running_ns += now - thread->since;
	else if (thread->state == STATE_RUNNABLE || thread->state == STATE_THROTTLED)
		thread->runnable_ns += now - thread->since;
	count(thread, -1, now);
	thread->state = state;
	thread->counted_component = component;
	thread->counted_cpu = cpu;
	thread->since = now;
	count(thread, 1, now);
}

static __always_inline enum state runnable_state(struct task_struct *task)
{
	// Since Linux 6.18 a quota stops tasks one by one; before, it stops their queue.
	if (bpf_core_field_exists(task->throttled))
		return task->throttled ? STATE_THROTTLED : STATE_RUNNABLE;
	if (bpf_core_field_exists(struct cfs_rq, throttle_count) && task->se.cfs_rq->throttle_count)
		return STATE_THROTTLED;
	return STATE_RUNNABLE;
}

static __always_inline bool is_frozen(struct task_struct *task, unsigned int state)
{
	// A parent that waits in vfork has the flag too, but sleeps uninterruptibly.
	return state & (TASK_STOPPED | TASK_TRACED | TASK_FROZEN) || (BPF_CORE_READ_BITFIELD(task, frozen) && !(state & TASK_UNINTERRUPTIBLE));
}

static __always_inline enum state sleeping_state(struct task_struct *task, struct thread *thread, unsigned int state)
{
	if (state & TASK_DEAD)
		return STATE_ASLEEP;
	if (is_frozen(task, state))
		return STATE_FROZEN;
	if (thread->paused_for_dirty_pages) {
		thread->paused_for_dirty_pages = 0;
		if (BPF_CORE_READ_BITFIELD(task, in_iowait))
			return STATE_DIRTY_WAIT;
	}
	if (bpf_core_field_exists(task->in_memstall) && BPF_CORE_READ_BITFIELD(task, in_memstall))
		return STATE_MEMORY_WAIT;
	// A journal commit or an inode lock is an uninterruptible wait with no iowait flag.
	return state & TASK_UNINTERRUPTIBLE && !BPF_CORE_READ_BITFIELD(task, frozen) ? STATE_IO_WAIT : STATE_ASLEEP;
}

static __always_inline void add_growth(__u64 *total, __u64 *seen, __u64 value)
{
	if (value == *seen)
		return;
	if (total)
		*total += value - *seen;
	*seen = value;
}

// collect adds what the task's counters have gained to account, or with none only notes them.
static __always_inline void collect(struct task_struct *task, struct thread *thread, struct account *account)
{
	add_growth(account ? &account->user_ns : 0, &thread->utime, task->utime);
	add_growth(account ? &account->kernel_ns : 0, &thread->stime, task->stime);
	add_growth(account ? &account->major_faults : 0, &thread->major_faults, task->maj_flt);
	if (bpf_core_field_exists(task->ioac.read_bytes)) {
		add_growth(account ? &account->read_bytes : 0, &thread->read_bytes, task->ioac.read_bytes);
		add_growth(account ? &account->write_bytes : 0, &thread->write_bytes, task->ioac.write_bytes);
	}
}

// end_turn books the time that task has just spent on core.
static __always_inline void end_turn(struct core *core, struct task_struct *task, struct thread *thread, __u64 now)
{
	__u64 length = now - core->since;
	core->since = now;
	if (thread)
		collect(task, thread, &core->accounts[thread->component % MAX_COMPONENTS]);
	if (!core->busy || length < MIN_SLICE_NS)
		return;
	struct slice *slice = &core->slices[core->slice_count % SLICES];
	slice->end = now;
	slice->length_us = length / 1000;
	slice->component = thread ? thread->component : 0;
	slice->pid = agent_pid_level ? visible_process(task) : task->tgid;
	__builtin_memcpy(slice->process, task->group_leader->comm, sizeof(slice->process));
	__builtin_memcpy(slice->thread, task->comm, sizeof(slice->thread));
	core->slice_count++;
}

static __always_inline void begin_turn(struct core *core, __u32 cpu, struct task_struct *task, __u64 now)
{
	bool busy = task->pid != 0;
	if (busy != core->busy) {
		core->busy = busy;
		core->busy_gauge += busy ? gauge_entry(now) : -gauge_entry(now);
	}
	struct thread *thread = busy ? member_thread(task) : 0;
	if (thread)
		move(thread, thread->component, STATE_RUNNING, cpu, now);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(sched_switch, bool preempt, struct task_struct *prev, struct task_struct *next, unsigned int prev_state)
{
	__u32 cpu = bpf_get_smp_processor_id();
	struct core *core = bpf_map_lookup_elem(&cores, &cpu);
	if (!core)
		return 0;
	__u64 now = bpf_ktime_get_ns();
	struct thread *thread = prev->pid ? member_thread(prev) : 0;
	end_turn(core, prev, thread, now);
	if (thread) {
		// A pending signal cancels a sleep, and leaves only __state to show it.
		bool runnable = preempt || !prev_state || !prev->__state;
		move(thread, thread->component, runnable ? runnable_state(prev) : sleeping_state(prev, thread, prev_state), cpu, now);
	}
	begin_turn(core, cpu, next, now);
	return 0;
}

static __always_inline int wake(struct task_struct *task)
{
	struct thread *thread = member_thread(task);
	// A thread can be woken before it has left the CPU or the run queue.
	if (thread && (thread->state == STATE_ASLEEP || thread->state > STATE_THROTTLED))
		move(thread, thread->component, runnable_state(task), task->wake_cpu, bpf_ktime_get_ns());
	return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(sched_wakeup, struct task_struct *task)
{
	return wake(task);
}

SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(sched_wakeup_new, struct task_struct *task)
{
	return wake(task);
}

SEC("tp_btf/balance_dirty_pages")
int sched_dirty_pause(void *ctx)
{
	struct thread *thread = member_thread(bpf_get_current_task_btf());
	if (thread)
		thread->paused_for_dirty_pages = 1;
	return 0;
}

// The agent runs this on a core whose task has not left it for long, so that
// a turn shows in the windows that it covers and not only when it ends.
SEC("raw_tp")
int sched_settle(void *ctx)
{
	__u32 cpu = bpf_get_smp_processor_id();
	struct core *core = bpf_map_lookup_elem(&cores, &cpu);
	if (!core)
		return 0;
	__u64 now = bpf_ktime_get_ns();
	struct task_struct *task = bpf_get_current_task_btf();
	end_turn(core, task, member_thread(task), now);
	begin_turn(core, cpu, task, now);
	return 0;
}

// Gives existing threads the component that the members map says they have.
SEC("iter/task")
int sched_adopt_threads(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	if (!task)
		return 0;
	int component = listed_component(task);
	if (component <= 0)
		return 0;
	struct thread *thread = bpf_task_storage_get(&threads, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!thread)
		return 0;
	if (!thread->component) {
		collect(task, thread, 0);
		if (is_frozen(task, task->__state))
			move(thread, component, STATE_FROZEN, task->wake_cpu, bpf_ktime_get_ns());
	}
	thread->component = component;
	return 0;
}
