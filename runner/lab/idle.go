//go:build linux

package lab

import (
	"net"
	"net/http"
	"runtime"
	"strconv"
	"sync"
	"testing"
)

const idleRole = "idle"

// StartIdle starts a process that listens, and has the given number of threads that only sleep.
func StartIdle(tb testing.TB, threads int) *Server {
	tb.Helper()
	s := newServer(tb, "idle")
	s.Socket = ""
	s.startRole(idleRole, strconv.Itoa(threads), s.Address())
	return s
}

func runIdle(args []string) error {
	threads, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	var started sync.WaitGroup
	started.Add(threads)
	for range threads {
		go func() {
			runtime.LockOSThread()
			started.Done()
			select {}
		}()
	}
	started.Wait()
	listener, err := net.Listen("tcp", args[1])
	if err != nil {
		return err
	}
	return http.Serve(listener, http.NotFoundHandler())
}
