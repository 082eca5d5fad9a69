package agent

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"millisight/agent/kernel"
	"millisight/agent/target"
	"millisight/agent/trace"
	"millisight/proto"
)

const refreshEvery = time.Second

// watcher keeps the components current. Reading /proc can take longer than a
// tick, so it does that in its own goroutine and never makes the sampler wait.
type watcher struct {
	config     Config
	probes     *kernel.Probes
	components atomic.Pointer[[]target.Component]
	wake       chan struct{}
	lastPoke   proto.Time

	// registryLock also covers failed.
	registryLock sync.Mutex
	registry     *target.Registry
	failed       bool

	mailLock sync.Mutex
	mail     mail
	answers  []answer
}

// mail is the work that the watcher has been asked to do.
type mail struct {
	refresh            bool
	listeners, reached []trace.Server
}

type answer struct {
	server    trace.Server
	component kernel.Component
}

func newWatcher(config Config, probes *kernel.Probes, traced bool) (*watcher, error) {
	w := &watcher{config: config, probes: probes, wake: make(chan struct{}, 1)}
	registryConfig := target.Config{
		Proc: "/proc", Specs: config.Specs, Limit: kernel.MaxComponents, Took: config.Took, Note: config.Note,
		// Without tracing, what a command reaches cannot be seen, so every service stands in.
		Discover: config.Discover || config.FollowCommand && !traced, Announced: traced,
	}
	if probes != nil {
		registryConfig.Follower = follower{probes, w}
	}
	var err error
	if w.registry, err = target.New(registryConfig); err != nil {
		return nil, err
	}
	w.publish(nil)
	return w, nil
}

// follower names a component for the tracer before the kernel can report on it.
type follower struct {
	*kernel.Probes
	watcher *watcher
}

func (f follower) Assign(pid int, component kernel.Component) error {
	if known := f.watcher.components.Load(); known != nil && int(component) > len(*known) {
		f.watcher.publish(nil)
	}
	return f.Probes.Assign(pid, component)
}

func (w *watcher) publish(err error) {
	components := w.registry.Components()
	w.components.Store(&components)
	if err != nil && !w.failed {
		w.failed = true
		w.config.Note("some processes may be missing from their components: " + err.Error())
	}
}

func (w *watcher) name(id kernel.Component) string { return (*w.components.Load())[id-1].Name }

func (w *watcher) unmatched() error {
	w.registryLock.Lock()
	defer w.registryLock.Unlock()
	return w.registry.Unmatched()
}

func (w *watcher) launch(start func() (int, error)) error {
	w.registryLock.Lock()
	defer w.registryLock.Unlock()
	var pid int
	run := func() (err error) {
		pid, err = start()
		return err
	}
	if !w.config.FollowCommand {
		return run()
	}
	command := w.registry.AddCommand()
	w.publish(nil)
	var err error
	if w.probes != nil {
		err = w.probes.Launch(command, run)
	} else {
		err = run()
	}
	if err == nil {
		w.publish(w.registry.CommandStarted(pid))
	}
	return err
}

// start runs the watcher until the returned function is called.
func (w *watcher) start() (stop func()) {
	quit := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-w.wake:
				w.work()
			case <-quit:
				return
			}
		}
	})
	return func() {
		close(quit)
		running.Wait()
	}
}

func (w *watcher) post(add func(*mail)) {
	w.mailLock.Lock()
	add(&w.mail)
	w.mailLock.Unlock()
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// poke asks for a refresh if one is due. Riding on the agent's tick saves a wake-up.
func (w *watcher) poke(now proto.Time) {
	if now = now.Truncate(refreshEvery); now != w.lastPoke {
		w.lastPoke = now
		w.post(func(m *mail) { m.refresh = true })
	}
}

func (w *watcher) listening(server trace.Server) {
	w.post(func(m *mail) { m.listeners = append(m.listeners, server) })
}

func (w *watcher) reached(server trace.Server) {
	w.post(func(m *mail) { m.reached = append(m.reached, server) })
}

// answer passes on what has been found out about reached servers.
func (w *watcher) answer(resolve func(trace.Server, kernel.Component)) {
	w.mailLock.Lock()
	answers := w.answers
	w.answers = nil
	w.mailLock.Unlock()
	for _, a := range answers {
		resolve(a.server, a.component)
	}
}

func (w *watcher) work() {
	w.mailLock.Lock()
	asked := w.mail
	w.mail = mail{}
	w.mailLock.Unlock()

	w.registryLock.Lock()
	defer w.registryLock.Unlock()
	for _, server := range asked.listeners {
		asked.refresh = w.registry.Listening(server.Netns, server.Address.Port()) || asked.refresh
	}
	var problems error
	if asked.refresh {
		problems = w.registry.Refresh()
	}
	answers := make([]answer, len(asked.reached))
	for i, server := range asked.reached {
		component, err := w.registry.Reached(server.Netns, server.Address, server.PID)
		answers[i], problems = answer{server, component}, errors.Join(problems, err)
	}
	w.publish(problems)

	w.mailLock.Lock()
	w.answers = append(w.answers, answers...)
	w.mailLock.Unlock()
}
